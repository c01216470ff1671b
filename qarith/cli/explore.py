"""qarith explore: the ways to quantize a tensor, or one choice of a model's LSTM, side by side."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from qarith import dumps
from qarith.cli.model_inputs import backend_option, load_runtime
from qarith.cli.output import FILE, html_option, json_option, show
from qarith.cli.samples import format_option, name_option, read_samples, state_option
from qarith.errors import DomainError
from qarith.report import progress

_TENSOR_OPTIONS = ("symmetric", "axis", "percentile")
_MODEL_OPTIONS = ("data", "vary", "lstm", "runtime", "reset", "backend")
_CHOICES = ("input_range", "output_range", "hidden_zero_point", "cell_scale", "dtype")


def _explore_tensor(file: Path, dtype: str, data_format: str | None, names: tuple[str, ...], **options: Any) -> Any:
    if len(names) > 1:
        raise DomainError("give --name once: a tensor is one array")
    values = dumps.read(file, "float32", format=data_format, name=names[0] if names else None)
    from qarith import explore
    from qarith.explore.samples import real_values

    return explore.compare_methods(real_values(values, str(file)), dtype, **options)


def _explore_model(file: Path, dtype: str, data_format: str | None, names: tuple[str, ...], **options: Any) -> Any:
    from qarith import explore, formats
    from qarith.explore.ideal_model import float_program, run_ideal_model
    from qarith.explore.model_comparison import on_first_runtime_that_takes
    from qarith.explore.model_quantization import Rewriter
    from qarith.explore.samples import signal_type

    if not options["data"]:
        raise DomainError("a model needs real samples of its input: give --data")
    graph, kind = formats.open_graph(file), signal_type(dtype)
    named = load_runtime(options["runtime"]) if options["runtime"] else None
    program, layer = float_program(graph), formats.model_of(graph).lstm(options["lstm"])
    ideal = run_ideal_model(program, read_samples(graph, options["data"], data_format, names), options["reset"])
    runtime: Any = named or on_first_runtime_that_takes(Rewriter(ideal, kind, None).rewrite()).runtime
    x = list(ideal.lstms.values())[options["lstm"]].input
    return explore.sweep_lstm(layer, x, options["vary"], runtime=runtime, dtype=kind, backend=options["backend"])


@click.command("explore")
@click.argument("file", type=FILE)
@click.option(
    "--dtype",
    type=click.Choice(["int8", "uint8", "int16"]),
    default="int8",
    show_default=True,
    help="The type of the codes.",
)
@format_option
@name_option
@click.option("--symmetric/--asymmetric", default=None, help="Tensor: try only one form. [default: both, for 8 bits]")
@click.option("--axis", type=int, help="Tensor: also try a scale for each index along this axis.")
@click.option("--percentile", type=float, default=99.99, show_default=True, help="Tensor: for the percentile method.")
@click.option("--data", type=FILE, multiple=True, metavar="FILE", help="Model: real samples of an input.")
@click.option("--vary", type=click.Choice(_CHOICES), default=_CHOICES[0], show_default=True, help="Model: the choice.")
@click.option("--lstm", type=int, default=0, show_default=True, help="Model: which of its LSTMs.")
@click.option("--runtime", metavar="NAME", help="Model: whose arithmetic. [default: the first that takes it]")
@state_option
@backend_option
@json_option
@html_option
@click.pass_context
def command(context: click.Context, /, as_json: bool, html: Path | None, **options: Any) -> int:
    """Compare ranges for a tensor or an LSTM, and recommend one.

    FILE is a dump of real values, or a float .tflite model. For a model, one choice of an LSTM is varied and scored at
    the layer's output.
    """
    from qarith.formats import holds_model

    is_model = bool(options["data"]) or holds_model(options["file"])
    foreign, kind = (_TENSOR_OPTIONS, "a tensor") if is_model else (_MODEL_OPTIONS, "a .tflite model")
    for option in context.command.params:
        if option.name in foreign:
            del options[option.name]
            if context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
                raise DomainError(f"{option.opts[0]} is for {kind}, which {options['file']} is not")
    with progress("exploring"):
        result = (_explore_model if is_model else _explore_tensor)(**options)
    show(result, as_json, html)
    return 0
