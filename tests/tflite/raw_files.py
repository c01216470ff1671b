"""Files made with LiteRT's own schema code, which shares nothing with qarith's reader and writer."""

import os

import flatbuffers
import numpy as np
import pytest

if not os.environ.get("CI"):
    pytest.importorskip("ai_edge_litert")
from ai_edge_litert import schema_py_generated as litert

X = np.random.default_rng(0).integers(-128, 128, (200, 4), np.int8)


def table(kind, **fields):
    made = vars(litert)[f"{kind}T"]()
    assert set(fields) <= set(vars(made))
    vars(made).update(fields)
    return made


def quantized(*scales, zero_points=None, **fields):
    zero_points = [0] * len(scales) if zero_points is None else zero_points
    return table("QuantizationParameters", scale=list(scales), zeroPoint=zero_points, **fields)


def buffer(model, data):
    model.buffers.append(table("Buffer", data=None if data is None else np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def add_tensor(model, **fields):
    model.subgraphs[0].tensors.append(table("Tensor", **{"shape": [3], "type": 9, "name": "extra"} | fields))


def dense_file():
    """Tensors x, weights, bias and y. The scales are powers of two, so that the rounding rules meet ties."""
    model = table("Model", version=3, buffers=[table("Buffer")])
    weights, bias = np.int8(np.arange(16) * 5 % 23 - 11), np.int32([64, -32, 7, 0])
    tensors = [
        table("Tensor", shape=[200, 4], type=9, quantization=quantized(0.5)),
        table("Tensor", shape=[4, 4], type=9, buffer=buffer(model, weights), quantization=quantized(*[2**-5] * 4)),
        table("Tensor", shape=[4], type=2, buffer=buffer(model, bias), quantization=quantized(*[2**-6] * 4)),
        table("Tensor", shape=[200, 4], type=9, quantization=quantized(0.5)),
    ]
    options = {"builtinOptionsType": 8, "builtinOptions": table("FullyConnectedOptions")}
    operator = table("Operator", inputs=[0, 1, 2], outputs=[3], **options)
    model.operatorCodes = [table("OperatorCode", builtinCode=9, deprecatedBuiltinCode=9)]
    model.subgraphs = [table("SubGraph", tensors=tensors, operators=[operator], inputs=[0], outputs=[3])]
    return model


def packed(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def plain(part):
    """Comparable data. A list that is absent equals one that is empty."""
    if isinstance(part, np.ndarray | list):
        return [plain(item) for item in (part.tolist() if isinstance(part, np.ndarray) else part)] or None
    return {name: plain(value) for name, value in vars(part).items()} if type(part).__name__.endswith("T") else part


def contents(data):
    return plain(litert.ModelT.InitFromPackedBuf(data, 0))
