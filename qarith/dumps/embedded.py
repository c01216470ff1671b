"""Files that a C source holds as arrays of bytes."""

from collections.abc import Iterator

from qarith.dumps._arrays import in_own_type
from qarith.dumps._c_files import c_arrays
from qarith.dumps._text import pieces_of
from qarith.errors import FormatError


def embedded_files(source: bytes) -> Iterator[tuple[str, bytes | FormatError]]:
    """Each array's name, with its bytes on a little-endian target or with why they are unknown."""
    # Such a length is often left as it was when the array is pasted anew, and firmware seldom reads it.
    for name, parse in c_arrays("".join(pieces_of(source)), checks_length=False).items():
        try:
            words = parse(True)
            values = in_own_type(words)
        except FormatError as error:
            yield name, error
        else:
            yield name, values.astype("u1" if words.declared is None else values.dtype.newbyteorder("<")).tobytes()
