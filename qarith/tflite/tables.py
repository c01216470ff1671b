"""Between the bytes of a flatbuffer and its tables as nested dicts, with every position checked.

A dict holds each number of its table, and those texts (bytes), lists (arrays, or lists of dicts) and tables that are
there. The generated schema code verifies nothing, and passes over a field that it does not know.
"""

import struct
from collections.abc import Mapping
from typing import Any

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

    def root(self) -> Table:
        return self._table("Model", self._target(0))

    def array(self, dtype: np.dtype[Any], count: int, start: int) -> np.ndarray[Any, Any]:
        self._claim(start, count * dtype.itemsize)
        return np.frombuffer(self.data, dtype, count, start)

    def _claim(self, start: int, size: int) -> None:
        if start < 0 or start + size > len(self.data):
            raise ValueError("outside the file")
        self.end = max(self.end, start + size)
        self._allowance -= size
        if self._allowance < 0:
            raise DomainError("its parts overlap far more than any writer makes them")

    def _number(self, kind: str, position: int) -> Any:
        if position < 0:
            raise ValueError("outside the file")
        return struct.unpack_from(f"<{kind}", self.data, position)[0]

    def _target(self, position: int) -> int:
        return position + self._number("I", position)

    def _offsets(self, position: int) -> tuple[int, ...]:
        """Of each slot's value from the table's start, or 0 for a slot that is not set."""
        directory = position - self._number("i", position)
        size = self._number("H", directory)
        self._claim(directory, size)
        self._claim(position, 4)
        return struct.unpack_from(f"<{max(size // 2 - 2, 0)}H", self.data, directory + 4)

    def _table(self, kind: str, position: int) -> Table:
        fields, offsets = layout(kind), dict(enumerate(self._offsets(position)))
        table: dict[str, Any] = {}
        for name, field in fields.items():
            offset = offsets.pop(field.slot, 0)
            if field.default is not None:
                table[name] = self._number(field.type, position + offset) if offset else field.default
                self.end = max(self.end, position + offset + struct.calcsize(f"<{field.type}"))
            elif offset and field.type != UNION:
                table[name] = self._pointed_at(name, field, self._target(position + offset))
            elif offset and (member := table[f"{name}_type"]):
                if member in UNIONS[name]:
                    table[name] = self._table(UNIONS[name][member], self._target(position + offset))
                else:
                    self.unknown.add(f"{name} of kind {member}")
        self.unknown.update(f"field {slot} of {kind}" for slot, offset in offsets.items() if offset)
        return table

    def _pointed_at(self, name: str, field: Field, position: int) -> Any:
        if not field.is_list and field.type != TEXT:
            return self._table(field.type, position)
        count, start = self._number("I", position), position + 4
        if field.type == TEXT:
            self._claim(start, count + 1)  # With its closing null.
            return self.data[start : start + count]
        if len(field.type) == 1:
            return self.array(np.dtype(f"<{field.type}"), count, start)
        self._claim(start, 4 * count)
        if count > _MOST_TABLES_IN_A_LIST:
            raise DomainError(f"it lists {count:,} {name}; the limit is {_MOST_TABLES_IN_A_LIST:,}")
        return [self._table(field.type, self._target(start + 4 * index)) for index in range(count)]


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
