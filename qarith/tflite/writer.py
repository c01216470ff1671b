"""From a graph to the bytes of a .tflite file."""

import struct
from collections.abc import Iterable
from typing import Any

import flatbuffers
import numpy as np
import tflite

from qarith.errors import DomainError, UnsupportedError
from qarith.tflite import schema
from qarith.tflite.contents import Graph, Operator, Signature, Tensor

# The runtimes read a buffer's numbers where they lie.
_BUFFER_ALIGNMENT = 16
# Codes from here on do not fit the old one-byte field.
_FIRST_WIDE_CODE = 127


class _Writer:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder(1024)
        self.buffers = [self.table("Buffer")]

    def table(self, kind: str, **fields: Any) -> int:
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            if value is not None:
                getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return getattr(tflite, f"{kind}End")(self.builder)

    def tables(self, offsets: Iterable[int]) -> int:
        written = list(offsets)
        self.builder.StartVector(4, len(written), 4)
        for offset in reversed(written):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def numbers(self, values: Any, dtype: str = "<i4") -> int:
        return self.builder.CreateNumpyVector(np.array(values, dtype).reshape(-1))

    def text(self, value: str | bytes) -> int:
        return self.builder.CreateString(value)

    def buffer(self, data: bytes) -> int:
        self.builder.Prep(_BUFFER_ALIGNMENT, len(data))
        self.buffers.append(self.table("Buffer", Data=self.builder.CreateByteVector(data)))
        return len(self.buffers) - 1

    def tensor(self, tensor: Tensor) -> int:
        quantization = None
        if qparams := tensor.qparams:
            quantization = self.table(
                "QuantizationParameters",
                Scale=self.numbers(qparams.scale, "<f4"),
                ZeroPoint=self.numbers(qparams.zero_point, "<i8"),
                QuantizedDimension=tensor.declared_axis or (qparams.axis or 0) % max(len(tensor.shape), 1),
            )
        return self.table(
            "Tensor",
            Name=self.text(tensor.name),
            Shape=self.numbers(tensor.shape),
            Type=getattr(tflite.TensorType, tensor.dtype.name.upper()),
            Buffer=0 if tensor.data is None else self.buffer(tensor.data.tobytes()),
            Quantization=quantization,
            IsVariable=tensor.variable,
            ShapeSignature=self.numbers(tensor.shape_signature) if tensor.shape_signature else None,
        )

    def option(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return self.numbers(value)
        return self.text(value) if isinstance(value, bytes) else value

    def operator(self, operator: Operator, code_index: int) -> int:
        options = {}
        if operator.options or operator.options_type:
            kind = operator.options_type or schema.options_type_of(operator.name) or "NONE"
            known = schema.option_fields(kind)
            if unknown := [key for key in operator.options if key not in known]:
                raise DomainError(f"{operator.name:.40} has no options {unknown}")
            fields = {known[key]: self.option(value) for key, value in operator.options.items()}
            options["BuiltinOptions"] = self.table(kind, **fields)
            options["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
        return self.table(
            "Operator",
            OpcodeIndex=code_index,
            Inputs=self.numbers(operator.inputs),
            Outputs=self.numbers(operator.outputs),
            Intermediates=self.numbers(operator.intermediates),
            **options,
        )

    def operator_code(self, name: str, version: int) -> int:
        if name not in schema.OPERATOR_NAMES.values():
            raise UnsupportedError(f"cannot save a model with {name}")
        code = getattr(tflite.BuiltinOperator, name)
        return self.table(
            "OperatorCode", BuiltinCode=code, DeprecatedBuiltinCode=min(code, _FIRST_WIDE_CODE), Version=version
        )

    def signature(self, signature: Signature) -> int:
        inputs, outputs = (
            self.tables(self.table("TensorMap", Name=self.text(name), TensorIndex=index) for name, index in side)
            for side in (signature.inputs, signature.outputs)
        )
        return self.table("SignatureDef", SignatureKey=self.text(signature.key), Inputs=inputs, Outputs=outputs)

    def model(self, graph: Graph) -> int:
        codes = list(dict.fromkeys((operator.name, operator.version) for operator in graph.operators))
        main = self.table(
            "SubGraph",
            Tensors=self.tables(map(self.tensor, graph.tensors)),
            Operators=self.tables(self.operator(o, codes.index((o.name, o.version))) for o in graph.operators),
            Inputs=self.numbers(graph.inputs),
            Outputs=self.numbers(graph.outputs),
        )
        metadata = [self.table("Metadata", Name=self.text(k), Buffer=self.buffer(data)) for k, data in graph.metadata]
        return self.table(
            "Model",
            Version=schema.VERSION,
            OperatorCodes=self.tables(self.operator_code(*code) for code in codes),
            Subgraphs=self.tables([main]),
            Description=self.text(graph.description),
            Buffers=self.tables(self.buffers),
            Metadata=self.tables(metadata),
            SignatureDefs=self.tables(map(self.signature, graph.signatures)),
        )


def write(graph: Graph) -> bytes:
    if graph.omitted:
        raise UnsupportedError(f"saving this model would lose its {' and '.join(graph.omitted)}")
    writer = _Writer()
    try:
        writer.builder.Finish(writer.model(graph), file_identifier=schema.IDENTIFIER)
    except (AttributeError, OverflowError, TypeError, struct.error) as error:
        raise DomainError(f"the model holds a value that a .tflite file cannot: {error}") from error
    return bytes(writer.builder.Output())
