"""The options that give a float model real samples, and the reading of those files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from qarith import dumps
from qarith._arguments import Array
from qarith.cli.model_inputs import FORMAT, array_names, first_present
from qarith.errors import DomainError, FormatError

if TYPE_CHECKING:
    from qarith.tflite import Model

format_option = click.option("--format", "data_format", type=FORMAT, help="Of the values, if the suffix does not say.")
name_option = click.option(
    "--name", "names", multiple=True, metavar="NAME", help="The array, column or label of the values, for each input."
)
carry_option = click.option(
    "--carry-state/--reset",
    default=None,
    help="Take --data as one stream, or clear the state for each invocation. [default: carry if an LSTM has one step]",
)


def _read_input(model: "Model", position: int, path: Path, format: str | None, name: str | None) -> Array:
    tensor = model.tensors[model.inputs[position]]
    name = name or first_present((f"input{position}", tensor.name), array_names(path, format))
    try:
        return dumps.read(path, "float32", (-1, *tensor.shape), format, name=name)
    except FormatError as error:  # Its advice to ask for a prefix is of no use here.
        raise FormatError(str(error).partition("; to check only the values")[0]) from None


def read_samples(model: "Model", paths: Sequence[Path], format: str | None, names: Sequence[str]) -> object:
    count = len(model.inputs)
    holds_all = len(paths) == 1 and (names or len(array_names(paths[0], format)) > 1)
    if len(names) not in (0, count) or not (holds_all or len(paths) == count):
        raise DomainError(f"the model has {count} input{'s' * (count > 1)}: give one --data or --name for each")
    arrays = [_read_input(model, i, paths[i % len(paths)], format, names[i] if names else None) for i in range(count)]
    return arrays if count > 1 else arrays[0]
