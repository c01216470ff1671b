"""Between the bytes of a flatbuffer and its tables as nested dicts, with every position checked.

A dict holds each number of its table, and those texts (bytes), lists (arrays, or lists of dicts) and tables that are
there. The generated schema code verifies nothing, and passes over a field that it does not know.
"""

import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from qarith.errors import DomainError
from qarith.limits import MAX_TENSORS
from qarith.tflite import schema
from qarith.tflite.table_layouts import NUMBER_TYPES, TEXT, UNION, UNIONS, Field, layout

Table = Mapping[str, Any]

# The runtimes read a buffer's numbers where they lie.
_BUFFER_ALIGNMENT = 16
_MOST_TABLES_IN_A_LIST = 2 * MAX_TENSORS
_NUMBERS = {kind: struct.Struct(f"<{kind}") for kind in NUMBER_TYPES}
_ITEM_TYPES = {kind: np.dtype(f"<{kind}") for kind in (*NUMBER_TYPES, "H")}
_signed, _unsigned = _NUMBERS["i"].unpack_from, _NUMBERS["I"].unpack_from


class _Outline(NamedTuple):
    """Which fields a table has, each with its offset. Tables that are alike share the directory that says so."""

    defaults: dict[str, Any]
    numbers: list[tuple[str, Callable[..., tuple[Any, ...]], int]]
    parts: list[tuple[str, Field, int]]
    # Where the last number ends.
    extent: int


class Decoder:
    """Raises struct.error or ValueError where the bytes point outside themselves."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        # What was passed over, as in "field 5 of FullyConnectedOptions".
        self.unknown: set[str] = set()
        # The end of the last byte that was read.
        self.end = 0
        # Parts may be shared, so that a small file could otherwise unfold without bound.
        self._allowance = 4 * len(data) + 2**16
        self._outlines: dict[tuple[str, int], _Outline] = {}

    def root(self) -> Table:
        return self._table("Model", 0)

    def array(self, dtype: np.dtype[Any], count: int, start: int) -> np.ndarray[Any, Any]:
        self._claim(start, count * dtype.itemsize)
        return np.frombuffer(self.data, dtype, count, start)

    def _claim(self, start: int, size: int) -> None:
        end = start + size
        if start < 0 or end > len(self.data):
            raise ValueError("outside the file")
        if end > self.end:
            self.end = end
        self._allowance -= size
        if self._allowance < 0:
            raise DomainError("its parts overlap far more than any writer makes them")

    def _outline(self, kind: str, directory: int) -> _Outline:
        self._claim(directory, 2)
        (size,) = struct.unpack_from("<H", self.data, directory)
        self._claim(directory, size)
        # Of each slot's value from the table's start, or 0 for a slot that is not set.
        offsets = dict(enumerate(struct.unpack_from(f"<{max(size // 2 - 2, 0)}H", self.data, directory + 4)))
        defaults, numbers, parts, extent = {}, [], [], 4
        for name, field in layout(kind).items():
            if field.default is not None:
                defaults[name] = field.default
            offset = offsets.pop(field.slot, 0)
            if offset and field.default is not None:
                numbers.append((name, _NUMBERS[field.type].unpack_from, offset))
                extent = max(extent, offset + _NUMBERS[field.type].size)
            elif offset:
                parts.append((name, field, offset))
        self.unknown.update(f"field {slot} of {kind}" for slot, offset in offsets.items() if offset)
        outline = self._outlines[kind, directory] = _Outline(defaults, numbers, parts, extent)
        return outline

    def _table(self, kind: str, pointer: int) -> Table:
        data = self.data
        position = pointer + _unsigned(data, pointer)[0]
        directory = position - _signed(data, position)[0]
        outline = self._outlines.get((kind, directory)) or self._outline(kind, directory)
        self._claim(position, outline.extent)
        table = outline.defaults.copy()
        for name, unpack, offset in outline.numbers:
            (table[name],) = unpack(data, position + offset)
        for name, field, offset in outline.parts:
            if field.is_list or field.type == TEXT:
                table[name] = self._sequence(name, field.type, position + offset)
            elif field.type != UNION:
                table[name] = self._table(field.type, position + offset)
            elif (member := table[f"{name}_type"]) in UNIONS[name]:
                table[name] = self._table(UNIONS[name][member], position + offset)
            elif member:
                self.unknown.add(f"{name} of kind {member}")
        return table

    def _sequence(self, name: str, kind: str, pointer: int) -> Any:
        position = pointer + _unsigned(self.data, pointer)[0]
        (count,), start = _unsigned(self.data, position), position + 4
        if kind in _ITEM_TYPES:
            return self.array(_ITEM_TYPES[kind], count, start)
        if kind == TEXT:
            self._claim(start, count + 1)  # With its closing null.
            return self.data[start : start + count]
        self._claim(start, 4 * count)
        if count > _MOST_TABLES_IN_A_LIST:
            raise DomainError(f"it lists {count:,} {name}; the limit is {_MOST_TABLES_IN_A_LIST:,}")
        return [self._table(kind, pointer) for pointer in range(start, start + 4 * count, 4)]


def _encoded_list(builder: Any, field: Field, values: Any) -> int:
    if field.type == "B":
        if isinstance(values, int):  # bytes() would take it for a length.
            raise TypeError(f"{values} is no list of bytes")
        data = bytes(values)
        builder.Prep(_BUFFER_ALIGNMENT, len(data))
        return builder.CreateByteVector(data)
    if len(field.type) == 1:
        return builder.CreateNumpyVector(np.array(values, np.dtype(f"<{field.type}")).reshape(-1))
    tables = [_encoded_table(builder, field.type, table) for table in values]
    builder.StartVector(4, len(tables), 4)
    for offset in reversed(tables):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def _encoded_part(builder: Any, table: Table, name: str, field: Field) -> int:
    if field.is_list:
        return _encoded_list(builder, field, table[name])
    if field.type == TEXT:
        return builder.CreateString(table[name])
    kind = UNIONS[name][table[f"{name}_type"]] if field.type == UNION else field.type
    return _encoded_table(builder, kind, table[name])


def _encoded_table(builder: Any, kind: str, table: Table) -> int:
    fields = {name: field for name, field in layout(kind).items() if table.get(name) is not None}
    # A table's parts precede it, since the builder holds one open table at a time.
    parts = {name: _encoded_part(builder, table, name, f) for name, f in fields.items() if f.default is None}
    builder.StartObject(max((field.slot + 1 for field in fields.values()), default=0))
    for name, field in fields.items():
        if name in parts:
            builder.PrependUOffsetTRelativeSlot(field.slot, parts[name], 0)
        else:
            builder.PrependSlot(NUMBER_TYPES[field.type], field.slot, table[name], field.default)
    return builder.EndObject()


def encode(root: Table) -> bytes:
    """A value of None is left out."""
    builder = flatbuffers.Builder(1024)
    builder.Finish(_encoded_table(builder, "Model", root), file_identifier=schema.IDENTIFIER)
    return bytes(builder.Output())
