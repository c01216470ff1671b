"""The numbers that stand beside rows of values: indices, offsets, steps and times."""

import re
from array import array
from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import islice
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps._words import fault
from qarith.errors import FormatError

INDEX_WORDS = (
    r"i|j|k|idx|index|indices|class(?:[ _]?id)?|element|elem|channel|ch|neuron|row|col|column|addr|address|offset"
)
_FEWEST_TIMES = 6
_SMALL_INTEGER = re.compile(r"\d{1,15}(?:\.0*)?")


class Counting(Enum):
    """What the text says of a counter."""

    SUBSCRIPT = "in brackets, and so from 0"
    INDEX = "called an index, and so from 0 or 1"
    UNKNOWN = "an index, a step or a time"


class Arrangement(NamedTuple):
    """`rows` lists the rows in the order of their counters, or is None if they stand so. See `Words` for `doubt`."""

    rows: Array | None = None
    doubt: FormatError | None = None


def _passes(keys: Array, may_wrap: bool = False) -> Array:
    """The rows sorted within each pass. A pass ends where a key comes again, as at the next invocation."""
    if (np.diff(keys) >= 0).all():
        return np.arange(len(keys))
    starts_group = (np.diff(keys, prepend=-1) != 0) | (not may_wrap)
    return np.lexsort((keys, (np.cumsum(starts_group) - 1) // len(np.unique(keys))))


def _first_gap(counters: Array, lengths: Array, origins: Array) -> tuple[int, list[int]] | None:
    """The first row that does not count on, by rows or by values, and what was due there."""
    sizes = counters.max(axis=0) - origins + 1
    position, due = np.arange(len(counters)), np.empty_like(counters)
    for axis in reversed(range(len(sizes))):
        position, due[:, axis] = np.divmod(position, sizes[axis])
    candidates = [due + origins]
    if len(sizes) == 1 and lengths.max() > 1:
        period = counters.max() - origins + lengths[counters.argmax()]
        candidates.append((np.cumsum(lengths) - lengths)[:, None] % period + origins)
    gaps = [((due != counters).any(axis=1), due) for due in candidates]
    if not all(wrong.any() for wrong, _ in gaps):
        return None
    return max((int(wrong.argmax()), due[wrong.argmax()].tolist()) for wrong, due in gaps)


def _counts_up(counters: Array) -> bool:
    """The usual case, told cheaply: one counter that goes 0, 1, 2, and may begin again."""
    column, period = counters[:, 0], int(counters.max()) + 1
    if counters.shape[1] > 1 or not 0 < period <= len(column):
        return False
    return np.array_equal(column[:period], np.arange(period)) and np.array_equal(column[period:], column[:-period])


def arrange(counters: Array, lengths: Array, lines: Sequence[int] | Array, counting: Counting) -> Arrangement:
    """Row i has the counters `counters[i]`, and holds `lengths[i]` values. A lost or repeated row is refused."""
    varies = (counters != counters[0]).any(axis=0)
    counters = counters if varies.all() else counters[:, varies]
    if not counters.size or _counts_up(counters):
        return Arrangement()
    keys = counters[:, 0] if counters.shape[1] == 1 else np.unique(counters, axis=0, return_inverse=True)[1].ravel()
    is_scalar = bool(lengths.max() == 1)
    # Lines in a row with one counter are one row, wrapped. No value has two lines.
    may_wrap = not is_scalar or counting is Counting.UNKNOWN
    rows = _passes(keys, may_wrap)
    is_moved = bool((np.diff(rows) < 0).any())
    moved = rows if is_moved else None
    lowest = counters.min(axis=0)
    origins = np.zeros_like(lowest) if counting is Counting.SUBSCRIPT else np.minimum(lowest, 1)
    is_first = (np.diff(keys[rows], prepend=-1) != 0) | (not may_wrap)
    firsts, sizes = rows[is_first], np.add.reduceat(lengths[rows], np.flatnonzero(is_first))
    gap = _first_gap(counters[firsts], sizes, origins)
    if gap is None:
        return Arrangement(moved)
    place, due = gap
    error = f"index {counters[firsts[place]].tolist()} is out of order, or a line is lost: {due} was due"
    refusal = fault(int(lines[firsts[place]]), error)
    began_as_index = place > 1 and lowest.max() == 0
    is_index = counting is Counting.INDEX or (
        is_first.all() and (began_as_index or (is_moved and counters.max() < 2 * len(rows)))
    )
    # Addresses may begin anywhere, and go by any step.
    is_even = counters.shape[1] == 1 and len(set(np.diff(np.unique(keys)).tolist())) == 1 and not began_as_index
    if is_scalar and (counting is Counting.SUBSCRIPT or (is_index and not is_even)):
        raise refusal
    if counting is not Counting.UNKNOWN:
        return Arrangement(moved, refusal)
    # Steps and times may skip, but do not fall. Numbers that do may be a second column of values.
    return Arrangement(None, refusal if is_moved or began_as_index else None)


def word_order(rows: Array, lengths: Array, skip: int = 0) -> Array:
    """The positions of the words of `rows`, less the first `skip` of each. Row i holds `lengths[i]` words."""
    starts, sizes = (np.cumsum(lengths) - lengths)[rows] + skip, lengths[rows] - skip
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def as_counters(cells: Iterable[str]) -> Array | None:
    numbers = array("q")
    for cell in cells:
        if not _SMALL_INTEGER.fullmatch(cell):
            return None
        numbers.append(int(cell.partition(".")[0]))
    return np.asarray(numbers, np.int64)


def count_up(cells: Iterable[str]) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells))


def _rises_alone(numbers: Array, second_cells: Iterable[str]) -> bool:
    """Whether the first column rises as a time does, and the second, unlike that of a sorted table, not with it."""
    if len(numbers) < _FEWEST_TIMES or (np.diff(numbers) <= 0).any():
        return False
    seconds = as_counters(islice(second_cells, len(numbers) - 1))
    return seconds is None or bool(((seconds < numbers[:-1]) | (seconds > numbers[1:])).any())


def index_column(
    first_cells: Iterable[str], second_cells: Iterable[str], width: int, count: int | None, line: int
) -> Array | None:
    """The order of the rows, if their first cells number them though no heading says so.

    `width` is the number of cells after the first.
    """
    numbers = as_counters(first_cells)
    if numbers is None or len(numbers) < 2 or count == len(numbers) * (width + 1):
        return None
    order, lowest = _passes(numbers), numbers.min(keepdims=True)
    is_whole = _first_gap(numbers[order, None], np.full(len(numbers), width), lowest) is None
    is_index = is_whole and lowest[0] <= 1 and numbers[0] != numbers[1]
    if not is_index and not _rises_alone(numbers, second_cells):
        return None
    if count == len(numbers) * width:
        return order if is_index else None
    if len(np.unique(numbers)) > 2:
        cause = "the first column counts up, so it is ambiguous, an index or values: give the shape, or remove it"
        raise fault(line, cause)
    return None
