"""What runtimes ask of a whole file, and of the tensors of any operator."""

from dataclasses import dataclass

from qarith.runtimes.arithmetic import Arithmetic
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows, declines, refuses


@dataclass(frozen=True)
class Loading(Arithmetic):
    """What a runtime asks of a whole .tflite file."""

    # Otherwise a tensor, such as a bias, may declare a quantized dimension beyond its axes.
    checks_quantized_dimension: bool = True
    # Otherwise each operator works out its output's shape, whatever the file declares.
    uses_declared_shapes: bool = False
    # Otherwise the indices of a slice, a padding or a permutation may be computed as the model runs.
    needs_constant_indices: bool = False
    # Otherwise a convolution may lack a bias, and the option quantized_bias_type may contradict one.
    checks_bias: bool = True
    # Otherwise the shapes decide it.
    reads_depth_multiplier: bool = False
    max_broadcast_rank: int = 8
    # Otherwise an empty output of several axes is taken for one whose shape is not yet known.
    accepts_empty: bool = True


ROWS: Rows = {
    "model": {
        "tflm": {
            ".tflite": Loading(
                checks_quantized_dimension=False,
                uses_declared_shapes=True,
                needs_constant_indices=True,
                checks_bias=False,
                reads_depth_multiplier=True,
                max_broadcast_rank=6,
                accepts_empty=False,
            )
        },
        "litert_ref": {".tflite": Loading()},
        f"litert_opt|litert_xnnpack|{EVERY_ARM}": AS_BASE,
    },
}

_LITERT = "litert_ref|litert_xnnpack"
LIMITS = [
    # The traits of a whole file, from `tflite.traits`.
    refuses(_LITERT, "model", "*", "it takes schema version 3 alone", other_schema_version=True),
    refuses(_LITERT, "model", "*", "it needs one zero point for each scale", unequal_zero_points=True),
    refuses(_LITERT, "model", "*", "it has no such operator, or not in that version", unknown_operator_code=True),
    refuses(_LITERT, "model", "*", "it never reads buffer 0", data_in_buffer_0=True),
    refuses(_LITERT, "model", "*", "it takes an empty buffer for too little data", empty_buffer=True),
    refuses(_LITERT, "model", "*", "a variable may have no data", variable_with_data=True),
    refuses(_LITERT, "model", "*", "each signature needs a key", signature_without_key=True),
    refuses(_LITERT, "model", "*", "what that option does was not measured", quant_spec=True),
    refuses(_LITERT, "model", "*", "a variable is read before it is assigned", reads_unassigned_variable=True),
    refuses(f"tflm|{_LITERT}", "model", "*", "it knows no such type", unknown_type=True),
    refuses("tflm", "model", "*", "it has no size for that type, even in an unused tensor", rare_type=True),
    refuses("tflm", "model", "*", "it does not look there, and computes with garbage", buffer_by_offset=True),
    refuses("tflm", "model", "*", "only a custom operator may have them", builtin_with_custom_options=True),
    *(
        refuses(
            "tflm_cmsis_nn",
            "*",
            "*",
            "on a Cortex-M, a tensor of more than six axes gives garbage or a failed assertion",
            advice="Merge axes with a RESHAPE, to six at most.",
            **{trait: Outside(0, 6)},  # type: ignore[arg-type]
        )
        for trait in ("rank", "input_rank")
    ),
    # A scale of 0 on an operator's constants.
    declines("litert_xnnpack", "*", "*", "the bias has a scale of 0", zero_bias_scale=True),
    declines(
        "litert_xnnpack", "conv_2d|depthwise_conv_2d", "*", "the weights have a scale of 0", zero_weights_scale=True
    ),
    refuses(
        "litert_xnnpack", "fully_connected", "*", "the delegate fails on weights of scale 0", zero_weights_scale=True
    ),
    declines("litert_xnnpack", "*", "*", "a tensor with one scale declares a quantized dimension", declared_axis=True),
]
