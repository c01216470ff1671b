"""Unusual ways to write a file, on qarith and on the real runtimes."""

import numpy as np
import pytest

from qarith import UnsupportedError, tflite
from qarith.tflite import schema
from qarith.tflite.operator_versions import versions_of
from qarith.verify.models import inspect_model
from tests.live.real import RUNTIMES
from tests.tflite.raw_files import X, add_tensor, buffer, dense_file, packed, quantized, table


def code(**fields):
    return lambda model: vars(model.operatorCodes[0]).update(fields)


def tensor(index, **fields):
    return lambda model: vars(model.subgraphs[0].tensors[index]).update(fields)


def operator(**fields):
    return lambda model: vars(model.subgraphs[0].operators[0]).update(fields)


def unused(**fields):
    return lambda model: add_tensor(model, **fields)


def unused_code(**fields):
    return lambda model: model.operatorCodes.append(table("OperatorCode", **fields))


def both(first, second):
    return lambda model: (first(model), second(model))


def weights_in_buffer_0(model):
    x, weights, _, y = model.subgraphs[0].tensors
    model.buffers[0], weights.buffer = model.buffers[weights.buffer], 0
    x.buffer = y.buffer = buffer(model, None)


PRUNED_WEIGHTS, PRUNED_BIAS = (tensor(i, quantization=quantized(0, *[2 ** -(4 + i)] * 3)) for i in (1, 2))
EDITS = {
    "plain": code(),
    "new code field alone": code(deprecatedBuiltinCode=0),
    "old code field alone": code(builtinCode=0),
    "operator version 0": code(version=0),
    "operator version 99": code(version=99),
    "schema version 2": lambda model: vars(model).update(version=2),
    "unused unknown code": unused_code(builtinCode=300),
    "unused custom code": unused_code(builtinCode=32, customCode="x"),
    "unused nameless custom code": unused_code(builtinCode=32),
    "custom options": operator(customOptions=[1]),
    "no options": operator(builtinOptionsType=0, builtinOptions=None),
    "options of another kind": operator(
        builtinOptionsType=21, builtinOptions=table("MulOptions", fusedActivationFunction=1)
    ),
    "one zero point": tensor(1, quantization=quantized(*[2**-5] * 4, zero_points=[0])),
    "two zero points": tensor(0, quantization=quantized(0.5, zero_points=[3, 9])),
    "wide zero point": tensor(0, quantization=quantized(0.5, zero_points=[2**32 + 3])),
    "bias without zero points": tensor(2, quantization=quantized(*[2**-6] * 4, zero_points=[])),
    "pruned weights": PRUNED_WEIGHTS,
    "pruned bias": PRUNED_BIAS,
    "pruned channel": both(PRUNED_WEIGHTS, PRUNED_BIAS),
    "unused scale 0": unused(quantization=quantized(0)),
    "unused scales that misfit": unused(quantization=quantized(1, 1)),
    "unused float without zero point": unused(type=0, quantization=quantized(1, zero_points=[])),
    **{f"unused type {number}": unused(type=number) for number in (5, 8, 13, 14, 17, 18, 19, 20, 21, 23)},
    "empty buffer": lambda model: tensor(3, buffer=buffer(model, b""))(model),
    "weights in buffer 0": weights_in_buffer_0,
    "signature without key": lambda model: vars(model).update(
        signatureDefs=[table("SignatureDef", inputs=[], outputs=[])]
    ),
    "string in a further subgraph": lambda model: model.subgraphs.append(
        table("SubGraph", tensors=[table("Tensor", shape=[1], type=5)], operators=[], inputs=[], outputs=[])
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_file_runs_where_its_runtime_runs_it(real, edit):
    model = dense_file()
    EDITS[edit](model)
    data = packed(model)
    loaded = tflite.load(data)
    assert "FULLY_CONNECTED" in str(inspect_model(loaded))
    for runtime in RUNTIMES:
        outcome, theirs = real.ask("run", runtime, data, [[X]], 1)
        if outcome == "ran":
            assert np.array_equal(tflite.Interpreter(loaded, runtime, "reference").run(X)[0], theirs[0][0]), runtime
        else:
            with pytest.raises(UnsupportedError):
                tflite.Interpreter(loaded, runtime, "reference")


def test_data_after_the_flatbuffer(real):
    model, start = dense_file(), 4096
    weights = model.buffers[1].data.tobytes()
    model.buffers[1] = table("Buffer", offset=start, size=len(weights))
    data = packed(model).ljust(start, b"\0") + weights
    wanted = real.ask("run", "litert_ref", data, [[X]], 1)[1][0][0]
    assert np.array_equal(tflite.Interpreter(data, "litert_ref", "reference").run(X)[0], wanted)
    with pytest.raises(UnsupportedError, match=r"tensor 1 .* after the flatbuffer"):
        tflite.Interpreter(data, "tflm")
    assert np.array_equal(real.run("litert_ref", tflite.load(data), [[X]])[1][0][0], wanted)


def test_operator_versions_are_litert_s():
    from ai_edge_litert.interpreter import Interpreter

    def is_known(number, version):
        model = dense_file()
        model.operatorCodes.append(table("OperatorCode", builtinCode=number, version=version))
        try:
            return bool(Interpreter(model_content=packed(model)))
        except ValueError:
            return False

    registered = [
        (number, name) for number, name in schema.OPERATOR_NAMES.items() if is_known(number, versions_of(name)[0])
    ]
    assert len(registered) > 150
    for number, name in registered:
        first, last = versions_of(name)[0], versions_of(name)[-1]
        assert [is_known(number, version) for version in (first - 1, last, last + 1)] == [False, True, False], name
