"""BATCH_MATMUL."""

from qarith import ops
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.options import Plain

FORMS = (
    Form("BATCH_MATMUL", ops.batch_matmul, ("a", "b"), {"transpose_a": Plain("adj_x"), "transpose_b": Plain("adj_y")}),
)
