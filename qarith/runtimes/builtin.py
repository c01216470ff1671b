"""The six runtimes, as measured. A missing operator or type is one that the runtime refuses or was not tried on."""

from collections.abc import Mapping
from typing import Any

from qarith.runtimes.arithmetic import (
    Activation8,
    Activation16,
    Addition,
    Arithmetic,
    BasicLstm,
    Dequantizing,
    FloatLstm,
    IntegerLstm,
    Joining,
    LayerNorm,
    Loading,
    Moving,
    Multiplication,
    Pooling,
    Quantizing,
    Requantizing,
    Slicing,
    Softmax,
    Weighted,
    WideLstm,
    WideRescaling,
)
from qarith.runtimes.record import Delegate, Runtime

Operators = Mapping[str, Mapping[str, Any]]

WIDE = "int16, int64 bias"
_ACCEPTED = Arithmetic()
_DOUBLE, _DOUBLE_UP = Weighted("double"), Weighted("double_up")
_UNCENTRED = Weighted(weight_zero_point="ignored")
_FLOAT32 = Weighted("float32", scale_arithmetic="float32", large_multipliers=False)
_MOVED_TYPES = "float32 float16 int8 uint8 int16 int32 int64 bool"


def _each(types: str, record: Arithmetic) -> dict[str, Any]:
    return dict.fromkeys(types.split(), record)


def _amended(base: Operators, **changes: Mapping[str, Any]) -> Operators:
    return {operator: {**records, **changes.get(operator, {})} for operator, records in base.items()}


_TFLM_LSTM: dict[str, Any] = {
    "variants": False,
    "activation_option": "cell_gate_only",
    "activations": "table",
    "scale_arithmetic": "float64",
    "saturates_recurrent_term": True,
    "cell_products": "rescale",
    "reads_hidden_quantization": False,
    "clips_below_one_step": True,
    "subtracts_weight_zero_points": True,
}
_TFLM_ACTIVATION = {"int16": Activation16(), "float32": _ACCEPTED}
_TFLM_LOADING = Loading(
    checks_quantized_dimension=False,
    uses_declared_shapes=True,
    needs_constant_indices=True,
    checks_bias=False,
    reads_depth_multiplier=True,
    max_broadcast_rank=6,
    accepts_empty=False,
)
_TFLM_PAD = _each("float32 int8 int16 int32", Moving(max_rank=5))
_TFLM: Operators = {
    "model": {".tflite": _TFLM_LOADING},
    "fully_connected": {
        "int8": Weighted(weight_zero_point="honoured"),
        "int16": _DOUBLE,
        WIDE: WideRescaling(),
        "float32": _ACCEPTED,
    },
    "conv_2d": {"int8": _UNCENTRED, "int16": _DOUBLE, WIDE: WideRescaling()},
    "depthwise_conv_2d": {"int8": _UNCENTRED, WIDE: WideRescaling()},
    "add": _each("int8 int16", Addition()),
    "mul": _each("int8 int16", Multiplication()),
    "average_pool_2d": _each("int8 int16", Pooling("close")),
    "max_pool_2d": _each("int8 int16", Pooling("close")),
    "logistic": {"int8": Activation8(unusual_output="ignored", unusual_zero_point="refused"), **_TFLM_ACTIVATION},
    "tanh": {"int8": Activation8(unusual_output="ignored", unusual_zero_point="ignored"), **_TFLM_ACTIVATION},
    "softmax": {
        "int8->int8": Softmax(exact_output_scale=True),
        "int8->int16": Softmax(),
        "int16->int16": Softmax("table", table_arithmetic="float32"),
        "float32": _ACCEPTED,
    },
    "quantize": {
        **_each("float32->int8 float32->int16", Quantizing()),
        **_each("int8->int8 int8->uint8 int8->int16 int8->int32 uint8->int8", Requantizing()),
        **_each("int16->int8 int16->int16 int16->int32 int32->int8 int32->int16", Requantizing()),
    },
    "dequantize": _each("int8 uint8 int16", Dequantizing()),
    "qlstm_layer_norm": {"int16": LayerNorm()},
    "lstm": {
        "int8": IntegerLstm(**_TFLM_LSTM),
        "int16": WideLstm(**_TFLM_LSTM),
        "float32": FloatLstm(variants=False, activation_option="cell_gate_only"),
    },
    "reshape": _each(_MOVED_TYPES, Moving()),
    "strided_slice": _each("float32 int8 int16 int32 bool", Slicing(max_rank=4, full_indexing=False)),
    "pad": _TFLM_PAD,
    "concatenation": {
        **_each("float32 int32 int64 bool", Joining(max_rank=6, max_inputs=10)),
        "int8": Joining(max_rank=6, max_inputs=10, unequal_quantization="refused"),
        "int16": Joining(max_rank=6, max_inputs=10, accepts_zero_points=False),
    },
    "transpose": _each("float32 int8 int16", Moving(max_rank=5, negative_axes=False)),
    "squeeze": _each(_MOVED_TYPES, Moving()),
    "expand_dims": _each("float32 int8 int16", Moving(max_rank=6)),
}

_LITERT_REF: Operators = {
    "model": {".tflite": Loading()},
    "fully_connected": {
        "int8": Weighted("float64", weight_zero_point="honoured"),
        **_each("uint8 int16", Weighted("float64")),
        WIDE: WideRescaling("float64"),
        "float32": _ACCEPTED,
    },
    "conv_2d": {**_each("int8 uint8 int16", _DOUBLE), WIDE: WideRescaling()},
    "depthwise_conv_2d": {"int8": _UNCENTRED, "uint8": _DOUBLE, WIDE: WideRescaling()},
    "add": {**_each("int8 uint8", Addition()), "int16": Addition(shifts_powers_of_two=True)},
    "mul": _each("int8 uint8 int16", Multiplication()),
    "average_pool_2d": _each("int8 uint8 int16", Pooling()),
    "max_pool_2d": _each("int8 uint8 int16", Pooling()),
    "logistic": {
        **_each("int8 uint8", Activation8("float32_away", unusual_output="refused")),
        "int16": Activation16(exact_output_scale=True),
        "float32": _ACCEPTED,
    },
    "tanh": {**_each("int8 uint8", Activation8("float32_away")), "int16": Activation16(), "float32": _ACCEPTED},
    "softmax": {
        **_each("int8->int8 int8->int16 uint8->uint8 uint8->int16", Softmax()),
        "int16->int16": Softmax("table"),
        "float32": _ACCEPTED,
    },
    "quantize": {
        **_each("float32->int8 float32->uint8 float32->int16", Quantizing()),
        **_each("int8->int8 int8->uint8 int8->int16 uint8->int8 uint8->uint8 uint8->int16", Requantizing()),
        **_each("int16->int8 int16->int32 int32->int8 int32->int16", Requantizing()),
        "int16->int16": Requantizing(accepts_zero_points=False),
    },
    "dequantize": {**_each("int8 uint8", Dequantizing()), "int16": Dequantizing(accepts_zero_points=False)},
    "qlstm_layer_norm": {"int16": LayerNorm(exact_vector_products=True)},
    "lstm": {
        "int8": IntegerLstm(peephole_vector_rule="double_up", peephole_lanes=16),
        "uint8": BasicLstm(),
        "float32": FloatLstm(),
    },
    "reshape": _each(_MOVED_TYPES, Moving()),
    "strided_slice": _each(_MOVED_TYPES, Slicing()),
    "pad": _each(_MOVED_TYPES, Moving(max_rank=5, int64_indices=True)),
    "concatenation": {
        **_each(_MOVED_TYPES, Joining()),
        "int8": Joining(unequal_quantization="refused"),
        "uint8": Joining(unequal_quantization="honoured"),
        "int16": Joining(accepts_zero_points=False),
    },
    "transpose": _each(_MOVED_TYPES, Moving()),
    "squeeze": _each(_MOVED_TYPES, Moving()),
    "expand_dims": {
        **_each(_MOVED_TYPES, Moving(int64_indices=True, unequal_quantization="refused")),
        "int16": Moving(int64_indices=True, accepts_zero_points=False, unequal_quantization="refused"),
    },
}

_FLOORED_SPLAT: dict[str, Any] = {
    "vectors_when_broadcast": True,
    "splat_rule": "double_floor",
    "splat_lanes": 8,
    "narrows_vectors": True,
}
_LITERT_OPT = _amended(
    _LITERT_REF,
    fully_connected={
        "int8": Weighted("double_up", weight_zero_point="honoured"),
        **_each("uint8 int16", _DOUBLE_UP),
        WIDE: WideRescaling("float64", without_bias=False),
    },
    conv_2d=_each("int8 uint8 int16", _DOUBLE_UP),
    depthwise_conv_2d={"int8": Weighted(vector_rule="double_up", lanes=8, weight_zero_point="ignored")},
    add={
        "int8": Addition(vector_rule="single", lanes=16, **_FLOORED_SPLAT),
        "uint8": Addition(vector_rule="double_floor", lanes=8, **_FLOORED_SPLAT),
        "int16": Addition(vector_rule="single", lanes=16, shifts_powers_of_two=True),
    },
    mul={
        "int8": Multiplication(lanes=16, narrows_vectors=True),
        "uint8": Multiplication(lanes=8, narrows_vectors=True),
    },
    logistic={"int16": Activation16(polynomial_at_powers_of_two=True, exact_output_scale=True)},
    tanh={"int16": Activation16(polynomial_at_powers_of_two=True)},
    softmax=_each("int8->int8 int8->int16 uint8->uint8 uint8->int16", Softmax("float32")),
    quantize={
        **_each("float32->int8 float32->uint8 float32->int16", Quantizing("divide_float64", "reciprocal", lanes=8)),
        **_each("int8->int8 int8->uint8 uint8->int8 uint8->uint8", Requantizing(vector_rule="double_up", lanes=16)),
    },
    dequantize={
        **_each("int8 uint8", Dequantizing(vector_method="distributed", lanes=8)),
        "int16": Dequantizing(vector_method="distributed", lanes=8, accepts_zero_points=False),
    },
)

# The types that the delegate never takes run on the optimized kernels.
_LITERT_XNNPACK = _amended(
    _LITERT_OPT,
    fully_connected=_each("int8 uint8", _FLOAT32),
    conv_2d=_each("int8 uint8", _FLOAT32),
    depthwise_conv_2d=_each("int8 uint8", _FLOAT32),
    add=_each("int8 uint8", Addition("direct")),
    mul=_each("int8 uint8", Multiplication("float32", scale_arithmetic="float32")),
    max_pool_2d=_each("int8 uint8", Pooling("refused")),
    logistic=_each("int8 uint8", Activation8("float32_even")),
    tanh=_each("int8 uint8", Activation8("float32_even")),
    quantize={
        **_each("float32->int8 float32->uint8", Quantizing("reciprocal", saturates=True)),
        **_each("int8->int8 uint8->uint8", Requantizing("single", scale_arithmetic="float32", ratio_bits=8)),
    },
    dequantize=_each("int8 uint8", Dequantizing()),
    pad=_each("int8 uint8", Moving(max_rank=5, int64_indices=True, unequal_quantization="refused")),
    transpose=_each("int8 uint8", Moving(unequal_quantization="refused")),
    strided_slice=_each(
        "float32 float16 int8 uint8", Slicing(unequal_quantization="refused", adds_offset_to_raw_begin=True)
    ),
)
_BELOW_256 = 256 - 2.0**-16
_XNNPACK_RATIOS = {"add": (2.0**-10, _BELOW_256), "mul": (2.0**-16, _BELOW_256), "quantize": (2.0**-8, 128)}

_ACL_NORM: dict[str, Any] = {"product_rounding": "half_up", "variance_guard": False, "flushes_tiny_scale": False}
_ACL_KERNEL = LayerNorm(exact_vector_products=True, wrapping_vector_squares=True, lanes=8, **_ACL_NORM)
_LITERT_VERSION, _ACL_VERSION = "ai-edge-litert 2.4.1 on x86-64", "Compute Library 24.11 on AArch64"
_OPTIMIZED = Runtime("litert_opt", "LiteRT's optimized kernels, without XNNPACK", _LITERT_VERSION, _LITERT_OPT)
_XNNPACK = Delegate(_OPTIMIZED, _XNNPACK_RATIOS, max_rank=6)

BUILTIN = {
    runtime.name: runtime
    for runtime in (
        Runtime("tflm", "TensorFlow Lite Micro's reference kernels", "tflite-micro 0.dev20261023182759", _TFLM),
        Runtime("litert_ref", "LiteRT's reference kernels", _LITERT_VERSION, _LITERT_REF),
        _OPTIMIZED,
        Runtime("litert_xnnpack", "LiteRT with its default settings", _LITERT_VERSION, _LITERT_XNNPACK, _XNNPACK),
        Runtime("acl", "Arm's NEON layer-norm kernel", _ACL_VERSION, {"qlstm_layer_norm": {"int16": _ACL_KERNEL}}),
        Runtime(
            "acl_ref",
            "The reference in Arm's layer-norm test",
            _ACL_VERSION,
            {"qlstm_layer_norm": {"int16": LayerNorm(**_ACL_NORM)}},
        ),
    )
}
