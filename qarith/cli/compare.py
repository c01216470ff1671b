"""qarith compare."""

from pathlib import Path
from typing import Any

import click

from qarith.cli.model_inputs import (
    backend_option,
    input_options,
    load_graph,
    load_inputs,
    load_runtime,
    model_argument,
    reset_option,
    up_to_option,
)
from qarith.cli.output import html_option, json_option, show
from qarith.report import progress


@click.command("compare")
@model_argument
@input_options
@click.option("--runtime", "runtimes", metavar="NAME", multiple=True, help="Compare just these: give two or more.")
@up_to_option
@reset_option
@backend_option
@json_option
@html_option
def command(
    model_path: Path,
    runtimes: tuple[str, ...],
    up_to: int | None,
    reset: bool,
    backend: str,
    as_json: bool,
    html: Path | None,
    **inputs: Any,
) -> int:
    """Show where the runtimes part ways on a model.

    Runs every runtime on the same inputs. For each operator it gives the share of outputs that differ and the largest
    difference, on its own and accumulated; then the first operator that departs, with the rule behind it, and how
    often the top class changes. The exit status is 0 whether or not they differ.

    \b
      qarith compare model.tflite --input samples.npy --html report.html
      qarith compare model.tflite --runtime tflm --runtime litert_xnnpack
    """
    from qarith.verify.models.comparison import compare_runtimes

    model, chosen = load_graph(model_path, up_to), [load_runtime(runtime) for runtime in runtimes]
    arrays = load_inputs(model, **inputs)
    with progress("comparing") as advance:
        result = compare_runtimes(model, arrays, runtimes=chosen, reset=reset, backend=backend, progress=advance)
    show(result, as_json, html)
    return 0
