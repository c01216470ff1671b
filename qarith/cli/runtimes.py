"""qarith runtimes."""

import click

from qarith.cli.model_inputs import load_runtime
from qarith.cli.output import json_option, show
from qarith.cli.runtime_tables import RuntimeList, RuntimeSheet


@click.command("runtimes")
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> int:
    """List the runtimes, or show the arithmetic of one.

    To state your own arithmetic, give a .json file as --runtime: a whole record from --json, or a base with changes:

    \b
      {"base": "tflm", "name": "my DSP", "rule": "single"}
    """
    show(RuntimeList() if name is None else RuntimeSheet(load_runtime(name)), as_json)
    return 0
