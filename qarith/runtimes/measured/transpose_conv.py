"""TRANSPOSE_CONV."""

from typing import Any

from qarith.runtimes.arithmetic import ACCEPTED
from qarith.runtimes.measured.weighted import WIDE, Weighted, WideRescaling
from qarith.runtimes.rows import ARM, AS_BASE, LimitRow, Rows, declines, refuses

_COMMON = {
    "int8": Weighted(weight_zero_point="ignored"),
    "int16": Weighted(),
    WIDE: WideRescaling(),
    "float32": ACCEPTED,
}
_FLOAT32 = Weighted("float32", scale_arithmetic="float32", weight_zero_point="ignored", large_multipliers=False)

ROWS: Rows = {
    "transpose_conv": {
        "tflm": _COMMON,
        "litert_ref": {**_COMMON, "uint8": Weighted()},
        "litert_opt": {
            "int8|int16": {"vector_rule": "double_up", "lanes": 8},
            "uint8": {"vector_rule": "double_up", "lanes": 16, "flat_vectors": True},
        },
        "litert_xnnpack": {"int8|uint8": _FLOAT32, "float32": ACCEPTED},
        ARM: AS_BASE,
        "litert_xnnpack_arm64": {"int8": {"lowest_code_fault": "any_two"}, "uint8": {"rule": "single"}},
        "tflm_cmsis_nn": {f"int8|{WIDE}": {"applies_activation": False}},
    },
}


def _scattering_fault(what: str, advice: str, **when: Any) -> LimitRow:
    reason = f"with at most 16 input channels or a stride above 2, every path of CMSIS-NN {what}"
    return refuses("tflm_cmsis_nn", "transpose_conv", "int8", reason, advice=advice, scatters=True, **when)


LIMITS = [
    refuses(
        "tflm",
        "transpose_conv",
        "int16",
        "it reads the int32 bias as int64, and so gives garbage",
        advice="Convert with an int64 bias, which is the converter's default for 16x8.",
        has_bias=True,
    ),
    refuses(
        "litert_ref",
        "transpose_conv",
        "*",
        "the bias's scale is not the input's times the weights'",
        wrong_bias_scale=True,
    ),
    declines(
        "litert_xnnpack", "transpose_conv", "*", "the weights or the bias are not constants", computed_weights=True
    ),
    declines("litert_xnnpack", "transpose_conv", "*", "the output's shape is not a constant", computed_indices=True),
    declines("litert_xnnpack", "transpose_conv", "*", "the bias has no scale", unscaled_bias=True),
    declines(
        "litert_xnnpack", "transpose_conv", "*", "the kernel is shorter than the stride", gaps_with_same_padding=True
    ),
    refuses("tflm_cmsis_nn", "transpose_conv", WIDE, "it reads through a null pointer without a bias", has_bias=False),
    _scattering_fault(
        "gives wrong values if the top padding is no multiple of the stride, or longer than the input times the stride",
        "Use valid padding and crop the output with SLICE.",
        misplaced_top_padding=True,
    ),
    _scattering_fault(
        "gives wrong values if the output reaches beyond the last pixel's kernel",
        "Use the smallest output size, and pad it with PAD.",
        output_beyond_kernel=True,
    ),
    _scattering_fault(
        "writes past the end of each output image if that is lower than the input times the stride",
        "Use a kernel at least as high as the stride, and with same padding the largest output size.",
        surplus_rows=True,
    ),
    _scattering_fault(
        "overruns its scratch memory if the horizontal stride exceeds both the kernel's width and the vertical stride",
        "Widen the kernel with zeros.",
        wide_stride=True,
    ),
]
