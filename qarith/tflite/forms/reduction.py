"""Reductions over axes."""

from typing import Any

from qarith import ops
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import plain


class Reducing(Form):
    def traits(self, operands: Operands) -> dict[str, Any]:
        # This comes first, as a delegate takes a reduction of more axes than it would take of any other operator.
        operands.route(computed_indices=not operands.is_constant(1), input_rank=operands.array(0).ndim)
        return super().traits(operands)


FORMS = (Reducing("MEAN", ops.mean, ("x", "axes"), plain("keep_dims")),)
