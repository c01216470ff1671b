"""The catalogue. A mistake is one entry: an id, a sentence, and an edit to a trial."""

from qarith.verify.mistakes import multipliers, outputs, recurrent, rounding, sums
from qarith.verify.mistakes.entry import Mistake, Part

__all__ = ["CATALOGUE", "Mistake", "Part"]

# Where several fit, they are named in this order: the simple and common ones first.
CATALOGUE = (
    *rounding.runtimes_and_rules(),
    *rounding.roundings(),
    *outputs.zero_points(),
    *outputs.CLAMPS,
    *multipliers.conventions(),
    *recurrent.STATES,
    *recurrent.activations(),
    *multipliers.derivations(),
    *sums.LAYOUTS,
    *rounding.HIGH_HALVES,
    *sums.narrow_sums(),
    *outputs.DUMPS,
    *multipliers.EDGES,
    *recurrent.gates(),
    *recurrent.LAYER_NORMS,
)
