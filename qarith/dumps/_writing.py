"""From an array to a file."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from qarith._support.arguments import Array, as_array, choice, element_type
from qarith._support.files import PathLike, as_path, write_bytes
from qarith.dumps import encoders
from qarith.dumps._formats import TYPES, named_format
from qarith.errors import DomainError


def write(path: PathLike, array: ArrayLike, format: str | None = None) -> None:
    """Write `array` in its own type, as npy, npz, raw, c, hex, csv or text; by default the suffix says which.

    In a C header or an npz, the array is named after the file. A failed write leaves any earlier file as it was.
    """
    target, values = as_path(path), as_array(array, "array")
    element_type(values.dtype, "the type of array", TYPES)
    writers: dict[str, Callable[[Array], bytes]] = {
        "npy": encoders.npy,
        "npz": lambda values: encoders.npz({target.stem: values}),
        "raw": encoders.raw,
        "c": lambda values: encoders.c_header({target.stem: values}),
        "hex": encoders.hex_words,
        "csv": encoders.csv,
        "text": encoders.csv,
    }
    format = named_format(target, format)
    if format is None:
        raise DomainError(f"{target.name} has no known suffix: use .npy, .npz, .bin, .h, .hex, .csv or .txt")
    write_bytes(target, writers[choice(format, "the format to write", writers)](values))
