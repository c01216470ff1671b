"""The words that lie in a plan or in the arguments, each found by its path."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from qarith._support.arguments import in_narrowest_type
from qarith._support.pieces import piecewise
from qarith._support.wording import abridged
from qarith.plans.batch_matmul import Stacks
from qarith.plans.rescale import Rescale, VectorBody
from qarith.plans.window import Window
from qarith.reference.exact import real
from qarith.runtimes.record import Runtime
from qarith.verify.edits.edit import Make, Survey
from qarith.verify.edits.word import TITLES, Change, Word, is_many_codes, is_many_floats
from qarith.verify.parts import Path, edited_at, part_at, walk
from qarith.verify.replay import Variant

# Other edits see to these parts of a plan.
_CLOSED = (Rescale, Stacks, VectorBody, Window)
_FEW_CONSTANTS = 16


def _like(change: Change, old: Any) -> Any:
    """The changed values, as integers if the old ones were."""
    new = change(real(old))
    if np.asarray(old).dtype.kind == "f":
        return new if np.ndim(new) else float(new)
    return new.astype(np.int64) if np.ndim(new) else int(new)


def _each(change: Change, old: Any) -> Any:
    """For a change that moves nothing. Many values then need no copy in float64, nor a wider type than holds them."""
    if is_many_floats(old):
        return piecewise(change, np.float32, old)
    if not is_many_codes(old):
        return _like(change, old)
    # A negative code counts from the table's end.
    table = _like(change, np.arange(256**old.itemsize).astype(old.dtype))
    return in_narrowest_type(table)[old]


def _moved(change: Change, old: Any) -> Any:
    """A slab's arguments are those of the whole call, whose weights would be large in float64."""
    return change(old) if is_many_codes(old) else _like(change, old)


def in_plan(paths: Sequence[Path], change: Callable[[Any], Any]) -> Make:
    def make(variant: Variant) -> Variant:
        plan = variant.plan
        for path in paths:
            plan = edited_at(plan, path, change)
        return replace(variant, plan=plan)

    return make


def all_arguments(variant: Variant) -> dict[str, Any]:
    return variant.trial.spec.with_defaults(variant.trial.arguments)


def in_arguments(paths: Sequence[Path], change: Callable[[Any], Any]) -> Make:
    def make(variant: Variant) -> Variant:
        arguments = all_arguments(variant)
        for path in paths:
            arguments = edited_at(arguments, path, change, checked=True)
        return Variant.of(variant.trial.called_with({str(path[0]): arguments[str(path[0])] for path in paths}))

    return make


def _name(path: Path) -> str:
    """What kind of constant lies there."""
    name = next(key for key in reversed(path) if isinstance(key, str) and key != "data").replace("_", " ")
    return "zero point" if "zero point" in name else "weights" if name.endswith("weights") else name


def spelled(path: Path) -> str:
    keys = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in path if key not in ("qparams", "data"))
    return "".join(keys).removeprefix(".")


def _subject(name: str, paths: Sequence[Path]) -> str:
    spelling = abridged([*map(spelled, paths)], 2)
    if name == "zero point":
        owners = {"weight": "weights'", "input": "input's", "x.": "input's", "output": "output's"}
        last = (spelled(path[-2:] if path[-1] == "zero_point" else path[-1:]) or spelled(path) for path in paths)
        whose = {next((owner for key, owner in owners.items() if key in text), "") for text in last}
        if len(whose) == 1 and (owner := whose.pop()):
            return f"The {owner} zero point ({spelling})"
    return f"The {TITLES.get(name, name)}" + ("" if spelling.replace("_", " ") == name else f" ({spelling})")


def _groups(root: Any, paths: Sequence[Path]) -> Iterator[tuple[tuple[Path, ...], bool]]:
    """Those of one field name; those that differ only in which of several like parts holds them; and each alone."""
    named, alike = defaultdict(list), defaultdict(list)
    for path in paths:
        kinds = [type(part_at(root, path[: depth + 1])) for depth in range(len(path) - 1)]
        fields = [key for key in path if isinstance(key, str) and key != "data"]
        named[_name(path), fields[-1] if _name(path) == "zero point" else None].append(path)
        alike[*kinds, *fields[-2 if fields[-1] in ("weights", "bias", "input_zero_point") else -1 :]].append(path)
    groups = dict.fromkeys(map(tuple, (*named.values(), *alike.values())), False)
    for members in alike.values():
        if len(members) <= 3 or np.ndim(part_at(root, members[0])):
            groups = {(path,): len(members) > 3 for path in members} | groups
    yield from sorted(groups.items(), key=lambda group: -len(group[0]))


def _is_number(value: Any) -> bool:
    is_numeric = isinstance(value, int | float | np.number | np.ndarray) and np.asarray(value).dtype.kind in "iuf"
    return is_numeric and np.size(value) > 0


def _constants(root: Any, paths: Sequence[Path], role: Literal["constant", "argument"]) -> Iterator[Word]:
    within = in_plan if role == "constant" else in_arguments
    for group, is_minor in _groups(root, paths):
        name, arrays = _name(group[0]), [part_at(root, path) for path in group]

        def changing(change: Change, moves: bool, group: Sequence[Path] = group) -> Make:
            if not moves:
                return within(group, partial(_each, change))
            return within(group, partial(_moved if role == "argument" else _like, change))

        is_minor |= len(paths) > _FEW_CONSTANTS and not np.ndim(arrays[0]) and name != "zero point"
        yield Word(name, _subject(name, group), role, arrays, changing, is_minor, paths=group)


def plan_words(survey: Survey) -> Iterator[Word]:
    plan = survey.variant.plan
    leaves = (path for path, value in walk(plan, _CLOSED) if _is_number(value))
    sizes = ("shape", "shapes", "channels")
    paths = [path for path in leaves if not _name(path).endswith(sizes) and "axes" not in path]
    return _constants(plan, paths, "constant")


def argument_words(survey: Survey) -> Iterator[Word]:
    """Those that a plan may hold in another form: scales, zero points, real options, and weights with their axes."""
    arguments, signals = all_arguments(survey.variant), survey.variant.trial.spec.signals
    planned = {np.shape(part) for _, part in walk(survey.variant.plan, _CLOSED) if _is_number(part)}
    paths = [
        path
        for path, value in walk(arguments, (Runtime,))
        if _is_number(value)
        and (
            _name(path) in ("zero point", "scale")
            or (len(path) == 1 and isinstance(value, float))
            or (np.ndim(value) > 1 and np.shape(value) not in planned)
        )
        and not (path[0] in signals and "qparams" not in path)
    ]
    return _constants(arguments, paths, "argument")
