"""The operators that only move data."""

from dataclasses import dataclass

from qarith.runtimes.arithmetic import Arithmetic, Treatment
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows, declines, refuses


@dataclass(frozen=True)
class Moving(Arithmetic):
    """An operator that only moves data."""

    max_rank: int = 8
    int64_indices: bool = False
    negative_axes: bool = True
    accepts_zero_points: bool = True
    # Of a tensor that is quantized unlike the output. Only CONCATENATION can honour it, by rescaling.
    unequal_quantization: Treatment = "ignored"


@dataclass(frozen=True)
class Joining(Moving):
    max_inputs: int = 2**31 - 1


@dataclass(frozen=True)
class Slicing(Moving):
    # Otherwise ellipsis_mask, new_axis_mask and offset are ignored, and every axis needs its own entry.
    full_indexing: bool = True
    # An offset is added to begin as it is written, and the end is then clamped. Otherwise the output's shape is
    # taken from the offsets alone, and is stale memory where they pass the end of an axis.
    adds_offset_to_raw_begin: bool = False


MOVED_TYPES = "float32|float16|int8|uint8|int16|int32|int64|bool"
_REFUSES_UNEQUAL = {"unequal_quantization": "refused"}

ROWS: Rows = {
    # Reading and assigning a resource variable.
    "variable": {"tflm|litert_ref": {MOVED_TYPES: Moving()}, "litert_opt|litert_xnnpack": AS_BASE},
    "reshape|squeeze": {"tflm|litert_ref": {MOVED_TYPES: Moving()}, "litert_opt|litert_xnnpack": AS_BASE},
    "strided_slice": {
        "tflm": {"float32|int8|int16|int32|bool": Slicing(max_rank=4, full_indexing=False)},
        "litert_ref": {MOVED_TYPES: Slicing()},
        "litert_opt": AS_BASE,
        "litert_xnnpack": {"float32|float16|int8|uint8": {**_REFUSES_UNEQUAL, "adds_offset_to_raw_begin": True}},
    },
    "pad": {
        "tflm": {"float32|int8|int16|int32": Moving(max_rank=5)},
        "litert_ref": {MOVED_TYPES: Moving(max_rank=5, int64_indices=True)},
        "litert_opt": AS_BASE,
        "litert_xnnpack": {"int8|uint8": _REFUSES_UNEQUAL},
    },
    "concatenation": {
        "tflm": {
            "float32|int32|int64|bool|int8|int16": Joining(max_rank=6, max_inputs=10),
            "int8": _REFUSES_UNEQUAL,
            "int16": {"accepts_zero_points": False},
        },
        "litert_ref": {
            MOVED_TYPES: Joining(),
            "int8": _REFUSES_UNEQUAL,
            "uint8": {"unequal_quantization": "honoured"},
            "int16": {"accepts_zero_points": False},
        },
        "litert_opt": AS_BASE,
        "litert_xnnpack": {"float32|float16|int8|uint8": {}},
    },
    "transpose": {
        "tflm": {"float32|int8|int16": Moving(max_rank=5, negative_axes=False)},
        "litert_ref": {MOVED_TYPES: Moving()},
        "litert_opt": AS_BASE,
        "litert_xnnpack": {"int8|uint8": _REFUSES_UNEQUAL},
    },
    "expand_dims": {
        "tflm": {"float32|int8|int16": Moving(max_rank=6)},
        "litert_ref": {
            MOVED_TYPES: Moving(int64_indices=True, unequal_quantization="refused"),
            "int16": {"accepts_zero_points": False},
        },
        "litert_opt|litert_xnnpack": AS_BASE,
    },
    "variable|reshape|squeeze|strided_slice|pad|concatenation|transpose|expand_dims": {EVERY_ARM: AS_BASE},
}

LIMITS = [
    declines("litert_xnnpack", "concatenation", "*", "it joins two to five tensors", inputs=Outside(2, 5)),
    refuses("litert_xnnpack", "concatenation", "*", "the delegate fails above rank 6", input_rank=Outside(0, 6)),
    refuses(
        "tflm_cmsis_nn",
        "transpose",
        "int8",
        "every path of CMSIS-NN swaps the two axes, though the permutation leaves them in place",
        advice="Remove the TRANSPOSE: it does nothing.",
        identity=True,
        rank=2,
    ),
    refuses(
        "tflm_cmsis_nn",
        "transpose",
        "int8",
        "CMSIS-NN's Helium (MVE) code swaps the last two of four axes, though the permutation leaves them in place",
        advice="Remove the TRANSPOSE: it does nothing.",
        identity=True,
        rank=4,
    ),
    refuses(
        "tflm_cmsis_nn",
        "transpose|pad",
        "int8",
        "every path of CMSIS-NN leaves stale memory in an output of five axes",
        advice="Merge two axes with a RESHAPE first.",
        rank=5,
    ),
    declines("litert_xnnpack", "strided_slice", "*", "a stride is not 1", strided=True),
    declines("litert_xnnpack", "strided_slice", "*", "it adds or removes axes", changes_rank=True),
    declines("litert_xnnpack", "strided_slice", "*", "its bounds are not constants", computed_indices=True),
]
