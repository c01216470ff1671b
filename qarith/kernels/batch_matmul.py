"""BATCH_MATMUL: pack each matrix on the right as it comes, and multiply as FULLY_CONNECTED does."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, PerThread, Step, rounded_up
from qarith.kernels.inner_steps import PANEL
from qarith.kernels.lanes import copy
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, ROWS_IN_CACHE, Matrix, stage_and_multiply
from qarith.kernels.recording import rearranged, recordable, spread
from qarith.kernels.requantize import prepare_requantize
from qarith.kernels.staging import FLOATS, PAIRS, staged_pitch
from qarith.plans.batch_matmul import BatchMatmul, FloatBatchMatmul, Stacks


class _Layout(NamedTuple):
    rows: int
    depth: int
    units: int
    # From one element of a matrix on the right to the next.
    depth_stride: int
    unit_stride: int
    left_zero_point: int
    right_zero_point: int
    # For each matrix of the output, those of the operands that it comes from.
    lefts: Array
    rights: Array
    # As `multiply` takes them.
    starts: Array
    offsets: Array
    no_doubles: Array


@body
def _pack(layout: _Layout, b: Array, first: int, panels: Array, bias: Array) -> None:
    """What `pack` makes of `centred_weights`, for the matrix at flat position `first`."""
    group = 1 if isinstance(panels[0, 0, 0], np.float32) else 2
    for unit in range(layout.units):
        panel, column, total = panels[unit // PANEL], unit % PANEL * group, 0
        for at in range(layout.depth):
            weight = (
                b[np.uint64(first + unit * layout.unit_stride + at * layout.depth_stride)] - layout.right_zero_point
            )
            panel[np.uint64(at // group), np.uint64(column + at % group)] = weight
            total += weight
        if layout.left_zero_point:
            bias[unit] = -layout.left_zero_point * total


@kernel
def _multiply_stacks(layout: _Layout, a: Array, b: Array, out: Array, start: int, stop: int, work: Any) -> None:
    staged, panels, bias, sums = work
    rows, depth, units, pitch = layout.rows, layout.depth, layout.units, bias.size
    matrix = Matrix(layout.offsets, panels, bias, layout.no_doubles)
    for item in range(start, stop):
        if item == start or layout.rights[item] != layout.rights[item - 1]:
            _pack(layout, b, layout.rights[item] * depth * units, panels, bias)
        for first in range(0, rows, ROWS_IN_CACHE):
            count, source = min(ROWS_IN_CACHE, rows - first), (layout.lefts[item] * rows + first) * depth
            stage_and_multiply(a, (count, depth, source, depth), staged, layout.starts, matrix, sums, pitch)
            for row in range(count):
                copy(sums, row * pitch, out, (item * rows + first + row) * units, units)


def _matrix_numbers(stack: Shape, batch: Shape) -> Array:
    return np.broadcast_to(np.arange(prod(stack[:-2])).reshape(stack[:-2]), batch).flatten()


def _transposed(stack: Array) -> Array:
    return stack.swapaxes(-1, -2)


def _prepare_sums(stacks: Stacks, zero_points: tuple[int, int], sum_type: np.dtype[Any]) -> Step:
    """Less its zero point, an integer on the right must fit nine bits."""
    shape, depth, form = stacks.product, stacks.depth, FLOATS if sum_type.kind == "f" else PAIRS
    if 0 in (*shape, depth):
        return lambda a, b: np.zeros(shape, sum_type)
    (rows, units), group, spacing = shape[-2:], 4 // form.itemsize, staged_pitch(depth, form)
    strides = (1, depth) if stacks.transposes_right else (units, 1)
    numbers = _matrix_numbers(stacks.left, stacks.batch), _matrix_numbers(stacks.right, stacks.batch)
    starts, offsets, pitch = np.arange(ROWS_IN_CACHE) * spacing, np.arange(0, depth, group), rounded_up(units, PANEL)
    layout = _Layout(rows, depth, units, *strides, *zero_points, *numbers, starts, offsets, np.zeros(0, bool))
    work = PerThread(
        ((ROWS_IN_CACHE * spacing,), form),
        ((pitch // PANEL, offsets.size, PANEL * group), form),
        ((pitch,), sum_type),
        ((ROWS_IN_CACHE * pitch,), sum_type),
    )
    loop, nanoseconds = FixedTypes(_multiply_stacks, layout), prod(shape) * depth * NANOSECONDS_A_PRODUCT

    def run(a: Array, b: Array) -> Array:
        out = np.empty(shape, sum_type)
        arrays = (rearranged(_transposed, a) if stacks.transposes_left else a).ravel(), b.ravel(), out.ravel()
        spread(lambda *share: loop.call(*arrays, *share, work.arrays), layout.lefts.size, nanoseconds)
        return out

    return recordable(run)


@cpu_kernel(BatchMatmul)
def prepare_batch_matmul(plan: BatchMatmul) -> Step:
    sums, finish = (
        _prepare_sums(plan.stacks, plan.zero_points, np.dtype(f"int{plan.bits}")),
        prepare_requantize(plan.output),
    )
    if plan.bits == 32:
        return recordable(lambda a, b: finish(sums(a, b)), sums, finish)

    def run(a: Array, b: Array) -> Array:
        # Two products of int16 by int16 can overflow the tile's 32 bits, so the right side goes a byte at a time.
        return finish(sums(a, b) if b.dtype == np.int8 else (sums(a, b >> 8) << 8) + sums(a, b & 0xFF))

    return run


@cpu_kernel(FloatBatchMatmul)
def prepare_float_batch_matmul(plan: FloatBatchMatmul) -> Step:
    return _prepare_sums(plan.stacks, (0, 0), FLOATS)
