from dataclasses import replace

import numpy as np
import pytest

from qarith import DomainError, FormatError, QParams, QTensor, UnsupportedError, ops, tflite
from qarith.tflite.contents import Operator, Signature
from tests.live.random_models import KINDS, random_case
from tests.random_layers import random_input, random_layer
from tests.tflite.models import dense, one_operator, recurrent


def assert_same_graph(got, wanted):
    assert (got.inputs, got.outputs) == (wanted.inputs, wanted.outputs)
    for ours, theirs in zip(got.tensors, wanted.tensors, strict=True):
        assert (ours.name, ours.shape, ours.type_name) == (theirs.name, theirs.shape, theirs.type_name)
        assert ours.variable == theirs.variable
        assert np.array_equal(ours.data, theirs.data)
        for field in ("scale", "zero_point"):
            assert np.all(getattr(ours.qparams, field, None) == getattr(theirs.qparams, field, None))
    for ours, theirs in zip(got.operators, wanted.operators, strict=True):
        assert (ours.name, ours.inputs, ours.outputs) == (theirs.name, theirs.inputs, theirs.outputs)
        assert ours.intermediates == theirs.intermediates
        for key, value in theirs.options.items():
            stored = np.float32(value) if isinstance(value, float) else value
            assert np.array_equal(ours.options[key], value.encode() if isinstance(value, str) else stored)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.endswith(("-int8", "-int16", "1111", "LSTM-uint8"))])
def test_a_model_survives_writing_and_reading(kind):
    model = random_case(kind, 0).model
    loaded = tflite.load(model.to_bytes())
    assert_same_graph(loaded, model)
    assert tflite.load(loaded.to_bytes()).to_bytes() == loaded.to_bytes()


def test_saving_keeps_metadata_and_signatures(tmp_path):
    extras = {
        "description": "é",
        "metadata": (("k", b"\0v"),),
        "signatures": (Signature("s", (("a", 0),), (("b", 2),)),),
    }
    replace(dense(), **extras).save(tmp_path / "m.tflite")
    loaded = tflite.load(tmp_path / "m.tflite")
    assert {name: getattr(loaded, name) for name in extras} == extras


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_a_layer_survives_a_file(dtype):
    options = {} if dtype == "uint8" else {"peephole": True, "projection": True, "layer_norm": True, "cell_clip": 2}
    layer = random_layer(dtype, **options)
    x, read = random_input(layer, 2, 3), tflite.load(tflite.Model.from_lstm(layer).to_bytes()).lstm()
    got, wanted = (ops.lstm(x, each, runtime="litert_ref", backend="reference").output for each in (read, layer))
    assert np.array_equal(got, wanted)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html><title>404</title></html>", "not a .tflite model.*DOCTYPE"),
    ],
)
def test_what_is_no_model_is_named(tmp_path, content, cause):
    (tmp_path / "m.tflite").write_bytes(content)
    with pytest.raises(FormatError, match=rf"m\.tflite .*{cause}"):
        tflite.load(tmp_path / "m.tflite")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FormatError, match="absent"):
        tflite.load(tmp_path / "absent.tflite")


def test_every_truncation_is_refused():
    data = dense().to_bytes()
    for length in range(1, len(data)):
        with pytest.raises(FormatError, match="truncated"):
            tflite.load(data[:length])


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf])
def test_a_bad_scale_is_refused_with_its_tensor(scale):
    marker = np.float32(0.123)
    data = one_operator("ADD", (1,), [QTensor([1], QParams(marker))], (1,)).to_bytes()
    model = tflite.load(data.replace(marker.tobytes(), np.float32(scale).tobytes()))
    with pytest.raises(UnsupportedError, match=r"tensor 1 .*scale must be"):
        tflite.Interpreter(model, "tflm")


def test_all_lacking_operators_are_named_at_once():
    model = recurrent()
    lacking = tuple(Operator(name, (0,), (1,)) for name in ("SKIP_GRAM", "UNIQUE", "SKIP_GRAM", "STABLEHLO_SORT"))
    loaded = tflite.load(replace(model, operators=model.operators + lacking).to_bytes())
    with pytest.raises(UnsupportedError, match="SKIP_GRAM, UNIQUE, STABLEHLO_SORT"):
        tflite.Interpreter(loaded, "tflm")


@pytest.mark.parametrize("options", [{"colour": 1}, {"fused_activation_function": 1000}])
def test_a_failed_save_leaves_the_earlier_file(tmp_path, options):
    (tmp_path / "m.tflite").write_bytes(b"earlier")
    with pytest.raises(DomainError):
        one_operator("ADD", (1,), [], (1,), **options).save(tmp_path / "m.tflite")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
