"""Another runtime, another rule, another rounding."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from qarith import runtimes
from qarith._support.domains import INTEGER_RULES
from qarith.plans.binary import Add
from qarith.plans.conversion import Quantize
from qarith.plans.integer_lstm import IntegerLstm
from qarith.plans.layer_norm import LayerNorm
from qarith.plans.pooling import Pool
from qarith.reference import exact
from qarith.verify.mistakes.entry import Edit, Mistake, Part, both, each, setting, stage, where
from qarith.verify.scaling import LAST_ROUNDING, Scaling, shift_right, to_whole
from qarith.verify.trial import Trial

_RULES = {
    "single": "The product is rounded once, with ties up, as under TFLITE_SINGLE_ROUNDING",
    "double": "The product is rounded twice, in the high multiply and then in a shift with ties away from zero",
    "double_up": "The product is rounded twice, and the shift sends ties up, as NEON's rounding shift does",
    "float32": "The scale is applied in float32, with ties to even",
    "float64": "The scale is applied in float64, with ties away from zero",
    "reduced": "The multiplier is reduced to 16 bits and the product is rounded once",
}
_MODES = {
    "half_away": "sends ties away from zero",
    "half_up": "sends ties up (add half, then floor)",
    "half_even": "sends ties to even",
    "floor": "does not round: it floors, as a bare >> does",
    "trunc": "does not round: it truncates toward zero, as a division or a cast does",
    "nudge_divided": "adds half on both signs and then truncates toward zero, as (int)(x + 0.5) does",
    "nudge_shifted": "adds half with the value's sign and then floors, where that half needs a division",
}
_WHOLE_PRODUCTS = {
    "single": "There is one shift of the 64-bit product, which",
    "float64": "The scale is applied in float64, and the conversion",
    "float32": "The scale is applied in float32, and the conversion",
}
_REAL_SUM = "The operands are added as real numbers, and the one rounding"


def scaling(fields: Callable[[Scaling], dict[str, Any]], within: tuple[str, ...] = ()) -> Edit:
    """Edit the multiplications by a scale. QUANTIZE from floats has a rounding, but none of those."""
    return where(lambda trial: not isinstance(trial.call.plan, Quantize), each(Scaling, fields, within))


def by_stage(id: str, part: Part, explanation: str, fields: Callable[[Scaling], dict[str, Any]]) -> Iterator[Mistake]:
    """ADD and the LSTM rescale several times, and a kernel may get just some of them wrong."""
    yield Mistake(id, part, explanation, scaling(fields))
    for plan, name, stages in [
        (Add, "output", "for the sum"),
        (Add, "rescales", "for the operands"),
        (IntegerLstm, "gates", "in the gates"),
        (IntegerLstm, "hidden", "for the hidden state"),
    ]:
        yield Mistake(id, part, f"{explanation}, but only {stages}", scaling(fields, (name,)), plan)


def _rule(rule: str, rounding: str | None, old: Scaling) -> dict[str, Any]:
    # That rule stands for a plain shift, which no kernel does with its multiplying routine.
    return {} if old.rule == "single_away" else {"rule": rule, "rounding": rounding, "vector": None}


def _rounding(mode: str, old: Scaling) -> dict[str, Any]:
    return {} if LAST_ROUNDING.get(old.rule) == mode and not old.vector and not old.rounding else {"rounding": mode}


def _runtime(name: str, trial: Trial) -> Trial:
    return trial if trial.arguments.get("runtime") is None else trial.called_with(runtime=name)


def edited_record(trial: Trial, **changes: Any) -> Trial:
    return trial.called_with(runtime=runtimes.get(trial.arguments["runtime"]).replace(**changes))


def _average(mode: str) -> Edit:
    return stage("average", lambda stages, total, cells: to_whole(total / cells, mode))


def _real_sum(mode: str) -> Edit:
    unrounded = scaling(partial(_rule, "exact", None), ("rescales",))
    return both(unrounded, scaling(partial(_rule, "float64", mode), ("output",)))


def _high_half(id: str, explanation: str, formula: Callable[[Any], Any]) -> Mistake:
    return Mistake(id, Part.HIGH_HALF, f"The high multiply {explanation}", scaling(lambda _: {"high_half": formula}))


def runtimes_and_rules() -> Iterator[Mistake]:
    for name in (*runtimes.catalogue.DESKTOP, "acl", "acl_ref"):
        summary = f"These are the bits of {name}: {runtimes.get(name).summary}"
        yield Mistake(f"runtime:{name}", Part.RUNTIME, summary, partial(_runtime, name))
    for rule, explanation in _RULES.items():
        yield from by_stage(f"rule:{rule}", Part.RULE, explanation, partial(_rule, rule, None))
        if rule in INTEGER_RULES:  # The record knows which of an LSTM's stages can take the rule.
            yield Mistake(f"rule:{rule}", Part.RUNTIME, explanation, partial(edited_record, rule=rule), IntegerLstm)
    yield Mistake("rule:float64", Part.RULE, f"{_REAL_SUM} sends ties away from zero", _real_sum("half_away"), Add)


def roundings() -> Iterator[Mistake]:
    for mode, effect in _MODES.items():
        entry, fields = partial(Mistake, f"rounding:{mode}"), partial(_rounding, mode)
        yield from by_stage(f"rounding:{mode}", Part.ROUNDING, f"The last shift {effect}", fields)
        yield entry(Part.ROUNDING, f"The conversion to an integer {effect}", each(Scaling, fields), Quantize)
        yield entry(Part.ROUNDING, f"The division by the number of cells {effect}", _average(mode), Pool)
        if mode in exact.ROUNDINGS:
            by_1024 = setting(LayerNorm, product_rounding=mode)
            yield entry(Part.STATISTICS, f"Layer norm's division by 1024 {effect}", by_1024)
        for rule, subject in _WHOLE_PRODUCTS.items():
            if mode != LAST_ROUNDING[rule]:
                yield entry(Part.RULE, f"{subject} {effect}", scaling(partial(_rule, rule, mode)), with_rule=rule)
        if mode != "half_away":
            yield entry(Part.RULE, f"{_REAL_SUM} {effect}", _real_sum(mode), Add, "float64")


HIGH_HALVES = [
    _high_half("high_mul_unrounded", "adds no nudge before its shift by 31", lambda product: product >> 31),
    _high_half("high_mul_unrounded", "adds no nudge before it divides by 2^31", lambda p: shift_right(p, 31, "trunc")),
    _high_half(
        "high_mul_nudge_shifted",
        "adds gemmlowp's signed nudge and then shifts, where that nudge needs a division",
        lambda product: (product + np.where(product < 0, 1 - 2**30, 2**30)) >> 31,
    ),
    _high_half(
        "high_mul_nudge_divided",
        "adds 2^30 on both signs and then divides, where that nudge needs a shift",
        lambda product: shift_right(product + 2**30, 31, "trunc"),
    ),
    _high_half("high_mul_ties_away", "sends ties away from zero, not up", lambda p: shift_right(p, 31, "half_away")),
]
