"""qarith quantize: a float model and sample inputs in, an integer model out."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qarith import dumps
from qarith._arguments import Array
from qarith.cli.model_inputs import FORMAT, array_names, backend_option, first_present
from qarith.cli.output import FILE, html_option, json_option, show
from qarith.errors import DomainError, FormatError
from qarith.report import progress

if TYPE_CHECKING:
    from qarith.tflite import Model


def _read_input(model: "Model", position: int, path: Path, format: str | None, name: str | None) -> Array:
    tensor = model.tensors[model.inputs[position]]
    name = name or first_present((f"input{position}", tensor.name), array_names(path, format))
    try:
        return dumps.read(path, "float32", (-1, *tensor.shape), format, name=name)
    except FormatError as error:  # Its advice to ask for a prefix is of no use here.
        raise FormatError(str(error).partition("; to check only the values")[0]) from None


def _read_samples(model: "Model", paths: Sequence[Path], format: str | None, names: Sequence[str]) -> object:
    count = len(model.inputs)
    holds_all = len(paths) == 1 and (names or len(array_names(paths[0], format)) > 1)
    if len(names) not in (0, count) or not (holds_all or len(paths) == count):
        raise DomainError(f"the model has {count} input{'s' * (count > 1)}: give one --data or --name for each")
    arrays = [_read_input(model, i, paths[i % len(paths)], format, names[i] if names else None) for i in range(count)]
    return arrays if count > 1 else arrays[0]


@click.command("quantize")
@click.argument("model_file", metavar="FLOAT.tflite", type=FILE)
@click.option("--data", type=FILE, required=True, multiple=True, metavar="FILE", help="Real samples for an input.")
@click.option("--format", "data_format", type=FORMAT, help="The format of --data, if the suffix does not say.")
@click.option("--name", "names", multiple=True, metavar="NAME", help="The array in --data. [default: input0, input1]")
@click.option("-o", "--output", type=FILE, required=True, metavar="FILE", help="Where the quantized model goes.")
@click.option("--dtype", type=click.Choice(["int8", "int16"]), default="int8", help="int8 (default), or int16: 16x8.")
@click.option("--runtime", metavar="NAME", help="Refuse what this runtime would, and measure the error on it.")
@click.option(
    "--carry-state/--reset-state",
    default=None,
    help="Take the samples as one stream, or start each from a reset. By default, only an LSTM of one step carries.",
)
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
    carry_state: bool | None,
    backend: str,
    as_json: bool,
    html: Path | None,
) -> int:
    """Quantize a float model, and report the error of each tensor.

    The model may have LSTMs, RESHAPE, STRIDED_SLICE, FULLY_CONNECTED, LOGISTIC, TANH and SOFTMAX. The data holds many
    invocations along its first axis. The result takes and gives integers.
    """
    from qarith import tflite
    from qarith.explore.ideal_model import float_nodes, run_ideal_model
    from qarith.explore.model_errors import errors_against, first_runtime_that_takes
    from qarith.explore.model_quantization import Rewriter
    from qarith.explore.samples import signal_type

    model = tflite.load(model_file)
    float_nodes(model)
    if output.resolve() in [path.resolve() for path in (model_file, *data)]:
        raise DomainError(f"{output} is an input of this command: name another file with -o")
    with progress("quantizing") as advance:
        ideal = run_ideal_model(model, _read_samples(model, data, data_format, names), carry_state)
        quantized = Rewriter(model, ideal, signal_type(dtype), runtime).rewrite()
        interpreter = tflite.Interpreter(quantized, runtime or first_runtime_that_takes(quantized), backend)
        errors = errors_against(ideal, model, interpreter, advance)
    quantized.save(output)
    show(errors, as_json, html)
    return 0
