"""LOG_SOFTMAX and L2_NORMALIZATION."""

from typing import Any

from qarith import ops
from qarith.errors import UnsupportedError
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.operands import Operands


class WithoutActivation(Form):
    def read(self, operands: Operands) -> dict[str, Any]:
        if operands.activation != "none":
            raise UnsupportedError(f"no runtime takes the fused activation {operands.activation} here")
        return super().read(operands)


FORMS = (Form("LOG_SOFTMAX", ops.log_softmax), WithoutActivation("L2_NORMALIZATION", ops.l2_normalization))
