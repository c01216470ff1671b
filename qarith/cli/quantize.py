"""qarith quantize: a float model and sample inputs in, an integer model out."""

from pathlib import Path

import click

from qarith.cli.model_inputs import backend_option, load_runtime
from qarith.cli.output import FILE, NEW_MODEL, html_option, json_option, show
from qarith.cli.samples import format_option, name_option, parsed_ranges, read_samples, state_option
from qarith.errors import DomainError
from qarith.report import progress


@click.command("quantize")
@click.argument("model_file", metavar="FLOAT.tflite", type=FILE)
@click.option("--data", type=FILE, required=True, multiple=True, metavar="FILE", help="Real samples for an input.")
@format_option
@name_option
@click.option("-o", "--output", type=NEW_MODEL, required=True, metavar="FILE", help="Where the quantized model goes.")
@click.option("--dtype", type=click.Choice(["int8", "int16"]), default="int8", help="int8 (default), or int16: 16x8.")
@click.option("--runtime", metavar="NAME", help="Refuse what this runtime would, and measure the error on it.")
@click.option(
    "--method",
    type=click.Choice(["minmax", "percentile", "mse"]),
    default="minmax",
    help="How each activation's range is chosen. [default: minmax]",
)
@click.option("--percentile", type=float, metavar="P", help="For that method, the percent to keep. [default: 99.99]")
@click.option("--set", "settings", multiple=True, metavar="TENSOR=LOW:HIGH", help="A range for one tensor instead.")
@state_option
@backend_option
@json_option
@html_option
def command(
    model_file: Path,
    data: tuple[Path, ...],
    data_format: str | None,
    names: tuple[str, ...],
    output: Path,
    dtype: str,
    runtime: str | None,
    method: str,
    percentile: float | None,
    settings: tuple[str, ...],
    reset: bool | None,
    backend: str,
    as_json: bool,
    html: Path | None,
) -> int:
    """Quantize a float model, and report the error of each tensor.

    The data holds many invocations along its first axis. The result takes and gives integers.
    """
    from qarith import formats
    from qarith.explore.ideal_model import IdealModel, float_program
    from qarith.explore.model_comparison import errors_against, on_first_runtime_that_takes
    from qarith.explore.model_quantization import quantized_graph
    from qarith.explore.observation import Calibration
    from qarith.explore.samples import signal_type
    from qarith.graph.program import Program

    if percentile is not None and method != "percentile":
        raise DomainError("--percentile goes with --method percentile")
    calibration = Calibration(method) if percentile is None else Calibration(method, percentile)
    graph, record = formats.open_graph(model_file), load_runtime(runtime) if runtime else None
    program = float_program(graph)
    ideal = IdealModel.of(program, read_samples(graph, data, data_format, names), reset)
    with progress("calibrating") as advance:
        quantized = quantized_graph(ideal, signal_type(dtype), record, calibration, parsed_ranges(settings), advance)
    planned = on_first_runtime_that_takes(quantized) if record is None else Program(quantized, record)
    with progress("measuring") as advance:
        errors = errors_against(ideal, planned, backend, advance)
    if html is not None:  # First, so that a failure here leaves no model behind.
        errors.save_html(html)
    formats.model_of(quantized).save(output)
    show(errors, as_json)
    return 0
