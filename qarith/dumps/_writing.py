"""From an array to a file."""

from collections.abc import Callable
from functools import partial

from numpy.typing import ArrayLike

from qarith._support.arguments import Array, as_array, choice, element_type
from qarith._support.files import Content, PathLike, as_path, write_bytes
from qarith.dumps import encoders
from qarith.dumps._formats import TYPES, named_format
from qarith.errors import DomainError


def write(
    path: PathLike, array: ArrayLike, format: str | None = None, *, bits: int | None = None, per_word: int = 1
) -> None:
    """Write `array` in its own type, as npy, npz, raw, c, hex, memb, coe, mif, csv or text, by default by the suffix.

    bits: the width of each value in a memory file: hex, memb, coe or mif. A value that does not fit is refused.
    per_word: how many values such a file packs into a word, the first in its lowest bits.

    In a C header or an npz, the array is named after the file. A failed write leaves any earlier file as it was.
    """
    target, values = as_path(path), as_array(array, "array")
    element_type(values.dtype, "the type of array", TYPES)
    writers: dict[str, Callable[[Array], Content]] = {
        "npy": encoders.npy,
        "npz": lambda values: encoders.npz({target.stem: values}),
        "raw": encoders.raw,
        "c": lambda values: encoders.c_header({target.stem: values}),
        **{name: partial(encode, bits=bits, per_word=per_word) for name, encode in encoders.MEMORY_FILES.items()},
        "csv": encoders.csv,
        "text": encoders.csv,
    }
    format = named_format(target, format)
    if format is None:
        raise DomainError(f"{target.name} has no known suffix: use .npy, .npz, .bin, .h, .hex, .csv or .txt")
    if format not in encoders.MEMORY_FILES and (bits is not None or per_word != 1):
        raise DomainError(f"bits and per_word go with the formats {', '.join(encoders.MEMORY_FILES)}, not {format}")
    write_bytes(target, writers[choice(format, "the format to write", writers)](values))
