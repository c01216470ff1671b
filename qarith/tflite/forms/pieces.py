"""The operators that cut, stack, pick and repeat."""

from typing import Any

import numpy as np

from qarith import ops
from qarith.errors import FormatError, UnsupportedError
from qarith.ops.calls import Call
from qarith.plans.gathering import MIRROR_MODES
from qarith.tflite.forms.form import Form, Writing
from qarith.tflite.forms.moving import Moving
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import Named, OutputType, Plain, plain


class Counting(Moving):
    """An option repeats the number of its pieces."""

    def counted(self) -> str:
        return {"PACK": "values_count", "UNPACK": "num"}.get(self.name, "num_splits")

    def read(self, operands: Operands) -> dict[str, Any]:
        pieces = operands.operator.inputs if self.name == "PACK" else operands.operator.outputs
        if (stated := operands.options[self.counted()]) != len(pieces):
            raise FormatError(f"its option {self.counted()} is {stated}, but it has {len(pieces)} pieces")
        return super().read(operands)

    def written_options(self, writing: Writing) -> dict[str, Any]:
        pieces = writing.arguments["tensors"] if self.name == "PACK" else writing.outputs
        return super().written_options(writing) | {self.counted(): len(pieces)}


class Slice(Moving):
    def read(self, operands: Operands) -> dict[str, Any]:
        if operands.tensor(1).dtype != operands.tensor(2).dtype:
            raise UnsupportedError("begin and size must have one type")
        return super().read(operands)

    def check(self, operands: Operands, call: Call[Any]) -> None:
        declared = operands.output
        is_fixed = bool(declared.shape) and -1 not in (declared.shape_signature or ())
        if is_fixed and call.shape != declared.shape and not operands.known.is_resized:
            raise UnsupportedError(f"it gives the shape {call.shape}, and the runtimes hold it to {declared.shape}")
        super().check(operands, call)


class Reverse(Moving):
    def read(self, operands: Operands) -> dict[str, Any]:
        given = super().read(operands)
        if given["axes"].ndim != 1 or not given["axes"].size:
            raise FormatError("its axes must be a vector that is not empty")
        if (given["axes"] < 0).any():
            operands.require("with negative axes", lambda record: record.negative_axes)
        if (np.diff(np.sort(given["axes"] % max(operands.array(0).ndim, 1))) > 1).any():
            raise UnsupportedError("the runtimes reverse only axes that are next to each other")
        return given


class SpaceToBatch(Moving):
    def read(self, operands: Operands) -> dict[str, Any]:
        given = super().read(operands)
        operands.route(padded=bool(given["paddings"].any()))
        return given


class Shape(Form):
    def read(self, operands: Operands) -> dict[str, Any]:
        operands.input_type = operands.output.dtype.name
        operands.require()
        return super().read(operands)


FORMS = (
    Slice("SLICE", ops.slice, ("x", "begin", "size"), computed=("begin", "size")),
    Counting("SPLIT", ops.split, ("axis", "x"), {"count": Plain("num_splits")}),
    Counting("SPLIT_V", ops.split_v, ("x", "sizes", "axis"), computed=("sizes",)),
    Counting("UNPACK", ops.unpack, options=plain("axis")),
    Counting("PACK", ops.pack, ("*tensors",), plain("axis")),
    Moving("GATHER", ops.gather, ("x", "indices"), plain("axis", "batch_dims"), computed=("indices",)),
    Moving("GATHER_ND", ops.gather_nd, ("x", "indices"), computed=("indices",)),
    Reverse("REVERSE_V2", ops.reverse_v2, ("x", "axes"), computed=("axes",)),
    Moving(
        "MIRROR_PAD", ops.mirror_pad, ("x", "paddings"), {"mode": Named("mode", MIRROR_MODES)}, computed=("paddings",)
    ),
    Moving("TILE", ops.tile, ("x", "multiples")),
    Moving("BROADCAST_TO", ops.broadcast_to, ("x", "shape")),
    Moving("FILL", ops.fill, ("shape", "x")),
    Shape("SHAPE", ops.shape, options={"dtype": OutputType("out_type")}, takes_raw_codes=True),
    Moving("SPACE_TO_DEPTH", ops.space_to_depth, options=plain("block_size")),
    Moving("DEPTH_TO_SPACE", ops.depth_to_space, options=plain("block_size")),
    SpaceToBatch(
        "SPACE_TO_BATCH_ND",
        ops.space_to_batch_nd,
        ("x", "block_shape", "paddings"),
        computed=("block_shape", "paddings"),
    ),
    Moving(
        "BATCH_TO_SPACE_ND", ops.batch_to_space_nd, ("x", "block_shape", "crops"), computed=("block_shape", "crops")
    ),
)
