"""What each requantizing rule does to the exact product."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith import ops
from qarith._support.arguments import Array, integers, real
from qarith._support.domains import FLOAT_RULES, RULES, highest_shift
from qarith._support.wording import percent
from qarith.errors import DomainError
from qarith.plans.rescale import Rescale
from qarith.report import Bars, Document, Showable, Table, Text

_MOST_ACCUMULATORS = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class RoundingRules(Showable):
    """The rounding rules against the exact product. Errors are in output steps, by rule.

    scale, count: the multiplier, and how many accumulators were tried.
    bias, max_error: the mean error, and the largest.
    outward_bias: the mean error away from zero, which cancels out of `bias`.
    differ: `differ[a][b]` is the share of accumulators on which two rules disagree.
    """

    scale: float
    count: int
    bias: dict[str, float]
    outward_bias: dict[str, float]
    max_error: dict[str, float]
    differ: dict[str, dict[str, float]]

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        return dict(vars(self))

    def document(self) -> Document:
        rules, measures = list(self.bias), (self.bias, self.outward_bias, self.max_error)
        errors = [[rule, *(f"{round(measure[rule], 4) + 0:.4f}" for measure in measures)] for rule in rules]
        shares = [[rule, *map(percent, self.differ[rule].values())] for rule in rules]
        blocks = (
            Text(f"On {self.count:,} accumulators, against the exact product."),
            Table("Error in output steps", ("rule", "bias", "outward bias", "worst"), errors),
            Table("How often two rules differ", ("", *rules), shares),
            Bars("Worst error", rules, list(self.max_error.values()), "output steps"),
        )
        return Document(f"Rounding rules at scale {self.scale:g}", blocks)


def _usual_accumulators(scale: float) -> Array:
    reach = int(np.clip(128 / scale, 128, 2**31 - 1))
    if 2 * reach < _MOST_ACCUMULATORS:
        return np.arange(-reach, reach + 1, dtype=np.int32)
    # At random, because an even stride could keep in step with the ties.
    magnitudes = np.random.default_rng(0).integers(0, reach, _MOST_ACCUMULATORS // 2, np.int32)
    return np.concatenate([-magnitudes, magnitudes])


def rounding_rules(scale: float, acc: ArrayLike | None = None) -> RoundingRules:
    """Each rule of `ops.requantize` that reaches `scale`, on int32 `acc`, with no clamp.

    By default it takes every accumulator that lands within 128 steps of zero, or a seeded million of them.

    >>> result = rounding_rules(0.25)
    >>> result.max_error["double"], result.max_error["single"]
    (0.75, 0.5)
    """
    if (ratio := real(scale, "scale")) <= 0:
        raise DomainError(f"scale must be positive, but is {ratio}")
    values = _usual_accumulators(ratio) if acc is None else integers(acc, "acc", np.int32).ravel()
    if not values.size:
        raise DomainError("acc is empty")
    if ratio >= 2**31 or np.abs(exact := values * ratio).max() >= 2**31 - 1:
        raise DomainError(f"at scale {ratio:g} the results do not fit 32 bits")
    shift = Rescale.by("float64", ratio).shift
    rules = [rule for rule in RULES if rule in FLOAT_RULES or shift <= highest_shift(rule)]
    results = {rule: ops.requantize(values, ratio, dtype="int32", rule=rule, backend="reference") for rule in rules}
    errors = {rule: result - exact for rule, result in results.items()}
    return RoundingRules(
        ratio,
        values.size,
        {rule: float(error.mean()) for rule, error in errors.items()},
        {rule: float((error * np.sign(values)).mean()) for rule, error in errors.items()},
        {rule: float(np.abs(error).max()) for rule, error in errors.items()},
        {a: {b: float(np.mean(results[a] != results[b])) for b in rules} for a in rules},
    )
