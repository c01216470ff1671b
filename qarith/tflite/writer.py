"""From a graph to the bytes of a .tflite file. Each table is the stored one, overlaid with what qarith interprets."""

import io
import struct
import zipfile

from qarith.errors import DomainError, UnsupportedError
from qarith.tflite import schema
from qarith.tflite.contents import Graph, Operator, Signature, Tensor
from qarith.tflite.reader import builtin_code, text
from qarith.tflite.stored_tensors import buffer_of, quantization_table
from qarith.tflite.table_layouts import layout
from qarith.tflite.tables import Table, encode

# Codes from here on do not fit the old one-byte field.
_FIRST_WIDE_CODE = 127


def _text(value: str, stored: Table, field: str) -> bytes | str | None:
    """The file's own bytes while they read as `value`, since they need not be UTF-8."""
    return stored.get(field) if stored and text(stored.get(field)) == value else value


def _options(operator: Operator) -> Table:
    if not operator.options and not operator.options_type:
        return {f"{field}{part}": None for field in schema.OPTIONS_UNIONS for part in ("", "_type")}
    kind = operator.options_type or schema.options_type_of(operator.name)
    if unknown := [key for key in operator.options if kind is None or key not in layout(kind)]:
        raise DomainError(f"{operator.name:.40} has no options {unknown}")
    # A list that the file lacks reads as an empty one.
    given = {key: value for key, value in operator.options.items() if not isinstance(value, tuple) or value}
    for field, tables in schema.OPTIONS_UNIONS.items():
        for number, table in tables.items():
            if table == kind:
                return {field: given, f"{field}_type": number}
    raise DomainError(f"there is no options table {kind!r:.60}")


def _operator_code(operator: Operator) -> Table:
    stored = operator.stored.table.get("code", {})
    if operator.custom_code is not None:
        code = schema.OPERATOR_CODES["CUSTOM"]
    elif operator.name in schema.OPERATOR_CODES:
        code = schema.OPERATOR_CODES[operator.name]
    elif stored and builtin_code(stored) not in schema.OPERATOR_NAMES:
        code = builtin_code(stored)
    else:
        raise UnsupportedError(f"cannot save a model with {operator.name}")
    custom_code = operator.custom_code
    return {
        "builtin_code": code,
        "deprecated_builtin_code": min(code, _FIRST_WIDE_CODE),
        "version": operator.version,
        "custom_code": stored.get("custom_code") if custom_code is None else _text(custom_code, stored, "custom_code"),
    }


def _signature(signature: Signature) -> Table:
    inputs, outputs = (
        [{"name": name, "tensor_index": index} for name, index in side]
        for side in (signature.inputs, signature.outputs)
    )
    stored = signature.stored.table
    key = _text(signature.key, stored, "signature_key")
    return {**stored, "signature_key": key, "inputs": inputs, "outputs": outputs, "subgraph_index": signature.subgraph}


class _Writer:
    def __init__(self, graph: Graph) -> None:
        stored = graph.stored_file.table.get("buffers", [None])
        self.buffers = [None if data is None else data.tobytes() for data in stored]
        # The places that the reader emptied, for their tensors to take again.
        self.vacant = {index for index, data in enumerate(stored) if data is None and index > 0}
        self.codes: list[Table] = []

    def buffer(self, data: bytes | None, stored: Table) -> int:
        """The index that `stored` had, unless other data lies there. What shared a buffer thus shares it again."""
        index = stored.get("buffer", 0)
        if index in self.vacant:
            self.vacant.remove(index)
            self.buffers[index] = data
        if index < len(self.buffers) and self.buffers[index] == data:
            return index
        self.buffers.append(data)
        return len(self.buffers) - 1

    def tensor(self, tensor: Tensor) -> Table:
        stored = tensor.stored.table
        if tensor.declared_type is None and tensor.dtype.name not in schema.TYPE_CODES:
            raise DomainError(f"tensor {tensor.name!r:.60} is {tensor.dtype}, which a .tflite file cannot hold")
        return {
            **stored,
            "name": _text(tensor.name, stored, "name"),
            "shape": tensor.shape,
            "type": schema.TYPE_CODES.get(tensor.type_name, stored.get("type")),
            "buffer": self.buffer(buffer_of(tensor), stored),
            "quantization": quantization_table(tensor) or None,
            "is_variable": tensor.variable,
            "shape_signature": tensor.shape_signature or None,
        }

    def operator(self, operator: Operator) -> Table:
        code = _operator_code(operator)
        if code not in self.codes:
            self.codes.append(code)
        return {
            **operator.stored.table,
            **_options(operator),
            "opcode_index": self.codes.index(code),
            "inputs": operator.inputs,
            "outputs": operator.outputs,
            "intermediates": operator.intermediates or None,
            "custom_options": operator.custom_options,
            "large_custom_options_offset": None,
            "large_custom_options_size": None,
        }

    def subgraph(self, graph: Graph) -> Table:
        return {
            **graph.stored.table,
            "tensors": list(map(self.tensor, graph.tensors)),
            "operators": list(map(self.operator, graph.operators)),
            "inputs": graph.inputs,
            "outputs": graph.outputs,
        }

    def model(self, graph: Graph) -> Table:
        stored = graph.stored_file.table
        subgraphs = list(map(self.subgraph, graph.subgraphs))
        entries = {text(entry.get("name")): entry for entry in stored.get("metadata", ())}
        metadata = [
            {"name": _text(name, entries.get(name, {}), "name"), "buffer": self.buffer(data, entries.get(name, {}))}
            for name, data in graph.metadata
        ]
        return {
            "version": schema.VERSION,
            **stored,
            "operator_codes": [*self.codes, *stored.get("operator_codes", ())],
            "subgraphs": subgraphs,
            "description": _text(graph.description, stored, "description"),
            "buffers": [{"data": data} for data in self.buffers],
            "metadata": metadata,
            "signature_defs": list(map(_signature, graph.signatures)),
        }


def _with_appendix(model: bytes, graph: Graph) -> bytes:
    """Labels travel as a zip archive after the model. It counts from the file's start, and so is made afresh."""
    if (appendix := graph.stored_file.raw) is None:
        return model
    source, whole = io.BytesIO(appendix.tobytes()), io.BytesIO(model)
    if not zipfile.is_zipfile(source):
        if any(operator.custom_options for subgraph in graph.subgraphs for operator in subgraph.operators):
            raise UnsupportedError("saving this model would move bytes after it that a custom operator may point at")
        return model + source.getvalue()
    whole.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(whole, "w") as new:
            for entry in old.infolist():
                if entry.compress_type != zipfile.ZIP_STORED or entry.flag_bits & 1:
                    raise zipfile.BadZipFile(f"{entry.filename!r:.60} is compressed or encrypted")
                new.writestr(entry, old.read(entry))
    except (zipfile.BadZipFile, EOFError, NotImplementedError, ValueError) as error:
        raise UnsupportedError(f"saving this model would lose the files that are attached to it: {error}") from error
    return whole.getvalue()


def write(graph: Graph) -> bytes:
    if graph.omitted:
        raise UnsupportedError(f"saving this model would lose what qarith does not know: {', '.join(graph.omitted)}")
    root = _Writer(graph).model(graph)
    try:
        model = encode(root)
    except (OverflowError, TypeError, ValueError, struct.error) as error:
        raise DomainError(f"the model holds a value that a .tflite file cannot: {error}") from error
    return _with_appendix(model, graph)
