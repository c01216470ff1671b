"""BATCH_MATMUL."""

from typing import Any

import numpy as np

from qarith import ops
from qarith.plans.rescale import scale_ratio
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import Plain
from qarith.tflite.forms.weighted import single_scale


class BatchMatmul(Form):
    def traits(self, operands: Operands) -> dict[str, Any]:
        a, b = operands.tensor(self.slot("a")), operands.tensor(self.slot("b"))
        output_scale = single_scale(operands.output)
        if b.qparams is None or output_scale == 0:
            return super().traits(operands)
        return super().traits(operands) | {
            "computed_weights": b.data is None,
            "right_zero_point": bool(np.any(b.qparams.zero_point)),
            "large_multiplier": bool(scale_ratio(single_scale(a), single_scale(b), output_scale, "float32") >= 256),
        }


_OPTIONS = {"transpose_a": Plain("adj_x"), "transpose_b": Plain("adj_y")}
FORMS = (BatchMatmul("BATCH_MATMUL", ops.batch_matmul, ("a", "b"), _OPTIONS),)
