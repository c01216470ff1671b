"""An image is sampled at other positions, or is padded with something else."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from qarith.plans.resampling import Taps
from qarith.reference.exact import ROUNDINGS, Real
from qarith.verify.edits.edit import Edit, Survey, giving
from qarith.verify.parts import Path, edited_at, walk
from qarith.verify.replay import Variant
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
_PICKS: dict[str, Callable[[Real], Real]] = {
    ", floored": np.floor,
    ", rounded": ROUNDINGS["half_up"],
    ", rounded with ties to even": np.rint,
    ", rounded up": np.ceil,
}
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


def _sampled(paths: list[Path], place: Callable[[Real, int], Real], variant: Variant) -> Variant:
    plan, one = variant.plan, 2 ** vars(variant.plan).get("weight_bits", 0)
    for path, source in zip(paths, variant.inputs[0].shape[1:3], strict=True):
        plan = edited_at(plan, path, partial(_taps, source, one, place))
    return replace(variant, plan=plan)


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
    picks = {"": np.positive} if any(visits[0].kind == "total" for visits in survey.sites.values()) else {}
    for (step, spacing), centre, (how, pick) in product(spacings.items(), _CENTRES, (picks | _PICKS).items()):
        explanation = f"An output's position in the input is {centre}{how}, where the step is {step}"
        yield Edit("wrong_index", explanation, partial(_sampled, paths, partial(_place, spacing, centre, pick)))


def _bordered(mode: str, trial: Trial) -> Real:
    return np.pad(trial.inputs[0], trial.arguments["paddings"], mode)  # type: ignore[call-overload]


def edits(survey: Survey) -> Iterator[Edit]:
    yield from _positions(survey)
    for mode, effect in _BORDERS.items() if "paddings" in survey.variant.trial.arguments else ():
        yield Edit("wrong_index", f"The padding {effect}", giving(partial(_bordered, mode)))
