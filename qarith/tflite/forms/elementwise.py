"""Functions of one value and of two, and the conversions."""

from typing import Any

from qarith import ops
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import FUSED, plain


class Broadcasting(Form):
    def traits(self, operands: Operands) -> dict[str, Any]:
        return super().traits(operands) | {"square": operands.operator.input(0) == operands.operator.input(1)}

    def read(self, operands: Operands) -> dict[str, Any]:
        a, b = operands.array(0), operands.array(1)
        if a.shape != b.shape:
            rank = max(a.ndim, b.ndim)
            operands.require_of_loader(f"that broadcasts {rank} axes", lambda record: rank <= record.max_broadcast_rank)
        return super().read(operands)


FORMS = (
    Broadcasting("ADD", ops.add, ("a", "b"), FUSED | plain("pot_scale_int16")),
    Broadcasting("MUL", ops.mul, ("a", "b"), FUSED),
    Form("LOGISTIC", ops.logistic),
    Form("TANH", ops.tanh),
    Form("SOFTMAX", ops.softmax, options=plain("beta")),
    Form("QUANTIZE", ops.quantize),
    Form("DEQUANTIZE", ops.dequantize),
)
