"""A tensor from its table and its buffer, and back. What qarith cannot compute with is marked, and is no error."""

from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, name_of
from qarith.errors import DomainError
from qarith.tensor import CODE_TYPES, QParams
from qarith.tflite import schema
from qarith.tflite.contents import ZERO_SCALE, Stored, Tensor
from qarith.tflite.tables import Table

# By the value of `details_type`. The runtimes ignore the first kind, a custom one.
_BLOCKED = {2: "is quantized blockwise", 3: "is quantized along several axes"}
_NUMPY_TYPES = (*schema.PLAIN_TYPES, "uint64", "complex64", "complex128")
_STAND_IN_TYPES = {"int4": "int8", "string": "S"}


def _quantization(table: Table, shape: Shape, dtype: np.dtype[Any], allows_zero: bool) -> tuple[Any, int | None]:
    """The QParams and the declared axis. Scales without any zero point count for nothing, as in TFLM."""
    scales, zero_points = table.get("scale", ()), table.get("zero_point", ())
    if not len(scales) or not len(zero_points) or name_of(dtype) not in CODE_TYPES:
        return None, None
    zero_points = zero_points.astype(np.int32)  # The runtimes keep the low half.
    if allows_zero and np.count_nonzero(scales) < len(scales):
        scales = np.where(scales == 0, ZERO_SCALE, scales)
    if len(zero_points) != len(scales):
        zero_points = zero_points[:1]
    declared = table["quantized_dimension"]
    if len(scales) == 1:
        return QParams(scales, zero_points, dtype), declared or None
    axis = 0 if len(shape) == 1 else declared
    if not 0 <= axis < len(shape) or shape[axis] != len(scales):
        raise DomainError(f"{len(scales)} scales along axis {declared} do not fit the shape {list(shape)}")
    return QParams(scales, zero_points, dtype, axis), None if declared == axis else declared


def _unpacked(raw: Array) -> Array:
    """Two int4 codes to a byte, the first in its low half."""
    signed = raw.view(np.int8)
    return np.stack([(signed << 4) >> 4, signed >> 4], axis=1).reshape(-1)


def _packed(tensor: Tensor, codes: Array) -> bytes:
    if codes.dtype != np.int8 or ((codes < -8) | (codes > 7)).any():
        raise DomainError(f"tensor {tensor.name!r:.60} is int4, so its data must be int8 codes from -8 to 7")
    nibbles = np.append(codes, [0] * (codes.size % 2)).astype(np.uint8) & 0xF
    return (nibbles[0::2] | nibbles[1::2] << 4).tobytes()


def _opaque_because(table: Table, type_name: str, raw: Array | None) -> str | None:
    """Why the buffer is not simply the tensor's values."""
    if type_name not in (*_NUMPY_TYPES, "int4"):
        return f"is of type {type_name}"
    if table.get("external_buffer"):
        return "has its data in another file"
    if "sparsity" in table:
        return "is sparse"
    return "is int4 and no constant" if type_name == "int4" and raw is None else None


def read_tensor(stored: Stored, name: str, shape: Shape, is_weights: bool, may_be_compressed: bool) -> Tensor:
    """`stored` has the tensor's table and its whole buffer. A scale of 0 is taken only where `is_weights`."""
    table, raw = stored.table, stored.raw
    type_name = schema.TYPE_NAMES.get(table["type"], f"number {table['type']}")
    dtype = np.dtype(type_name if type_name in _NUMPY_TYPES else _STAND_IN_TYPES.get(type_name, object))
    unsupported, data = _opaque_because(table, type_name, raw), None
    if raw is not None and raw.size and not unsupported:
        size = (prod(shape) + 1) // 2 if type_name == "int4" else prod(shape) * dtype.itemsize
        if raw.size >= size:
            values = _unpacked(raw[:size]) if type_name == "int4" else raw[:size].view(dtype)
            data, raw = values[: prod(shape)].reshape(shape), raw if raw.size > size else None
        elif may_be_compressed:
            unsupported = "is compressed"
        else:
            raise DomainError(f"has {raw.size} bytes of data, but its shape {list(shape)} needs {size}")
    quantization, qparams, declared_axis = table.get("quantization", {}), None, None
    unsupported = unsupported or _BLOCKED.get(quantization.get("details_type", 0))
    try:
        qparams, declared_axis = _quantization(quantization, shape, dtype, is_weights and data is not None)
    except DomainError as error:
        unsupported = unsupported or f"is badly quantized: {error}"
    signature = tuple(table["shape_signature"].tolist()) if "shape_signature" in table else ()
    return Tensor(
        name,
        shape,
        dtype,
        qparams,
        data,
        table["is_variable"],
        signature or None,
        unsupported,
        declared_axis=declared_axis,
        declared_type=None if type_name == name_of(dtype) else type_name,
        stored=Stored(table, raw, stored.by_offset, qparams, declared_axis),
    )


def quantization_table(tensor: Tensor) -> Table:
    """The tensor's quantization as a file states it. Empty if it states none."""
    stored, qparams = tensor.stored, tensor.qparams
    table = stored.table.get("quantization", {})
    if (qparams, tensor.declared_axis) == (stored.qparams, stored.declared_axis):
        return table
    if qparams is None:
        return {name: value for name, value in table.items() if name not in ("scale", "zero_point")}
    scales = np.reshape(qparams.scale, -1)
    return {
        **table,
        "scale": np.where(scales == ZERO_SCALE, 0, scales) if tensor.has_zero_scale else scales,
        "zero_point": np.reshape(qparams.zero_point, -1),
        "quantized_dimension": tensor.declared_axis or (qparams.axis or 0) % max(len(tensor.shape), 1),
    }


def buffer_of(tensor: Tensor) -> bytes | None:
    raw = None if tensor.stored.raw is None else tensor.stored.raw.tobytes()
    if tensor.data is None:
        return raw if tensor.unsupported or not raw else None
    data = _packed(tensor, tensor.data.reshape(-1)) if tensor.declared_type == "int4" else tensor.data.tobytes()
    return raw if raw is not None and raw.startswith(data) else data
