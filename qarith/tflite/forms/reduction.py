"""Reductions over axes."""

from typing import Any

from qarith import ops
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import OutputType, plain


class Reducing(Form):
    def traits(self, operands: Operands) -> dict[str, Any]:
        # This comes first, as a delegate takes a reduction of more axes than it would take of any other operator.
        operands.route(computed_indices=not operands.is_constant(1), input_rank=operands.array(0).ndim)
        return super().traits(operands)


_OVER_AXES = ("x", "axes"), plain("keep_dims")
_ALONG_AN_AXIS = ("x", "axis"), {"dtype": OutputType("output_type")}
FORMS = (
    Reducing("MEAN", ops.mean, *_OVER_AXES),
    Reducing("SUM", ops.sum, *_OVER_AXES),
    Reducing("REDUCE_MAX", ops.reduce_max, *_OVER_AXES),
    Reducing("REDUCE_MIN", ops.reduce_min, *_OVER_AXES),
    Form("REDUCE_PROD", ops.reduce_prod, *_OVER_AXES),
    Form("ARG_MAX", ops.arg_max, *_ALONG_AN_AXIS),
    Form("ARG_MIN", ops.arg_min, *_ALONG_AN_AXIS),
)
