"""The operators that cut, stack, pick and repeat. No runtime has arithmetic of its own for them."""

from qarith.runtimes.measured.movement import MOVED_TYPES, Moving
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Row, Rows, refuses

_EQUAL = {"unequal_quantization": "refused"}
_CODES_AND_FLOATS = "float32|int8|uint8|int16|int32|int64"


def _rows(tflm: Row | None, litert: Row, xnnpack: Row = AS_BASE) -> dict[str, Row]:
    """The Arm builds share these kernels."""
    rows = {"tflm": tflm or {}, "litert_ref": litert, "litert_opt": AS_BASE, "litert_xnnpack": xnnpack}
    return rows | {EVERY_ARM: AS_BASE}


_WIDE_INDICES = Moving(int64_indices=True)
_TIED = Moving(unequal_quantization="refused")
_TIED_AND_SYMMETRIC: Row = {"int8|uint8|int16|int32|int64": _EQUAL, "int16": {"accepts_zero_points": False}}
_DELEGATED: Row = {"int8|uint8": _EQUAL}

ROWS: Rows = {
    "slice": _rows(
        {"float32|int8|int16|int32|bool": Moving(max_rank=5, int64_indices=True)},
        {MOVED_TYPES: _WIDE_INDICES},
        _DELEGATED,
    ),
    "split": _rows({"float32|int8|int16|int32": Moving()}, {_CODES_AND_FLOATS: Moving()}, _DELEGATED),
    "split_v": _rows({"float32|int8|int16|int32": Moving()}, {_CODES_AND_FLOATS: _WIDE_INDICES}),
    "unpack": _rows({"float32|int8|int16|int32": Moving()}, {MOVED_TYPES: _TIED, "int64": None}),
    "pack": _rows({"float32|int8|int16|int32|int64": Moving()}, {_CODES_AND_FLOATS: _TIED}),
    "gather": _rows({"float32|int8": Moving()}, {MOVED_TYPES: _WIDE_INDICES}),
    "gather_nd": _rows({"float32|int8": Moving(max_rank=5)}, {MOVED_TYPES: _WIDE_INDICES}),
    "reverse_v2": _rows(
        {f"{_CODES_AND_FLOATS}|bool": Moving(max_rank=6)},
        {MOVED_TYPES: Moving()},
    ),
    "mirror_pad": _rows({"float32|int8": _WIDE_INDICES}, {MOVED_TYPES: _WIDE_INDICES, **_TIED_AND_SYMMETRIC}),
    "tile": _rows(None, {MOVED_TYPES: _WIDE_INDICES}),
    "broadcast_to": _rows({MOVED_TYPES: Moving(max_rank=5, int64_indices=True)}, {MOVED_TYPES: _WIDE_INDICES}),
    "fill": _rows({"float32|int8|int32": _WIDE_INDICES}, {MOVED_TYPES: _WIDE_INDICES, **_TIED_AND_SYMMETRIC}),
    # By the type of the output.
    "shape": _rows({"int32": Moving()}, {"int32|int64": Moving()}),
    "space_to_depth|depth_to_space": _rows(
        {"float32|int8": Moving()}, {"float32|int8|uint8|int32|int64": Moving()}, _DELEGATED
    ),
    "space_to_batch_nd|batch_to_space_nd": _rows(
        {"float32|int8": Moving()}, {MOVED_TYPES: Moving(), **_TIED_AND_SYMMETRIC}
    ),
}

LIMITS = [
    refuses(
        "tflm",
        "space_to_batch_nd",
        "*",
        "it pads with whatever its arena held",
        advice="Pad with a PAD operator before it, or convert the convolution with its dilation kept.",
        padded=True,
    ),
]
