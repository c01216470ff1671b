"""One quantization choice of an LSTM, scored at the layer's output."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith import ops, runtimes
from qarith._support import arguments
from qarith._support.arguments import Array
from qarith._support.threads import in_shares
from qarith._support.wording import abridged, percent
from qarith.errors import DomainError
from qarith.explore.ideal_lstm import run_ideal
from qarith.explore.lstm_choices import CHOICES, Variations
from qarith.explore.lstm_quantization import integer_layer
from qarith.explore.measures import brief, in_db, in_range, real_range, rms, sqnr_db
from qarith.explore.samples import sequences, signal_type
from qarith.explore.tracing import traceable_rows, traces
from qarith.layers import LSTM, LSTMQuantization
from qarith.ops.calls import Backend
from qarith.report import Axis, Bars, Block, Document, Lines, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike

_NANOSECONDS_A_TRACED_CELL = 1000
_STAGES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Trial:
    """One value of an `LSTMSweep`.

    value: what was tried.
    quantization: the `LSTMQuantization` that it gives.
    sqnr_db, rms_error, max_error: the error at the layer's output, in decibels and in real units.
    error_over_time: the rms error at each step.
    input_sqnr_db: the error of quantizing the input alone.
    saturated, wrapped: the share of values that did so, for "input" and for each stage of a trace.
    """

    value: Any
    quantization: LSTMQuantization
    sqnr_db: float
    input_sqnr_db: float
    rms_error: float
    max_error: float
    error_over_time: Array
    saturated: dict[str, float]
    wrapped: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        measures = {name: value for name, value in vars(self).items() if name != "quantization"}
        return measures | {"error_over_time": self.error_over_time.tolist()}


@dataclass(frozen=True, eq=False, repr=False)
class LSTMSweep(Showable):
    """The error at an LSTM's output for each value of one choice. Print it for the table.

    layer, choice, runtime: the float layer, what was varied, and whose arithmetic was run.
    trials: a `Trial` for each value.
    best: the one with the least error.
    sequences: how many sequences were scored.
    traced: on how many of them, evenly spread, the stages were counted.
    """

    layer: LSTM
    choice: str
    runtime: str
    sequences: int
    traced: int
    trials: tuple[Trial, ...]

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.sqnr_db)

    @property
    def best_layer(self) -> LSTM:
        """The integer layer of the best trial."""
        return integer_layer(self.layer, self.best.quantization)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        facts = {name: getattr(self, name) for name in ("choice", "runtime", "sequences", "traced")}
        return facts | {"trials": [trial.to_dict() for trial in self.trials], "best": self.best.value}

    def _label(self, trial: Trial) -> str:
        if self.choice == "cell_scale" and (exponent := math.log2(trial.value)).is_integer():
            return f"2**{exponent:.0f}"
        return in_range(*trial.value) if isinstance(trial.value, tuple) else str(trial.value)

    def _row(self, trial: Trial) -> list[str]:
        shares = trial.saturated | {f"{stage} wraps": share for stage, share in trial.wrapped.items()}
        worst = sorted(filter(shares.get, shares), key=lambda stage: -shares[stage])
        listed = [f"{stage} {percent(shares[stage])}" for stage in worst]
        stages = abridged(listed, _STAGES_SHOWN) or "none"
        errors = brief(trial.rms_error), brief(trial.max_error)
        return [self._label(trial), in_db(trial.sqnr_db), in_db(trial.input_sqnr_db), *errors, stages]

    def _charts(self, name: str) -> list[Block]:
        scores = [trial.sqnr_db for trial in self.trials]
        errors = [trial.rms_error for trial in self.trials]
        overview: Block = Bars(f"Output error by {name}", list(map(self._label, self.trials)), errors, "rms error")
        if self.choice == "input_range":
            series = {"at the output": scores, "at the input": [trial.input_sqnr_db for trial in self.trials]}
            widths = Axis("width of the range", [np.ptp(real_range(t.quantization.input)) for t in self.trials])
            overview = Lines(f"SQNR by {name}", widths, series, "SQNR (dB)", log_x=True)
        shown = self.trials[0], self.best, self.trials[-1]
        over_time = {self._label(t) + (" (best)" if t is self.best else ""): t.error_over_time for t in shown}
        return [overview, Lines("Error over time", Axis("step"), over_time, "rms error", log_y=True)]

    def document(self) -> Document:
        name = self.choice.replace("_", " ")
        columns = name, "output SQNR", "input SQNR", "rms error", "worst error", "saturation"
        traced = f" Saturation after the input is counted on {self.traced:,}." if self.traced < self.sequences else ""
        blocks = (
            Text(f"Best {name}: {self._label(self.best)}", "good"),
            *self._charts(name),
            Text(f"{self.runtime} against float64, on {self.sequences:,} sequences.{traced}"),
            Table("", columns, list(map(self._row, self.trials)), self.trials.index(self.best)),
        )
        return Document(f"An LSTM's output by {name}", blocks)


def _scores(layer: Any, x: Array, ideal: Array, runtime: RuntimeLike, backend: Backend) -> tuple[Any, ...]:
    codes = layer.quantization.input.quantize(x)
    output = ops.lstm(codes, layer, runtime=runtime, backend=backend).output.dequantize()
    error = output - ideal
    both = sqnr_db(ideal, output), sqnr_db(x, codes.dequantize())
    return *both, float(rms(error)), float(np.abs(error).max()), rms(error, (0, 2))


def _events(layer: Any, x: Array, stride: int, runtime: RuntimeLike) -> tuple[dict[str, float], dict[str, float]]:
    qparams = layer.quantization.input
    saturated: Counter[str] = Counter()
    wrapped, sizes = saturated.copy(), saturated.copy()
    for trace in traces(qparams.quantize(x[::stride]).data, layer, runtime):
        saturated.update(trace.saturated)
        wrapped.update(trace.wrapped)
        sizes.update({stage: values.size for stage, values in trace.items()})
    shares = [{stage: counts[stage] / size for stage, size in sizes.items()} for counts in (saturated, wrapped)]
    (low, high), half_step = real_range(qparams), float(qparams.scale) / 2
    return {"input": float(np.mean((x <= low - half_step) | (x >= high + half_step))), **shares[0]}, shares[1]


def sweep_lstm(
    layer: LSTM,
    samples: ArrayLike,
    choice: str,
    values: Iterable[Any] | None = None,
    *,
    runtime: RuntimeLike,
    dtype: DTypeLike = "int8",
    backend: Backend = "cpu",
) -> LSTMSweep:
    """Quantize a float `layer` as `quantize_lstm` does, but with each of `values` for one `choice`, and score its
    output on `samples` [batch, time, inputs] against unquantized float64.

    `choice` is input_range or output_range, with values (low, high) or a bound for both ends; hidden_zero_point;
    cell_scale; or dtype. Without `values` it tries a spread about what `quantize_lstm` would take.
    """
    x, record = sequences(samples, layer), runtimes.get(runtime)
    arguments.choice(choice, "choice", CHOICES)
    ideal = run_ideal(layer, x)
    variations = Variations(layer, ideal, signal_type(dtype), record)
    values = variations.usual_values(choice) if values is None else values
    if isinstance(values, str) or not np.iterable(values) or not (values := list(values)):
        raise DomainError("values must be a list that is not empty")
    settings = [variations.with_value(choice, value) for value in values]
    stride = math.ceil(len(x) / traceable_rows(x, layer))

    def traced(start: int, stop: int) -> list[Any]:
        return [_events(integer_layer(layer, signals), x, stride, record) for _, signals in settings[start:stop]]

    # Traces first, as they meet any refusal before a kernel is compiled. The kernels share out their own work.
    cost = len(settings) * x[::stride, :, 0].size * layer.cells * _NANOSECONDS_A_TRACED_CELL
    events = [counts for share in in_shares(traced, len(settings), cost) for counts in share]
    trials = [
        Trial(value, signals, *_scores(integer_layer(layer, signals), x, ideal.output, record, backend), *counts)
        for (value, signals), counts in zip(settings, events, strict=True)
    ]
    return LSTMSweep(layer, choice, record.name, len(x), len(x[::stride]), tuple(trials))
