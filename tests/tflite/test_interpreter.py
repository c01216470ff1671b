import pickle
from dataclasses import replace

import numpy as np
import pytest

from qarith import DomainError, FormatError, QParams, QTensor, UnsupportedError, ops, runtimes, tflite
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.contents import Tensor
from tests.random_layers import random_input
from tests.tflite.models import UNIT, dense, one_operator, recurrent


def interpreter_of(model, runtime="litert_ref"):
    return tflite.Interpreter(model, runtime, "reference")


def test_state_carries_over_until_a_reset():
    model = recurrent()
    interpreter, x = interpreter_of(model), random_input(model.lstm(), 1, 4)
    whole = ops.lstm(x, model.lstm(), runtime="litert_ref", backend="reference").output.data
    for _ in range(2):
        halves = [interpreter.run(half)[0] for half in np.split(x, 2, axis=1)]
        assert np.array_equal(np.concatenate(halves, axis=1), whole)
        interpreter.reset()
    assert not np.array_equal(interpreter.run(x[:, 2:])[0], whole[:, 2:])


def test_a_pickled_interpreter_goes_on_from_the_same_state():
    interpreter = interpreter_of(recurrent(), "litert_xnnpack")
    x = random_input(interpreter.model.lstm(), 1, 2)
    (first,) = interpreter.run(x)
    copy = pickle.loads(pickle.dumps(interpreter))
    (second,) = interpreter.run(x)
    assert copy.runtime == runtimes.get("litert_xnnpack")
    assert np.array_equal(copy.run(x)[0], second)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    "x", [[[3, -4]], QTensor([[3, -4]], UNIT), np.int8([[3, 0, -4]])[:, ::2], np.asfortranarray(np.int8([[3, -4]]))]
)
def test_inputs_as_they_come(x):
    assert interpreter_of(dense()).run(x)[0].tolist() == [[-5, -3]]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ((), "takes 1 inputs, not 0"),
        ((np.int16([[1, 2]]),), "must be int8, not int16"),
        ((np.float32([[1, 2]]),), "must be int8, not float32"),
        ((np.int8([1, 2]),), r"shape \(1, 2\), not \(2,\)"),
        (([[1, 200]],), "holds 200"),
        ((QTensor([[1, 2]], QParams(0.5)),), "is quantized as"),
    ],
)
def test_wrong_inputs_are_refused(inputs, cause):
    with pytest.raises(DomainError, match=cause):
        interpreter_of(dense()).run(*inputs)


def test_an_output_does_not_share_memory_with_the_input():
    x = np.int8([1, 2])
    (y,) = interpreter_of(one_operator("RESHAPE", (2,), [[2, 1]], (2, 1))).run(x)
    x[:] = 0
    assert y.tolist() == [[1], [2]]


def test_a_runtime_is_required():
    with pytest.raises(DomainError, match="needs a runtime"):
        tflite.Interpreter(dense())


def test_calls_out_of_order_say_what_to_do():
    interpreter = interpreter_of(dense())
    with pytest.raises(DomainError, match="call set_tensor first"):
        interpreter.invoke()
    with pytest.raises(DomainError, match="neither an input nor a variable"):
        interpreter.set_tensor(1, [[0, 0], [0, 0]])


def test_shapes_that_are_fed_may_change_between_invocations():
    builder = GraphBuilder()
    x, margins = builder.signal("x", (2,), UNIT), builder.add(Tensor("margins", (1, 2), "int32"))
    padded = builder.operator("PAD", [x, margins], builder.signal("padded", (), UNIT))
    y = builder.operator("ADD", [padded, builder.constant("one", QTensor(1, UNIT))], builder.signal("y", (), UNIT))
    model = tflite.Model.of(builder.graph([x, margins], [y]))
    interpreter = interpreter_of(model)
    assert interpreter.run([5, 6], [[1, 0]])[0].tolist() == [1, 6, 7]
    assert interpreter.run([5, 6], [[0, 2]])[0].tolist() == [6, 7, 1, 1]
    with pytest.raises(FormatError, match=r"operator 0 \(PAD\): paddings must lie in"):
        interpreter.run([5, 6], [[-1, 0]])
    with pytest.raises(UnsupportedError, match=r"not constants.*litert_ref"):
        interpreter_of(model, "tflm")


def test_offsets_that_are_fed_are_refused():
    model = one_operator("STRIDED_SLICE", (4,), [[1], [2], [1]], (2,), offset=True)
    assert interpreter_of(model).run([1, 2, 3, 4])[0].tolist() == [2, 3]
    tensors = tuple(replace(t, data=None) if index == 2 else t for index, t in enumerate(model.tensors))
    with pytest.raises(UnsupportedError, match="end must be a constant"):
        interpreter_of(replace(model, tensors=tensors, inputs=(0, 2)))


def test_a_senseless_operator_is_both_a_bad_file_and_a_refusal():
    with pytest.raises(FormatError, match="cannot reshape") as caught:
        interpreter_of(one_operator("RESHAPE", (2,), [[3]], (3,)))
    assert isinstance(caught.value, UnsupportedError)


def test_operators_out_of_order_are_refused():
    model = dense()
    with pytest.raises(FormatError, match="no earlier operator writes it"):
        interpreter_of(replace(model, inputs=()))
