"""npy and npz, read without pickle and without trusting the size that a header declares."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from math import prod
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from qarith._support.arguments import Array
from qarith.dumps._formats import TYPES
from qarith.errors import FormatError, QarithError
from qarith.limits import check_shape

MAGIC = {"npy": npy.MAGIC_PREFIX, "npz": b"PK\x03\x04"}


@contextmanager
def _as_format_error(kind: str) -> Iterator[None]:
    # NumPy's header parser and zipfile raise a dozen unrelated types on damage, and warn too.
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except QarithError as error:
        raise FormatError(str(error)) from None
    except Exception as error:
        raise FormatError(f"is not a sound {kind} file: {ascii(str(error))[1:-1]:.100}") from error


def npy_array(stream: IO[bytes]) -> Array:
    with _as_format_error("npy"):
        major, _ = npy.read_magic(stream)
        shape, fortran, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)
        if dtype.name not in TYPES:
            raise FormatError(f"holds {dtype.name} values, not plain numbers (a pickle is never loaded)")
        check_shape(shape, "the array")
        size = prod(shape) * dtype.itemsize
        data = stream.read(size)
        if len(data) < size:
            raise FormatError(f"is cut short: shape {list(shape)} needs {size:,} bytes, but {len(data):,} follow")
        if stream.read(1):
            raise FormatError("has more data after its array: save one array to a file, or several as npz")
        array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
        return array.astype(dtype.name, order="C")


def npz_arrays(data: bytes) -> dict[str, Callable[[], Array]]:
    """A loader for each array, so that only those wanted are unpacked."""
    with _as_format_error("npz"):
        archive = ZipFile(BytesIO(data))

    def load(member: str) -> Array:
        with _as_format_error("npz"), archive.open(member) as stream:
            return npy_array(stream)

    members = [member for member in archive.namelist() if member.endswith(".npy")]
    if not members:
        raise FormatError("is a zip archive with no NumPy array in it (save a spreadsheet as CSV)")
    return {member.removesuffix(".npy"): partial(load, member) for member in members}
