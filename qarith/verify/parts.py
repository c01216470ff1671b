"""Looks into plans and arguments, which are nests of frozen dataclasses, tuples and dicts, and makes edited copies."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")
# The field names, keys and positions that lead to a part.
Path = tuple[str | int, ...]


def parts_of(value: Any) -> dict[Any, Any]:
    if is_dataclass(value):
        return {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, tuple | list):
        return dict(zip(vars(type(value)).get("_fields", range(len(value))), value, strict=True))
    return value if isinstance(value, dict) else {}


def same_plan(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b)
    ours, theirs = parts_of(a), parts_of(b)
    if not ours or ours.keys() != theirs.keys():
        return not ours and not theirs and bool(a == b)
    return all(same_plan(ours[key], theirs[key]) for key in ours)


def changed(value: Value, **values: Any) -> Value:
    """A copy of a dataclass with other fields, without the constructor's checks."""
    copy = object.__new__(type(value))
    vars(copy).update(parts_of(value), **values)
    return copy


def walk(value: Any, closed: tuple[type, ...] = (), path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every part at every depth, but none within one of the `closed` types."""
    yield path, value
    if not isinstance(value, closed):
        for key, part in parts_of(value).items():
            yield from walk(part, closed, (*path, key))


def part_at(value: Any, path: Path) -> Any:
    """None if there is no such part."""
    for key in path:
        value = parts_of(value).get(key)
    return value


def edited_at(value: Any, path: Path, change: Callable[[Any], Any], checked: bool = False) -> Any:
    """`value` with one part changed, if it has it. Only a `checked` edit goes through the constructors."""
    if not path:
        return change(value)
    key, parts = path[0], parts_of(value)
    if parts.get(key) is None:
        return value
    new = {key: edited_at(parts[key], path[1:], change, checked)}
    if isinstance(value, dict):
        return value | new
    if isinstance(value, tuple | list):
        items = (parts | new).values()
        return type(value)(items) if isinstance(key, int) else type(value)(*items)
    if not checked or key == "qparams":  # A QTensor's constructor would copy its codes.
        return changed(value, **new)  # type: ignore[arg-type]
    return replace(value, **new)  # type: ignore[arg-type]
