"""FULLY_CONNECTED, CONV_2D and DEPTHWISE_CONV_2D."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, Rescaling, Rule, ScaleArithmetic, Treatment
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows, declines, refuses

WIDE = "int16, int64 bias"
ProductRule = Literal[Rule, "single_shifted", "double_16"]


@dataclass(frozen=True)
class Weighted(Rescaling):
    """FULLY_CONNECTED and the convolutions."""

    rule: ProductRule = "double"  # type: ignore[assignment]
    # What becomes of a zero point on int8 weights.
    weight_zero_point: Treatment = "refused"
    # Otherwise a multiplier of 256 or more is refused.
    large_multipliers: bool = True
    # In place of `scale_arithmetic`, where the weights have one scale.
    per_tensor_scale_arithmetic: Literal[ScaleArithmetic, None] = None
    # In place of `rule`, for one row in all (one pixel, in a convolution) of at least 4 units and a depth of 8.
    one_row_rule: Literal[ProductRule, None] = None
    # The same, for a depthwise convolution with a multiplier of 1: where its window has at most 25 cells, and where it
    # is 3x3 on whole vectors of 8 channels, with a stride of 1 or 2 and even padding.
    small_window_rule: Literal[ProductRule, None] = None
    three_by_three_rule: Literal[ProductRule, None] = None
    # In place of `rule`, for a convolution in groups.
    grouped_rule: Literal[ProductRule, None] = None
    # Otherwise the fused activation is ignored.
    applies_activation: bool = True
    # int4 weights are multiplied as the top half of a byte, so that their sum wraps at 28 bits.
    shifts_int4: bool = False
    # Otherwise the vectors start afresh at each pixel's first channel.
    flat_vectors: bool = False
    # On some cores, two products of the lowest codes are added in 16 bits. See `plans.faults`.
    lowest_code_fault: Literal["eight_apart", "any_two", None] = None
    # Unless it is built without assertions, FULLY_CONNECTED aborts on some shapes that it computes well.
    asserts_shapes: bool = False


@dataclass(frozen=True)
class WideRescaling(Arithmetic):
    """From a 64-bit accumulator to the output."""

    rule: Literal["reduced", "reduced_31", "float64"] = "reduced"
    scale_arithmetic: ScaleArithmetic = "float64"
    # Otherwise a call with no bias takes the 32-bit accumulator.
    without_bias: bool = True
    applies_activation: bool = True
    # On some cores the first so many products are summed in 32 bits, and all at the last of an odd number of pixels.
    narrow_terms: int = 0
    narrow_last_pixel: bool = False


_ALL = "fully_connected|conv_2d|depthwise_conv_2d"
_UNCENTRED = Weighted(weight_zero_point="ignored")
_FLOAT32 = Weighted("float32", scale_arithmetic="float32", large_multipliers=False)

ROWS: Rows = {
    "fully_connected": {
        "tflm": {
            "int8": Weighted(weight_zero_point="honoured"),
            "int16": Weighted(),
            WIDE: WideRescaling(),
            "float32": ACCEPTED,
        },
        "litert_ref": {
            "int8": Weighted("float64", weight_zero_point="honoured"),
            "uint8|int16": Weighted("float64"),
            WIDE: WideRescaling("float64"),
            "float32": ACCEPTED,
        },
        "litert_opt": {"int8|uint8|int16": {"rule": "double_up"}, WIDE: {"without_bias": False}},
        "litert_xnnpack": {"int8|uint8": _FLOAT32, "int8": {"shifts_int4": True}, "float32": ACCEPTED},
        "tflm_cmsis_nn": {
            "int8": {"per_tensor_scale_arithmetic": "float32_product", "asserts_shapes": True},
            WIDE: {"scale_arithmetic": "float32_product", "narrow_terms": 512},
        },
    },
    "conv_2d": {
        "tflm": {"int8": _UNCENTRED, "int16": Weighted(), WIDE: WideRescaling()},
        "litert_ref": {"int8|uint8|int16": Weighted(), WIDE: WideRescaling()},
        "litert_opt": {"int8|uint8|int16": {"rule": "double_up", "grouped_rule": "double"}},
        "litert_xnnpack": {"int8|uint8": _FLOAT32},
        "tflm_cmsis_nn": {WIDE: {"without_bias": False, "narrow_terms": 512, "narrow_last_pixel": True}},
        "tflm_cmsis_nn_single": {"int16": {"rule": "single"}},
    },
    "depthwise_conv_2d": {
        "tflm": {"int8": _UNCENTRED, WIDE: WideRescaling()},
        "litert_ref": {"int8": _UNCENTRED, "uint8": Weighted(), WIDE: WideRescaling()},
        "litert_opt": {"int8": {"vector_rule": "double_up", "lanes": 8}},
        "litert_xnnpack": {"int8|uint8": _FLOAT32},
        "litert_opt_arm64": {"uint8": {"three_by_three_rule": "double_up"}},
    },
    "conv_2d|depthwise_conv_2d": {
        "tflm|litert_ref|litert_xnnpack": {"float32": ACCEPTED},
        "litert_xnnpack_arm64": {"uint8": {"small_window_rule": "single_shifted"}},
    },
    "fully_connected|conv_2d": {
        "litert_opt_arm64": {
            "int8|uint8": {"rule": "single_shifted", "one_row_rule": "double_up", "lowest_code_fault": "eight_apart"},
            "int16": {"rule": "single"},
        },
    },
    _ALL: {
        EVERY_ARM: AS_BASE,
        "tflm_cmsis_nn": {WIDE: {"rule": "reduced_31"}},
        "tflm_cmsis_nn_single": {"int8": {"rule": "single"}},
        "litert_xnnpack_arm64": {"int8": {"lowest_code_fault": "any_two"}, "uint8": {"rule": "single"}},
        "litert_xnnpack_arm64_a53": {"uint8": {"rule": "double_16"}},
    },
}

LIMITS = [
    refuses("litert_ref", "fully_connected", "int16", "it needs an options table", no_options_table=True),
    refuses(
        "tflm|litert_ref", _ALL, "*", "the bias's scale is not the input's times the weights'", wrong_bias_scale=True
    ),
    declines("litert_xnnpack", _ALL, "*", "the weights or the bias are not constants", computed_weights=True),
    declines("litert_xnnpack", _ALL, "*", "the bias has no scale", unscaled_bias=True),
    declines("litert_xnnpack", "fully_connected", "int8", "the weights have a zero point", weight_zero_point=True),
    declines(
        "litert_xnnpack",
        "depthwise_conv_2d",
        "*",
        "depth_multiplier does not divide the weights' channels",
        invalid_depth_multiplier=True,
    ),
    refuses(
        "litert_xnnpack",
        "depthwise_conv_2d",
        "*",
        "the delegate fails on a depth_multiplier that does not fit the weights",
        wrong_depth_multiplier=True,
    ),
    refuses(
        "litert_xnnpack",
        "fully_connected",
        "*",
        "the delegate fails on an input of rank above 6",
        input_rank=Outside(0, 6),
    ),
    refuses(
        "tflm_cmsis_nn",
        "fully_connected",
        "int16",
        "every path of CMSIS-NN reads the int32 bias as int64, and so gives garbage",
        advice="Convert with an int64 bias, which is the converter's default for 16x8.",
        has_bias=True,
    ),
    refuses("tflm_cmsis_nn", "fully_connected", WIDE, "it takes 16x8 weights with one scale only", per_channel=True),
    refuses(
        "tflm_cmsis_nn",
        "fully_connected",
        "int8",
        "CMSIS-NN drops the weights' zero point where the output has over two axes and the depth is a multiple of 4",
        advice="Quantize the weights symmetrically.",
        weight_zero_point=True,
        as_convolution=True,
    ),
    refuses(
        "tflm_cmsis_nn",
        "conv_2d",
        "int8",
        "CMSIS-NN's Helium (MVE) code gets a one-dimensional convolution wrong if it leaves the last input columns "
        "unused; its plain and DSP code give tflm's result",
        advice="Cut or pad the input so that the last window ends at its last column, or run along the height.",
        one_dimensional=True,
        unused_columns=True,
    ),
    refuses(
        "tflm_cmsis_nn",
        "conv_2d",
        "int8",
        "CMSIS-NN's Helium (MVE) code can get the last column of a one-dimensional convolution wrong if it has a "
        "stride and 3 or more columns of padding; its plain and DSP code give tflm's result",
        advice="Pad with a PAD operator and convolve with valid padding, or run along the height.",
        one_dimensional=True,
        strided_and_widely_padded=True,
    ),
]
