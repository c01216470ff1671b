"""Solves for an edit's number by bisection: each output says whether the number has gone too far, or not far enough."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isqrt

import numpy as np

from qarith.verify.edits.edit import Edit, Edits, Unknown
from qarith.verify.observation import Observation

# Roundings and recurrences make a few outputs vote the wrong way.
_DISSENT = 0.2


@np.errstate(all="ignore")
def _verdict(observations: Sequence[Observation], base: Edits, edit: Edit) -> int | None:
    """1 to go further, -1 to go back, 0 if the samples fit, and None if no number of this sign will do."""
    for seen in observations:
        sample = seen.sample
        before, after = sample.predicted(base), sample.predicted((*base, edit))
        if not (wrong := sample.errors(after)).any():
            continue
        if np.isnan(after).all():
            return -1
        wrong &= np.isfinite(after + before)
        needed, moved = (sample.got - before)[wrong], (after - before)[wrong]
        astray = np.count_nonzero(needed * moved < 0)
        over = np.count_nonzero(np.abs(moved) > np.abs(needed)) - np.count_nonzero(
            (needed * moved < 0) & (np.abs(moved) > np.abs(needed))
        )
        short = needed.size - astray - over
        if astray > 2 + _DISSENT * np.count_nonzero(needed * moved):
            return None
        if not needed.size or needed.size - max(short, over) > _DISSENT * needed.size:
            return None
        return 1 if short > over else -1
    return 0


def _rounder(number: int, origin: int) -> Iterator[int]:
    """Numbers near this one whose sum with `origin` has the fewest bits, and last the number itself."""
    for places in range(abs(number).bit_length(), -1, -1):
        below = (origin + number) >> places << places
        yield from (near - origin for near in (below, below + (1 << places)) if (near - origin) * number > 0)


def _with_freedom(unknown: Unknown, number: int) -> Edit:
    """A small number is cheap, and so is a round one."""
    value = abs(unknown.origin + number) or 1
    bits = min(abs(number).bit_length(), (value // (value & -value)).bit_length() + 3)
    return replace(unknown.edit(number), freedom=1 + bits)


def solved(
    unknown: Unknown, observations: Sequence[Observation], base: Edits, fits: Callable[[Edit], bool]
) -> Edit | None:
    """The simplest edit that `fits`. That test may add to the samples when it fails."""
    if not unknown.is_monotonic:
        numbers = (sign * size for size in range(1, unknown.reach + 1) for sign in unknown.signs)
        return next(filter(fits, map(partial(_with_freedom, unknown), numbers)), None)
    for sign in unknown.signs:
        low, high, refutations = 0, unknown.reach + 1, 0
        while high - low > 1 and refutations < 8:
            # The order of magnitude is found first.
            size = max(isqrt(max(low, 1) * high), low + 1) if high > 2 * low else (low + high) // 2
            verdict = _verdict(observations, base, unknown.edit(sign * size))
            if verdict is None:
                break
            if verdict:
                low, high = (size, high) if verdict > 0 else (low, size)
                continue
            near = (_with_freedom(unknown, number) for number in dict.fromkeys(_rounder(sign * size, unknown.origin)))
            if edit := next(filter(fits, near), None):
                return edit
            refutations += 1
    return None
