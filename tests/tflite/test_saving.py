"""What is loaded and saved again says the same to LiteRT's schema code."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from qarith import DomainError, QParams, UnsupportedError, tflite
from qarith.tflite import schema, table_layouts, tables
from qarith.tflite.contents import Operator
from tests.tflite.raw_files import add_tensor, buffer, contents, dense_file, litert, packed, quantized, table

OPTIONS = [(field, *entry) for field, union in schema.OPTIONS_UNIONS.items() for entry in union.items() if entry[0]]


def rich_file():
    model = dense_file()
    main, indices = model.subgraphs[0], table("Uint8Vector", values=[0, 1])
    dimension = table("DimensionMetadata", format=1, arraySegmentsType=3, arraySegments=indices)
    blocks = table("BlockwiseQuantization", scales=2, zeroPoints=-1, blockSize=32, blockShape=[1, 32])
    add_tensor(model, shape=[4, 4], buffer=1, name=b"shares \xff", hasRank=True, shapeSignature=[-1, 4])
    add_tensor(model, type=0, quantization=table("QuantizationParameters", min=[-1.5], max=[2.5]))
    add_tensor(model, type=5, buffer=buffer(model, b"\1\0\0\0text"))
    add_tensor(model, type=17, buffer=buffer(model, b"\x87\x0f"), quantization=quantized(0.5))
    add_tensor(model, type=17, buffer=buffer(model, b"\1\2"), quantization=quantized(detailsType=2, details=blocks))
    add_tensor(model, buffer=buffer(model, b"\5"), sparsity=table("SparsityParameters", dimMetadata=[dimension]))
    add_tensor(model, buffer=buffer(model, b"longer than needed"), quantization=quantized(0))
    add_tensor(model, externalBuffer=7)
    add_tensor(model, type=14, variantTensors=[table("VariantSubType", shape=[2], hasRank=True)])
    main.name, main.debugMetadataIndex, main.tensors[2].quantization = "main", 0, quantized(0)
    main.operators += [
        table("Operator", opcodeIndex=1, inputs=[3], outputs=[], customOptions=[1, 2], mutatingVariableInputs=[True]),
        table("Operator", opcodeIndex=2, inputs=[], outputs=[], debugMetadataIndex=3),
    ]
    model.operatorCodes += [
        table("OperatorCode", builtinCode=32, deprecatedBuiltinCode=32, customCode="Mine", version=2),
        table("OperatorCode", builtinCode=300, deprecatedBuiltinCode=127),
        table("OperatorCode", builtinCode=18, deprecatedBuiltinCode=18),
    ]
    model.subgraphs.append(table("SubGraph", name="init", tensors=[table("Tensor", shape=[4], type=2, buffer=2)]))
    model.metadataBuffer = [buffer(model, b"old")]
    model.metadata = [table("Metadata", name="key", buffer=buffer(model, b"value"))]
    model.signatureDefs = [table("SignatureDef", signatureKey="init", subgraphIndex=1)]
    model.externalBufferGroups = [table("ExternalBufferGroup", name="weights.bin")]
    model.externalBuffers = [table("ExternalBuffer", id=7, offset=2**40, length=3, packing="none")]
    return packed(model)


def test_nothing_is_lost():
    assert contents(tflite.load(rich_file()).to_bytes()) == contents(rich_file())


def test_what_cannot_be_computed_with_says_why():
    model = tflite.load(rich_file())
    assert [tensor.unsupported for tensor in model.tensors[4:]] == [
        *(None, None, "is of type string", None, "is quantized blockwise", "is sparse"),
        "is badly quantized: scale must be positive in float32, but is 0.0",
        *("has its data in another file", "is of type variant"),
    ]
    assert (model.tensors[7].data.tolist(), model.tensors[7].type_name) == ([7, -8, -1], "int4")
    assert (model.operators[1].custom_code, model.operators[1].custom_options) == ("Mine", b"\1\2")
    assert model.subgraphs[1].tensors[0].data.tolist() == [64, -32, 7, 0]


def with_tensor(model, index, **changes):
    return replace(
        model, tensors=tuple(replace(t, **changes) if i == index else t for i, t in enumerate(model.tensors))
    )


def test_an_edit_leaves_what_shared_its_buffer():
    model = tflite.load(rich_file())
    saved = tflite.load(with_tensor(model, 1, data=-model.tensors[1].data, qparams=QParams(0.25)).to_bytes())
    assert np.array_equal(saved.tensors[1].data, -model.tensors[1].data)
    assert np.array_equal(saved.tensors[4].data, model.tensors[4].data)
    assert saved.tensors[1].qparams == QParams(0.25)
    with pytest.raises(DomainError, match="from -8 to 7"):
        with_tensor(model, 7, data=np.int8([0, 8, 0])).to_bytes()


def test_every_option_of_every_operator_survives():
    model = dense_file()
    for field, number, kind in OPTIONS:
        options = table(kind)
        for place, (key, default) in enumerate(vars(options).items()):
            is_list = f"{key[0].upper()}{key[1:]}Length" in vars(vars(litert)[kind])
            is_number = default is not None and not isinstance(default, bool)
            vars(options)[key] = (
                default + place + 1 if is_number else [1, 0] if is_list else "a" if default is None else not default
            )
        name = field.replace("_options", "Options").replace("_", "")
        model.subgraphs[0].operators.append(table("Operator", **{f"{name}Type": number, name: options}))
    data = packed(model)
    assert contents(tflite.load(data).to_bytes()) == contents(data)


def test_every_options_table_has_its_operators():
    assert {kind for _, _, kind in OPTIONS} == set(map(schema.options_type_of, schema.OPERATOR_CODES)) - {None}
    assert {kind for _, _, kind in OPTIONS} | {"NONE"} == {
        name for union in (litert.BuiltinOptions, litert.BuiltinOptions2) for name in vars(union) if name[0] != "_"
    }
    wanted = {"SUM": "ReducerOptions", "MINIMUM": "MaximumMinimumOptions", "DILATE": "DilateOptions", "TANH": None}
    assert {name: schema.options_type_of(name) for name in wanted} == wanted


def test_no_table_is_not_a_table_of_defaults():
    model = tflite.load(packed(dense_file()))
    adds = Operator("ADD", (0, 0), (3,)), Operator("ADD", (0, 0), (3,), options_type="AddOptions")
    saved = tflite.load(replace(model, operators=adds).to_bytes()).operators
    assert [(add.has_table, add.settings["pot_scale_int16"]) for add in saved] == [(False, False), (True, True)]


def test_a_field_from_a_newer_schema_is_noticed(monkeypatch):
    model = dense_file()
    model.subgraphs[0].tensors[0].hasRank = True
    older = {name: field for name, field in table_layouts.layout("Tensor").items() if field.slot < 8}
    monkeypatch.setattr(tables, "layout", lambda kind: older if kind == "Tensor" else table_layouts.layout(kind))
    with pytest.raises(UnsupportedError, match=r"would lose .* field 8 of Tensor"):
        tflite.load(packed(model)).to_bytes()


def test_attached_files_stay_attached():
    stream = io.BytesIO(rich_file())
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("labels.txt", "yes\nno\n")
    saved = replace(tflite.load(stream.getvalue()), description="longer " * 20).to_bytes()
    assert zipfile.ZipFile(io.BytesIO(saved)).read("labels.txt") == b"yes\nno\n"
    with pytest.raises(UnsupportedError, match="a custom operator may point at"):
        tflite.load(rich_file() + b"code for an accelerator").to_bytes()
