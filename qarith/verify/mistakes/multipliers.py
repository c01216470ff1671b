"""The multiplier and the shift: their conventions, their derivation, their edges, and the width of the product."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array, signed_range
from qarith.plans.binary import Mul
from qarith.plans.convolution import Convolution
from qarith.plans.integer_lstm import IntegerLstm
from qarith.plans.weighted import FullyConnected
from qarith.reference.exact import Real, away, to_float32
from qarith.reference.formulas import decompose
from qarith.verify.mistakes.entry import Edit, Mistake, Part, both
from qarith.verify.mistakes.rounding import by_stage, edited_record, scaling
from qarith.verify.scaling import Scaling, wrap32
from qarith.verify.trial import Trial

Fields = dict[str, Any]
_ORDERS: dict[str, Callable[[Any, Any, Any], Real]] = {
    "a * b / c in float32": lambda a, b, c: a * b / c,
    "a * b in float32, divided by c in float64": lambda a, b, c: a * b / np.float64(c),
    "a * b / c in float64": lambda a, b, c: np.float64(a) * b / c,
    "a / c * b in float32": lambda a, b, c: a / c * b,
    "a * (b / c) in float32": lambda a, b, c: a * (b / c),
    "a * b * (1 / c) in float32": lambda a, b, c: a * b * (1 / c),
}


def _pair(multiplier: Real, shift: Real) -> Fields:
    multiplier, shift = np.asarray(multiplier, np.int64), np.asarray(shift, np.int64)
    return {"multiplier": multiplier, "shift": shift, "scale": np.asarray(multiplier * 2.0 ** (shift - 31))}


def _scale(scale: Real) -> Fields:
    return {**_pair(*decompose(np.asarray(scale, np.float64))), "scale": np.asarray(scale, np.float64)}


def _some(old: Scaling, chosen: Real, multiplier: Real, shift: Real) -> Fields:
    """Another pair for the `chosen` channels."""
    pair = np.where(chosen, multiplier, old.multiplier), np.where(chosen, shift, old.shift)
    return _pair(*pair) if np.any(chosen) else {}


def _shifted(step: int, old: Scaling) -> Fields:
    return {"shift": old.shift + step, "scale": old.scale * 2.0**step}


def _unrounded(old: Scaling) -> tuple[Real, Real]:
    fraction, exponent = np.frexp(old.scale)
    return fraction * 2.0**31, exponent


def _truncated(old: Scaling) -> Fields:
    multiplier, shift = _unrounded(old)
    return _some(old, np.floor(multiplier) == old.multiplier - 1, np.floor(multiplier), shift)


def _uncarried(old: Scaling) -> Fields:
    multiplier, shift = _unrounded(old)
    return _some(old, away(multiplier) == 2.0**31, -(2**31), shift)


def _unflushed(old: Scaling) -> Fields:
    multiplier, shift = _unrounded(old)
    return _some(old, shift < -31, np.floor(multiplier), -(-shift % 32))


def _derived(formula: Callable[[Any, Any, Any], Real], trial: Trial) -> Trial:
    given = trial.arguments
    a, b = (given[name].qparams.scale for name in (("a", "b") if "a" in given else ("x", "weights")))
    with np.errstate(all="ignore"):
        return scaling(lambda _: _scale(formula(a, b, given["output_qparams"].scale)))(trial)


def _last(fields: Callable[[Scaling], Fields]) -> Edit:
    """Constants are wrong in the output stage, where there is one."""
    return lambda trial: scaling(fields, ("output",) * hasattr(trial.plan, "output"))(trial)


def _steps(**steps: Any) -> Edit:
    return scaling(lambda _: steps)


def _left_shifts(**steps: Any) -> Edit:
    return scaling(lambda old: steps if (old.shift > 0).any() else {})


def _multiplier(id: str, explanation: str, fields: Callable[[Scaling], Fields]) -> Mistake:
    return Mistake(id, Part.MULTIPLIER, explanation, _last(fields))


def _at_shift_zero(explanation: str, finish: Callable[[Array], Array]) -> Mistake:
    def fields(old: Scaling) -> Fields:
        return {"finish": lambda y, shift: np.where(shift >= 0, finish(y), y)} if (old.shift >= 0).any() else {}

    return Mistake("shift_zero", Part.SHIFT, f"With no right shift, {explanation}", scaling(fields))


def conventions() -> Iterator[Mistake]:
    for step, effect in ((-1, "too far right, which halves"), (1, "too far left, which doubles")):
        explanation = f"The shift is one {effect} the result"
        yield from by_stage("shift_off_by_one", Part.SHIFT, explanation, partial(_shifted, step))
        right_only = _steps(right_places=lambda shift, step=step: np.maximum(np.maximum(-shift, 0) - step, 0))
        yield Mistake("shift_off_by_one", Part.SHIFT, explanation.replace("The shift", "The last shift"), right_only)
    explanation = "The product is kept in 32 bits, where it needs 64: cast an operand before multiplying"
    yield Mistake("product_32_bits", Part.PRODUCT, explanation, _steps(multiply=lambda x, m: wrap32(x * m)))
    yield Mistake(
        "product_32_bits",
        Part.PRODUCT,
        "The product and its nudge are kept in 32 bits, where they need 64",
        _steps(multiply=lambda x, m: wrap32(x * m), high_half=lambda p: wrap32(p + 2**30) >> 31),
    )
    for nudge in (2**31, 2**30, 0):
        halved = _steps(high_half=lambda product, nudge=nudge: (product + nudge) >> 32)
        yield Mistake("doubling_missing", Part.HIGH_HALF, "The high multiply shifts by 32, not 31", halved)
    negated = _last(lambda old: _pair(old.multiplier, -old.shift))
    yield Mistake("shift_negated", Part.SHIFT, "The shift has the wrong sign: a positive one is to the left", negated)
    total = _last(lambda old: _pair(old.multiplier, old.shift - 31))
    yield Mistake(
        "shift_counted_twice", Part.SHIFT, "The result is shifted by 31 - shift after the high multiply", total
    )
    explanation = "A Q15 multiplier is used where the shifts expect Q31"
    yield _multiplier("multiplier_q15", explanation, lambda old: _pair(old.multiplier >> 16, old.shift))
    for how, whole in (("rounded", away), ("truncated", np.floor)):
        yield from _narrow_multipliers(how, whole)
    yield _multiplier(
        "per_channel_ignored",
        "Every channel uses the first channel's multiplier and shift",
        lambda old: _pair(old.multiplier.flat[0], old.shift.flat[0]) if old.shift.size > 1 else {},
    )
    yield _multiplier(
        "per_channel_ignored",
        "Every channel uses the first channel's shift",
        lambda old: _some(old, old.shift != old.shift.flat[0], old.multiplier, old.shift.flat[0]),
    )


def _narrow_multipliers(how: str, whole: Callable[[Real], Real]) -> Iterator[Mistake]:
    def sixteen_bits(old: Scaling) -> Fields:
        return _pair(whole(old.multiplier / 65536) * 65536, old.shift)

    yield _multiplier("multiplier_16_bits", f"The multiplier is {how} to 16 bits", sixteen_bits)
    explanation, held = f"The scale is {how} to k / 2^16", _last(lambda old: _scale(whole(old.scale * 65536) / 65536))
    yield Mistake("multiplier_q16", Part.MULTIPLIER, explanation, held)
    once = both(held, _steps(rule="single", vector=None))
    yield Mistake(
        "multiplier_q16", Part.MULTIPLIER, f"{explanation}, and the product is shifted once", once, with_rule="single"
    )


def derivations() -> Iterator[Mistake]:
    entry = partial(Mistake, "scale_derivation")
    rounded = scaling(lambda old: _scale(to_float32(old.scale)))
    yield entry(Part.MULTIPLIER, "The scale is rounded to float32 before it becomes a multiplier", rounded)
    for order, formula in _ORDERS.items():
        explanation = f"From the operands' scales a and b and the output's c, the scale is derived as {order}"
        yield entry(Part.MULTIPLIER, explanation, partial(_derived, formula), (FullyConnected, Convolution, Mul))
    for arithmetic in ("float32", "float64"):
        edit = partial(edited_record, lstm={"scale_arithmetic": arithmetic})
        yield entry(Part.RUNTIME, f"The scales are derived in {arithmetic}", edit, IntegerLstm)
    yield _multiplier("multiplier_truncated", "The multiplier is truncated to 31 bits, not rounded", _truncated)


_UNSIGNED = "The accumulator is multiplied as an unsigned number, so that negative ones become huge"
EDGES = [
    Mistake("product_unsigned", Part.PRODUCT, _UNSIGNED, _steps(multiply=lambda x, m: x % 2**32 * m)),
    Mistake(
        "product_unsigned",
        Part.PRODUCT,
        f"{_UNSIGNED}, and the high half is cast to int32",
        _steps(multiply=lambda x, m: x % 2**32 * m, high_half=lambda product: wrap32((product + 2**30) >> 31)),
    ),
    _multiplier("multiplier_overflow", "A multiplier that rounds up to 2^31 wraps to a negative one", _uncarried),
    _multiplier("tiny_scale_kept", "A scale below 2^-32 is not made zero, and its shift count wraps", _unflushed),
    Mistake(
        "left_shift_dropped",
        Part.SHIFT,
        "A positive shift is ignored, so that scales of 1 and more come out too small",
        scaling(lambda old: _some(old, old.shift > 0, old.multiplier, 0)),
    ),
    Mistake(
        "left_shift_late",
        Part.SHIFT,
        "A positive shift is applied after the high multiply, not before it",
        _left_shifts(shift_left=lambda x, places: x, finish=lambda y, shift: y << np.maximum(shift, 0)),
    ),
    Mistake(
        "left_shift_saturates",
        Part.SHIFT,
        "The left shift saturates where the runtimes wrap",
        _left_shifts(shift_left=lambda x, places: np.clip(x << places, *signed_range(32))),
    ),
    _at_shift_zero("the rounding term is 1, not 0", lambda y: y + 1),
    _at_shift_zero("the rounding term is 1 away from zero, not 0", lambda y: y + np.where(y < 0, -1, 1)),
    _at_shift_zero("the rounding term is 1 << -1, which is taken as 1 << 31", lambda y: wrap32(y + 2**31)),
]
