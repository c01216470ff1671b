"""qarith inspect."""

from pathlib import Path

import click

from qarith.cli.model_inputs import load_runtime, model_argument
from qarith.cli.output import json_option, show


@click.command("inspect")
@model_argument
@click.option("--runtime", metavar="NAME", help="Show this runtime alone.")
@json_option
def command(model_path: Path, runtime: str | None, as_json: bool) -> int:
    """List a model's operators, multipliers and hazards.

    Shows the operators and scales, the multipliers and shifts that the file does not store, and which runtimes accept
    the model. It warns where the model can leave the mathematics, and says what to change. Nothing is run, so it also
    reads models with operators that qarith lacks. The exit status is 0 with or without warnings.
    """
    from qarith.verify.models.inspection import inspect_model

    show(inspect_model(model_path, None if runtime is None else load_runtime(runtime)), as_json)
    return 0
