"""From the bytes of a .tflite file to a graph. The generated schema code verifies nothing, so this does."""

import struct
from math import prod
from typing import Any

import numpy as np
import tflite

from qarith._support.arguments import Array, Shape
from qarith._support.files import refuse_lfs_pointer
from qarith.errors import DomainError, FormatError, UnsupportedError
from qarith.limits import MAX_TENSORS, check_shape
from qarith.tensor import CODE_TYPES, QParams
from qarith.tflite import schema
from qarith.tflite.contents import Graph, Operator, Signature, Tensor, check_counts, check_total_size

_LONGEST_NAME = 4096
_LONGEST_LIST = 1024
_MOST_METADATA = 64


class _Bytes(bytes):
    """The schema code slices the file for its strings, and a plain slice would pass the end in silence."""

    def __getitem__(self, part: Any) -> Any:
        if part.stop >= len(self):
            raise IndexError("a string runs past the end")
        return super().__getitem__(slice(part.start, min(part.stop, part.start + _LONGEST_NAME)))


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _vector(table: Any, field: str) -> Array:
    return np.atleast_1d(getattr(table, f"{field}AsNumpy")())[: getattr(table, f"{field}Length")()]


def _integers(table: Any, field: str) -> tuple[int, ...]:
    if getattr(table, f"{field}Length")() > _LONGEST_LIST:
        raise DomainError(f"a list of {field.lower()} has over {_LONGEST_LIST} entries")
    return tuple(_vector(table, field).tolist())


def _tables(table: Any, field: str, limit: int) -> list[Any]:
    count = getattr(table, f"{field}Length")()
    if count > limit:
        raise DomainError(f"it lists {count:,} {field.lower()}; the limit is {limit:,}")
    return [getattr(table, field)(index) for index in range(count)]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.root = tflite.Model.GetRootAs(_Bytes(data), 0)
        self.omitted: set[str] = set()
        self.elements = 0

    def buffer(self, index: int) -> Array:
        if index >= self.root.BuffersLength():
            if index == 0:
                return np.empty(0, np.uint8)
            raise DomainError(f"buffer {index} does not exist")
        buffer = self.root.Buffers(index)
        if buffer.Offset() > 1:  # The data lies after the flatbuffer.
            return np.frombuffer(self.data, np.uint8, buffer.Size(), buffer.Offset())
        return _vector(buffer, "Data")

    def quantization(self, table: Any, shape: Shape, dtype: np.dtype[Any]) -> tuple[QParams | None, int | None]:
        if table is None or table.ScaleLength() == 0 or dtype.name not in CODE_TYPES:
            return None, None
        scales = _vector(table, "Scale")
        zero_points = _vector(table, "ZeroPoint") if table.ZeroPointLength() else 0
        self.elements += scales.size
        declared = table.QuantizedDimension()
        if scales.size == 1:
            return QParams(scales, zero_points, dtype), declared or None
        axis = 0 if len(shape) == 1 else declared
        if not 0 <= axis < len(shape) or shape[axis] != scales.size:
            raise DomainError(f"{scales.size} scales along axis {declared} do not fit the shape {list(shape)}")
        return QParams(scales, zero_points, dtype, axis), None if declared == axis else declared

    def tensor(self, index: int, table: Any) -> Tensor:
        name, shape = _text(table.Name()), _integers(table, "Shape")
        label = f"tensor {index} ({name!r:.60})"
        type_name = schema.TYPE_NAMES.get(table.Type(), f"number {table.Type()}")
        if type_name not in schema.PLAIN_TYPES or table.Sparsity() is not None:
            kind = "sparse" if type_name in schema.PLAIN_TYPES else f"of type {type_name}"
            raise UnsupportedError(f"{label} is {kind}, which qarith does not support")
        check_shape(shape, label)
        dtype, raw = np.dtype(type_name), self.buffer(table.Buffer())
        try:
            qparams, declared_axis = self.quantization(table.Quantization(), shape, dtype)
        except DomainError as error:
            raise DomainError(f"{label}: {error}") from None
        self.elements += prod(shape)
        check_total_size(self.elements)
        size = prod(shape) * dtype.itemsize
        if 0 < raw.size < size:
            raise DomainError(f"{label} has {raw.size} bytes of data, but its shape {list(shape)} needs {size}")
        data = raw[:size].view(dtype).reshape(shape) if raw.size else None
        signature = _integers(table, "ShapeSignature") or None
        return Tensor(name, shape, dtype, qparams, data, table.IsVariable(), signature, declared_axis=declared_axis)

    def options(self, table: Any) -> tuple[dict[str, Any], str | None]:
        union, options_type = table.BuiltinOptions(), schema.OPTIONS_NAMES.get(table.BuiltinOptionsType())
        if table.CustomOptionsLength() or table.BuiltinOptions2() is not None or options_type is None:
            self.omitted.add("custom or unknown operator options")
        if union is None or options_type in (None, "NONE"):
            return {}, None
        fields = getattr(tflite, options_type)()
        fields.Init(union.Bytes, union.Pos)
        return {
            key: _integers(fields, name) if hasattr(fields, f"{name}Length") else getattr(fields, name)()
            for key, name in schema.option_fields(options_type).items()
        }, options_type

    def operator(self, table: Any) -> Operator:
        if table.OpcodeIndex() >= self.root.OperatorCodesLength():
            raise DomainError(f"operator code {table.OpcodeIndex()} does not exist")
        code = self.root.OperatorCodes(table.OpcodeIndex())
        name = schema.OPERATOR_NAMES.get(code.BuiltinCode(), f"operator number {code.BuiltinCode()}")
        if name == "CUSTOM":
            name = f"custom operator {_text(code.CustomCode())!r:.60}"
        inputs, outputs, intermediates = (_integers(table, field) for field in ("Inputs", "Outputs", "Intermediates"))
        options, options_type = self.options(table)
        return Operator(name, inputs, outputs, options, intermediates, code.Version(), options_type)

    def signature(self, table: Any) -> Signature:
        inputs, outputs = (
            tuple((_text(entry.Name()), entry.TensorIndex()) for entry in _tables(table, side, _LONGEST_LIST))
            for side in ("Inputs", "Outputs")
        )
        return Signature(_text(table.SignatureKey()), inputs, outputs)

    def graph(self) -> Graph:
        root = self.root
        if root.Version() != schema.VERSION or root.SubgraphsLength() == 0:
            raise DomainError(f"it has schema version {root.Version()} and {root.SubgraphsLength()} subgraphs")
        if root.SubgraphsLength() > 1:
            self.omitted.add("further subgraphs")
        main = root.Subgraphs(0)
        check_counts(main.TensorsLength(), main.OperatorsLength())
        for buffer in _tables(root, "Buffers", 2 * MAX_TENSORS):  # Even an unused one shows a truncated file.
            _vector(buffer, "Data")
        _text(main.Name())
        metadata = _tables(root, "Metadata", _MOST_METADATA)
        return Graph(
            tuple(self.tensor(index, main.Tensors(index)) for index in range(main.TensorsLength())),
            tuple(self.operator(main.Operators(index)) for index in range(main.OperatorsLength())),
            _integers(main, "Inputs"),
            _integers(main, "Outputs"),
            _text(root.Description()),
            tuple((_text(entry.Name()), self.buffer(entry.Buffer()).tobytes()) for entry in metadata),
            tuple(map(self.signature, _tables(root, "SignatureDefs", _MOST_METADATA))),
            tuple(sorted(self.omitted)),
        )


def read(data: bytes, source: str) -> Graph:
    if not data:
        raise FormatError(f"{source} is empty")
    refuse_lfs_pointer(data, source)
    if data[4:8] != schema.IDENTIFIER:
        cause = "truncated" if len(data) < 8 else "not a .tflite model"
        raise FormatError(f"{source} is {cause}: it lacks the identifier TFL3, and begins {data[:16]!r}")
    try:
        return _Reader(data).graph()
    except DomainError as error:
        raise FormatError(f"{source} is not a valid model: {error}") from None
    except (struct.error, IndexError, OverflowError, TypeError, ValueError) as error:
        raise FormatError(f"{source} is truncated or damaged: it points outside its {len(data):,} bytes") from error
