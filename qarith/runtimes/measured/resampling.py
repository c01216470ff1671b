"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic
from qarith.runtimes.rows import ARM, AS_BASE, Rows, declines, refuses


@dataclass(frozen=True)
class NearestSampling(Arithmetic):
    # Without options, the step between outputs has 16 fraction bits, and is one unit too long. Otherwise float32.
    has_fixed_point_step: bool = False


@dataclass(frozen=True)
class LinearSampling(Arithmetic):
    """Where each output lies among the inputs. `fixed_point` has a step of ten fraction bits. `float32` moves by half
    a pixel, scales and moves back; `float32_offset` scales and adds one offset, and keeps within the image."""

    positions: Literal["fixed_point", "float32", "float32_offset"] = "float32"
    fuses_multiply_add: bool = False


@dataclass(frozen=True)
class Blending(LinearSampling):
    """How four codes become one. The `exact` sums have weights of eleven fraction bits, and round ties away or up.
    `float32` takes a code times each of its two weights in turn; `float32_weights` multiplies the weights first."""

    blend: Literal["exact_away", "exact_up", "float32", "float32_weights"] = "exact_away"


_FUSED = {"fuses_multiply_add": True}

ROWS: Rows = {
    "resize_nearest_neighbor": {
        "tflm": {"int8|int16|float32": NearestSampling()},
        "litert_ref": {"int8|uint8|int16|int32|float32": NearestSampling()},
        "litert_opt": {"int8|uint8": {"has_fixed_point_step": True}},
        f"litert_xnnpack|{ARM}": AS_BASE,
    },
    "resize_bilinear": {
        "tflm": {"int8": Blending("fixed_point"), "float32": LinearSampling()},
        "litert_ref": {
            "int8|int16": Blending("fixed_point"),
            "uint8": Blending(blend="float32"),
            "float32": LinearSampling(),
        },
        "litert_opt": {"uint8": {"blend": "float32_weights"}},
        "litert_xnnpack": {
            "int8|uint8": Blending("float32_offset", blend="exact_up"),
            "float32": LinearSampling("float32_offset"),
        },
        "tflm_cmsis_nn": AS_BASE,
        "litert_ref_arm64|litert_opt_arm64": {"uint8|float32": _FUSED},
        "litert_xnnpack_arm64": {"int8|uint8|float32": _FUSED},
    },
}

_RESIZINGS = "resize_nearest_neighbor|resize_bilinear"

LIMITS = [
    declines("litert_xnnpack", "resize_bilinear", "*", "the size is not constant", computed_indices=True),
    refuses("tflm", _RESIZINGS, "*", "the size must be constant", computed_indices=True),
    refuses("tflm|litert_ref|litert_xnnpack", _RESIZINGS, "*", "the size must be int32", int64_indices=True),
    refuses(
        "tflm|litert_ref|litert_xnnpack",
        "resize_bilinear",
        "*",
        "align_corners and half_pixel_centers exclude each other",
        has_both_options=True,
    ),
    refuses("litert_xnnpack", "resize_bilinear", "*", "the output must be quantized as the input is", requantizes=True),
]
