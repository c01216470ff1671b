"""The stored form of a vector set: manifest.json, and the arrays of stored.npz that it names."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qarith import dumps, runtimes
from qarith._support.arguments import Array, integer
from qarith._support.files import read_bytes
from qarith.errors import FormatError, QarithError
from qarith.layers import LSTM, Gate, LSTMQuantization, LSTMState, Projection
from qarith.runtimes import Runtime
from qarith.tensor import QParams, QTensor
from qarith.verify.given_dumps import Layout

FORMAT, VERSION = "qarith vectors", 1
MANIFEST, STORE, MODEL = "manifest.json", "stored.npz", "model.tflite"
_TYPES = {kind.__name__: kind for kind in (QParams, QTensor, Gate, Projection, LSTM, LSTMQuantization, LSTMState)}


def encode(value: Any, name: str, store: dict[str, Array]) -> Any:
    """`value` as JSON-ready data. Its arrays go into `store`, under keys that begin with `name`."""
    if isinstance(value, Runtime):
        is_builtin = value.name in runtimes.names() and value == runtimes.get(value.name)
        return {
            "type": "Runtime",
            **({"name": value.name, "version": value.version} if is_builtin else value.to_dict()),
        }
    if isinstance(value, np.ndarray):
        store[name] = value
        return {"type": "array", "key": name, "dtype": value.dtype.name, "shape": list(value.shape)}
    if is_dataclass(value):
        parts = {part.name: encode(getattr(value, part.name), f"{name}_{part.name}", store) for part in fields(value)}
        return {"type": type(value).__name__, **parts}
    if isinstance(value, tuple | list):
        return [encode(item, f"{name}_{position}", store) for position, item in enumerate(value)]
    return value.name if isinstance(value, np.dtype) else value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True, eq=False)
class Stored:
    """A set as it is read back."""

    directory: Path
    manifest: dict[str, Any]
    store: Mapping[str, Array]

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        kind, parts = data["type"], {name: part for name, part in data.items() if name != "type"}
        if kind == "Runtime":
            return Runtime.from_dict(parts) if "operators" in parts else runtimes.get(parts["name"])
        if kind == "array":
            return self.array(data)
        return _TYPES[kind](**{name: self.decode(part) for name, part in parts.items()})

    def array(self, data: Any) -> Array:
        array = self.store[data["key"]]
        if [array.dtype.name, list(array.shape)] != [data["dtype"], data["shape"]]:
            raise FormatError(f"{data['key']!r:.60} in {STORE} has another type or shape than is listed")
        return array

    def narrow_arrays(self) -> dict[str, Layout]:
        """How the memory files hold the arrays for which a width or a packing was stated."""
        with self.reading():
            listed = self.manifest.get("arrays", {}).items()
            layouts = {name: Layout(entry.get("bits"), entry.get("per_word", 1)) for name, entry in listed}
            return {
                name: Layout(bits and integer(bits, "bits", 1, 64), integer(per_word, "per_word", 1))
                for name, (bits, per_word) in layouts.items()
                if (bits, per_word) != Layout()
            }

    def inconsistent(self) -> FormatError:
        return FormatError(f"{self.directory} is damaged: {STORE} does not hold what the manifest's arithmetic gives")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever goes wrong in making sense of the manifest is the manifest's fault."""
        try:
            yield
        except (QarithError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise FormatError(f"{self.directory / MANIFEST} is damaged: {cause:.300}") from error


def read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / MANIFEST
    if not path.is_file():
        raise FormatError(f"{directory} is not a vector set: it has no {MANIFEST}")
    data = read_bytes(path)
    try:
        manifest = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is damaged: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise FormatError(f"{path} is not the manifest of a qarith vector set")
    if type(version := manifest.get("version")) is not int or version != VERSION:
        raise FormatError(
            f"{path} has version {version!r:.20}, but this qarith reads version {VERSION}: upgrade qarith"
        )
    return manifest


def load(directory: Path) -> Stored:
    return Stored(directory, read_manifest(directory), dumps.read_all(directory / STORE))
