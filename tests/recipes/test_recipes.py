"""The steps that users port from are run as they are printed, and must give the reference's every stage."""

import math
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce
from itertools import product

import numpy as np
import pytest

from qarith import QarithError, ops, reference, runtimes
from qarith._support.domains import RULES
from qarith.ops.spec import SPECS, spec_of
from qarith.plans.layout import Movement
from qarith.recipes import recipe_for
from qarith.recipes.functions import FUNCTIONS
from qarith.reference.exact import multiply_add
from qarith.verify.cases import directed_case
from qarith.verify.parts import same_plan
from tests.random_layers import random_input, random_layer

IN_WORDS = {
    "bit_length": int.bit_length,
    "product": math.prod,
    "ln": math.log,
    "saturating_sum": lambda start, terms, bits: reduce(
        lambda acc, term: int(reference.saturate(acc + term, bits)), (start, *terms), 0
    ),
    "float32": lambda v: float(np.float32(v)),
    "round_away": lambda v: int(math.copysign(1, v)) * math.floor(abs(Fraction(v)) + Fraction(1, 2)),
    "fused": lambda a, b, c: float(multiply_add(*map(np.float64, (a, b, c)), True)),
    "round_even": round,
    "truncate": math.trunc,
    "inverse": lambda v: int(reference.reciprocal(v, 31)[0]),
    "tanh": cache(lambda *arguments: int(reference.tanh(*arguments))),
    "logistic": cache(lambda *arguments: int(reference.logistic(*arguments))),
}
SAMPLES = 40
# By the turn of the case.
WINDOWS = {1: {"size": 2}, 2: {"padding": "same", "stride": (2, 1), "dilation": (1, 2), "size": (3, 2)}, 4: {"size": 3}}


class Indexed:
    """A function of indices, which are never negative."""

    def __init__(self, function):
        self.function = cache(function)

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        assert min(index) >= 0
        return self.function(*index)


def namespace(recipe, call):
    names = dict(IN_WORDS)
    for name in recipe.functions():
        if FUNCTIONS[name].body:
            names[name] = eval(f"lambda {FUNCTIONS[name].parameters}: {FUNCTIONS[name].body}", names)
    arrays = {name: constant.values for name, constant in recipe.constants.items()}
    arrays |= {name: x.reshape(shape) for (name, shape), x in zip(recipe.inputs.items(), call.inputs, strict=True)}
    names |= {name: Indexed(lambda *index, array=array: array[index].item()) for name, array in arrays.items()}
    for line in recipe.lines:
        assert line.name not in names or line.name in IN_WORDS
        names[line.name] = Indexed(eval(f"lambda {', '.join(line.indices)}: {line.expression}", names))
    return names


def assert_steps_give_the_trace(call):
    recipe, trace, rng = recipe_for(call), call.trace(), np.random.default_rng(0)
    names = namespace(recipe, call)
    assert recipe.lines[-1].stage == "output"
    for line in (line for line in recipe.lines if line.stage):
        shape = tuple(line.indices.values())
        # A stage of a whole row is repeated along it.
        expected = trace[line.stage].reshape(*shape, -1)[..., 0]
        for position in sorted({*rng.integers(0, expected.size, SAMPLES), expected.size - 1}):
            index = tuple(map(int, np.unravel_index(position, shape)))
            assert names[line.name][index] == expected[index], line


def distinct_calls(spec):
    """Of every runtime and type, as far as their plans differ."""
    parameters = spec.signature.parameters
    choices = [{"runtime": name} for name in runtimes.names()] if "runtime" in parameters else [{}]
    choices = [{"rule": rule} for rule in RULES] if "rule" in parameters else choices
    for dtype, (turn, window) in product(set(spec.types) - {"float32"}, WINDOWS.items()):
        plans, options = [], {name: value for name, value in window.items() if name in parameters}
        if spec.name == "lstm":  # Each value goes back through all the steps before it, in Python.
            options["shapes"] = {"x": (2, 4, 7)}
        for choice in choices:
            with suppress(QarithError):
                call = directed_case(spec.function, 0, turn, dtype=dtype, **choice, **options).trial.call
                if not any(same_plan(call.plan, plan) for plan in plans):
                    plans.append(call.plan)
                    yield call


@pytest.mark.parametrize("name", [name for name, spec in SPECS.items() if "backend" in spec.signature.parameters])
def test_the_steps_of_every_operator(name):
    calls = [call for call in distinct_calls(SPECS[name]) if not isinstance(call.plan, Movement)]
    on_codes = [call for call in calls if {call.dtype.kind, call.inputs[0].dtype.kind} != {"f"}]
    assert calls or SPECS[name].types == ("float32",)
    for call in on_codes:
        assert_steps_give_the_trace(call)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("runtime", ["litert_ref", "litert_opt", "litert_opt_arm64"])
def test_the_steps_of_an_lstm_with_every_variant(runtime, time_major):
    layer = random_layer(cells=9, outputs=5, projection=True, peephole=True, layer_norm=True, cifg=time_major)
    call = spec_of(ops.lstm).call(random_input(layer, 3, 2), layer, runtime=runtime, time_major=time_major)
    assert_steps_give_the_trace(call)


@pytest.mark.parametrize("overflow", ["wrap", "saturate", "saturate_each"])
def test_the_steps_on_narrow_hardware(overflow):
    runtime = runtimes.get("tflm").replace(accumulator_bits=15, accumulator_overflow=overflow, multiplier_bits=12)
    call = spec_of(ops.conv_2d).call(*directed_case(ops.conv_2d, 0, 0, runtime="tflm").args, runtime=runtime)
    assert call.trace().wrapped["acc"] + call.trace().saturated["acc"]
    assert_steps_give_the_trace(call)


@pytest.mark.parametrize("op", [ops.fully_connected, ops.conv_2d, ops.depthwise_conv_2d])
def test_the_folded_bias_takes_the_place_of_the_zero_point(op):
    call = directed_case(op, 0, 2, runtime="tflm").trial.call
    recipe, zero_point = recipe_for(call), call.plan.operands()[0].zero_point
    names, acc = namespace(recipe, call), next(line for line in recipe.lines if line.name == "acc")
    without = acc.expression.replace("bias[", "folded_bias[").replace(
        f" {'-+'[zero_point < 0]} {abs(zero_point)})", ")"
    )
    first = dict.fromkeys(acc.indices, 1)
    assert zero_point
    assert eval(without, names | first) == call.trace()["acc"][tuple(first.values())]
