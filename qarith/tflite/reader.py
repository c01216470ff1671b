"""From the bytes of a .tflite file to a graph."""

import struct
from functools import cache
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith._support.files import refuse_lfs_pointer
from qarith.errors import DomainError, FormatError
from qarith.limits import check_counts, check_shape, check_total_size
from qarith.tflite import c_source, schema
from qarith.tflite.contents import Graph, Operator, Signature, Stored, Tensor
from qarith.tflite.stored_tensors import read_tensor
from qarith.tflite.table_layouts import default_options
from qarith.tflite.tables import Decoder, Table

_LONGEST_NAME = 4096
_LONGEST_LIST = 1024
# The inputs that are weights or a bias. Their scales are only multiplied by, or not read at all, and so may be 0.
_WEIGHT_SLOTS = {"FULLY_CONNECTED": (1, 2), "CONV_2D": (1, 2), "DEPTHWISE_CONV_2D": (1, 2), "TRANSPOSE_CONV": (1, 3)}
_BIAS_TYPES = (schema.TYPE_CODES["int32"], schema.TYPE_CODES["int64"])


def text(raw: bytes | None) -> str:
    return (raw or b"")[:_LONGEST_NAME].decode(errors="replace")


def builtin_code(code: Table) -> int:
    """A writer may set either field, or both. The runtimes take the larger."""
    return max(code["builtin_code"], code["deprecated_builtin_code"])


def _short_list(table: Table, field: str) -> tuple[Any, ...]:
    values = table.get(field, ())
    if len(values) > _LONGEST_LIST:
        raise DomainError(f"a list of {field} has over {_LONGEST_LIST} entries")
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


def _without(table: Table, *fields: str) -> Table:
    return {name: value for name, value in table.items() if name not in fields}


def _options(operator: Table, name: str) -> tuple[dict[str, Any], str | None]:
    """The options with the name of their table. Of two tables, the operator's own is taken."""
    present = {
        tables[operator[f"{field}_type"]]: operator[field]
        for field, tables in schema.OPTIONS_UNIONS.items()
        if field in operator
    }
    kind = max(present, key=lambda kind: kind == schema.options_type_of(name), default=None)
    if kind is None:
        return {}, None
    plain = {
        key: tuple(value.tolist()) if isinstance(value, np.ndarray) else value for key, value in present[kind].items()
    }
    return default_options(kind) | plain, kind


def _weights(operators: tuple[Operator, ...]) -> set[int]:
    """The tensors that are read as weights or as a bias, and as nothing else."""
    uses = [
        (index, slot in _WEIGHT_SLOTS.get(operator.name, ()))
        for operator in operators
        for slot, index in enumerate(operator.inputs)
    ]
    return {index for index, _ in uses} - {index for index, is_weights in uses if not is_weights}


def _signature(table: Table) -> Signature:
    inputs, outputs = (
        tuple((text(entry.get("name")), entry["tensor_index"]) for entry in _short_list(table, side))
        for side in ("inputs", "outputs")
    )
    return Signature(text(table.get("signature_key")), inputs, outputs, table["subgraph_index"], Stored(table))


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.decoder = Decoder(data)
        self.root = self.decoder.root()
        # Buffer 0 stands for no data, whether the file has it or not.
        self.buffers = [self.bytes_of(buffer, "data", "") for buffer in self.root.get("buffers", ())] or [None]
        self.codes = self.root.get("operator_codes", ())
        self.metadata = _short_list(self.root, "metadata")
        self.may_be_compressed = any(entry.get("name") == b"COMPRESSION_METADATA" for entry in self.metadata)
        self.used_buffers: set[int] = set()
        self.used_codes: set[int] = set()
        self.elements = 0

    def bytes_of(self, table: Table, field: str, prefix: str) -> Array | None:
        """A field's bytes, or else those after the flatbuffer that the table points at. Offset 1 is a placeholder."""
        if field in table or table[f"{prefix}offset"] <= 1:
            return table.get(field)
        return self.decoder.array(np.dtype(np.uint8), table[f"{prefix}size"], table[f"{prefix}offset"])

    def buffer(self, index: int) -> Array | None:
        if index >= len(self.buffers):
            raise DomainError(f"buffer {index} does not exist")
        self.used_buffers.add(index)
        return self.buffers[index]

    def tensor(self, index: int, table: Table, is_weights: bool) -> Tensor:
        name, shape = text(table.get("name")), _short_list(table, "shape")
        label = f"tensor {index} ({name!r:.60})"
        check_shape(shape, label)
        self.elements += prod(shape)
        check_total_size(self.elements)
        raw = self.buffer(table["buffer"])
        stored = Stored(table, raw, by_offset=raw is not None and "data" not in self.root["buffers"][table["buffer"]])
        try:
            return read_tensor(stored, name, shape, is_weights or table["type"] in _BIAS_TYPES, self.may_be_compressed)
        except DomainError as error:
            raise DomainError(f"{label} {error}") from None

    def operator(self, table: Table) -> Operator:
        if table["opcode_index"] >= len(self.codes):
            raise DomainError(f"operator code {table['opcode_index']} does not exist")
        self.used_codes.add(table["opcode_index"])
        code = self.codes[table["opcode_index"]]
        name = schema.OPERATOR_NAMES.get(builtin_code(code), f"operator number {builtin_code(code)}")
        custom_code = text(code.get("custom_code")) if name == "CUSTOM" else None
        custom_options = self.bytes_of(table, "custom_options", "large_custom_options_")
        options, options_type = _options(table, name)
        return Operator(
            name if custom_code is None else f"custom operator {custom_code!r:.60}",
            _short_list(table, "inputs"),
            _short_list(table, "outputs"),
            options,
            _short_list(table, "intermediates"),
            code["version"],
            options_type,
            custom_code,
            None if custom_options is None else custom_options.tobytes(),
            Stored({**_without(table, "custom_options"), "code": code}),
        )

    def subgraph(self, table: Table) -> dict[str, Any]:
        """The fields of a Graph that one subgraph settles."""
        operators = tuple(map(self.operator, table.get("operators", ())))
        weights = _weights(operators)
        return {
            "tensors": tuple(self.tensor(i, tensor, i in weights) for i, tensor in enumerate(table.get("tensors", ()))),
            "operators": operators,
            "inputs": _short_list(table, "inputs"),
            "outputs": _short_list(table, "outputs"),
            "stored": Stored(_without(table, "tensors", "operators")),
        }

    def rest_of_file(self) -> Stored:
        """What no tensor, operator or metadata holds. Buffers keep their indices, which metadata may mention."""
        spare = [None if i in self.used_buffers and i > 0 else data for i, data in enumerate(self.buffers)]
        unused_codes = [code for index, code in enumerate(self.codes) if index not in self.used_codes]
        appended = np.frombuffer(self.decoder.data, np.uint8)[self.decoder.end :]
        table = {**_without(self.root, "subgraphs"), "buffers": spare, "operator_codes": unused_codes}
        return Stored(table, appended if appended.any() else None)

    def graph(self) -> Graph:
        tables = self.root.get("subgraphs", ())
        if not tables:
            raise DomainError("it has no subgraph")
        check_counts(*(sum(len(table.get(part, ())) for table in tables) for part in ("tensors", "operators")))
        main, *further = map(self.subgraph, tables)
        content = cache(lambda index: b"" if (data := self.buffer(index)) is None else data.tobytes())
        return Graph(
            **main,
            description=text(self.root.get("description")),
            metadata=tuple((text(entry.get("name")), content(entry["buffer"])) for entry in self.metadata),
            signatures=tuple(map(_signature, _short_list(self.root, "signature_defs"))),
            omitted=tuple(sorted(self.decoder.unknown)),
            further_subgraphs=tuple(Graph(**fields) for fields in further),
            stored_file=self.rest_of_file(),
        )


def read(data: bytes, source: str) -> Graph:
    if not data:
        raise FormatError(f"{source} is empty")
    refuse_lfs_pointer(data, source)
    if data[4:8] != schema.IDENTIFIER:
        data = c_source.model_in(data, source) or data
    if data[4:8] != schema.IDENTIFIER:
        cause = "truncated" if len(data) < 8 else "not a .tflite model"
        raise FormatError(f"{source} is {cause}: it lacks the identifier TFL3, and begins {data[:16]!r}")
    try:
        return _Reader(data).graph()
    except DomainError as error:
        raise FormatError(f"{source} is not a valid model: {error}") from None
    except (struct.error, ValueError) as error:
        raise FormatError(f"{source} is truncated or damaged: it points outside its {len(data):,} bytes") from error
