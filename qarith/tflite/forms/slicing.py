"""STRIDED_SLICE, whose masks and offsets each runtime reads in its own way."""

from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Shape
from qarith.errors import FormatError, UnsupportedError
from qarith.plans.movement import SliceMasks, slice_index
from qarith.runtimes.measured.movement import Slicing
from qarith.tflite.forms.moving import Moving
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import plain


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


class StridedSlice(Moving):
    def traits(self, operands: Operands) -> dict[str, Any]:
        return super().traits(operands) | {
            "strided": not np.array_equal(np.asarray(operands.tensor(3).data), np.ones(operands.array(0).ndim)),
            "changes_rank": any(operands.options[f"{name}_mask"] for name in ("ellipsis", "new_axis", "shrink_axis")),
        }

    def read(self, operands: Operands) -> dict[str, Any]:
        if operands.options["offset"] and not operands.is_constant(2):
            raise UnsupportedError("with offset, end must be a constant: LiteRT reads it before the model runs")
        given, x, record = super().read(operands), operands.array(0), operands.require() or Slicing()
        begin, end, strides = given["begin"], given["end"], given["strides"]
        if not begin.shape == end.shape == strides.shape == (begin.size,):
            raise FormatError("begin, end and strides must be vectors of one length")
        masks = SliceMasks(*(given[name] for name in SliceMasks._fields))
        if not record.full_indexing:
            masks = masks._replace(ellipsis_mask=0, new_axis_mask=0, offset=False)
            if begin.size != x.ndim:
                operands.require("without one entry for each axis", lambda record: record.full_indexing)
        if masks.offset and record.adds_offset_to_raw_begin:
            starts = [0 if masks.begin_mask >> entry & 1 else first for entry, first in enumerate(begin.tolist())]
            end = end + np.array(starts)
            open_ends = sum(1 << entry for entry in np.flatnonzero(end == 0).tolist())
            masks = masks._replace(offset=False, end_mask=masks.end_mask | open_ends)
        kept = _entries_read(x.ndim, begin.size, masks)
        begin, end, strides = begin[:kept], end[:kept], strides[:kept]
        shape = x[slice_index(x.shape, begin, end, strides, masks)].shape
        if masks.offset and shape != _shape_of_offsets(end.tolist(), strides.tolist(), masks):
            raise UnsupportedError(
                "the output is stale memory where an offset passes the end of its axis, meets an end mask or is missing"
            )
        if operands.loading.uses_declared_shapes and shape != operands.output.shape:
            operands.require("with an ellipsis, a new axis or an offset", lambda record: record.full_indexing)
        return {"x": given["x"], "begin": begin, "end": end, "strides": strides, **masks._asdict()}


FORMS = (
    StridedSlice("STRIDED_SLICE", ops.strided_slice, ("x", "begin", "end", "strides"), plain(*SliceMasks._fields)),
)
