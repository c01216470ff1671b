"""Finds which inputs and weights reach one of a kernel's outputs, by changing them one at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from qarith._support.arguments import Array, Shape, type_range
from qarith._support.wording import abridged
from qarith.errors import QarithError
from qarith.reference.exact import Real
from qarith.tensor import QTensor
from qarith.verify.cases import Case
from qarith.verify.observation import Observation

# Each takes a call of the kernel.
MOST_IMPULSES = 600


def _operands(case: Case) -> Iterator[tuple[int, str]]:
    spec = case.trial.spec
    for position, (name, value) in enumerate(zip(spec.signature.parameters, case.args, strict=False)):
        is_array = isinstance(value, QTensor | np.ndarray) and value.dtype.kind in "iu"
        if name in (*spec.signals, *spec.parameters) and is_array and 1 < np.size(value) <= MOST_IMPULSES:
            yield position, name


def impulses(case: Case) -> int:
    return sum(np.size(case.args[position]) for position, _ in _operands(case))


def _struck(case: Case, position: int, place: int) -> Case:
    """With one value at the rail that is further from it."""
    value = case.args[position]
    codes, (low, high) = np.array(value), type_range(value.dtype)
    reach = min(high, 2**24)
    codes.flat[place] = max(low + 1, -reach) if codes.flat[place] > (low + high) / 2 else reach
    struck = QTensor(codes, value.qparams) if isinstance(value, QTensor) else codes
    return Case(case.op, (*case.args[:position], struck, *case.args[position + 1 :]), case.options)


def _spelled(name: str, places: Array, shape: Shape) -> str:
    return abridged([f"{name}{list(map(int, np.unravel_index(place, shape)))}" for place in places], 6)


def probed(observe: Callable[[Case], Observation], case: Case, seen: Observation) -> Iterator[str]:
    """Of the output that goes wrong most clearly. A change of one code may be a rounding's, and does not count."""
    is_inside = ~np.isin(seen.got, seen.trial.rails) & ~np.isin(seen.expected, seen.trial.rails)
    output = int(np.argmax(np.abs(seen.got - seen.expected) * is_inside))
    for position, name in _operands(case):
        shape, moves = np.shape(case.args[position]), np.zeros((np.size(case.args[position]), 2))
        for place in range(len(moves)):
            try:
                struck = observe(_struck(case, position, place))
            except QarithError:
                continue
            moves[place] = struck.got[output] - seen.got[output], struck.expected[output] - seen.expected[output]
        yield from _findings(_spelled("output", np.array([output]), seen.trial.shape), name, shape, np.abs(moves))


def _findings(output: str, name: str, shape: Shape, moves: Real) -> Iterator[str]:
    theirs, ours = moves.T
    extra, missing = np.flatnonzero((theirs > 1) & (ours == 0)), np.flatnonzero((ours > 1) & (theirs == 0))
    if extra.size:
        yield f"{output} depends on {_spelled(name, extra, shape)}, and should not."
    if missing.size:
        yield f"{output} should depend on {_spelled(name, missing, shape)}, and does not."
    if not extra.size and not missing.size and theirs.any():
        yield f"The right values of {name} reach {output}."
