"""Every operand, stage and constant of a call, as a word that any change of values can be made to."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import numpy as np

from qarith._support.arguments import Array
from qarith._support.wording import abridged
from qarith.plans.batch_matmul import Stacks
from qarith.plans.layout import Movement
from qarith.plans.rescale import Rescale, VectorBody
from qarith.plans.window import Window
from qarith.reference.activation import interpolated_table
from qarith.reference.exact import Real, is_below, power_of_two, real, up
from qarith.runtimes.record import Runtime
from qarith.verify.edits.edit import Edit, Edits, Make, Place, Survey, hooking
from qarith.verify.edits.known import id_for
from qarith.verify.parts import Path, changed, edited_at, part_at, walk
from qarith.verify.replay import DUMP, WORD, Replay, Step, Variant
from qarith.verify.trial import Trial

Change = Callable[[Real], Real]
# Other edits see to these parts of a plan.
_CLOSED = (Rescale, Stacks, VectorBody, Window)
_FEW_CONSTANTS, _MANY_CODES = 16, 2**16
STATISTICS = "statistics"
_TITLES = {"acc": "accumulator", "rescaled": "rescaled value", "dump": "output", "low": "lower bound"}
_TITLES |= {"high": "upper bound", "a": "rescaled a", "b": "rescaled b", "input": "rescaled input"}
_TITLES |= {"weights": "array of weights", "multiplier and shift": "pair of multiplier and shift"}
_TITLES |= {"operand state output": "output state at the start", "operand state cell": "cell at the start"}
_TITLES |= {"recurrent": "sum of the gate", "high multiply": "result of the high multiply"}


def _is_many_codes(array: Real) -> bool:
    return np.size(array) > _MANY_CODES and array.itemsize <= 2


def _is_many_floats(array: Real) -> bool:
    return np.size(array) > _MANY_CODES and array.dtype == np.float32


def _typical(array: Real) -> Array:
    """Flat. Of many codes each only once, and of many floats some and the extremes."""
    if _is_many_floats(array):
        return np.append(array.flat[:: array.size // _MANY_CODES | 1], [array.min(), array.max()])
    return np.unique(array) if _is_many_codes(array) else np.ravel(array)


@dataclass(frozen=True, eq=False)
class Word:
    """`arrays` are values that it was seen to have. `changing` takes a change, and whether that moves values about.

    A word of the formula also has its `place`, and a constant the `paths` to it.
    """

    name: str
    subject: str
    role: Literal["operand", "stage", "constant", "argument", "dump"]
    arrays: Sequence[Real]
    changing: Callable[[Change, bool], Make]
    is_minor: bool = False
    place: Place | None = None
    paths: tuple[Path, ...] = ()

    @cached_property
    def values(self) -> Real:
        values = np.concatenate([*map(_typical, self.arrays)]).astype(np.float64)
        return values[np.isfinite(values)]

    @cached_property
    def is_integer(self) -> bool:
        return bool(self.values.size and (self.values == np.floor(self.values)).all())

    @property
    def is_scalar(self) -> bool:
        return all(np.size(array) == 1 for array in self.arrays)

    @property
    def is_several(self) -> bool:
        """Unlike words that can be moved together, but have no one value or width."""
        return self.name in ("multiplier and shift", STATISTICS)

    @cached_property
    def bits(self) -> int:
        """The width that it needs, with a sign."""
        return int(max(self.values.max(initial=0), -1 - self.values.min(initial=0))).bit_length() + 1

    def edit(
        self, id: str, effect: str, change: Change, *hows: str, moves: bool = False, series: object = None
    ) -> Edit:
        explanation, make = f"{self.subject} {effect}", self.changing(change, moves)
        id, replans = id_for(id, self.name, *hows), self.role == "argument"
        return Edit(id, explanation, make, series, replans, probes=self._probes)

    @cached_property
    def _probes(self) -> Edits:
        if self.role == "argument" or self.is_several:
            return ()
        changes: tuple[Change, ...] = (
            lambda values: -values - 1,
            lambda values: 2 * values + 2.0 ** min(self.bits + 8, 24),
        )
        return tuple(Edit("", "", self.changing(change, False)) for change in changes)


def _tapped(place: Place, change: Change, moves: bool) -> Make:
    def hook(step: Step, values: Real) -> Real:
        return step.replay.rearranged(step.address, step(values), change) if moves else change(step(values))

    return place.hooked(hook)


def _operand(place: Place, position: int, change: Change, moves: bool) -> Make:
    """One that moves is changed before it is cut."""

    def make(variant: Variant) -> Variant:
        return replace(variant, inputs=edited_at(variant.inputs, (position,), change))

    return make if moves else _tapped(place, change, moves)


def _formula_words(survey: Survey) -> Iterator[Word]:
    operands = [address for address in survey.sites if address.stage.startswith("operand ")]
    for place in survey.places(WORD):
        first, arrays = place.addresses[0], [visit.result for visit in place.visits]
        # A sample may lack the extremes.
        whole = [visit.result for at in place.addresses for visit in (survey.whole or {}).get(at, ())]
        arrays += [np.array([values.min(), values.max()]) for values in whole[:4] if values.size > 1]
        subject = f"The {_TITLES.get(place.name, place.name.replace('_', ' '))}{place.where}"
        word = Word(place.name, subject, "stage", arrays, partial(_tapped, place), place.is_minor, place)
        if first in operands:
            yield replace(word, role="operand", changing=partial(_operand, place, operands.index(first)))
        elif first == DUMP:
            yield replace(word, role="dump")
        elif place.name != "output":
            yield word


def _statistics(survey: Survey) -> Iterator[Word]:
    """The stages that have one value for each row are worked out together, and so can go stale together."""
    words = {at: visits[0].result for at, visits in survey.sites.items() if at.is_word and len(at.path) == 1}
    chosen = tuple(at for at, values in words.items() if np.ndim(values) > 1 and (values == values[..., :1]).all())
    if len(chosen) > 1 and survey.variant.plan.locality == "row":
        place = Place(chosen, [survey.sites[at][0] for at in chosen])
        subject = f"Each of {abridged([at.stage for at in chosen], 4)}"
        yield Word(STATISTICS, subject, "stage", [words[at] for at in chosen], partial(_tapped, place), place=place)


def _without_bias(place: Place, change: Change, moves: bool) -> Make:
    def hook(step: Step, name: str, x: Real, weights: Real, bias: Real, depthwise: bool) -> Real:
        products = step(name, x, weights, 0, depthwise)
        return bias + (step.replay.rearranged(step.address, products, change, bias) if moves else change(products))

    return place.hooked(hook)


def _product_words(survey: Survey) -> Iterator[Word]:
    for place in survey.places("dot"):
        if any(np.any(visit.operands[3]) for visit in place.visits) and not place.is_minor:
            arrays = [visit.result - visit.operands[3] for visit in place.visits]
            subject = f"The sum before its bias{place.where}"
            yield Word(place.name, subject, "stage", arrays, partial(_without_bias, place), place=place)


def _folded(place: Place, is_multiplied: bool, change: Change, moves: bool) -> Make:
    def hook(step: Step, name: str, x: Real, weights: Real, bias: Real, depthwise: bool) -> Real:
        zero_point, sums = step.replay.variant.plan.operands()[0].zero_point, weights.sum(-1, np.float64)
        term = change(zero_point * sums) if is_multiplied else zero_point * change(sums)
        return step(name, x, weights, bias + zero_point * sums - term, depthwise)

    return place.hooked(hook)


def _folded_words(survey: Survey) -> Iterator[Word]:
    """Many kernels multiply raw codes, and fold the input's zero point into the bias."""
    plan, places = survey.variant.plan, list(survey.places("dot"))
    if len(places) == 1 and "product" in vars(plan) and (zero_point := plan.operands()[0].zero_point):
        sums = places[0].visits[0].operands[2].sum(-1, np.float64)
        subject = "The sum of the weights, which folds the input's zero point into the bias,"
        yield Word("sum of the weights", subject, "constant", [sums], partial(_folded, places[0], False))
        subject = "The input's zero point times the sum of the weights"
        yield Word("folded term", subject, "constant", [zero_point * sums], partial(_folded, places[0], True))


def _in_table(place: Place, change: Change, moves: bool) -> Make:
    def hook(step: Step, name: str, x: Real, *rest: Any) -> Real:
        gain = rest[-1]
        return step(name, change(up(x * gain)) / gain, *rest)

    return place.hooked(hook)


def _table_words(survey: Survey) -> Iterator[Word]:
    for place in survey.places("approximate"):
        if not place.where and all(visit.operands[3] is interpolated_table for visit in place.visits):
            arrays = [up(visit.operands[1] * visit.operands[-1]) for visit in place.visits]
            subject = f"The position in the table of {place.name}"
            yield Word("position", subject, "stage", [np.concatenate(arrays, axis=None)], partial(_in_table, place))


def _rescaling(place: Place, names: Sequence[str], change: Change, moves: bool) -> Make:
    def hook(step: Step, acc: Real, plan: Rescale) -> Real:
        new = changed(plan, **{name: change(real(vars(plan)[name])) for name in names})
        if "scale" not in names:
            new = changed(new, scale=new.multiplier * power_of_two(new.shift - 31))
        return step(acc, new)

    return place.hooked(hook)


def _rescaling_words(survey: Survey) -> Iterator[Word]:
    for place in survey.places("rescale"):
        plans = list({id(visit.operands[1]): visit.operands[1] for visit in place.visits}.values())
        both = [("multiplier", "shift", "scale")] if any(np.size(plan.shift) > 1 for plan in plans) else []
        for names in (("multiplier",), ("shift",), *both):
            name, arrays = " and ".join(names[:2]), [vars(plan)[names[0]] for plan in plans]
            changing = partial(_rescaling, place, names)
            yield Word(
                name, f"The {_TITLES.get(name, name)}{place.where}", "constant", arrays, changing, place.is_minor
            )


def _like(change: Change, old: Any) -> Any:
    """The changed values, as integers if the old ones were. Many of them take no wider type than they need."""
    new = change(real(old))
    if _is_many_floats(old):
        return new.astype(np.float32)
    if np.asarray(old).dtype.kind == "f":
        return new if np.ndim(new) else float(new)
    if not np.ndim(new):
        return int(new)
    kinds = (np.int8, np.int16, np.int32) if _is_many_codes(old) else ()
    return new.astype(next((kind for kind in kinds if is_below(new, np.iinfo(kind).max + 1)), np.int64))


def _moved(change: Change, old: Any) -> Any:
    """A slab's arguments are those of the whole call, whose weights would be large in float64."""
    return change(old) if _is_many_codes(old) else _like(change, old)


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
    return f"The {_TITLES.get(name, name)}" + ("" if spelling.replace("_", " ") == name else f" ({spelling})")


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
            return within(group, partial(_moved if moves and role == "argument" else _like, change))

        is_minor |= len(paths) > _FEW_CONSTANTS and not np.ndim(arrays[0]) and name != "zero point"
        yield Word(name, _subject(name, group), role, arrays, changing, is_minor, paths=group)


def _plan_words(survey: Survey) -> Iterator[Word]:
    plan = survey.variant.plan
    leaves = (path for path, value in walk(plan, _CLOSED) if _is_number(value))
    sizes = ("shape", "shapes", "channels")
    paths = [path for path in leaves if not _name(path).endswith(sizes) and "axes" not in path]
    return _constants(plan, paths, "constant")


def _argument_words(survey: Survey) -> Iterator[Word]:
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


@lru_cache(maxsize=2)
def _filled_places(trial: Trial) -> Array:
    """The flat outputs that depend on no input."""
    zeros, ones = (
        Replay(Variant(trial, trial.call.plan, tuple(np.full_like(x, code) for x in trial.inputs))).run()
        for code in (0, 1)
    )
    return zeros == ones


def _fill_words(survey: Survey) -> Iterator[Word]:
    def changing(change: Change, moves: bool) -> Make:
        def hook(step: Step, values: Real) -> Real:
            is_filled = _filled_places(step.replay.variant.trial).reshape(values.shape)
            return step(np.where(is_filled, change(values), values))

        return hooking([DUMP], hook)

    trial, plan = survey.variant.trial, survey.variant.plan
    if isinstance(plan, Movement) and plan.only_moves and _filled_places(trial).any():
        yield Word("padding", "The padding", "constant", [trial.expected[_filled_places(trial)][0]], changing)


def words_of(survey: Survey) -> list[Word]:
    kinds = (
        _formula_words,
        _statistics,
        _fill_words,
        _product_words,
        _table_words,
        _plan_words,
        _rescaling_words,
        _argument_words,
        _folded_words,
    )
    return [word for kind in kinds for word in kind(survey)]
