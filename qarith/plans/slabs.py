"""A part of a call's output as a call of its own, with the very bits that it has within the whole.

The reference takes some twenty float64 arrays of its output's size, so it is given a large call a slab at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, singledispatch
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.plans.accumulator import Accumulator
from qarith.plans.batch_matmul import BatchMatmul, FloatBatchMatmul
from qarith.plans.convolution import Convolution, DepthwiseConvolution, FloatConvolution, FloatDepthwiseConvolution
from qarith.plans.faults import NarrowSum
from qarith.plans.integer_lstm import IntegerLstm
from qarith.plans.lstm import Recurrent
from qarith.plans.nesting import is_part, with_children
from qarith.plans.pooling import OverWindows
from qarith.plans.protocol import Plan
from qarith.plans.reduction import OverAxes
from qarith.plans.resampling import Bilinear, Taps
from qarith.plans.rescale import Rescale, VectorBody
from qarith.plans.svdf import FloatSvdf, Svdf
from qarith.plans.weighted import FloatFullyConnected, FloatWeighted, FullyConnected, Weighted
from qarith.plans.window import Window

# A slab's size, in output values. Each takes some 160 bytes, and a value that is only read an eighth of that.
SLAB_SIZE, _READS_IN_A_VALUE = 2**16, 8
# An axis is halved only if that leaves no more than this share of the size.
_WORTH_HALVING = 0.8
_ALL = slice(None)
_THE_SAME_EVERYWHERE = {int, float, bool, str, type(None), np.ndarray, Accumulator, Window}


class Box(NamedTuple):
    """The stretches that a slab takes of each axis of an output of the `whole` shape."""

    stretches: tuple[slice, ...]
    whole: Shape

    @classmethod
    def at(cls, corner: Sequence[int], shape: Shape, whole: Shape) -> "Box":
        stretches = zip(corner, shape, whole, strict=True)
        return cls(tuple(slice(int(start), int(min(start + size, end))) for start, size, end in stretches), whole)

    @property
    def shape(self) -> Shape:
        return tuple(stretch.stop - stretch.start for stretch in self.stretches)

    def __str__(self) -> str:
        return f"[{', '.join(f'{stretch.start}:{stretch.stop}' for stretch in self.stretches)}]"

    def grown(self) -> "Box":
        """Half as long again along its outermost long axis, where there is room. Its values stay the first."""
        axis = next((axis for axis, size in enumerate(self.shape) if size > 1), None)
        shape = tuple(size + size // 2 if at == axis else size for at, size in enumerate(self.shape))
        return self.at([stretch.start for stretch in self.stretches], shape, self.whole)

    def cuts(self, axis: int) -> bool:
        return self.shape[axis] < self.whole[axis]

    def of(self, array: Array) -> Array:
        """Its part of an array that broadcasts to the whole."""
        return array[_broadcast_index(self.stretches, array.shape)] if array.ndim else array

    def positions(self) -> Array:
        """Each value's flat index in the whole."""
        return np.asarray(np.ravel_multi_index(np.ogrid[self.stretches], self.whole))


def _broadcast_index(index: Sequence[slice], shape: Shape) -> tuple[slice, ...]:
    own = index[len(index) - len(shape) :]
    return tuple(_ALL if size == 1 else stretch for stretch, size in zip(own, shape, strict=True))


class Slab(NamedTuple):
    plan: Any
    inputs: tuple[Array, ...]


@singledispatch
def _cut(plan: Plan, box: Box, *inputs: Array) -> Slab | None:
    """The geometry of a family of plans. None if the box parts what an output depends on."""
    if plan.locality == "element" or (plan.locality == "row" and not box.cuts(-1)):
        return Slab(plan, tuple(map(box.of, inputs)))
    return None


def weights_of(plan: Weighted | FloatWeighted) -> Array:
    return plan.weights if isinstance(plan, FloatWeighted) else plan.product.weights


def with_product(plan: Any, **changes: Any) -> Any:
    """With other `weights`, or another `bias`."""
    if isinstance(plan, FloatWeighted):
        return replace(plan, **changes)
    return replace(plan, product=replace(plan.product, **changes))


def _of_units(plan: Any, units: slice) -> Any:
    if isinstance(plan, FloatWeighted):
        return with_product(plan, weights=plan.weights[units], bias=plan.bias[units])
    fault = plan.product.fault
    # Each group's input is held against the faults of all units.
    is_grouped = isinstance(plan, Convolution) and plan.groups > 1
    if fault is not None and not is_grouped:
        fault = fault.of_units(units)
    return with_product(plan, weights=plan.product.weights[units], bias=plan.product.bias[units], fault=fault)


@_cut.register
def _of_rows(plan: FullyConnected | FloatFullyConnected, box: Box, x: Array) -> Slab:
    return Slab(_of_units(plan, box.stretches[-1]), (x.reshape(*box.whole[:-1], -1)[box.stretches[:-1]],))


def under_windows(plan: Any, window: Window, outputs: Mapping[int, slice], x: Array) -> Slab:
    """With only the pixels that the windows of these outputs meet. They go by side: 0 is down, and 1 across."""
    image, leading, padded, output = map(list, (window.image, window.leading, window.padded, window.output))
    spacing, taken = vars(plan).get("spacing", (1, 1)), [_ALL, _ALL]
    for side, stretch in outputs.items():
        output[side], stride, apart = stretch.stop - stretch.start, window.stride[side], spacing[side]
        start = stretch.start * stride - window.leading[side]
        padded[side] = (output[side] - 1) * stride + (window.size[side] - 1) * window.dilation[side] + 1
        first, end = (min(max(-(-cell // apart), 0), x.shape[1 + side]) for cell in (start, start + padded[side]))
        taken[side] = slice(first, end)
        image[side], leading[side] = ((end - first - 1) * apart + 1, first * apart - start) if end > first else (0, 0)
    sides: Any = {"image": tuple(image), "leading": tuple(leading), "padded": tuple(padded), "output": tuple(output)}
    return Slab(replace(plan, window=replace(window, **sides)), (x[:, *taken],))


def _of_pixels(plan: Any, box: Box, x: Array) -> Slab:
    outputs = {side: box.stretches[1 + side] for side in (0, 1) if box.cuts(1 + side)}
    return under_windows(plan, plan.window, outputs, x[box.stretches[0]])


@_cut.register
def _of_pool(plan: OverWindows, box: Box, x: Array) -> Slab:
    return _of_pixels(plan, box, x[..., box.stretches[3]])


@_cut.register
def _of_convolution(plan: Convolution | FloatConvolution, box: Box, x: Array) -> Slab | None:
    """The units are cut anywhere if they all read the same channels, and else between groups."""
    units, is_depthwise = box.stretches[3], isinstance(plan, DepthwiseConvolution | FloatDepthwiseConvolution)
    groups, part = plan.input_channels if is_depthwise else plan.groups, _of_units(plan, units)
    if groups > 1:
        units_each, channels_each = box.whole[3] // groups, plan.input_channels // groups
        if units.start % units_each or units.stop % units_each:
            return None
        first, end = units.start // units_each, units.stop // units_each
        x = x[..., first * channels_each : end * channels_each]
        part = replace(part, input_channels=x.shape[3], groups=1 if is_depthwise else end - first)
    return _of_pixels(part, box, x)


def _of_taps(taps: Taps, outputs: slice) -> tuple[Taps, slice]:
    lower, upper, weight = (part[outputs] for part in taps)
    first, last = min(lower.min(), upper.min()), max(lower.max(), upper.max())
    return Taps(lower - first, upper - first, weight), slice(first, last + 1)


@_cut.register
def _of_resize(plan: Bilinear, box: Box, x: Array) -> Slab:
    batch, down, across, channels = box.stretches
    (rows, rows_read), (columns, columns_read) = _of_taps(plan.rows, down), _of_taps(plan.columns, across)
    return Slab(replace(plan, rows=rows, columns=columns), (x[batch, rows_read, columns_read, channels],))


@_cut.register
def _of_reduction(plan: OverAxes, box: Box, x: Array) -> Slab:
    kept = [axis for axis in range(x.ndim) if axis not in plan.axes.reduced]
    stretches = {axis: box.stretches[axis if plan.axes.keep_dims else place] for place, axis in enumerate(kept)}
    terms = x[tuple(stretches.get(axis, _ALL) for axis in range(x.ndim))]
    return Slab(replace(plan, axes=plan.axes._replace(shape=terms.shape)), (terms,))


@_cut.register
def _of_matrices(plan: BatchMatmul | FloatBatchMatmul, box: Box, a: Array, b: Array) -> Slab:
    *batch, rows, units = box.stretches
    stacks = plan.stacks
    left = (a.mT if stacks.transposes_left else a)[*_broadcast_index(batch, a.shape[:-2]), rows, :]
    right = (b.mT if stacks.transposes_right else b)[*_broadcast_index(batch, b.shape[:-2]), :, units]
    inputs = left.mT if stacks.transposes_left else left, right.mT if stacks.transposes_right else right
    return Slab(replace(plan, stacks=replace(stacks, left=left.shape, right=right.shape)), inputs)


def batch_axis(plan: Plan) -> int:
    """Of the input and the output of a plan with states. The states have theirs first."""
    return 1 if plan.time_axis == 0 else 0


def has_independent_rows(plan: Plan) -> bool:
    """Of a plan with states, but for the last bits of floats."""
    return plan.keeps_sequences_apart or not isinstance(plan, IntegerLstm)


def starts_late(plan: Plan, box: Box) -> bool:
    return plan.time_axis is not None and box.stretches[plan.time_axis].start > 0


def forgets(plan: Plan) -> bool:
    return isinstance(plan, IntegerLstm) and not plan.keeps_state


def carrying(plan: Any, x: Array, *states: Array) -> Slab:
    """A sequence with the same output, which gives back the states that its steps have reached."""
    if not forgets(plan):
        return Slab(plan, (x, *states))
    rest = (np.full_like(state, role.zero_point) for state, role in zip(states, plan.operands()[1:], strict=True))
    return Slab(replace(plan, keeps_state=True), (x, *rest))


@_cut.register
def _of_sequences(plan: Recurrent | Svdf | FloatSvdf, box: Box, x: Array, *states: Array) -> Slab | None:
    """The states are to be those before the box's first step."""
    if box.cuts(-1) or (box.cuts(batch_axis(plan)) and not has_independent_rows(plan)):
        return None
    given = x[box.stretches[:-1]], *(state[box.stretches[batch_axis(plan)]] for state in states)
    carried = carrying(plan, *given)
    return Slab(carried.plan, given) if starts_late(plan, box) else carried


@dataclass(frozen=True)
class _VectorBodyWithin(VectorBody):
    whole: VectorBody
    box: Box

    def holds(self, positions: Array) -> Array:
        return self.whole.holds(self.box.positions().ravel()[positions])


def _placed(box: Box, part: Any) -> Any:
    """With every constant that goes by the place in the output as it is within the box."""
    if type(part) in _THE_SAME_EVERYWHERE:
        return part
    if isinstance(part, VectorBody):
        return _VectorBodyWithin(part.rule, part.lanes, part.run, part, box)
    if isinstance(part, Rescale):
        multiplier, shift, scale = map(box.of, (part.multiplier, part.shift, part.scale))
        return Rescale(part.rule, multiplier, shift, scale, _placed(box, part.vector))
    if isinstance(part, NarrowSum) and part.at_last_pixel:
        return replace(part, at_last_pixel=tuple(side.stop for side in box.stretches[1:3]) == box.whole[1:3])
    return with_children(part, partial(_placed, box))


def slab_of(plan: Plan, inputs: Sequence[Array], box: Box) -> Slab | None:
    """None if the plan does not bear that cut. Only the reference may run the slab's plan."""
    slab = _cut(plan, box, *inputs) if is_part(type(plan)) else None
    if slab is None or plan.time_axis is not None:
        return slab
    stated = {"output_shape": box.shape} if "output_shape" in vars(plan) else {}
    return Slab(replace(_placed(box, slab.plan), **stated), slab.inputs)


def count_weights(plan: Plan) -> int:
    """Those that a slab can take a part of."""
    return weights_of(plan).size if isinstance(plan, Weighted | FloatWeighted) else 0


def size_of(plan: Plan, inputs: Sequence[Array], with_weights: bool = True) -> int:
    """The memory that the reference takes, in output values."""
    shape, reads = plan.outputs(*inputs)[0].shape, sum(array.size for array in inputs)
    if isinstance(plan, OverWindows | Convolution | FloatConvolution):
        reads += prod(shape[:3]) * prod(plan.window.size) * inputs[0].shape[3]
    if with_weights:
        reads += count_weights(plan)
    return prod(shape) + reads // _READS_IN_A_VALUE


def slab_shape(plan: Plan, inputs: Sequence[Array], size: int) -> Shape:
    """The output's, with its outermost axes halved until a slab has about that size, or will not get smaller.

    A sequence costs much the same for each step whatever its batch, so its time is cut first.
    """
    shape = whole = plan.outputs(*inputs)[0].shape
    axes, reached = sorted(range(len(whole)), key=lambda axis: axis != plan.time_axis), size_of(plan, inputs)
    while reached > size and all(whole):
        for axis in (axis for axis in axes if shape[axis] > 1):
            half = (*shape[:axis], -(-shape[axis] // 2), *shape[axis + 1 :])
            slab = slab_of(plan, inputs, Box.at([0] * len(whole), half, whole))
            if slab is not None and (smaller := size_of(*slab)) <= _WORTH_HALVING * reached:
                shape, reached = half, smaller
                break
        else:
            break
    return shape


def boxes_of(shape: Shape, whole: Shape) -> Iterator[Box]:
    """Those of this shape that cover the whole, in order."""
    corners = product(*(range(0, end, size) for size, end in zip(shape, whole, strict=True)))
    return (Box.at(corner, shape, whole) for corner in corners)
