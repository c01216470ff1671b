"""The quantization choices of an LSTM that a sweep can vary: the usual values of each, and what a value changes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qarith._support.arguments import integer, real, reals, type_range
from qarith.errors import DomainError
from qarith.explore.ideal_lstm import IdealRun
from qarith.explore.lstm_quantization import COARSEST_SHARED_CELL, FINEST_CELL, choose_signals
from qarith.explore.parameters import signal_qparams
from qarith.explore.samples import signal_type
from qarith.layers import LSTM, LSTMQuantization
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams

CHOICES = ("input_range", "output_range", "hidden_zero_point", "cell_scale", "dtype")
_RANGE_OCTAVES = {"input": np.arange(-14, 1) / 2, "output": np.arange(-8, 1) / 4}
_ZERO_POINT_OFFSETS = range(-64, 65, 16)


def _range(value: Any) -> tuple[float, float]:
    ends = reals(value, "a range")
    if ends.shape == ():
        ends = np.array([-ends, ends])
    if ends.shape != (2,) or ends[0] > ends[1]:
        raise DomainError(f"a range must be (low, high), or a positive number for both ends, not {value!r:.40}")
    return float(ends[0]), float(ends[1])


@dataclass(frozen=True, eq=False)
class Variations:
    """Of the parameters that `quantize_lstm` would choose."""

    layer: LSTM
    ideal: IdealRun
    dtype: np.dtype[Any]
    runtime: RuntimeLike

    def usual_signals(self) -> LSTMQuantization:
        x = signal_qparams(*self.ideal.ranges["input"], self.dtype)
        return choose_signals(self.layer, self.ideal, x, self.runtime)

    def usual_values(self, choice: str) -> list[Any]:
        signals = self.usual_signals()
        if choice == "dtype":
            return ["int8", "int16"]
        if choice == "cell_scale":
            coarsest = max(COARSEST_SHARED_CELL, round(np.log2(signals.cell.scale)))
            return [2.0**exponent for exponent in range(FINEST_CELL, coarsest + 1)]
        if choice == "hidden_zero_point":
            own = (signals.hidden or signals.output).zero_point
            return np.unique(np.clip(np.add(own, _ZERO_POINT_OFFSETS), *type_range(self.dtype))).tolist()
        stage = choice.removesuffix("_range")
        (low, high), peaks = self.ideal.ranges[stage], self.ideal.peak(stage) * 2 ** _RANGE_OCTAVES[stage]
        return list(dict.fromkeys((max(low, -peak), min(high, peak)) for peak in peaks))

    def with_value(self, choice: str, value: Any) -> tuple[Any, LSTMQuantization]:
        """The value in its plain form, and the parameters that it gives."""
        if choice == "dtype":
            return signal_type(value).name, replace(self, dtype=signal_type(value)).usual_signals()
        signals, changed = self.usual_signals(), choice.partition("_")[0]
        if choice == "cell_scale":
            value = real(value, "a cell scale")
            qparams = QParams(value, 0, "int16")
        elif choice == "hidden_zero_point":
            if self.dtype == np.int16:
                raise DomainError("16x8 has no zero points to vary")
            # Without a projection, the hidden value is the output.
            value, changed = integer(value, "a zero point"), "hidden" if signals.hidden else "output"
            qparams = QParams(getattr(signals, changed).scale, value, self.dtype)
        else:
            value = _range(value)
            qparams = signal_qparams(value[0], value[1], self.dtype)
        changes: Any = {changed: qparams}
        return value, replace(signals, **changes)
