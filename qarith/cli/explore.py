"""qarith explore: what a model's scales cost and how to mend them, or the ways to quantize a tensor."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from qarith import dumps
from qarith.cli.model_inputs import backend_option
from qarith.cli.output import FILE, NEW_MODEL, html_option, json_option, show
from qarith.cli.samples import format_option, name_option, state_option
from qarith.errors import DomainError
from qarith.report import progress

_TENSOR_OPTIONS = ("symmetric", "axis", "percentile")
_MODEL_OPTIONS = (
    "data",
    "float_file",
    "labels",
    "settings",
    "sweep",
    "output",
    "vary",
    "lstm",
    "runtime",
    "reset",
    "backend",
)
_CHOICES = ("input_range", "output_range", "hidden_zero_point", "cell_scale", "dtype")


def _explore_tensor(file: Path, dtype: str, data_format: str | None, names: tuple[str, ...], **options: Any) -> Any:
    if len(names) > 1:
        raise DomainError("give --name once: a tensor is one array")
    values = dumps.read(file, "float32", format=data_format, name=names[0] if names else None)
    from qarith import explore
    from qarith.explore.samples import real_values

    return explore.compare_methods(real_values(values, str(file)), dtype, **options)


@click.command("explore", short_help="Find and mend a model's costliest scale, or choose a range.")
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
@click.option("--float", "float_file", type=FILE, metavar="FILE", help="Model: its float form, as the ideal.")
@click.option("--labels", type=FILE, metavar="FILE", help="Model: the class of each sample, for accuracies.")
@click.option(
    "--set", "settings", multiple=True, metavar="TENSOR=LOW:HIGH", help="Model: give a tensor this range first."
)
@click.option(
    "--sweep", metavar="TENSOR", help="Model: score ranges of one tensor; or accumulator_bits or multiplier_bits."
)
@click.option("-o", "--output", type=NEW_MODEL, metavar="FILE", help="Model: save it retuned or, with --set, as set.")
@click.option(
    "--vary", type=click.Choice(_CHOICES), default=_CHOICES[0], show_default=True, help="Float LSTM: the choice."
)
@click.option("--lstm", type=int, default=0, show_default=True, help="Float LSTM: which of the model's.")
@click.option("--runtime", metavar="NAME", help="Model: whose arithmetic. [default: the first that takes it]")
@state_option
@backend_option
@json_option
@html_option
@click.pass_context
def command(context: click.Context, /, as_json: bool, html: Path | None, **options: Any) -> int:
    """Find the scale that costs a model its accuracy and mend it, or choose a range for a tensor.

    FILE is a model, or a dump of real values. A model's tensors are ranked by their own cost at its output. A float
    model is quantized first; but if it has an LSTM and nothing else is asked, one choice of that layer is varied.

    \b
      qarith explore int8.tflite --data samples.npy --labels classes.npy --html report.html
      qarith explore int8.tflite --data samples.npy -o retuned.tflite
      qarith explore activations.npy
    """
    from qarith.formats import holds_model

    is_model = bool(options["data"]) or holds_model(options["file"])
    foreign, kind = (_TENSOR_OPTIONS, "a tensor") if is_model else (_MODEL_OPTIONS, "a .tflite model")
    for option in context.command.params:
        if option.name in foreign:
            del options[option.name]
            if context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
                raise DomainError(f"{option.opts[0]} is for {kind}, which {options['file']} is not")
    if not is_model:
        with progress("exploring"):
            result = _explore_tensor(**options)
        show(result, as_json, html)
        return 0
    from qarith.cli.explore_model import Request, explore_model

    if context.get_parameter_source("vary") is not ParameterSource.COMMANDLINE:
        options["vary"] = None
    with progress("exploring") as advance:
        result, model = explore_model(Request(**options), advance)
    if html is not None:  # First, so that a failure here leaves no model behind.
        result.save_html(html)
    if options["output"] and model is not None:
        model.save(options["output"])
    show(result, as_json)
    return 0
