"""A function is wrong: it is computed in floats, or comes from a coarser table, from straight lines or is another."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from qarith.ops.ideal import ideal, real_arguments
from qarith.reference.activation import REAL_FUNCTIONS, TABLE_UNIT, interpolated_table, polynomial
from qarith.reference.exact import ROUNDINGS, Real, away, real, to_float32
from qarith.reference.formulas import decompose, exp, inverse_sqrt, reciprocal
from qarith.tensor import QTensor
from qarith.verify.edits.edit import Edit, Place, Survey, giving, hooking
from qarith.verify.edits.roundings import C_DIVISIONS, MODES, Mode, Quotient
from qarith.verify.replay import DUMP, Address, Replay, Step, Variant
from qarith.verify.trial import Trial

Function = Callable[[Real], Real]
_REAL: dict[str, Function] = {**REAL_FUNCTIONS, "exp": np.exp}
# Some edits of a function of one code work out all its values.
_MOST_CODES = 2**17
_WHOLE = {"half_away": "rounded", "trunc": "truncated", "floor": "floored"}


def _plan_logistic(x: Real) -> Real:
    upper = np.minimum.reduce([np.abs(x) / 4 + 0.5, np.abs(x) / 8 + 0.625, np.abs(x) / 32 + 0.84375, 1 + 0 * x])
    return np.where(x < 0, 1 - upper, upper)


_OTHERS: dict[str, dict[str, Function]] = {
    "logistic": {
        "tanh": np.tanh,
        "the hard sigmoid x / 4 + 1/2": lambda x: np.clip(x / 4 + 0.5, 0, 1),
        "the hard sigmoid x / 5 + 1/2": lambda x: np.clip(x / 5 + 0.5, 0, 1),
        "the hard sigmoid x / 6 + 1/2": lambda x: np.clip(x / 6 + 0.5, 0, 1),
        "the hard sigmoid x / 8 + 1/2": lambda x: np.clip(x / 8 + 0.5, 0, 1),
        "the straight lines of PLAN": _plan_logistic,
        "x / (1 + |x|), moved to lie between 0 and 1": lambda x: x / (1 + np.abs(x)) / 2 + 0.5,
    },
    "tanh": {
        "the logistic": _REAL["logistic"],
        "left out": lambda x: x,
        "a ReLU": lambda x: np.maximum(x, 0),
        "the logistic of 2 x": lambda x: _REAL["logistic"](2 * x),
        "2 logistic(x) - 1": lambda x: np.tanh(x / 2),
        "x - x^3 / 3": lambda x: np.clip(x, -1, 1) - np.clip(x, -1, 1) ** 3 / 3,
        "the hard tanh": lambda x: np.clip(x, -1, 1),
        "x / (1 + |x|)": lambda x: x / (1 + np.abs(x)),
        "x (27 + x^2) / (27 + 9 x^2)": lambda x: np.clip(x * (27 + x * x) / (27 + 9 * x * x), -1, 1),
    },
    "gelu": {
        "x * logistic(1.702 x)": lambda x: x * _REAL["logistic"](1.702 * x),
        "x * logistic(x)": lambda x: x * _REAL["logistic"](x),
        "the form with tanh, without its cube": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * x)),
        "x / 2 * (1 + erf(x)), without the root of 2": lambda x: _REAL["gelu"](np.sqrt(2) * x) / np.sqrt(2),
    },
    "hard_swish": {
        "x * logistic(x)": lambda x: x * _REAL["logistic"](x),
        "x * relu6(x) / 6": lambda x: x * np.clip(x, 0, 6) / 6,
        "x * (x + 3) / 6, with no clamp": lambda x: x * (x + 3) / 6,
        "the hard sigmoid alone": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    },
    "elu": {
        "exp(x) for negative x, without the - 1": lambda x: np.where(x < 0, np.exp(x), x),
        "exp(x) - 1 for either sign": np.expm1,
        "2^x - 1 for negative x": lambda x: np.where(x < 0, np.exp2(x) - 1, x),
    },
    "exp": {
        "2^x": np.exp2,
        "a bare shift": lambda x: np.exp2(np.floor(x / np.log(2))),
        "straight between the powers of two": lambda x: np.exp2(np.floor(x / np.log(2))) * (1 + x / np.log(2) % 1),
    },
}


def _in_codes(function: Function, rounding: str, short: int, scales: tuple[float, float], x: Real) -> Real:
    """1 stands for `short` codes fewer than the scale says, and no code is beyond it."""
    one = 1 / scales[1]
    return np.clip(ROUNDINGS[rounding](function(x * scales[0]) * (one - short)), -one, one - 1)


def _computed(function: Function | None, rounding: str, short: int, step: Step, name: str, x: Real, *rest: Any) -> Real:
    return _in_codes(function or _REAL[name], rounding, short, rest[0], x)


def _swapped(step: Step, name: str, x: Real, scales: tuple[float, float], method: Any, _: str, *rest: Any) -> Real:
    return step(name, x, scales, method, {"tanh": "logistic", "logistic": "tanh"}[name], *rest)


def _by_method(method: str, step: Step, name: str, x: Real, scales: tuple[float, float], *rest: Any) -> Real:
    if method == "table":
        return interpolated_table(x, name, scales[0] / TABLE_UNIT)
    return polynomial(x, name, round(15 + np.log2(scales[0])), 16)


def _tabled(entries: Any, spacing: int, between: str, step: Step, name: str, x: Real, *rest: Any) -> Real:
    """The entries lie 2**spacing apart in real terms, or the nearest to that which is a power of two of codes."""
    unit = 2.0 ** max(round(spacing - np.log2(rest[0][0])), 0)
    below = np.floor(x / unit + (0.5 if between == "nearest" else 0)) * unit
    first = entries(step, name, below + (unit / 2 if between == "middle" else 0), *rest)
    if between not in ROUNDINGS:
        return first
    return first + ROUNDINGS[between]((entries(step, name, below + unit, *rest) - first) * (x - below) / unit)


def _tables(place: Place, subject: str) -> Iterator[Edit]:
    sources: dict[str, Any] = {
        "the runtime's own values": lambda step, *operands: step(*operands),
        "rounded values": partial(_computed, None, "half_away", 0),
        "truncated values": partial(_computed, None, "trunc", 0),
        "rounded values with 1 at the highest code": partial(_computed, None, "half_away", 1),
    }
    ways = {"below": "with no interpolation", "nearest": "read at the nearest entry", "middle": "taken mid-step"}
    ways |= {rounding: f"interpolated ({rounding})" for rounding in ("floor", "half_up", "trunc")}
    for (source, entries), (between, way), spacing in product(sources.items(), ways.items(), range(-7, 2)):
        explanation = f"{subject} comes from a table of {source}, about {2.0**spacing:g} apart, {way}"
        make = place.hooked(partial(_tabled, entries, spacing, between))
        yield Edit("wrong_function", explanation, make, (place, source, between))


def _approximations(place: Place, subject: str, names: set[str]) -> Iterator[Edit]:
    if names <= {"tanh", "logistic"}:
        yield Edit("wrong_function", f"{subject} is the other of tanh and the logistic", place.hooked(_swapped))
    for text, function in _OTHERS.get(place.name, {}).items() if len(names) == 1 else ():
        for (rounding, verb), short in product(_WHOLE.items(), (0, 1)):
            make = place.hooked(partial(_computed, function, rounding, short))
            yield Edit("wrong_function", f"{subject} is {text}, {verb}", make)
    if place.is_minor and len(names) > 1:
        return
    if names <= {"tanh", "logistic"} and place.visits[0].operands[2][1] == 2.0**-15:
        for method, source in (("table", "TFLite's interpolated table"), ("polynomial", "gemmlowp's polynomials")):
            yield Edit(
                f"activation:{method}", f"{subject} comes from {source}", place.hooked(partial(_by_method, method))
            )
    for (rounding, verb), short in product(_WHOLE.items(), (0, 1)):
        explanation = (
            f"{subject} is computed in floating point{', with 1 at the highest code,' if short else ''} and {verb}"
        )
        yield Edit("activation:float", explanation, place.hooked(partial(_computed, None, rounding, short)))
    if not place.where:
        yield from _tables(place, subject)


def _exact_root(whole: Function, step: Step, x: Real) -> tuple[Real, Real]:
    return decompose(1 / np.maximum(whole(np.sqrt(x)), 1))


def _exact_reciprocal(whole: Function, step: Step, x: Real, integer_bits: int) -> tuple[Real, Real]:
    return np.minimum(whole(2.0**30 / np.frexp(x)[0]), 2**31 - 1), reciprocal(x, integer_bits)[1]


def _cut_short(survey: Survey) -> Iterator[Edit]:
    """An iteration stops early, or a series lacks a term."""
    methods: dict[str, Callable[..., Any]] = {"reciprocal": reciprocal, "inverse_root": inverse_sqrt}
    for (kind, method), steps in product(methods.items(), range(5)):
        for place in survey.places(kind):
            hook = place.hooked(lambda _, *operands, method=method, steps=steps: method(*operands, steps))
            name = kind.replace("_", " ")
            yield Edit("wrong_function", f"Newton's method for the {name} stops after step {steps}{place.where}", hook)
    ways: dict[str, dict[str, Any]] = {f"ends its series at order {order}": {"order": order} for order in (1, 2, 3)}
    for lost in range(7):
        factor = f"exp(-{2**lost / 4:g})"
        ways[f"lacks the factor {factor}"] = {"factors": [place for place in range(7) if place != lost]}
        ways[f"lacks the factors from {factor} on"] = {"factors": range(lost)}
    for place, (effect, options) in product(survey.places("approximate", name="exp"), ways.items()):
        if place.visits[0].operands[3] is exp:
            hook = place.hooked(lambda _, name, x, scales, method, *words, options=options: exp(x, *words, **options))
            yield Edit("wrong_function", f"The exp {effect}", hook)


def _by_the_root(whole: Function, mode: Mode, step: Step, deviation: Real, _: Any) -> Real:
    (variance,) = step.replay.last_taken("inverse_root")
    return mode(deviation, np.maximum(whole(np.sqrt(variance)), 1))


def _by_the_sum(places: int, mode: Mode, step: Step, _: Real) -> Real:
    exponential = step.replay.last_taken("divide", name="shift of each exponential")[1]
    terms, codes = away(exponential / 2**places) * 2**places, 2 ** (8 * step.replay.variant.trial.dtype.itemsize)
    return step(mode(terms * codes, step.replay.last_taken("reciprocal")[0] * 2**12))


def _true_divisions(survey: Survey) -> Iterator[Edit]:
    """Where the runtimes multiply by an inverse."""
    normalizing, sharing = Address("normalized", ("rescale",)), Address("rescaled", ("rescaled",), True)
    for effect, mode in (MODES[how] for how in C_DIVISIONS):
        for text, whole in (("floored", np.floor), ("rounded", away)) if normalizing in survey.sites else ():
            explanation = f"The deviation is divided by the {text} root of the variance, and that division {effect}"
            yield Edit("wrong_function", explanation, hooking([normalizing], partial(_by_the_root, whole, mode)))
        for places in (0, 12) if sharing in survey.sites and any(survey.places("reciprocal")) else ():
            explanation = f"Each exponential is divided by the sum, and that division {effect}"
            yield Edit("wrong_function", explanation, hooking([sharing], partial(_by_the_sum, places, mode)))


def _inverses(survey: Survey) -> Iterator[Edit]:
    yield from (*_cut_short(survey), *_true_divisions(survey))
    roots: dict[str, Function] = {
        "in floating point": real,
        "in float32": to_float32,
        "floored": np.floor,
        "rounded": away,
    }
    roots |= {"a power of two": lambda root: 2 ** np.floor(np.log2(root)), "left out": np.square}
    for place, (text, whole) in product(survey.places("inverse_root"), roots.items()):
        explanation = f"The square root of the variance is {text}{place.where}"
        yield Edit("wrong_function", explanation, place.hooked(partial(_exact_root, whole)))
    reciprocals: dict[str, Function] = {"a division, floored": np.floor, "a division, rounded": away}
    reciprocals |= {"a bare shift": lambda inverse: 0 * inverse + 2**31}
    for place, (text, whole) in product(survey.places("reciprocal"), reciprocals.items()):
        yield Edit("wrong_function", f"The reciprocal is {text}", place.hooked(partial(_exact_reciprocal, whole)))


def _real_result(variant: Variant, precision: str) -> Real:
    """The unquantized output, in steps of its scale."""
    spec, arguments, scale = variant.trial.spec, dict(variant.trial.arguments), variant.trial.call.qparams.scale  # type: ignore[union-attr]
    if precision == "float64":
        return ideal(spec, arguments)[0].ravel() / float(scale)
    given = real_arguments(spec, arguments)
    signals = {name: to_float32(given[name]) for name in spec.signals}
    result = to_float32(ideal(spec, given | signals)[0]).ravel()
    return to_float32(result / float(scale) if precision == "float32" else result * float(1 / scale))


def _in_floats(
    known: dict[Any, Real], precision: str, mode: str, gain: float, is_offset: bool, step: Step, _: Real
) -> Real:
    variant, cut = step.replay.variant, step.replay.cut
    if (variant.trial, precision) not in known:
        known[variant.trial, precision] = _real_result(variant, precision)
    steps = known[variant.trial, precision][cut.positions if cut else ...] * gain
    zero_point = variant.trial.call.qparams.zero_point  # type: ignore[union-attr]
    early = zero_point if is_offset else 0
    return step(
        np.clip(Quotient.of_real(steps + early).rounded(MODES[mode][1]) + zero_point - early, *variant.trial.rails)
    )


def whole_operator(survey: Survey) -> Iterator[Edit]:
    trial = survey.variant.trial
    if (
        trial.call.qparams is None
        or trial.is_part
        or len(trial.outputs) > 1
        or (trial.spec.output_qparams == "tied" and not trial.call.plan.constants())
    ):
        return
    known: dict[Any, Real] = {}
    codes = 2 ** (8 * trial.dtype.itemsize)
    gains = {
        1.0: "",
        1 - 1 / codes: f", times {codes - 1} / {codes}",
        1 - 2 / codes: f", times {codes // 2 - 1} / {codes // 2}",
    }
    precisions = {"float32": "float32", "float64": "float64", "reciprocal": "float32, with the scale's reciprocal"}
    modes = ("half_away", "half_even", "half_up", "floor", "trunc", "nudge_divided")
    for (gain, times), is_offset, (precision, text), mode in product(
        gains.items(), (False, True), precisions.items(), modes
    ):
        if gain == 1 or precision == "float64":
            when = ", after the zero point is added," if is_offset else ""
            explanation = (
                f"The operator is computed on real values in {text}{times}, and its one rounding{when} {MODES[mode][0]}"
            )
            hook = partial(_in_floats, known, precision, mode, gain, is_offset)
            yield Edit("computed_in_float" if gain == 1 else "wrong_function", explanation, hooking([DUMP], hook))


def _of_the_real_value(function: Function, rounding: str, trial: Trial) -> Real:
    x, output = trial.arguments[trial.spec.signals[0]], trial.call.qparams
    assert output is not None
    steps = function((trial.inputs[0] - x.qparams.zero_point) * float(x.qparams.scale)) / float(output.scale)
    return np.clip(ROUNDINGS[rounding](steps) + output.zero_point, *trial.rails)


def _interpolated(places: int, rounding: str, trial: Trial) -> Real:
    """Between the right outputs at every 2**places codes."""
    (x,), unit, right = trial.inputs, 2**places, Variant.of(trial)
    below, highest = np.floor(x / unit) * unit, np.iinfo(trial.call.inputs[0].dtype).max
    first, second = (
        Replay(replace(right, inputs=(np.minimum(codes, highest),))).run().reshape(x.shape)
        for codes in (below, below + unit)
    )
    return first + ROUNDINGS[rounding]((second - first) * (x - below) / unit)


def _of_one_code(trial: Trial) -> Iterator[Edit]:
    x = trial.arguments.get(trial.spec.signals[0])
    if trial.call.plan.locality != "element" or len(trial.inputs) > 1 or not isinstance(x, QTensor):
        return
    if trial.call.qparams is None or x.qparams.axis is not None or x.data.size > _MOST_CODES:
        return
    for (text, function), (rounding, verb) in product(_OTHERS.get(trial.spec.name, {}).items(), _WHOLE.items()):
        make = giving(partial(_of_the_real_value, function, rounding))
        yield Edit("wrong_function", f"The function is {text}, {verb}", make)
    for rounding, places in product(("floor", "half_up", "trunc"), range(2, 8 * x.dtype.itemsize - 1)):
        explanation = (
            f"The function comes from a table with an entry every {2**places} codes, interpolated ({rounding})"
        )
        yield Edit("wrong_function", explanation, giving(partial(_interpolated, places, rounding)), (trial, rounding))


def edits(survey: Survey) -> Iterator[Edit]:
    addresses = [address for address, visits in survey.sites.items() if visits[0].kind == "approximate"]
    names = {address.path[-1] for address in addresses}
    if len(names) > 1:
        yield from _approximations(next(survey.groups(addresses)), f"Each of {' and '.join(sorted(names))}", names)
    for place in survey.places("approximate"):
        yield from _approximations(place, f"The {place.name}{place.where}", {place.name})
    yield from (*_inverses(survey), *whole_operator(survey), *_of_one_code(survey.variant.trial))
