"""How qarith's functions reach Numba: lazily, and through a disk cache that cannot serve stale code."""

import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite
import numba
from numba.core import caching, serialize, types
from numba.extending import overload, register_jitable

from qarith._support.files import write_bytes
from qarith.errors import FormatError

Function = TypeVar("Function", bound=Callable[..., Any])

# A scalar, or the vector of `kernels.lanes`: most bodies serve both.
Word = Any

# Compiled code takes its functions and constants from these packages alone.
_COMPILED_PACKAGES = ("fixedpoint", "kernels")
_log = logging.getLogger("qarith.compiler")


def body(function: Function) -> Function:
    """Mark arithmetic that runs as it stands in Python, and is inlined into any CPU or CUDA kernel that calls it."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def routine(function: Function) -> Function:
    """Like `body`, for code too large to copy into each caller."""
    return register_jitable(error_model="numpy")(function)


def scalar_body(function: Function) -> Function:
    """Like `body`, but for scalars only, so that `kernels.lanes` can supply the form for vectors."""

    @overload(function, strict=False, jit_options={"forceinline": True, "no_cpython_wrapper": True})
    def choose(*arguments: types.Type) -> Function | None:
        scalar_types = (types.Number, types.Boolean, types.NumberClass)
        return function if all(isinstance(argument, scalar_types) for argument in arguments) else None

    return function


def kernel(function: Function) -> Function:
    """Compile on first use. A kernel allocates nothing, so it needs no reference counts, and it frees the GIL."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
    try:
        dispatcher._cache = _SourceKeyedCache(function)
    except RuntimeError:  # No folder is writable.
        dispatcher._cache = _NoCache()
    return dispatcher


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


@cache
def _source_digest() -> str:
    root = Path(__file__).parent.parent
    sources = sorted(path for package in _COMPILED_PACKAGES for path in (root / package).rglob("*.py"))
    return _digest(b"".join(path.read_bytes() for path in sources))


class _NoCache(caching.NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _log.info("compiling, with no folder to keep the result in: set NUMBA_CACHE_DIR")


class _SourceKeyedCache(caching.FunctionCache):
    """Numba's own cache misses a change in a callee's file, and two processes can cross its numbered entries.

    Here the name of each entry says which sources, signature and processor it was built for.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = self
        self._folder = Path(self.cache_path)
        self._function = function

    def _index_key(self, signature: Any, codegen: Any) -> str:
        enclosed = [cell.cell_contents for cell in self._function.__closure__ or ()]
        names = [f"{item.__module__}.{item.__qualname__}" if callable(item) else item for item in enclosed]
        versions = (self._impl.filename_base, numba.__version__, llvmlite.__version__)
        options = (numba.config.BOUNDSCHECK, int(numba.config.OPT))
        variant = repr((str(signature), codegen.magic_tuple(), names, versions, options))
        return f"{_source_digest()}-{_digest(variant.encode())}.qarith"

    def load(self, key: str) -> Any:
        with suppress(OSError):
            checksum, _, payload = (self._folder / key).read_bytes().partition(b"\n")
            if checksum == _digest(payload).encode():
                return pickle.loads(payload)
        _log.info("compiling %s", self._function.__name__)
        return None

    def save(self, key: str, compiled: Any) -> None:
        payload = serialize.dumps(compiled)
        with suppress(OSError, FormatError):  # A full disk only costs the next start its time.
            write_bytes(self._folder / key, _digest(payload).encode() + b"\n" + payload)
            for entry in self._folder.glob("*.qarith"):
                if not entry.name.startswith(_source_digest()):
                    entry.unlink(missing_ok=True)
