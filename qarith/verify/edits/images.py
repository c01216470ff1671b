"""An image is sampled at other positions, or is padded with something else."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from qarith.plans.resampling import Bilinear, Taps
from qarith.reference.exact import ROUNDINGS, Real
from qarith.verify.edits.edit import Edit, Survey, giving, hooking
from qarith.verify.parts import Path, edited_at, walk
from qarith.verify.replay import ACC, Variant
from qarith.verify.trial import Trial

# From the lengths of the input and the output to the distance between outputs.
Spacing = Callable[[int, int], float]
_SPACINGS: dict[str, Spacing] = {
    "in / out": lambda source, target: source / target,
    "(in - 1) / (out - 1)": lambda source, target: (source - 1) / max(target - 1, 1),
    "(in - 1) / out": lambda source, target: (source - 1) / target,
    "out / in": lambda source, target: target / source,
    "in / out as a whole number": lambda source, target: source // target,
    "1 / (out / in as a whole number)": lambda source, target: 1 / max(target // source, 1),
}
# What is added to an output's index, and what is taken off its position.
_CENTRES = {"index * step": (0, 0), "(index + 1/2) * step": (0.5, 0), "(index + 1/2) * step - 1/2": (0.5, 0.5)}
_AXES = {(0, 1): "position", (0,): "row", (1,): "column"}
_STEPS = {
    (1, 0): "The steps of the rows and of the columns are exchanged",
    (0, 0): "The step of the rows serves the columns too",
    (1, 1): "The step of the columns serves the rows too",
}
Pick = Callable[[Real], Real]
_PICKS: dict[str, Pick] = {
    ", floored": np.floor,
    ", rounded": ROUNDINGS["half_up"],
    ", rounded with ties to even": np.rint,
    ", rounded up": np.ceil,
}
_CORNERS = ("the top left", "the top right", "the bottom left", "the bottom right")
_BORDERS = {
    "edge": "repeats the nearest cell",
    "wrap": "wraps round to the other side",
    "reflect": "mirrors the image about its last cell",
    "symmetric": "mirrors the image, with its last cell twice",
}


def _in_fixed_point(places: int, rounding: str, source: int, target: int) -> float:
    return float(ROUNDINGS[rounding](source / target * 2**places)) / 2**places


def _taps(source: int, one: int, place: Callable[[Real, int], Real], old: Taps) -> Taps:
    places = np.clip(place(np.arange(len(old.lower)), source), 0, source - 1)
    lower = np.floor(places).astype(np.int64)
    weight = places - lower if one == 1 else np.rint((places - lower) * one)
    return Taps(lower, np.ceil(places).astype(np.int64), weight)


def _sampled(paths: list[Path], place: Callable[[Real, int], Real], axes: Sequence[int], variant: Variant) -> Variant:
    plan, one = variant.plan, 2 ** vars(variant.plan).get("weight_bits", 0)
    for axis in axes:
        plan = edited_at(plan, paths[axis], partial(_taps, variant.inputs[0].shape[1 + axis], one, place))
    return replace(variant, plan=plan)


def _given(step: float, source: int, target: int) -> float:
    return step


def _with_steps_of(paths: list[Path], others: Sequence[int], centre: str, pick: Pick, variant: Variant) -> Variant:
    steps = np.divide(variant.inputs[0].shape[1:3], variant.trial.shape[1:3])
    for axis, other in enumerate(others):
        if axis != other:
            variant = _sampled(paths, partial(_place, partial(_given, steps[other]), centre, pick), [axis], variant)
    return variant


def _place(spacing: Spacing, centre: str, pick: Callable[[Real], Real], outputs: Real, source: int) -> Real:
    before, after = _CENTRES[centre]
    # The last bits of the product must not decide a tie.
    return pick(np.round((outputs + before) * spacing(source, len(outputs)) - after, 9))


def _positions(survey: Survey) -> Iterator[Edit]:
    if not (paths := [path for path, part in walk(survey.variant.plan, (Taps,)) if isinstance(part, Taps)]):
        return
    spacings = dict(_SPACINGS)
    for (rounding, verb), places in product((("half_up", "rounded"), ("floor", "floored")), range(16, 1, -1)):
        spacings[f"in / out, {verb} to {places} bits of fraction"] = partial(_in_fixed_point, places, rounding)
    blends = any(visits[0].kind == "total" for visits in survey.sites.values())
    picks: dict[str, Pick] = {"": np.positive, **_PICKS} if blends else _PICKS
    for centre, (step, spacing), (how, pick) in product(_CENTRES, spacings.items(), picks.items()):
        for axes, which in _AXES.items() if step in _SPACINGS else [((0, 1), "position")]:
            explanation = f"An output's {which} in the input is {centre}{how}, where the step is {step}"
            make = partial(_sampled, paths, partial(_place, spacing, centre, pick), axes)
            yield Edit("wrong_index", explanation, make)
    trial = survey.variant.trial
    steps = np.divide(trial.inputs[0].shape[1:3], trial.shape[1:3])
    for centre, (how, pick), (others, effect) in product(_CENTRES, list(picks.items())[:2], _STEPS.items()):
        if steps[0] != steps[1]:
            explanation = f"{effect}, where a position is {centre}{how}"
            yield Edit("wrong_index", explanation, partial(_with_steps_of, paths, others, centre, pick))


class _Blend(NamedTuple):
    """The four pixels around each output, as top left, top right, bottom left and bottom right, and their weights."""

    corners: list[Real]
    down: Real
    across: Real
    one: float

    @classmethod
    def of(cls, variant: Variant, is_clamped: bool = True) -> "_Blend":
        plan, (x,) = variant.plan, variant.inputs
        batches, height, width, channels = x.shape
        rows = plan.rows.lower, plan.rows.upper
        columns = plan.columns.lower, plan.columns.upper if is_clamped else plan.columns.lower + 1
        pixels = x.reshape(batches, height * width, channels)
        corners = [pixels.take(row[:, None] * width + column, 1, mode="clip") for row in rows for column in columns]
        one = 2.0 ** vars(plan).get("weight_bits", 0)
        return cls(corners, plan.rows.weight[:, None, None], plan.columns.weight[:, None], one)

    def sum(self, is_by_column: bool = False, first: Callable[[Real], Real] = np.positive) -> Real:
        """`first` is what becomes of the blends along the first axis."""
        a, b, c, d = self.corners
        if is_by_column:
            return self._replace(corners=[a, c, b, d], down=self.across, across=self.down).sum(first=first)
        top, bottom = (first(left + (right - left) * self.across / self.one) for left, right in ((a, b), (c, d)))
        return (top * (self.one - self.down) + bottom * self.down) * self.one


def _with_corners(order: tuple[int, ...], blend: _Blend) -> Real:
    return blend._replace(corners=[blend.corners[at] for at in order]).sum()


def _blends(survey: Survey) -> Iterator[Edit]:
    def edit(id: str, explanation: str, total: Callable[[_Blend], Real], is_clamped: bool = True) -> Edit:
        return Edit(
            id, explanation, hooking([ACC], lambda step, _: step(total(_Blend.of(step.replay.variant, is_clamped))))
        )

    if not isinstance(survey.variant.plan, Bilinear):
        return
    yield edit(
        "wrong_index", "The last column's neighbour is not clamped, and is the next row's first", _Blend.sum, False
    )
    yield edit(
        "wrong_value", "The vertical and the horizontal weights are exchanged", partial(_with_corners, (0, 2, 1, 3))
    )
    for text, order in (
        ("horizontal", (1, 0, 3, 2)),
        ("vertical", (2, 3, 0, 1)),
        ("horizontal and vertical", (3, 2, 1, 0)),
    ):
        yield edit("wrong_value", f"The {text} weights go to the wrong neighbours", partial(_with_corners, order))
    yield edit("wrong_value", "The vertical weight serves both axes", lambda b: b._replace(across=b.down).sum())
    yield edit("wrong_value", "The horizontal weight serves both axes", lambda b: b._replace(down=b.across).sum())
    for order in product(range(4), repeat=4):  # type: ignore[assignment]
        if 0 < len(moves := [f"{_CORNERS[at]} is {_CORNERS[of]}" for at, of in enumerate(order) if at != of]) <= 2:
            yield edit("wrong_index", f"Of the four neighbours, {' and '.join(moves)}", partial(_with_corners, order))
    for (rounding, first), (is_by_column, axis) in product(ROUNDINGS.items(), ((False, "row"), (True, "column"))):
        explanation = f"The blend along each {axis} is rounded to a code ({rounding}) before the second blend"
        yield edit("low_bits_lost", explanation, partial(_Blend.sum, is_by_column=is_by_column, first=first))


def _bordered(mode: str, trial: Trial) -> Real:
    return np.pad(trial.inputs[0], trial.arguments["paddings"], mode)  # type: ignore[call-overload]


def edits(survey: Survey) -> Iterator[Edit]:
    yield from (*_positions(survey), *_blends(survey))
    for mode, effect in _BORDERS.items() if "paddings" in survey.variant.trial.arguments else ():
        yield Edit("wrong_index", f"The padding {effect}", giving(partial(_bordered, mode)))
