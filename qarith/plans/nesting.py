"""Plans are made of the dataclasses of this package, in tuples, lists and dicts."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any


def is_part(kind: type) -> bool:
    return is_dataclass(kind) and kind.__module__.startswith("qarith.plans.")


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind)) if is_part(kind) else ()


def children_of(part: Any) -> dict[Any, Any]:
    if names := _field_names(part.__class__):
        return {name: vars(part)[name] for name in names}
    if type(part) in (tuple, list):
        return dict(enumerate(part))
    return part if type(part) is dict else {}


def with_children(part: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change` of each child, or the part itself if that changes none."""
    children = children_of(part)
    changed = {key: change(child) for key, child in children.items()}
    if all(changed[key] is child for key, child in children.items()):
        return part
    if type(part) in (tuple, list):
        return type(part)(changed.values())
    return changed if type(part) is dict else replace(part, **changed)
