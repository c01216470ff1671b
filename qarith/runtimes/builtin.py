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
    LayerNorm,
    Loading,
    Pooling,
    Quantizing,
    Requantizing,
    Rescaling,
    Reshaping,
    Slicing,
    Softmax,
    WideLstm,
    WideRescaling,
)
from qarith.runtimes.record import Runtime

Operators = Mapping[str, Mapping[str, Any]]

WIDE = "int16, int64 bias"
_ACCEPTED = Arithmetic()
_DOUBLE, _DOUBLE_UP = Rescaling("double"), Rescaling("double_up")
_FLOAT32 = Rescaling("float32", scale_arithmetic="float32")
_MOVED_TYPES = "float32 int8 uint8 int16 int32"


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
_TFLM_ACTIVATION = {"int8": Activation8(unusual_output="ignored"), "int16": Activation16(), "float32": _ACCEPTED}
_TFLM: Operators = {
    "model": {".tflite": Loading(checks_quantized_dimension=False, uses_declared_shapes=True)},
    "fully_connected": {**_each("int8 int16", _DOUBLE), WIDE: WideRescaling(), "float32": _ACCEPTED},
    "conv_2d": {**_each("int8 int16", _DOUBLE), WIDE: WideRescaling()},
    "depthwise_conv_2d": {"int8": _DOUBLE, WIDE: WideRescaling()},
    "add": _each("int8 int16", Addition()),
    "mul": _each("int8 int16", _DOUBLE),
    "average_pool_2d": _each("int8 int16", Pooling("refused")),
    "max_pool_2d": _each("int8 int16", Pooling("refused")),
    "logistic": _TFLM_ACTIVATION,
    "tanh": _TFLM_ACTIVATION,
    "softmax": {
        **_each("int8->int8 int8->int16", Softmax()),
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
    "reshape": _each(f"{_MOVED_TYPES} float16", Reshaping(accepts_empty=False)),
    "strided_slice": _each("float32 int8 int16 int32", Slicing(full_indexing=False, max_rank=4, accepts_empty=False)),
}

_LITERT_REF: Operators = {
    "model": {".tflite": Loading()},
    "fully_connected": {
        **_each("int8 uint8 int16", Rescaling("float64")),
        WIDE: WideRescaling("float64"),
        "float32": _ACCEPTED,
    },
    "conv_2d": {**_each("int8 uint8 int16", _DOUBLE), WIDE: WideRescaling()},
    "depthwise_conv_2d": {**_each("int8 uint8", _DOUBLE), WIDE: WideRescaling()},
    "add": {**_each("int8 uint8", Addition()), "int16": Addition(shifts_powers_of_two=True)},
    "mul": _each("int8 uint8 int16", _DOUBLE),
    "average_pool_2d": _each("int8 uint8 int16", Pooling()),
    "max_pool_2d": _each("int8 uint8 int16", Pooling()),
    "logistic": {
        **_each("int8 uint8", Activation8("float32_away", unusual_output="refused")),
        "int16": Activation16(),
        "float32": _ACCEPTED,
    },
    "tanh": {**_each("int8 uint8", Activation8("float32_away")), "int16": Activation16(), "float32": _ACCEPTED},
    "softmax": {
        **_each("int8->int8 int8->int16 uint8->uint8", Softmax()),
        "int16->int16": Softmax("table"),
        "float32": _ACCEPTED,
    },
    "quantize": {
        **_each("float32->int8 float32->uint8 float32->int16", Quantizing()),
        **_each("int8->int8 int8->uint8 int8->int16 uint8->int8 uint8->uint8", Requantizing()),
        **_each("int16->int8 int16->int16 int16->int32 int32->int8 int32->int16", Requantizing()),
    },
    "dequantize": _each("int8 uint8 int16", Dequantizing()),
    "qlstm_layer_norm": {"int16": LayerNorm(exact_vector_products=True)},
    "lstm": {
        "int8": IntegerLstm(peephole_vector_rule="double_up", peephole_lanes=16),
        "uint8": BasicLstm(),
        "float32": FloatLstm(),
    },
    "reshape": _each(f"{_MOVED_TYPES} float16", Reshaping()),
    "strided_slice": _each(f"{_MOVED_TYPES} float16", Slicing()),
}

_FLOORED_SPLAT: dict[str, Any] = {"vectors_when_broadcast": True, "splat_rule": "double_floor", "splat_lanes": 8}
_LITERT_OPT = _amended(
    _LITERT_REF,
    fully_connected=_each("int8 uint8 int16", _DOUBLE_UP),
    conv_2d=_each("int8 uint8 int16", _DOUBLE_UP),
    depthwise_conv_2d={"int8": Rescaling(vector_rule="double_up", lanes=8)},
    add={
        "int8": Addition(vector_rule="single", lanes=16, **_FLOORED_SPLAT),
        "uint8": Addition(vector_rule="double_floor", lanes=8, **_FLOORED_SPLAT),
        "int16": Addition(vector_rule="single", lanes=16, shifts_powers_of_two=True),
    },
    logistic={"int16": Activation16(polynomial_at_powers_of_two=True)},
    tanh={"int16": Activation16(polynomial_at_powers_of_two=True)},
    softmax=_each("int8->int8 int8->int16 uint8->uint8", Softmax("float32")),
    quantize={
        **_each("float32->int8 float32->uint8 float32->int16", Quantizing("divide_float64", "reciprocal", lanes=8)),
        **_each("int8->int8 int8->uint8 uint8->int8 uint8->uint8", Requantizing(vector_rule="double_up", lanes=16)),
    },
    dequantize=_each("int8 uint8 int16", Dequantizing(vector_method="distributed", lanes=8)),
)

# What the delegate declines runs on the optimized kernels.
_LITERT_XNNPACK = _amended(
    _LITERT_OPT,
    fully_connected=_each("int8 uint8", _FLOAT32),
    conv_2d=_each("int8 uint8", _FLOAT32),
    depthwise_conv_2d={"int8": _FLOAT32},
    add=_each("int8 uint8", Addition("direct")),
    mul=_each("int8 uint8", _FLOAT32),
    max_pool_2d=_each("int8 uint8", Pooling("refused")),
    logistic=_each("int8 uint8", Activation8("float32_even")),
    tanh=_each("int8 uint8", Activation8("float32_even")),
    quantize={
        **_each("float32->int8 float32->uint8", Quantizing("reciprocal", saturates=True)),
        **_each("int8->int8 uint8->uint8", Requantizing("single", scale_arithmetic="float32", ratio_bits=8)),
    },
    dequantize=_each("int8 uint8", Dequantizing()),
    strided_slice=_each(f"{_MOVED_TYPES} float16", Slicing(clamps_offset=True)),
)

_ACL_NORM: dict[str, Any] = {"product_rounding": "half_up", "variance_guard": False, "flushes_tiny_scale": False}
_ACL_KERNEL = LayerNorm(exact_vector_products=True, wrapping_vector_squares=True, lanes=8, **_ACL_NORM)
_LITERT_VERSION, _ACL_VERSION = "ai-edge-litert 2.4.1 on x86-64", "Compute Library 24.11 on AArch64"

BUILTIN = {
    runtime.name: runtime
    for runtime in (
        Runtime("tflm", "TensorFlow Lite Micro's reference kernels", "tflite-micro 0.dev20261023182759", _TFLM),
        Runtime("litert_ref", "LiteRT's reference kernels", _LITERT_VERSION, _LITERT_REF),
        Runtime("litert_opt", "LiteRT's optimized kernels, without XNNPACK", _LITERT_VERSION, _LITERT_OPT),
        Runtime("litert_xnnpack", "LiteRT with its default settings", _LITERT_VERSION, _LITERT_XNNPACK),
        Runtime("acl", "Arm's NEON layer-norm kernel", _ACL_VERSION, {"qlstm_layer_norm": {"int16": _ACL_KERNEL}}),
        Runtime(
            "acl_ref",
            "The reference in Arm's layer-norm test",
            _ACL_VERSION,
            {"qlstm_layer_norm": {"int16": LayerNorm(**_ACL_NORM)}},
        ),
    )
}
