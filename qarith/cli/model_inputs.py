"""The options that give a model its inputs, and the reading of those files."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from qarith import runtimes
from qarith._support.arguments import Array
from qarith._support.files import read_bytes
from qarith._support.wording import counted
from qarith.cli.output import FILE
from qarith.dumps._formats import FORMATS
from qarith.dumps._words import FLOAT_ADVICE
from qarith.dumps.sources import Dump, open_dump
from qarith.errors import DomainError, FormatError
from qarith.report import progress
from qarith.runtimes import Runtime

if TYPE_CHECKING:
    from qarith.graph.structure import Graph

FORMAT = click.Choice(FORMATS)
model_argument = click.argument("model_path", metavar="MODEL", type=FILE)
reset_option = click.option("--reset", is_flag=True, help="Clear the state before each invocation, not just the first.")
up_to_option = click.option(
    "--up-to",
    type=click.IntRange(1),
    metavar="N",
    help="Leave out operator N and those after it, such as a custom one.",
)
backend_option = click.option(
    "--backend", default="cpu", show_default=True, metavar="NAME", help="What does the work: cpu, reference or cuda."
)
real_option = click.option(
    "--real",
    "is_real",
    is_flag=True,
    help="--input holds real values: each becomes the nearest code, with ties away from zero, and saturates.",
)
_REAL_ADVICE = "give integer codes, or add --real to have real values quantized"
_INPUT_OPTIONS = (
    click.option(
        "--input",
        "input_paths",
        type=FILE,
        metavar="FILE",
        multiple=True,
        help="A dump of one or many invocations. Repeat it for each input, or give one file that names them all.",
    ),
    click.option("--format", "input_format", type=FORMAT, help="The format of --input, if the suffix does not say."),
    click.option(
        "--name",
        "input_names",
        metavar="NAME",
        multiple=True,
        help="The array, column or label in --input, for each input. [default: input0, input1 or the tensor's name]",
    ),
    real_option,
    click.option("--seed", type=click.IntRange(0), help="Without --input, the seed of made-up inputs. [default: 0]"),
    click.option("--invocations", type=click.IntRange(1), help="How many to make up, or to take from --input."),
)


def input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that `load_inputs` takes, under the same names."""
    for option in reversed(_INPUT_OPTIONS):
        command = option(command)
    return command


def _read_input(graph: Graph, position: int, dump: Dump, name: str | None, is_real: bool) -> Array:
    tensor = graph.tensors[graph.inputs[position]]
    name = name or dump.find(f"input{position}") or (dump.find(tensor.name) if tensor.name else None)
    qparams, shape = tensor.qparams if is_real else None, (-1, *tensor.shape)
    try:
        if qparams is not None:
            return np.stack([qparams.quantize(values).data for values in dump.read("float64", shape, name=name)])
        return dump.read("uint8" if tensor.dtype.kind == "b" else tensor.dtype, shape, name=name)
    except FormatError as error:
        # A prefix is for outputs: no model runs on part of an input.
        cause = str(error).partition("; to check only the values")[0].replace(FLOAT_ADVICE, _REAL_ADVICE)
        raise FormatError(f"{cause} (input {position} is {tensor.dtype} {list(tensor.shape)})") from None


def read_inputs(
    graph: Graph, paths: Sequence[Path], format: str | None, names: Sequence[str], flag: str, is_real: bool = False
) -> list[Array]:
    """An array for each input. `flag` is the option that gave `paths`."""
    count = len(graph.inputs)
    with progress("reading") as advance:
        files = [open_dump(path, format, advance) for path in paths]
        holds_all = len(files) == 1 and count > 0 and (names or len(files[0].names) > 1)
        for option, given in ((flag, count if holds_all else len(files)), ("--name", len(names) or count)):
            if given != count:
                raise DomainError(f"the model has {counted(count, 'input')}: give one {option} each, not {given}")
        return [
            _read_input(graph, i, files[i % len(files)], names[i] if names else None, is_real) for i in range(count)
        ]


def load_inputs(
    graph: Graph,
    input_paths: Sequence[Path] = (),
    input_format: str | None = None,
    input_names: Sequence[str] = (),
    seed: int | None = None,
    invocations: int | None = None,
    is_real: bool = False,
) -> tuple[Array, ...]:
    """One array for each of the model's inputs, in its type, with a leading axis of invocations."""
    from qarith.verify.models.common.seeding import seeded_inputs

    if not input_paths:
        if input_format or input_names or is_real:
            raise DomainError("--format, --name and --real describe --input, which is not given")
        return seeded_inputs(graph, seed or 0, invocations)
    if seed is not None:
        raise DomainError("--seed makes up inputs, so it does not go with --input")
    arrays = read_inputs(graph, input_paths, input_format, input_names, "--input", is_real)
    counts = [len(array) for array in arrays]
    if len(set(counts)) > 1:
        raise FormatError(f"the inputs hold different numbers of invocations: {', '.join(map(str, counts))}")
    if invocations is not None and invocations > counts[0]:
        raise DomainError(f"--invocations is {invocations:,}, but --input holds {counts[0]:,}")
    return tuple(array[:invocations] for array in arrays)


def load_graph(path: Path, up_to: int | None) -> Graph:
    from qarith import formats

    graph = formats.open_graph(path)
    if up_to is not None and up_to > len(graph.nodes):
        raise DomainError(f"--up-to is {up_to:,}, but the model has {counted(len(graph.nodes), 'operator')}")
    return graph if up_to is None else formats.up_to(graph, up_to)


def load_runtime(text: str) -> Runtime:
    """A runtime by name, or the record in a .json file, as `qarith runtimes NAME --json` prints one."""
    if not text.lower().endswith(".json"):
        return runtimes.get(text)
    data = read_bytes(text)
    try:
        record = Runtime.from_dict(json.loads(data))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{text} is not a runtime's record: {error}") from None
    # An edited record must not pass for the built-in one.
    return record.replace() if record.name in runtimes.names() and record != runtimes.get(record.name) else record
