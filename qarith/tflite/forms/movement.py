"""The operators that reshape, pad, join and transpose."""

from typing import Any

import numpy as np

from qarith import ops
from qarith.errors import UnsupportedError
from qarith.ops.spec import Arguments
from qarith.tensor import QTensor
from qarith.tflite.forms.form import Writing
from qarith.tflite.forms.moving import Moving
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import Plain, plain


class Reshape(Moving):
    def read_input(self, operands: Operands, slot: int, name: str) -> Any:
        if name != "shape":
            return super().read_input(operands, slot, name)
        if operands.loading.uses_declared_shapes:
            wanted = list(operands.output.shape)
        elif operands.has(1) and operands.array(1).ndim == 1 and operands.array(1).dtype == np.int32:
            wanted = operands.parameter(1).tolist()
        else:
            wanted = list(operands.options["new_shape"])
        # Old converters wrote [0] for a scalar.
        return [] if wanted == [0] and operands.array(0).size == 1 else wanted


class Pad(Moving):
    """PADV2 has a third input, the value to pad with. Either takes it if it is there."""

    def read(self, operands: Operands) -> dict[str, Any]:
        given, x, output = super().read(operands), operands.array(0), operands.output.qparams
        fill: Any = output.zero_point if output else 0
        if x.dtype.itemsize > 1 and fill:
            raise UnsupportedError(f"{x.dtype} PAD needs a zero point of 0, not {fill}")
        if operands.has(2):
            value = operands.tensor(2)
            if value.dtype != x.dtype or value.qparams != output or operands.array(2).size != 1:
                raise UnsupportedError("it needs one value to pad with, of the output's type and quantization")
            fill = operands.parameter(2).reshape(())
        return given | {"value": fill}

    def writes(self, arguments: Arguments) -> bool:
        return (arguments["value"] is None) == (self.name == "PAD")

    def written_input(self, writing: Writing, name: str) -> list[int]:
        inputs, value, output = super().written_input(writing, name), writing.arguments["value"], writing.outputs[0]
        if name == "paddings" and value is not None:
            codes = np.asarray(value, output.dtype)
            inputs.append(
                writing.builder.constant("value", QTensor(codes, output.qparams) if output.qparams else codes)
            )
        return inputs


class Concatenation(Moving):
    def traits(self, operands: Operands) -> dict[str, Any]:
        traits = super().traits(operands)
        traits["input_rank"] = traits.pop("rank")
        return traits | {"inputs": len(operands.operator.inputs)}

    def read(self, operands: Operands) -> dict[str, Any]:
        count = len(operands.operator.inputs)
        operands.require(f"with {count} inputs", lambda record: count <= record.max_inputs)
        if operands.activation != "none":
            raise UnsupportedError("no runtime has a fused activation for it")
        return super().read(operands)


class Transpose(Moving):
    def read(self, operands: Operands) -> dict[str, Any]:
        given = super().read(operands)
        rank = operands.array(0).ndim
        operands.route(identity=given["axes"].tolist() == list(range(rank)), rank=rank)
        if (given["axes"] < 0).any():
            operands.require("with negative axes", lambda record: record.negative_axes)
        return given


FORMS = (
    Reshape("RESHAPE", ops.reshape, ("x", "shape")),
    Pad("PAD", ops.pad, ("x", "paddings")),
    Pad("PADV2", ops.pad, ("x", "paddings")),
    Concatenation("CONCATENATION", ops.concatenation, ("*tensors",), plain("axis")),
    Transpose("TRANSPOSE", ops.transpose, ("x", "axes")),
    Moving("SQUEEZE", ops.squeeze, options={"axes": Plain("squeeze_dims")}),
    Moving("EXPAND_DIMS", ops.expand_dims, ("x", "axis")),
)
