"""Describes where and how values are wrong, which is the lead to follow when no cause fits."""

from collections.abc import Iterator
from math import prod

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith._support.wording import abridged
from qarith.reference.exact import Real
from qarith.report import Axis, HeatMap
from qarith.verify.observation import Observation
from qarith.verify.search import REGIONS

# A pattern is told only if chance would give it less often than this.
_CHANCE = 0.01


def _listed(values: Array) -> str:
    return abridged(values.tolist(), 8)


def _is_confined(seen: Observation, inside: Array) -> bool:
    return bool(inside[seen.wrong].all() and inside.mean() ** seen.wrong.size < _CHANCE)


def _sizes(seen: Observation, errors: Real) -> Iterator[str]:
    kinds, counts = np.unique(errors, return_counts=True)
    if kinds.size <= 4:
        shares = ", ".join(f"{kind:+.10g} ({count:,})" for kind, count in zip(kinds, counts, strict=True))
        yield f"got - expected is {shares}."
        return
    yield f"got - expected runs from {kinds[0]:+.10g} to {kinds[-1]:+.10g}."
    inside = (
        (seen.got > seen.got.min())
        & (seen.got < seen.got.max())
        & (np.abs(seen.expected) < np.abs(seen.expected).max())
    )
    x, y = seen.expected[inside], seen.got[inside]
    if (
        2 * seen.wrong.size > seen.got.size
        and x.size > 8
        and x.std()
        and y.std()
        and abs(np.corrcoef(x, y)[0, 1]) > 0.99
    ):
        slope, offset = np.polyfit(x, y, 1)
        yield f"Between the rails, got is close to {slope:.3g} * expected {offset:+.3g}."


def _signs(seen: Observation, errors: Real) -> Iterator[str]:
    stage = seen.trial.output_stage
    centred = seen.trace["acc"].ravel()[: seen.got.size] if "acc" in seen.trace else seen.expected
    name = "accumulator" if "acc" in seen.trace else "expected value"
    for sign, side in (("negative", centred < 0), ("positive", centred > 0)):
        if _is_confined(seen, side):
            yield f"Every wrong value has a {sign} {name}."
            break
    else:
        outward = np.unique(np.sign(errors) * np.sign(centred[seen.wrong]))
        if outward.size == 1 and 0.5**errors.size < _CHANCE:
            yield f"Every error points {'away from' if outward[0] > 0 else 'toward'} zero."
    if seen.trial.call.dtype.kind != "f":
        rails = (stage.low, stage.high) if stage else type_range(seen.trial.call.dtype)
        if _is_confined(seen, np.isin(seen.expected, rails)):
            yield "Every wrong value should have been at an end of the clamp."


def _places(seen: Observation) -> Iterator[str]:
    shape, positions, wrong = seen.trial.shape, np.arange(seen.got.size), seen.wrong
    for region in REGIONS:
        if region.is_tail and _is_confined(seen, region.holds(positions, shape)):
            yield f"They all lie {region}."
            break
    if wrong.size > 3 and wrong[-1] - wrong[0] < min(1.25 * wrong.size, positions.size / 2):
        yield f"They form one run, from flat index {wrong[0]} to {wrong[-1]}, as when memory is reused."
    if len(shape) < 2:
        return
    index = np.unravel_index(positions, shape)
    if len(shape) == 4 and _is_confined(
        seen, np.isin(index[1], (0, shape[1] - 1)) | np.isin(index[2], (0, shape[2] - 1))
    ):
        yield "They all lie on the border of the image, so look at the padding."
    groups = {"channels": index[-1], "rows": positions // shape[-1]} | ({"batches": index[0]} if len(shape) > 2 else {})
    for name, place in groups.items():
        hit, count = np.unique(place[wrong]), int(place.max()) + 1
        # There are at most count**n ways to choose n groups, of which one may have come up by chance.
        choices = min(hit.size, count - hit.size) * np.log(count)
        if choices + wrong.size * np.log(hit.size / count) < np.log(_CHANCE):
            yield f"Only {hit.size} of {count} {name} have errors: {_listed(hit)}."


def describe(seen: Observation) -> list[str]:
    with np.errstate(all="ignore"):
        errors = seen.got[seen.wrong] - seen.expected[seen.wrong]
        if not np.isfinite(errors).all():
            return ["Some of the differences are not finite.", *_places(seen)]
        return [*_sizes(seen, errors), *_signs(seen, errors), *_places(seen)]


def mismatch_map(seen: Observation) -> HeatMap:
    size, shape = prod(seen.trial.shape), seen.trial.shape
    width = shape[-1] if len(shape) > 1 else 2 ** (size.bit_length() // 2)
    errors = np.zeros(size + -size % width)
    with np.errstate(invalid="ignore"):
        errors[seen.wrong] = np.nan_to_num(seen.got[seen.wrong] - seen.expected[seen.wrong], nan=1, posinf=1, neginf=-1)
    x, y = ("channel", "row") if len(shape) > 1 else (f"index % {width}", f"index // {width}")
    return HeatMap("Mismatches", errors.reshape(-1, width), Axis(x), Axis(y), "got - expected", sparse=True)
