"""How much a kernel's values say, in bits, against how much an edit must be told before it is believed.

Enough candidates will fit anything. So the values are first described as briefly as they can be with no cause at all:
as errors in random places, or as a few values repeated. An edit is named only if that takes far more bits than it has.
"""

from collections.abc import Sequence
from math import lgamma, log, log2

import numpy as np

from qarith._support.arguments import Array
from qarith.reference.exact import Real
from qarith.verify.edits.edit import Edit
from qarith.verify.observation import Observation, spread

# There are about a hundred known mistakes and a few thousand other edits, of which few come near any given output.
_KNOWN_BITS, _GENERAL_BITS = 10, 20
_KNOWN_VALUES, _GENERAL_VALUES = 2, 3
# What one value that is neither saturated nor the usual one can say at most.
_BITS_OF_A_VALUE = 8
# With fewer, no value can be called the usual one.
_ENOUGH_FOR_A_MODE = 8
_ENOUGH_FOR_FREQUENCIES = 2**14


def _bits_of_places(is_wrong: Array) -> float:
    """As any choice of so many, or as a few runs."""
    size, count = is_wrong.size, np.count_nonzero(is_wrong)
    any_choice = (lgamma(size + 1) - lgamma(count + 1) - lgamma(size - count + 1)) / log(2)
    return min(any_choice, np.count_nonzero(np.diff(is_wrong)) * log2(size))


def _bits_of_values(values: Real) -> float:
    """By their own frequencies, after a list of the ones that occur."""
    some = np.nan_to_num(spread(values, _ENOUGH_FOR_FREQUENCIES), posinf=0, neginf=0)
    kinds, counts = np.unique(some, return_counts=True)
    shares = counts / some.size
    return float(-values.size * (shares @ np.log2(shares)) + np.minimum(np.log2(2 + np.abs(kinds)), 8).sum())


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def informative(observations: Sequence[Observation]) -> int:
    """How many values are neither at an end of the clamp nor the most common one."""
    inside = _joined([seen.got[~seen.trial.is_at_a_rail(seen.got)] for seen in observations])
    if inside.size < _ENOUGH_FOR_A_MODE:
        return inside.size
    kinds, counts = np.unique(spread(inside, _ENOUGH_FOR_FREQUENCIES), return_counts=True)
    return int(np.count_nonzero(inside != kinds[counts.argmax()]))


@np.errstate(all="ignore")
def evidence(observations: Sequence[Observation], predictions: Sequence[Real]) -> tuple[float, int]:
    """The bits that it takes to get from these predictions to the kernel's values, and how many of them differ."""
    pairs = list(zip(observations, predictions, strict=True))
    is_wrong = _joined([seen.trial.differ(seen.got, values) for seen, values in pairs])
    if not (wrong := np.flatnonzero(is_wrong)).size:
        return 0, 0
    got, predicted = _joined([seen.got for seen in observations])[wrong], _joined(predictions)[wrong]
    values = min(max(_bits_of_values(got - predicted), got.size), _bits_of_values(got))
    return _bits_of_places(is_wrong) + values, got.size


def could_bear_out_any(bits: float, differing: int, informative: int) -> bool:
    """Whether it is worth looking beyond the known mistakes."""
    return min(bits, _BITS_OF_A_VALUE * informative) >= _GENERAL_BITS and differing >= _GENERAL_VALUES


def is_borne_out(edit: Edit, bits: float, differing: int, informative: int, surcharge: float = 0) -> bool:
    """`surcharge` is for the freedom that lies in how the edit is combined with others."""
    if edit.id == "unwritten" and differing >= _ENOUGH_FOR_A_MODE:
        # It says no more than that the output is constant there.
        return True
    if edit.id == "unwritten" and not surcharge:
        return False
    bits = min(bits, _BITS_OF_A_VALUE * informative)
    if edit.is_arithmetic and not surcharge:
        return bits > 0
    needed = (_KNOWN_BITS if edit.is_known else _GENERAL_BITS) + 2 * edit.freedom + surcharge
    return bits >= needed and differing >= (_KNOWN_VALUES if edit.is_known else _GENERAL_VALUES) + edit.freedom / 2
