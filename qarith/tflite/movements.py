"""Each operator of a file that only moves data, as a function of raw arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.errors import FormatError, UnsupportedError
from qarith.plans import layout
from qarith.plans.layout import Movement
from qarith.plans.movement import SliceMasks, resolve_shape, slice_index
from qarith.runtimes.lookup import arithmetic_for
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams
from qarith.tflite.contents import Tensor
from qarith.tflite.operands import Operands


@dataclass
class _Mover:
    """An operator, with the runtime's record for it. `x` is its first input."""

    operands: Operands
    runtime: Runtime
    operator: str
    x: Array

    def require(self, detail: str = "", allows: Callable[[Any], object] = lambda record: True) -> Any:
        return arithmetic_for(self.runtime, self.operator, self.x.dtype.name, detail, allows)

    def indices(self, slot: int) -> Array:
        tensor = self.operands.tensor(slot)
        if tensor.dtype != np.int32:
            self.require(
                f"with {tensor.dtype} indices", lambda record: tensor.dtype == "int64" and record.int64_indices
            )
        if tensor.data is None or 0 in tensor.shape:
            detail = f"whose {self.operands.operator.name} has indices that are not constants"
            arithmetic_for(self.runtime, "model", ".tflite", detail, lambda record: not record.needs_constant_indices)
        return self.operands.parameter(slot)


def _per_tensor(tensor: Tensor) -> QParams | None:
    if tensor.qparams is not None and tensor.qparams.axis is not None:
        raise UnsupportedError(f"tensor {tensor.name!r:.60} has a scale per channel; only weights may")
    return tensor.qparams


def _reshape(mover: _Mover) -> Movement:
    operands = mover.operands
    if arithmetic_for(mover.runtime, "model", ".tflite").uses_declared_shapes:
        wanted = list(operands.output.shape)
    elif operands.has(1) and operands.array(1).ndim == 1 and operands.array(1).dtype == "int32":
        wanted = operands.parameter(1).tolist()
    else:
        wanted = list(operands.options.get("new_shape", ()))
    # Old converters wrote [0] for a scalar.
    return layout.reshaping(resolve_shape(mover.x.shape, [] if wanted == [0] and mover.x.size == 1 else wanted))


def _shape_of_offsets(lengths: list[int], strides: list[int], masks: SliceMasks) -> Shape:
    whole_axes = masks.ellipsis_mask | masks.new_axis_mask
    return tuple(
        len(range(0, length, 1 if whole_axes >> entry & 1 else strides[entry]))
        for entry, length in enumerate(lengths)
        if not (masks.shrink_axis_mask & ~whole_axes) >> entry & 1
    )


def _entries_read(rank: int, entries: int, masks: SliceMasks) -> int:
    """In LiteRT an ellipsis stands for at least one axis. If none is left for it, the last entry is lost."""
    dots, new_axes = (mask % (1 << min(entries, 32)) for mask in (masks.ellipsis_mask, masks.new_axis_mask))
    if not dots or entries - (dots | new_axes).bit_count() != rank:
        return entries
    if (new_axes & ~dots) >> (entries - 1):
        raise UnsupportedError("LiteRT reads past the shape where an ellipsis of no axes comes before a new last axis")
    return entries - 1


def _strided_slice(mover: _Mover) -> Movement:
    x, record = mover.x, mover.require()
    if mover.operands.options.get("offset") and mover.operands.tensor(2).data is None:
        raise UnsupportedError("with offset, end must be a constant: LiteRT reads it before the model runs")
    begin, end, strides = (mover.indices(slot) for slot in (1, 2, 3))
    if not begin.shape == end.shape == strides.shape == (begin.size,):
        raise FormatError("begin, end and strides must be vectors of one length")
    masks = SliceMasks(*(mover.operands.options.get(name, 0) for name in SliceMasks._fields))
    if not record.full_indexing:
        masks = masks._replace(ellipsis_mask=0, new_axis_mask=0, offset=False)
        if begin.size != x.ndim:
            mover.require("without one entry for each axis", lambda record: record.full_indexing)
    if masks.offset and record.adds_offset_to_raw_begin:
        end = end + np.array(
            [0 if masks.begin_mask >> entry & 1 else first for entry, first in enumerate(begin.tolist())]
        )
        open_ends = sum(1 << entry for entry in np.flatnonzero(end == 0).tolist())
        masks = masks._replace(offset=False, end_mask=masks.end_mask | open_ends)
    kept = _entries_read(x.ndim, begin.size, masks)
    begin, end, strides = begin[:kept], end[:kept], strides[:kept]
    index = slice_index(x.shape, begin, end, strides, masks)
    shape = x[index].shape
    if masks.offset and shape != _shape_of_offsets(end.tolist(), strides.tolist(), masks):
        raise UnsupportedError(
            "the output is stale memory where an offset passes the end of its axis, meets an end mask or is missing"
        )
    if not record.full_indexing and shape != mover.operands.output.shape:
        mover.require("with an ellipsis, a new axis or an offset", lambda record: record.full_indexing)
    return layout.moving(lambda array: array[index], shape)


def _pad(mover: _Mover) -> Movement:
    operands, output = mover.operands, _per_tensor(mover.operands.output)
    fill: Any = output.zero_point if output else 0
    if mover.x.dtype.itemsize > 1 and fill:
        raise UnsupportedError(f"{mover.x.dtype} PAD needs a zero point of 0, not {fill}")
    if operands.has(2):
        value = operands.tensor(2)
        if value.dtype != mover.x.dtype or value.qparams != output or operands.array(2).size != 1:
            raise UnsupportedError("it needs one value to pad with, of the output's type and quantization")
        fill = operands.parameter(2).reshape(())
    return layout.plan_pad(mover.x.shape, mover.indices(1), fill)


def _concatenation(mover: _Mover) -> Movement:
    operands, slots = mover.operands, range(len(mover.operands.operator.inputs))
    mover.require(f"with {len(slots)} inputs", lambda record: len(slots) <= record.max_inputs)
    if operands.activation != "none":
        raise UnsupportedError("no runtime has a fused activation for it")
    arrays, sources = [mover.x, *map(operands.feed, slots[1:])], [_per_tensor(operands.tensor(slot)) for slot in slots]
    axis = operands.options.get("axis", 0)
    return layout.plan_concatenation(arrays, sources, _per_tensor(operands.output), axis, mover.runtime)


def _transpose(mover: _Mover) -> Movement:
    axes = mover.indices(1)
    if (axes < 0).any():
        mover.require("with negative axes", lambda record: record.negative_axes)
    return layout.plan_transpose(mover.x.shape, axes)


def _squeeze(mover: _Mover) -> Movement:
    return layout.plan_squeeze(mover.x.shape, mover.operands.options.get("squeeze_dims", ()))


def _expand_dims(mover: _Mover) -> Movement:
    return layout.plan_expand_dims(mover.x.shape, mover.indices(1))


def _plan(operator: str, planner: Callable[[_Mover], Movement], operands: Operands, runtime: Runtime) -> Movement:
    mover = _Mover(operands, runtime, operator, operands.feed(0))
    mover.require()
    if operands.tensor(0).qparams != operands.output.qparams:
        mover.require("with unequal quantization", lambda record: record.unequal_quantization != "refused")
    if (output := _per_tensor(operands.output)) and output.zero_point:
        mover.require("with a zero point", lambda record: record.accepts_zero_points)
    movement = planner(mover)
    rank = max(mover.x.ndim, len(movement.shapes[0]))
    mover.require(f"of rank {rank}", lambda record: rank <= record.max_rank)
    return movement


MOVEMENTS: dict[str, Callable[[Operands, Runtime], Movement]] = {
    "CONCATENATION": partial(_plan, "concatenation", _concatenation),
    "EXPAND_DIMS": partial(_plan, "expand_dims", _expand_dims),
    "PAD": partial(_plan, "pad", _pad),
    "PADV2": partial(_plan, "pad", _pad),
    "RESHAPE": partial(_plan, "reshape", _reshape),
    "SQUEEZE": partial(_plan, "squeeze", _squeeze),
    "STRIDED_SLICE": partial(_plan, "strided_slice", _strided_slice),
    "TRANSPOSE": partial(_plan, "transpose", _transpose),
}
