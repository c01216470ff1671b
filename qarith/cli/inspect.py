"""qarith inspect."""

from pathlib import Path
from typing import Any

import click

from qarith.cli.model_inputs import (
    input_options,
    load_graph,
    load_inputs,
    load_runtime,
    model_argument,
    reset_option,
    up_to_option,
)
from qarith.cli.output import json_option, show
from qarith.errors import DomainError
from qarith.report import progress


@click.command("inspect", short_help="List a model's operators, multipliers, word widths and hazards.")
@model_argument
@click.option("--runtime", metavar="NAME", help="Show this runtime alone.")
@click.option(
    "--operator", type=click.IntRange(0), metavar="N", help="Show this operator's integer steps on --runtime."
)
@input_options
@up_to_option
@reset_option
@json_option
def command(
    model_path: Path,
    runtime: str | None,
    operator: int | None,
    up_to: int | None,
    reset: bool,
    as_json: bool,
    **inputs: Any,
) -> int:
    """List a model's operators, multipliers, word widths and hazards.

    Shows the operators and scales, the multipliers and shifts that the file does not store, the bits that each stage
    needs, and which runtimes accept the model. It warns where the model can leave the mathematics, and says what to
    change. Without --input nothing is run, so it also reads models with operators that qarith lacks. The exit status is
    0 with or without warnings.

    \b
      qarith inspect model.tflite --input samples.npy
      qarith inspect model.tflite --runtime tflm --operator 2
    """
    from qarith.verify.models.inspection import inspect_model

    if operator is not None and runtime is None:
        raise DomainError("--operator needs a --runtime, since the steps differ from one to the next")
    graph, record = load_graph(model_path, up_to), None if runtime is None else load_runtime(runtime)
    has_data = inputs["seed"] is not None or any(inputs.values())
    arrays = load_inputs(graph, **inputs) if has_data else None
    with progress("inspecting") as advance:
        result = inspect_model(graph, record, inputs=arrays, reset=reset, operator=operator, progress=advance)
    show(result, as_json)
    return 0
