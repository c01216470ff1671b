"""Reads what `qarith verify` is given as --got, and works out which tensor each dump is of."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from qarith import dumps
from qarith._support.arguments import Array
from qarith.cli.model_inputs import array_names
from qarith.errors import DomainError, FormatError
from qarith.verify.models.verification.places import Place, Places, place_label

# A tensor's index, the file that holds it, and its name in there.
Source = tuple[Place, Path, str | None]


def _named_tensors(places: Places, path: Path, names: Sequence[str], group: str | None) -> list[Source]:
    """`group` picks among keys such as tflm/output0."""
    prefixes = ("",) if group is None else (f"{group}/", "")
    found = {
        places.find(name.removeprefix(prefix)): name
        for prefix in prefixes[::-1]
        for name in names
        if name.startswith(prefix)
    }
    return [(place, path, name) for place, name in found.items() if place is not None]


def _sources(
    places: Places, specs: Sequence[str], format: str | None, given_names: Sequence[str], runtime: str | None
) -> Iterator[Source]:
    if given_names and len(given_names) != len(specs):
        raise DomainError(f"give one --got-name for each --got, not {len(given_names)} for {len(specs)}")
    outputs = iter(places.graph.outputs)
    for spec, name in zip_longest(specs, given_names):
        key, names_tensor, rest = spec.partition("=")
        if names_tensor and not Path(spec).exists():
            yield places.require(key), Path(rest), name
            continue
        path = Path(spec)
        names = array_names(path, format)
        is_group = any(known.startswith(f"{name}/") for known in names)
        named = _named_tensors(places, path, names, name or runtime) if is_group or name is None else []
        if named:
            yield from named
        elif (index := next(outputs, None)) is not None:
            yield index, path, name
        else:
            raise DomainError("there are more --got files than outputs: give an inner tensor as --got TENSOR=FILE")


def _read(places: Places, source: Source, format: str | None, prefix: bool) -> Array:
    index, path, name = source
    shape, dtype = places.type_of(index)
    try:
        try:
            return dumps.read(path, dtype, shape, format, name=name, prefix=prefix)
        except FormatError:  # Values beyond the type are a mismatch with a cause, not a bad file.
            return dumps.read(path, dtype, shape, format, name=name, prefix=prefix, as_written=True)
    except FormatError as error:
        message = str(error).replace("ask for a prefix", "use --prefix").replace("name one of", "use --got-name with")
        raise FormatError(message.replace('format "raw"', "--got-format raw")) from None


def load_got(
    places: Places,
    specs: Sequence[str],
    format: str | None,
    names: Sequence[str],
    prefix: bool,
    runtime: str | None,
) -> dict[Place, Array]:
    arrays = {}
    for source in _sources(places, specs, format, names, runtime):
        if source[0] in arrays:
            raise DomainError(f"--got gives {place_label(places.graph, source[0])} twice")
        arrays[source[0]] = _read(places, source, format, prefix)
    return arrays
