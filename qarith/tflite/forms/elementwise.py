"""Functions of one value and of two, and the conversions."""

from typing import Any

from qarith import ops
from qarith.tflite.forms.form import Form, Writing
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import FUSED, plain


class Broadcasting(Form):
    def read(self, operands: Operands) -> dict[str, Any]:
        a, b = operands.array(0), operands.array(1)
        if a.shape != b.shape:
            rank = max(a.ndim, b.ndim)
            operands.require_of_loader(f"that broadcasts {rank} axes", lambda record: rank <= record.max_broadcast_rank)
        return super().read(operands)


class Multiplying(Broadcasting):
    def read(self, operands: Operands) -> dict[str, Any]:
        return super().read(operands) | {"same_tensor": operands.operator.input(0) == operands.operator.input(1)}

    def written_input(self, writing: Writing, name: str) -> list[int]:
        return super().written_input(writing, "a" if writing.arguments["same_tensor"] else name)


class Casting(Form):
    def read(self, operands: Operands) -> dict[str, Any]:
        return super().read(operands) | {"output_type": operands.output.dtype.name}


_PAIR, _OF_SUMS = ("a", "b"), FUSED | plain("pot_scale_int16")
_OF_ONE_VALUE = (
    *(ops.logistic, ops.tanh, ops.relu, ops.relu6, ops.relu_n1_to_1, ops.relu_0_to_1, ops.hard_swish, ops.elu),
    *(ops.exp, ops.log, ops.sqrt, ops.rsqrt, ops.square, ops.abs, ops.quantize, ops.dequantize),
)
FORMS = (
    *(Form(op.__name__.upper(), op) for op in _OF_ONE_VALUE),
    Form("NEG", ops.neg, takes_raw_codes=True),
    Form("LEAKY_RELU", ops.leaky_relu, options=plain("alpha")),
    Form("GELU", ops.gelu, options=plain("approximate")),
    Form("SOFTMAX", ops.softmax, options=plain("beta")),
    Casting("CAST", ops.cast, takes_raw_codes=True),
    Broadcasting("ADD", ops.add, _PAIR, _OF_SUMS),
    Broadcasting("SUB", ops.sub, _PAIR, _OF_SUMS),
    Multiplying("MUL", ops.mul, _PAIR, FUSED),
    Broadcasting("DIV", ops.div, _PAIR, FUSED),
    Broadcasting("SQUARED_DIFFERENCE", ops.squared_difference, _PAIR),
    Broadcasting("PRELU", ops.prelu, ("x", "alpha")),
    Broadcasting("MAXIMUM", ops.maximum, _PAIR, takes_raw_codes=True),
    Broadcasting("MINIMUM", ops.minimum, _PAIR, takes_raw_codes=True),
    Broadcasting("FLOOR_DIV", ops.floor_div, _PAIR, takes_raw_codes=True),
    Broadcasting("FLOOR_MOD", ops.floor_mod, _PAIR, takes_raw_codes=True),
)
