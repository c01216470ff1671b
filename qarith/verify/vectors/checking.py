"""Compares a kernel's results with a stored vector set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qarith import dumps, formats
from qarith._support.arguments import Array, instance
from qarith._support.files import PathLike, as_path
from qarith.errors import DomainError, FormatError
from qarith.report import Text
from qarith.verify.cases import Case, operator_named
from qarith.verify.checking import report_on_cases
from qarith.verify.models.verification import Verification, verify_model
from qarith.verify.observation import Observation
from qarith.verify.report import Evidence, Report
from qarith.verify.vectors.manifest import MODEL, STORE, Stored, load

# What a file of results may call all the cases together.
_WHOLE = ("got", "output", "results", "expected")


def _read(path: Path, like: Array, format: str | None, name: str | None, prefix: bool) -> Array:
    """Flat. Values beyond the type are a mismatch with a cause, not a bad file."""
    read = partial(dumps.read, path, like.dtype, like.size, format, name=name, prefix=prefix)
    with suppress(FormatError):
        return read()
    return read(as_written=True)


def _sources(paths: Sequence[Path], format: str | None, known: Mapping[str, str]) -> Iterator[tuple[Any, Path, Any]]:
    """For each dump: the key that `known` gives its name or its file's, or None; its file; and its name in there."""
    for path in paths:
        names: list[str] = []
        with suppress(FormatError):  # Only npz and C files hold names, and damage is reported when they are read.
            names = [name for name in dumps.read_all(path, format) if name in known]
        yield from ((known[name], path, name) for name in names)
        if not names:
            yield known.get(path.stem), path, None


def _results(
    paths: Sequence[Path], expected: Mapping[str, Array], order: list[str], format: str | None, prefix: bool
) -> dict[str, Array]:
    """Dumps go by name. One without holds all of `order`, end to end, and several without hold one each."""
    known = {f"{key}{suffix}": key for key in expected for suffix in ("", *(f"_{word}" for word in _WHOLE))}
    sources = list(_sources(paths, format, known | dict.fromkeys(_WHOLE, "")))
    if len(sources) == 1 and not sources[0][0] and len({expected[key].dtype for key in order}) == 1:
        whole = np.concatenate([expected[key].ravel() for key in order])
        values = _read(sources[0][1], whole, format, sources[0][2], prefix)
        parts = np.split(values, np.cumsum([expected[key].size for key in order]))
        return {key: part for key, part in zip(order, parts, strict=False) if part.size}
    unnamed, got = [key for key in order if key not in [source[0] for source in sources]], {}
    for key, path, name in sources:
        if (not key and not unnamed) or key in got:
            raise DomainError(f"{path} is one dump too many: give each of {order[0]} to {order[-1]} once")
        key = key or unnamed.pop(0)
        got[key] = _read(path, expected[key], format, name, prefix)
    return got


def _matches(got: Mapping[str, Array], expected: Mapping[str, Array]) -> bool:
    return all(np.array_equal(values, expected[key].ravel()[: values.size]) for key, values in got.items())


def _agreement(title: str, got: Mapping[str, Array], wanted: int) -> Report:
    total = sum(values.size for values in got.values())
    notes = [Text(f"Only {total:,} of the set's {wanted:,} values were given.")] if total < wanted else []
    return Report(title, total, 0, _gather=partial(Evidence, notes))


def _inconsistent(stored: Stored) -> FormatError:
    return FormatError(f"{stored.directory} is damaged: {STORE} does not hold what the manifest's arithmetic gives")


def _verify_cases(stored: Stored, paths: Sequence[Path], format: str | None, prefix: bool) -> Report:
    with stored.reading():
        manifest, op = stored.manifest, operator_named(stored.manifest["operator"])
        options = {name: stored.decode(value) for name, value in manifest["options"].items()}
        options |= {"runtime": stored.decode(manifest["runtime"])} if manifest["runtime"] else {}
        listed = {instance(case["name"], "a case's name", str): case for case in manifest["cases"]}
        expected = {name: stored.array(case["expected"]) for name, case in listed.items()}
        cases = {name: Case(op, tuple(stored.decode(case["arguments"])), options) for name, case in listed.items()}
        if not cases or any(case.trial.shape != expected[name].shape for name, case in cases.items()):
            raise FormatError("its cases do not fit their expected values")
    got = _results(paths, expected, list(cases), format, prefix)
    if len(got) < len(cases) and not prefix:
        raise FormatError(
            f"there are results for {len(got):,} of {len(cases):,} cases; to check just those, ask for a prefix"
        )
    if _matches(got, expected):
        return _agreement(f"{op.__name__} vectors", got, sum(values.size for values in expected.values()))
    seen = {name: Observation(cases[name].trial, values, prefix) for name, values in got.items()}
    if any(o.trial.differ(o.expected, expected[name].ravel()[: o.got.size]).any() for name, o in seen.items()):
        raise _inconsistent(stored)
    return replace(report_on_cases(seen), subject=f"{op.__name__} vectors")


def _verify_model(stored: Stored, paths: Sequence[Path], format: str | None, prefix: bool) -> Report | Verification:
    model = formats.open_graph(stored.directory / MODEL)
    with stored.reading():
        keys = {instance(t["index"], "an index", int): t["values"]["key"] for t in stored.manifest["tensors"]}
        expected = {tensor["values"]["key"]: stored.array(tensor["values"]) for tensor in stored.manifest["tensors"]}
        inputs, order = tuple(expected.pop(keys[i]) for i in model.inputs), [keys[index] for index in model.outputs]
        runtime, reset = stored.decode(stored.manifest["runtime"]), stored.manifest["reset"]
        wanted = sum(expected[key].size for key in order)
    got = _results(paths, expected, order, format, prefix)
    if _matches(got, expected):
        return _agreement("model vectors", got, wanted * (got.keys() <= set(order)))
    by_index = {index: got[key] for index, key in keys.items() if key in got}
    result = verify_model(model, inputs, got=by_index, runtime=runtime, reset=reset, prefix=prefix, backend="reference")
    if result.ok and all(expected[key].dtype.kind != "f" for key in got):
        raise _inconsistent(stored)
    return result


def verify_vector_set(
    directory: PathLike, got: Sequence[PathLike], *, format: str | None = None, prefix: bool = False
) -> Report | Verification:
    """Compare the dumps `got` with the values stored in a set, and diagnose any difference.

    One dump holds all the expected values in order. Several hold a case or a tensor each, in order or by name.
    """
    paths = [as_path(path) for path in (got if np.iterable(got) and not isinstance(got, str) else [got])]
    if not paths:
        raise DomainError("got must name at least one file of results")
    stored = load(as_path(directory))
    return (_verify_model if stored.manifest.get("operator") == "model" else _verify_cases)(
        stored, paths, format, prefix
    )
