"""Resizing images."""

from qarith import ops
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.options import plain

_RESIZING = ("x", "size"), plain("align_corners", "half_pixel_centers")
FORMS = (
    Form("RESIZE_NEAREST_NEIGHBOR", ops.resize_nearest_neighbor, *_RESIZING),
    Form("RESIZE_BILINEAR", ops.resize_bilinear, *_RESIZING),
)
