"""How far the integer layer norm is from the ideal one, by the width and the mean of a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith import ops, runtimes
from qarith._support.arguments import Array, integers_within, real, reals
from qarith.errors import DomainError
from qarith.explore.measures import rms
from qarith.report import Axis, Document, Lines, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams

_VALUES_A_CELL = 2**15
_CODES, _WEIGHT = QParams(1, 0, "int16"), QParams(2.0**-14, 0, "int16")


@dataclass(frozen=True, eq=False, repr=False)
class LayerNormErrors(Showable):
    """The integer layer norm against the ideal one.

    widths, means, deviation: the rows that were tried.
    runtime: whose arithmetic was run.
    rms_error, max_error: arrays [widths, means] in output steps, of which 4096 make 1.0.
    """

    runtime: str
    deviation: float
    widths: Array
    means: Array
    rms_error: Array
    max_error: Array

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    def document(self) -> Document:
        rows = [
            [width, *(f"{typical:.1f} / {worst:.0f}" for typical, worst in zip(*errors, strict=True))]
            for width, *errors in zip(self.widths, self.rms_error, self.max_error, strict=True)
        ]
        series = {f"width {width}": errors for width, errors in zip(self.widths, self.rms_error, strict=True)}
        blocks = (
            Text(f"Gaussian rows of deviation {self.deviation:g}. Error in output steps (4096 make 1.0), rms / worst."),
            Table("", ("width", *(f"mean {mean:g}" for mean in self.means)), rows),
            Lines("Error by mean", Axis("mean of a row", self.means), series, "rms error (steps)", log_y=True),
        )
        return Document(f"Layer norm on {self.runtime} against the ideal", blocks)


def _errors(width: int, mean: float, deviation: float, runtime: RuntimeLike) -> tuple[Array, float]:
    shape = (-(-_VALUES_A_CELL // width), width)
    rows = _CODES.quantize(np.random.default_rng(0).normal(mean, deviation, shape)).data
    weight = _WEIGHT.quantize(np.ones(width))
    got = ops.qlstm_layer_norm(rows, weight, np.zeros(width, np.int32), runtime=runtime, backend="reference")
    spread = rows.std(axis=1, keepdims=True)
    ideal = (rows - rows.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)
    error = got.data - ideal / float(got.qparams.scale)
    return rms(error), np.abs(error).max()


def layer_norm_errors(
    widths: ArrayLike = (20, 64, 100, 320, 1000, 1024),
    means: ArrayLike = (0, 300, 1000, 3000, 10000),
    *,
    runtime: RuntimeLike,
    deviation: float = 100,
) -> LayerNormErrors:
    """`ops.qlstm_layer_norm` with weight 1 and no bias, on seeded rows. `means` and `deviation` are in input steps."""
    record = runtimes.get(runtime)
    sizes, centres = integers_within(widths, "widths", 1, 2**20).flatten(), reals(means, "means").flatten()
    if not sizes.size or not centres.size:
        raise DomainError("widths and means must not be empty")
    if not 0 < (spread := real(deviation, "deviation")) < 2**15 or np.abs(centres).max() > 2**15:
        raise DomainError("deviation must be positive, and it and the means must fit int16")
    errors = np.array([[_errors(int(width), mean, spread, record) for mean in centres] for width in sizes])
    return LayerNormErrors(record.name, spread, sizes, centres, errors[..., 0], errors[..., 1])
