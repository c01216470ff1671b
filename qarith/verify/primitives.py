"""The primitives, described like operators so that they can be checked and diagnosed like them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import numpy as np

from qarith import fixedpoint, reference
from qarith._support import domains
from qarith._support.arguments import Array, integer, signed_range
from qarith.errors import DomainError
from qarith.ops.calls import Call
from qarith.ops.cases.draw import Draw, Positional
from qarith.ops.cases.requantization import multiply_case
from qarith.ops.spec import OperatorSpec, spec_of
from qarith.plans.protocol import Operand, Plan, TensorType
from qarith.plans.rescale import Requantize, Rescale
from qarith.reference import formulas
from qarith.reference.activation import polynomial
from qarith.reference.backend import formula
from qarith.reference.exact import Real, power_of_two, real
from qarith.reference.stages import Stages
from qarith.reference.steps import approximate, divide, high_multiply

_VALUES = 1031


def _fixed_point(name: str, stages: Stages, x: Real, integer_bits: int, bits: int) -> Real:
    scales = 2.0 ** (integer_bits + 1 - bits), 2.0 ** (1 - bits)
    method = (formulas.exp,) if name == "exp" else (polynomial, name)
    return approximate(stages, name, x, scales, *method, integer_bits, bits)


def _by_table(name: str, stages: Stages, x: Real, scale: float) -> Real:
    def looked_up(codes: Real) -> Real:
        return real(vars(reference)[f"table_{name}"](np.clip(codes, *signed_range(16)).astype(np.int64), scale))

    return approximate(stages, name, x, (scale, 2.0**-15), looked_up)


# The step that a primitive is, so that the edits of that step apply. Any other is taken whole.
_STEPS: dict[str, Callable[..., Real]] = {
    "saturate": lambda stages, x, bits: stages.saturate(x, bits),
    "saturating_add": lambda stages, a, b, bits: stages.saturate(stages.tap("sum", a + b), bits),
    "saturating_sub": lambda stages, a, b, bits: stages.saturate(stages.tap("difference", a - b), bits),
    "saturating_left_shift": lambda stages, x, exponent, bits: stages.saturate(x * power_of_two(exponent), bits),
    "saturating_rounding_doubling_high_mul": lambda stages, a, b, bits: high_multiply(
        stages, "high multiply", a, b, bits
    ),
    "rounding_divide_by_pot": lambda stages, x, exponent, rounding: divide(
        stages, "last shift", x, power_of_two(exponent), rounding
    ),
    "rounding_half_sum": lambda stages, a, b, rounding: divide(
        stages, "last shift", stages.tap("sum", a + b), 2.0, rounding
    ),
    "exp_on_negative_values": partial(_fixed_point, "exp"),
    "tanh": partial(_fixed_point, "tanh"),
    "logistic": partial(_fixed_point, "logistic"),
    "table_tanh": partial(_by_table, "tanh"),
    "table_logistic": partial(_by_table, "logistic"),
}


@dataclass(frozen=True, eq=False)
class Primitive(Plan):
    """The twin of this `name`, with its `signals` as operands and its other arguments as `settings`."""

    name: str
    signals: tuple[str, ...]
    settings: dict[str, Any]
    types: tuple[np.dtype[Any], ...]

    def operands(self) -> tuple[Operand, ...]:
        return tuple(map(Operand, self.signals))

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return tuple(TensorType(inputs[0].shape, dtype) for dtype in self.types)


@formula(Primitive)
def _primitive(stages: Stages, plan: Primitive, *inputs: Real) -> Any:
    if plan.name in _STEPS and not any(map(np.ndim, plan.settings.values())):
        return _STEPS[plan.name](stages, *inputs, **plan.settings)
    operands = (x if name == "scale" else x.astype(np.int64) for name, x in zip(plan.signals, inputs, strict=True))
    results = vars(reference)[plan.name](*operands, **plan.settings)
    if not isinstance(results, tuple):
        return real(results)
    return stages.keep("output", real(results[0])), stages.keep("output1", real(results[1]))


def _signals(twin: Callable[..., Any]) -> tuple[str, ...]:
    first = next(iter(inspect.signature(twin).parameters))
    return ("a", "b") if first == "a" else (first,)


def _planner(twin: Callable[..., Any]) -> Callable[..., Call[Any]]:
    @wraps(twin)
    def plan(**arguments: Any) -> Call[Any]:
        bound, signals = inspect.signature(twin).bind(**arguments), _signals(twin)
        bound.apply_defaults()
        results = twin(**arguments)
        results = [np.asarray(part) for part in (results if isinstance(results, tuple) else (results,))]
        inputs = tuple(np.broadcast_to(arguments[name], results[0].shape) for name in signals)
        if any(x.dtype.kind != "f" and np.abs(real(x)).max(initial=0) >= 2**53 for x in inputs):
            raise DomainError(f"{twin.__name__} can be diagnosed on values below 2**53 only")
        settings = {name: value for name, value in bound.arguments.items() if name not in signals}
        return Call(Primitive(twin.__name__, signals, settings, tuple(part.dtype for part in results)), inputs)

    return plan


def _multiplication(x: Any, multiplier: Any, shift: Any, rule: str = "double") -> Call[Any]:
    operands, int32 = domains.rescaling(rule).check(x, multiplier, shift), np.dtype(np.int32)
    plan = Requantize(Rescale.fixed(rule, operands.arrays[1], operands.arrays[2]), 0, *signed_range(32), int32)
    return Call(plan, (np.broadcast_to(operands.arrays[0], operands.shape),))


def _words(draw: Draw, bits: int, low: int | None = None, high: int | None = None) -> Array:
    """The rails, powers of two and their neighbours, and values of every size with their low bits all 0 or all 1."""
    rng, (lowest, highest) = draw.rng, signed_range(bits)
    uniform, places = rng.integers(lowest, highest, _VALUES, endpoint=True), rng.integers(0, bits, _VALUES)
    near = rng.choice((-1, 0, 0, 1), _VALUES)
    powers, ties = rng.choice((-1, 1), _VALUES) * 2**places + near, ((uniform >> places | 1) << places) + near
    values = draw.mixed((_VALUES,), (uniform, uniform >> places, powers, ties))
    values[:3] = lowest, highest, 0
    values = np.clip(values, lowest, highest)
    values = np.abs(values) if low is not None else -np.abs(values) if high == 0 else values
    return np.clip(values, lowest if low is None else low, highest).astype(np.min_scalar_type(lowest))


def _scales(draw: Draw) -> Array:
    carries = (1 - 2.0 ** -draw.rng.integers(28, 36, _VALUES)) * 2.0 ** draw.rng.integers(-35, 8, _VALUES)
    ties = (draw.rng.integers(2**30, 2**31, _VALUES) + 0.5) * 2.0 ** draw.rng.integers(-45, -28, _VALUES)
    return draw.mixed((_VALUES,), (draw.log_uniform(-36, 8, _VALUES), carries, ties, 0.0), (0.5, 0.2, 0.29, 0.01))


def _case(draw: Draw) -> Positional:
    """The arguments that have no default: arrays for the signals, and one number for each of the others."""
    name, turn = draw.spec.name, draw.turn
    required = [
        key for key, parameter in draw.spec.signature.parameters.items() if parameter.default is parameter.empty
    ]
    bits = integer(draw.options.get("bits", 16 if name.startswith("table") else 32), "bits", 2, 48)
    lows = {"reciprocal": 1, "inverse_sqrt_multiplier": 0, "reduce_multiplier": 0}
    words = partial(_words, draw, bits, lows.get(name), 0 if name.startswith("exp") else None)
    makers: dict[str, Callable[[], Any]] = {
        "exponent": lambda: turn % bits,
        "integer_bits": lambda: turn % (1 + max(min(6 if bits <= 16 else 12, bits - 4), 0)),
        "bits": lambda: (8, 16, 12, 24)[turn % 4],
        "scale": lambda: 2.0 ** (-11 - turn % 4) if turn % 8 < 4 else float(np.float32(draw.log_uniform(-15, -9))),
    }
    makers |= {"scale": partial(_scales, draw)} if required[0] == "scale" else {}
    makers |= {"x": partial(_words, draw, max(32, min(bits + 8, 48)))} if "bits" in required and bits != 32 else {}
    return tuple(makers.get(key, words)() for key in required)


def _described(name: str) -> OperatorSpec:
    twin = vars(reference)[name]
    describe = partial(OperatorSpec, name=name, function=twin, signals=_signals(twin), output_qparams=None)
    if twin is reference.multiply_by_quantized_multiplier:
        return describe(plan=_multiplication, cases=multiply_case)
    return describe(plan=_planner(twin), cases=_case)


PRIMITIVES = {name: _described(name) for name in vars(reference)["__all__"]}


def spec_for(op: Callable[..., Any]) -> OperatorSpec:
    """An operator's own description, or that of a primitive of `fixedpoint` or its twin."""
    twins = (spec for name, spec in PRIMITIVES.items() if op is spec.function or op is vars(fixedpoint)[name])
    return next(twins, None) or spec_of(op)
