"""Reads what `qarith verify` is given as --got, and works out which tensor each dump is of."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from qarith import dumps
from qarith._support.arguments import Array
from qarith.cli.model_inputs import array_names, first_present
from qarith.errors import DomainError, FormatError
from qarith.tflite.contents import Graph
from qarith.verify.models.common.lineup import Lineup
from qarith.verify.models.verification.user_tensors import find_tensor, tensor_names

# A tensor's index, the file that holds it, and its name in there.
Source = tuple[int, Path, str | None]


def _named_tensors(model: Graph, path: Path, names: Sequence[str], group: str | None) -> list[Source]:
    """`group` picks among keys such as tflm/output0."""
    prefixes = ("",) if group is None else (f"{group}/", "")
    found = {
        index: first_present((prefix + alias for prefix in prefixes for alias in aliases if alias), names)
        for index, aliases in tensor_names(model).items()
    }
    return [(index, path, name) for index, name in found.items() if name]


def _sources(
    model: Graph, specs: Sequence[str], format: str | None, given_names: Sequence[str], runtime: str | None
) -> Iterator[Source]:
    if given_names and len(given_names) != len(specs):
        raise DomainError(f"give one --got-name for each --got, not {len(given_names)} for {len(specs)}")
    outputs = iter(model.outputs)
    for spec, name in zip_longest(specs, given_names):
        key, names_tensor, rest = spec.partition("=")
        if names_tensor and not Path(spec).exists():
            yield find_tensor(model, key), Path(rest), name
            continue
        path = Path(spec)
        names = array_names(path, format)
        is_group = any(known.startswith(f"{name}/") for known in names)
        named = _named_tensors(model, path, names, name or runtime) if is_group or name is None else []
        if named:
            yield from named
        elif (index := next(outputs, None)) is not None:
            yield index, path, name
        else:
            raise DomainError("there are more --got files than outputs: give an inner tensor as --got TENSOR=FILE")


def _read(lineup: Lineup, source: Source, invocations: int, format: str | None, prefix: bool) -> Array:
    index, path, name = source
    dtype, shape = lineup.model.tensors[index].dtype, (invocations, *lineup.shape(index))
    try:
        try:
            return dumps.read(path, dtype, shape, format, name=name, prefix=prefix)
        except FormatError:  # Values beyond the type are a mismatch with a cause, not a bad file.
            return dumps.read(path, dtype, shape, format, name=name, prefix=prefix, as_written=True)
    except FormatError as error:
        message = str(error).replace("ask for a prefix", "use --prefix").replace("name one of", "use --got-name with")
        raise FormatError(message.replace('format "raw"', "--got-format raw")) from None


def load_got(
    lineup: Lineup,
    invocations: int,
    specs: Sequence[str],
    format: str | None,
    names: Sequence[str],
    prefix: bool,
    runtime: str | None,
) -> dict[int, Array]:
    arrays = {}
    for source in _sources(lineup.model, specs, format, names, runtime):
        if source[0] in arrays:
            raise DomainError(f"--got gives {lineup.model.label(source[0])} twice")
        arrays[source[0]] = _read(lineup, source, invocations, format, prefix)
    return arrays
