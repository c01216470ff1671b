"""A float LSTM in unquantized float64: its output, and the range of each stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qarith._support.arguments import Array
from qarith.explore.tracing import traceable_rows, traces
from qarith.layers import LSTM
from qarith.reference.activation import REAL_FUNCTIONS
from qarith.reference.stages import Trace

# Without layer norm, each of a gate's two terms is a Q3.12 value.
GATE_LIMIT = 8
_SPOILT_ACTIVATION = 0.05


@dataclass(frozen=True, eq=False)
class IdealRun:
    """`spoilt_gates` is the share of gate values that change much if each term saturates before they are added."""

    input: Array
    output: Array
    ranges: dict[str, tuple[float, float]]
    spoilt_gates: float

    def peak(self, *stages: str) -> float:
        return max(abs(end) for stage in stages for end in self.ranges.get(stage, ()))

    def after(self, earlier: "IdealRun", share: float) -> "IdealRun":
        """With ranges that cover an earlier run too. This one had `share` of all the values."""
        both = {name: (*ends, *earlier.ranges[name]) for name, ends in self.ranges.items()}
        spoilt = share * self.spoilt_gates + (1 - share) * earlier.spoilt_gates
        return replace(self, ranges={name: (min(ends), max(ends)) for name, ends in both.items()}, spoilt_gates=spoilt)


def _count_spoilt(trace: Trace, gate: str) -> int:
    from_input, total = trace[f"{gate}.input"], trace[f"{gate}.recurrent"]
    terms = np.stack([from_input, total - from_input])
    beyond = (np.abs(terms) > GATE_LIMIT).any(axis=0)
    function = REAL_FUNCTIONS["tanh" if gate == "cell_gate" else "logistic"]
    saturated = function(terms[:, beyond].clip(-GATE_LIMIT, GATE_LIMIT).sum(axis=0))
    with np.errstate(over="ignore"):
        return int((np.abs(saturated - function(total[beyond])) > _SPOILT_ACTIVATION).sum())


def run_ideal(layer: LSTM, x: Array, held: Sequence[Array] = ()) -> IdealRun:
    """Each sequence of x [batch, time, inputs] starts from a state of zero, or from `held` as in `traces`."""
    outputs, spoilt = [], 0
    ranges = {"input": (min(float(x.min()), 0.0), max(float(x.max()), 0.0))}
    pieces = -(-len(x) // traceable_rows(x, layer))
    for batch, *state in zip(*(np.array_split(array, pieces) for array in (x, *held)), strict=True):
        for trace in traces(batch, layer, held=state):
            outputs.append(trace["output"].reshape(-1, layer.outputs))
            for name, values in trace.items():
                low, high = ranges.get(name, (0.0, 0.0))
                ranges[name] = min(low, float(values.min())), max(high, float(values.max()))
            if layer.forget_gate.layer_norm is None:
                spoilt += sum(_count_spoilt(trace, gate) for gate in layer.gates)
    # Only a batch of one sequence is cut in time, so the pieces are in order.
    output = np.concatenate(outputs).reshape(*x.shape[:2], -1)
    gate_values = len(x) * x.shape[1] * layer.cells * len(layer.gates)
    return IdealRun(x, output, ranges, spoilt / gate_values)
