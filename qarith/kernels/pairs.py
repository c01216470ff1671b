"""The loop of every function of two broadcast operands, a vector at a time."""

import math
from functools import cache
from itertools import dropwhile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.buffers import FixedTypes, Step, flat, launch, rounded_up
from qarith.kernels.lanes import LANES, copy, load, store
from qarith.kernels.recording import rearranged, recordable

# An operand that repeats is written out to at least this length.
_SHORTEST_RUN = 256


@cache
def _pair_loop(combine: Step) -> Step:
    def over_runs(settings: Any, a: Array, b: Array, out: Array) -> None:
        """One operand may be shorter than the output, and then repeats."""
        run = max(min(a.size, b.size), 1)
        for start in range(0, out.size, run):
            size, from_a, from_b = min(run, out.size - start), start % a.size, start % b.size
            whole = size - size % LANES
            for at in range(0, whole, LANES):
                left, right = load(a, from_a + at, LANES), load(b, from_b + at, LANES)
                store(out, start + at, LANES, combine(left, right, settings))
            rest = size - whole
            if rest:
                left, right = load(a, from_a + whole, rest), load(b, from_b + whole, rest)
                store(out, start + whole, rest, combine(left, right, settings))

    return kernel(over_runs)


@kernel
def _repeat(source: Array, target: Array) -> None:
    copy(source, 0, target, 0, source.size)
    filled = source.size
    while filled < target.size:
        copy(target, 0, target, filled, min(filled, target.size - filled))
        filled *= 2


def broadcast(operand: Array, shape: Shape) -> Array:
    return operand if operand.shape == shape else rearranged(lambda array: np.broadcast_to(array, shape), operand)


def _as_run(operand: Array, shape: Shape) -> Array:
    """The flat operand as the loop takes it. One that spans the last axes need not be written out in full."""
    size, own = math.prod(shape), tuple(dropwhile(lambda length: length == 1, operand.shape))
    if operand.size == size:
        return operand.ravel()
    if size == 0 or own != shape[len(shape) - len(own) :]:
        return broadcast(operand, shape).ravel()
    if operand.size >= _SHORTEST_RUN:
        return operand.ravel()
    repeated = np.empty(min(rounded_up(_SHORTEST_RUN, math.lcm(operand.size, LANES)), size), operand.dtype)
    launch(_repeat, flat(operand), repeated)
    return repeated


def over_pairs(combine: Step, settings: tuple[Any, ...], dtype: DTypeLike) -> Step:
    """A step from `combine(a, b, settings)`, which takes two vectors to one of outputs."""
    loop = FixedTypes(_pair_loop(combine), settings)

    def run(a: Array, b: Array) -> Array:
        out = np.empty(a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape), dtype)
        # Only one operand can repeat.
        first = _as_run(a, out.shape) if b.size == out.size else broadcast(a, out.shape).ravel()
        loop.call(first, _as_run(b, out.shape), out.ravel())
        return out

    return recordable(run)
