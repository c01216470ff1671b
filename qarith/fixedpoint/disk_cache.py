"""A disk cache for kernels that cannot serve stale code. It stands in for a private part of Numba."""

import hashlib
import logging
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from inspect import isfunction
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize, sigutils, types
from numba.core.runtime import rtsys

from qarith._support.files import write_bytes
from qarith.errors import FormatError

# Compiled code takes its functions and constants from these two packages alone, and imports are absolute.
_COMPILED_MODULE = re.compile(rb"qarith(?:\.| import .*)(fixedpoint|kernels)\.?(\w*)")
_ROOT = Path(__file__).parent.parent
_log = logging.getLogger("qarith.compiler")


def attach(dispatcher: Any, function: Callable[..., Any], compiler: Callable[..., Any]) -> None:
    """`compiler` made the dispatcher, so its source counts too."""
    # Numba's symbols tell the closures of one function apart by a count that starts again in each process. Two from
    # the cache could then have the same symbol, and a call by address would reach only one of them.
    if function.__closure__:
        function.__qualname__ += f"_{_identity(function)}"
    try:
        dispatcher._cache = _SourceKeyedCache(function, compiler)
    except RuntimeError:  # No folder is writable.
        dispatcher._cache = _NoCache()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


@cache
def _source(path: Path) -> tuple[str, list[Path]]:
    """A file's digest, and the compiled files that it names. To name a package is to name all of it."""
    text = path.read_bytes()
    named: list[Path] = []
    for package, module in set(_COMPILED_MODULE.findall(text)):
        file = _ROOT / package.decode() / f"{module.decode()}.py"
        named += [file] if file.exists() else file.parent.rglob("*.py")
    return _digest(text), named


def _sources_digest(definitions: Iterable[Any]) -> str:
    """Of the files that define these functions and classes, and of all that those import from compiled packages."""
    modules = (definition.__module__.split(".") for definition in definitions)
    waiting = [_ROOT.joinpath(*parts[1:]).with_suffix(".py") for parts in modules if parts[0] == "qarith"]
    digests: dict[Path, str] = {}
    while waiting:
        if (path := waiting.pop()) not in digests:
            digests[path], named = _source(path)
            waiting += named
    return _digest("".join(digests[path] for path in sorted(digests)).encode())


def _enclosed(function: Any) -> Iterator[Any]:
    """The function, then all that it closes over, however deeply."""
    yield function
    for cell in function.__closure__ or ():
        yield from _enclosed(cell.cell_contents) if isfunction(cell.cell_contents) else [cell.cell_contents]


def _identity(function: Callable[..., Any]) -> str:
    """The same in every process, and another for each closure of one function."""
    names = [f"{item.__module__}.{item.__qualname__}" if callable(item) else item for item in _enclosed(function)]
    return _digest(repr(names).encode())


def _field_names(kinds: Iterable[types.Type]) -> list[Any]:
    """A signature's text leaves out the fields of named tuples, whose order is compiled in."""
    tuples = [kind for kind in kinds if isinstance(kind, types.BaseTuple)]
    return [(kind.fields if isinstance(kind, types.BaseNamedTuple) else (), _field_names(kind)) for kind in tuples]


class _NoCache(caching.NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _log.info("compiling, with no folder to keep the result in: set NUMBA_CACHE_DIR")


class _SourceKeyedCache(caching.FunctionCache):
    """Numba's own cache misses a change in a callee's file, and two processes can cross its numbered entries.

    Here the name of each entry says which function, sources, signature and processor it was built for.
    """

    def __init__(self, function: Callable[..., Any], compiler: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = self
        self._folder = Path(self.cache_path)
        self._function, self._compiler = function, compiler

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own would first load all that it needs to compile, which can take longer than a short run."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        versions = (self._impl.filename_base, numba.__version__, llvmlite.__version__)
        options = (numba.config.BOUNDSCHECK, int(numba.config.OPT))
        arguments, _ = sigutils.normalize_signature(signature)
        variant = repr((str(signature), _field_names(arguments), codegen.magic_tuple(), versions, options))
        sources = _sources_digest([self._compiler, *filter(callable, _enclosed(self._function))])
        return f"{_identity(self._function)}-{sources}-{_digest(variant.encode())}.qarith"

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
            function, sources, _ = key.split("-")
            for entry in self._folder.glob(f"{function}-*.qarith"):
                if not entry.name.startswith(f"{function}-{sources}"):
                    entry.unlink(missing_ok=True)
