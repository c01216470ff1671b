"""From its second invocation on, a model runs as one compiled call. That must not change what a caller sees."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qarith import DomainError, QParams, UnsupportedError, formats, ops, runtimes, tflite
from qarith.graph.compiled import Compiled, can_compile
from qarith.graph.executor import Executor
from qarith.graph.program import Program
from qarith.tflite.builder import GraphBuilder
from qarith.verify.models.running import run_model
from scripts.aimed_models import call
from tests.live.random_models import random_case
from tests.random_layers import random_input
from tests.tflite.models import dense, recurrent
from tests.tflite.test_graph import delay


def both(model, runtime="litert_ref"):
    return [tflite.Interpreter(model, runtime, backend) for backend in ("cpu", "reference")]


WHOLLY_COMPILED = ["streaming-int8", "GATHER-int8", "GATHER_ND-int8", "TRANSPOSE_CONV-int8", "MAXIMUM-any"]


@pytest.mark.parametrize("kind", [*WHOLLY_COMPILED, "classifier-int8", "PAD-int8", "TRANSPOSE-int16"])
def test_every_tensor_after_each_invocation(kind):
    model, invocations, _ = random_case(kind, 0)
    compiled, reference = both(model)
    for inputs in invocations * 2:
        assert_array_equal(compiled.run(*inputs)[0], reference.run(*inputs)[0])
        for index in {index for operator in model.operators if operator.inputs for index in operator.outputs}:
            assert_array_equal(compiled.get_tensor(index), reference.get_tensor(index))


@pytest.mark.parametrize("kind", WHOLLY_COMPILED)
def test_nothing_is_left_to_python(kind):
    program = Program(formats.open_graph(random_case(kind, 0).model), runtimes.get("litert_ref"))
    if not can_compile(executor := Executor(program, "cpu")):
        pytest.skip("this Numba, or its bounds checks, rule the compiled call out")
    assert Compiled(executor, is_serial=True)._player._whole


def test_outputs_and_states_are_the_callers_own():
    interpreter = tflite.Interpreter(delay(), "litert_ref")
    outputs = [interpreter.run([turn, -turn])[0] for turn in range(4)]
    assert [y.tolist() for y in outputs] == [[7, 8], [0, 0], [1, -1], [2, -2]]
    interpreter.reset()
    assert interpreter.run([5, 5])[0].tolist() == [7, 8]
    interpreter.set_tensor(1, [9, 9])
    assert interpreter.run([5, 5])[0].tolist() == [9, 9]


def test_a_kernel_can_still_refuse():
    builder = GraphBuilder()
    x = builder.signal("x", (1, 600), QParams(1))
    y = builder.operator("SOFTMAX", [x], builder.signal("y", (1, 600), QParams(1 / 256, -128)), beta=1.0)
    interpreter = tflite.Interpreter(tflite.Model.of(builder.graph([x], [y])), "tflm")
    peaked, flat = np.eye(1, 600, dtype=np.int8) * 100, np.zeros((1, 600), np.int8)
    assert [interpreter.run(peaked)[0][0, 0] for _ in range(3)] == [127] * 3
    for refused in (lambda: interpreter.run(flat), lambda: interpreter.run_many([peaked, flat])):
        with pytest.raises(UnsupportedError, match="add up to 512"):
            refused()


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_run_many_is_run_after_run(backend, reset, threads):
    threads(2)
    model, turns = recurrent(), 20_000 if backend == "cpu" and reset else 5
    x = np.asarray(random_input(model.lstm(), 5, 2))[np.arange(turns) % 5, None]
    many, single = tflite.Interpreter(model, "tflm", backend), tflite.Interpreter(model, "tflm", "reference")
    many.run(x[0]), single.run(x[0])
    wanted = []
    for one in x[:5]:
        if reset:
            single.reset()
        wanted.append(single.run(one)[0])
    assert_array_equal(many.run_many(x, reset=reset)[0], np.array(wanted)[np.arange(turns) % 5], strict=True)
    assert_array_equal(many.run(x[1])[0], single.run(x[1])[0])


@pytest.mark.parametrize("reset", [False, True])
def test_many_turns_on_two_threads_keep_their_order_and_the_last_state(reset, threads):
    threads(2)
    interpreter, x = tflite.Interpreter(delay(), "litert_ref"), np.zeros((2**21, 2), np.int8)
    x[:, 0], x[-1, 1] = np.arange(len(x)) % 101, 1
    wanted = np.full_like(x, [7, 8]) if reset else np.concatenate([[[7, 8]], x[:-1]])
    assert_array_equal(interpreter.run_many(x, reset=reset)[0], wanted)
    assert_array_equal(interpreter.run(x[0])[0], x[-1])


def test_run_many_around_a_step_that_is_left_to_python():
    model, _ = call(ops.floor_div, np.int32([1, 1]), np.int32([1, 1]))
    a, b = np.int32([[7, -7], [0, 5], [-1, 9]]), np.int32([[2, 2], [3, -2], [4, 3]])
    assert tflite.Interpreter(model, "litert_ref").run_many(a, b)[0].tolist() == [[3, -4], [0, -3], [-1, 3]]


@pytest.mark.parametrize("index", [-1, 3])
def test_a_compiled_gather_checks_each_index(index):
    model, _ = call(ops.gather, np.zeros((2, 2, 3), np.float32), np.int32([[0, 0], [0, 0]]), 2, batch_dims=1)
    interpreter, x = tflite.Interpreter(model, "litert_ref"), np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    for _ in range(3):
        assert interpreter.run(x, np.int32([[2, 0], [1, 1]]))[0].tolist() == [[[2, 0], [5, 3]], [[7, 7], [10, 10]]]
    with pytest.raises(UnsupportedError, match="out of range"):
        interpreter.run(x, np.int32([[2, 0], [1, index]]))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ((), "takes 1 inputs"),
        ((np.int8([[1, 2]]),), "after its axis of invocations"),
        ((np.int8([[[1, 2]]])[:0],), "one at least"),
    ],
)
def test_run_many_refuses(inputs, cause):
    with pytest.raises(DomainError, match=cause):
        tflite.Interpreter(dense(), "tflm").run_many(*inputs)


def test_threads_share_an_interpreter_without_state():
    interpreter = tflite.Interpreter(dense(), "tflm")
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda a: interpreter.run([[a % 50, 1]])[0].tolist(), range(400)))
    assert outputs == [[[a % 50 + 2, -(a % 50)]] for a in range(400)]


@pytest.mark.parametrize("reset", [False, True])
def test_a_data_set_in_pieces(reset, monkeypatch, threads):
    threads(2)
    monkeypatch.setattr("qarith.graph.runner._NANOSECONDS_A_PIECE", 1)
    model = recurrent()
    x = np.asarray(random_input(model.lstm(), 21, 2))[:, None]
    got, want = (run_model(model, x, runtime="tflm", reset=reset, inner=True, backend=b) for b in ("cpu", "reference"))
    assert_array_equal(got.outputs[0], tflite.Interpreter(model, "tflm", "reference").run_many(x, reset=reset)[0])
    assert got.to_dict() == want.to_dict()
