"""Who takes CONV_2D in groups, and weights of four bits. Their arithmetic is in `weighted`."""

from qarith.runtimes.measured.weighted import WIDE
from qarith.runtimes.rows import ARM_VARIANTS, Rows, declines, refuses

_ALL, _INT16 = "fully_connected|conv_2d|depthwise_conv_2d", f"int16|{WIDE}"

ROWS: Rows = {}
LIMITS = [
    refuses(ARM_VARIANTS, "conv_2d", "*", "groups were not measured on it", grouped=True),
    refuses(ARM_VARIANTS, _ALL, "*", "int4 weights were not measured on it", int4=True),
    refuses("tflm", _ALL, _INT16, "it takes int4 weights with int8 input only", int4=True),
    refuses(
        "tflm", "fully_connected", "int8", "it takes int4 weights with one scale only", int4=True, per_channel=True
    ),
    refuses(
        "litert_ref|litert_xnnpack|tflm_cmsis_nn",
        "fully_connected",
        "*",
        "int4 weights may have no zero point",
        int4=True,
        weight_zero_point=True,
    ),
    refuses(
        "litert_ref",
        "depthwise_conv_2d",
        _INT16,
        "it reads int4 weights as int8, and so gives garbage",
        advice="Use int8 weights in this layer.",
        int4=True,
    ),
    declines("litert_xnnpack", "conv_2d|depthwise_conv_2d", "*", "the weights are int4", int4=True),
    declines("litert_xnnpack", "fully_connected", "*", "a row of int4 ends in mid-byte", int4=True, odd_depth=True),
    refuses(
        "tflm_cmsis_nn",
        "depthwise_conv_2d",
        "*",
        "with int4 weights, CMSIS-NN gives wrong values for many shapes",
        advice="Use int8 weights in this layer.",
        int4=True,
    ),
    refuses(
        "tflm_cmsis_nn",
        "conv_2d",
        "int8",
        "without a bias, CMSIS-NN reads one from invalid memory for every group but the first",
        advice="Give the layer a bias of zeros.",
        grouped=True,
        has_bias=False,
    ),
    refuses(
        "tflm_cmsis_nn",
        "conv_2d",
        _INT16,
        "CMSIS-NN's int16 code takes no notice of groups",
        advice="Use int8 activations, or one convolution for each group.",
        grouped=True,
    ),
    refuses(
        "tflm_cmsis_nn",
        "conv_2d",
        "int8",
        "CMSIS-NN's int4 code takes no notice of groups",
        advice="Use int8 weights, or one convolution for each group.",
        grouped=True,
        int4=True,
    ),
    refuses(
        "tflm_cmsis_nn",
        "conv_2d",
        "int8",
        "CMSIS-NN's Helium (MVE) code gives up on a one-dimensional int4 convolution "
        "if a window has padding on both sides",
        advice="Pad with a PAD operator and convolve with valid padding.",
        int4=True,
        one_dimensional=True,
        padded_on_both_sides=True,
    ),
]
