"""Variables, folding, planning as the model runs, open sizes and cutting, on models that can be worked out on paper."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from qarith import DomainError, QTensor, UnsupportedError, formats, runtimes, tflite
from qarith.graph.executor import Executor
from qarith.graph.program import Program
from qarith.ops import formulas
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.contents import Operator, Signature, Tensor
from tests.live.sketch import Sketch
from tests.live.streaming import assign, flatten_by_shape, handle, initializer
from tests.tflite.models import UNIT, dense


def delay(start=(7, 8)):
    """Gives the input of the invocation before."""
    builder = GraphBuilder()
    if start is not None:
        builder.operator_with_outputs("CALL_ONCE", [], [], {"init_subgraph_index": 1})
    x, variable = builder.signal("x", (2,), UNIT), handle(builder, "last")
    y = builder.operator("READ_VARIABLE", [variable], builder.signal("y", (2,), UNIT))
    assign(builder, variable, x)
    further = () if start is None else (initializer(last=QTensor(start, UNIT)),)
    return tflite.load(tflite.Model.of(replace(builder.graph([x], [y]), further_subgraphs=further)).to_bytes())


def interpreter_of(model, runtime="litert_ref"):
    return tflite.Interpreter(model, runtime, "reference")


def test_a_variable_is_initialized_carried_pickled_and_reset():
    interpreter, x = interpreter_of(delay()), np.int8([1, 2])
    assert interpreter.run(x)[0].tolist() == [7, 8]
    x[:] = 3
    assert pickle.loads(pickle.dumps(interpreter)).run(x)[0].tolist() == [1, 2]
    assert [interpreter.run(x)[0].tolist() for _ in range(2)] == [[1, 2], [3, 3]]
    interpreter.reset()
    assert interpreter.run(x)[0].tolist() == [7, 8]


def test_a_variable_without_an_initializer():
    assert interpreter_of(delay(None), "tflm").run([1, 2])[0].tolist() == [0, 0]
    with pytest.raises(UnsupportedError, match=r"read before it is assigned.*tflm"):
        interpreter_of(delay(None))


def test_an_initial_value_of_another_shape_is_refused():
    with pytest.raises(UnsupportedError, match="initialized with another shape"):
        interpreter_of(delay((1, 2, 3)))


def open_batch():
    model, _ = flatten_by_shape(Sketch(np.random.default_rng(3)), "int8")
    return model, model.tensors[model.inputs[0]].shape[1:]


def test_shape_arithmetic_is_folded():
    program = Program(formats.open_graph(open_batch()[0]), runtimes.get("litert_ref"))
    assert (program.folded, list(program.operations)) == ({0, 1, 2}, [0, 1, 2, 3])


@pytest.mark.parametrize("runtime", ["tflm", "litert_xnnpack"])
def test_an_open_batch_takes_any_size(runtime):
    model, sample = open_batch()
    interpreter = interpreter_of(model, runtime)
    for batch in (5, 1, 5):
        x = np.arange(batch * np.prod(sample)).astype(np.int8).reshape(batch, *sample)
        assert np.array_equal(interpreter.run(x)[0], x.reshape(batch, -1))
    assert pickle.loads(pickle.dumps(interpreter)).get_output_details()[0]["shape"][0] == 5
    with pytest.raises(DomainError, match="must have shape"):
        interpreter.run(np.zeros((5, sample[0] + 1, sample[1]), np.int8))
    with pytest.raises(DomainError, match="not open to"):
        interpreter.resize_tensor_input(model.inputs[0], [5, sample[0] + 1, sample[1]], strict=True)


def test_only_what_depends_on_a_computed_value_is_planned_again():
    builder, prepared = GraphBuilder(), []
    x, axes = builder.signal("x", (2, 2), UNIT), builder.add(Tensor("axes", (2,), "int32"))
    turned = builder.operator("TRANSPOSE", [x, axes], builder.signal("turned", (2, 2), UNIT))
    y = builder.operator("ADD", [turned, x], builder.signal("y", (2, 2), UNIT), fused_activation_function=0)
    program = Program(formats.open_graph(tflite.Model.of(builder.graph([x, axes], [y]))), runtimes.get("litert_ref"))
    executor = Executor(program, lambda plan: prepared.append(plan) or formulas.prepare(plan))
    invocations = [(np.int8([[1, 2], [3, 4]]), np.int32(order)) for order in ([0, 1], [1, 0], [0, 1])]
    sums = [moment.output.tolist() for moment in executor.walk(invocations, reset=False) if moment.position == 1]
    assert sums == [[[2, 4], [6, 8]], [[2, 5], [5, 8]], [[2, 4], [6, 8]]]
    assert len(prepared) == 1


def with_tail(*names):
    model = dense()
    tensors = (*model.tensors, *(Tensor(f"z{at}", (1,), "float32") for at in range(len(names))))
    tail = [
        Operator(name, model.outputs, (len(model.tensors) + at,), custom_code="Decode" if name == "CUSTOM" else None)
        for at, name in enumerate(names)
    ]
    return replace(model, tensors=tensors, operators=(*model.operators, *tail), outputs=(len(tensors) - 1,))


def test_one_error_lists_all_that_is_lacking_and_says_how_to_cut():
    with pytest.raises(UnsupportedError, match=r"WHILE, the custom operator 'Decode', IF\..*up_to\(1\)"):
        interpreter_of(with_tail("WHILE", "CUSTOM", "IF"))


def test_a_model_runs_up_to_its_custom_operator():
    cut = tflite.load(with_tail("CUSTOM").up_to(1).to_bytes())
    assert [y.tolist() for y in interpreter_of(cut).run([[3, -4]])] == [[[-5, -3]]]


def test_writing_to_a_view_sets_the_input_but_not_the_callers_array():
    interpreter, x = interpreter_of(dense()), np.int8([[1, 1]])
    interpreter.run(x)
    interpreter.tensor(0)()[:] = [[3, -4]]
    interpreter.invoke()
    assert interpreter.tensor(interpreter.model.outputs[0])().tolist() == [[-5, -3]]
    assert x.tolist() == [[1, 1]]


def test_signatures_that_are_missing_or_misnamed():
    model = dense()
    with pytest.raises(DomainError, match="no signature"):
        interpreter_of(model).get_signature_runner()
    signed = interpreter_of(replace(model, signatures=(Signature("f", (("a", 0),), (("b", model.outputs[0]),)),)))
    with pytest.raises(DomainError, match="must be one of f"):
        signed.get_signature_runner("g")
    with pytest.raises(DomainError, match=r"takes the inputs \['a'\]"):
        signed.get_signature_runner()(x=[[3, -4]])
