"""No operator drops out of a layer in silence: it has every part, or a reason here says why not."""

from contextlib import suppress
from functools import cache

import numpy as np
import pytest

from qarith import QarithError, formats, ops, tflite
from qarith.cuda.backend import cuda_kernel
from qarith.kernels.backend import cpu_kernel
from qarith.ops.cases.draw import Draw
from qarith.ops.ideal import ideal, real_arguments
from qarith.ops.spec import SPECS
from qarith.plans.layout import Movement
from qarith.reference.backend import formula
from tests.runtimes.recorded import covered_operators

RUNTIMES = ("litert_ref", "tflm", "litert_opt", "litert_xnnpack")
OPTIONS = {"average_pool_2d": {"size": 2}, "max_pool_2d": {"size": 2}, "svdf": {"activation": "none"}}
NOT_OPERATORS = {"LSTM", "Gate", "LSTMQuantization", "LSTMState", "Projection", "constants", "trace"}

# For each part, the reasons to lack it, and the operators that do.
EXCUSED = {
    "a CUDA kernel": {
        "the GPU back end serves dense and recurrent models, and has never run on a GPU": """
            add sub mul div squared_difference maximum minimum prelu floor_div floor_mod cast neg hard_swish
            conv_2d depthwise_conv_2d transpose_conv batch_matmul svdf average_pool_2d max_pool_2d resize_bilinear
            mean sum reduce_max reduce_min reduce_prod arg_max arg_min log_softmax
        """,
    },
    "a file mapping": {
        "TFLite has it only as a stage of other operators": "requantize requantize_fixed qlstm_layer_norm"
    },
    "recorded outputs": {
        "no file holds it alone; it ends every recorded product": "requantize requantize_fixed",
    },
}


@cache
def examples(name):
    """A directed case's arguments for each type and runtime that go together, and the first of them on floats."""
    spec, found = SPECS[name], []
    for dtype in map(np.dtype, spec.types):
        for runtime in RUNTIMES:
            options = spec.signature.parameters.keys() & {"runtime"}
            given = dict.fromkeys(options, runtime) | OPTIONS.get(name, {})
            with suppress(QarithError):
                arguments = spec.bind(*spec.cases(Draw(spec, np.random.default_rng(0), 0, dtype, True, given)), **given)
                spec.call(**arguments)
                found.append(arguments)
    return found


@cache
def plan_names(name):
    spec = SPECS[name]
    plans = [spec.call(**arguments).plan for arguments in examples(name)]
    if spec.ideal is None:
        plans.append(spec.call(**real_arguments(spec, examples(name)[0])).plan)
    return {type(plan).__name__ for plan in plans}


def first_output(call):
    result = call.step("reference")(*call.inputs)
    return np.reshape(result[0] if isinstance(result, tuple) else result, call.shape)


def follows_its_ideal(name):
    """Most outputs are within a few steps of it, where they do not saturate."""
    spec, arguments = SPECS[name], examples(name)[0]
    call, wanted = spec.call(**arguments), ideal(spec, arguments)[0]
    if call.qparams is not None:
        wanted = wanted / call.qparams.scale + call.qparams.zero_point
    if call.dtype.kind in "iu":
        wanted = np.clip(wanted, np.iinfo(call.dtype).min, np.iinfo(call.dtype).max)
    return np.median(np.abs(first_output(call) - wanted)) <= 3


def survives_a_file(name):
    spec, arguments = SPECS[name], examples(name)[0]
    if not formats.forms_of(spec):
        return False
    graph, inputs = formats.one_operator(spec, arguments)
    interpreter = tflite.Interpreter(formats.to_bytes(graph), arguments.get("runtime", RUNTIMES[0]), "reference")
    call = spec.call(**arguments)
    states = [
        array for array, operand in zip(call.inputs, call.plan.operands(), strict=True) if operand.role == "state"
    ]
    for index, state in zip(graph.variables, states, strict=True):
        interpreter.set_tensor(index, state)
    return np.array_equal(interpreter.run(*inputs)[0], first_output(call))


def is_in(registry):
    """A movement is its own step on every back end."""
    movements = {kind.__name__ for kind in (Movement, *Movement.__subclasses__())}
    return lambda name: plan_names(name) - movements <= registry.names()


PARTS = {
    "directed cases": examples,
    "a formula": lambda name: plan_names(name) <= formula.names(),
    "a CPU kernel": is_in(cpu_kernel),
    "a CUDA kernel": is_in(cuda_kernel),
    "an ideal float form": follows_its_ideal,
    "a file mapping": survives_a_file,
    "recorded outputs": lambda name: name in covered_operators(),
}


def test_every_function_of_ops_has_a_spec():
    public = {name for name, value in vars(ops).items() if callable(value) and not name.startswith("_")}
    assert public - NOT_OPERATORS == set(SPECS)


@pytest.mark.parametrize("part", PARTS)
def test_every_operator_has(part):
    excused = {name for names in EXCUSED.get(part, {}).values() for name in names.split()}
    assert {name for name in SPECS if not PARTS[part](name)} == excused
