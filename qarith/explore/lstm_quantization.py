"""From a float LSTM and sample inputs to an int8 or 16x8 one."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith import ops, runtimes
from qarith._support.wording import percent
from qarith.explore.ideal_lstm import GATE_LIMIT, IdealRun, run_ideal
from qarith.explore.parameters import signal_qparams, weights_and_bias
from qarith.explore.samples import sequences, signal_type
from qarith.layers import GATE_NAMES, LSTM, Gate, LSTMQuantization, Projection
from qarith.ops.spec import spec_of
from qarith.plans.integer_lstm import GATE_EXPONENT
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams

# The cell scales that every runtime takes, and the coarsest that any does.
FINEST_CELL, COARSEST_SHARED_CELL, _COARSEST_CELL = -15, -9, 2
# Sixteen bits are more than the cell and the gates need, so some go to values that the samples did not reach.
_HEADROOM = 1.5
# Layer norm's weights multiply values with ten fraction bits, in a 32-bit sum.
_NORMALIZED = QParams(2.0**-10, 0, "int32")
_SPOILT_GATES_WORTH_A_WARNING = 0.001


def _cell_qparams(layer: LSTM, peak: float, dtype: np.dtype[Any], runtime: RuntimeLike | None) -> QParams:
    reach = min(_HEADROOM * peak, layer.cell_clip or math.inf)
    exponent = max(math.ceil(math.log2(reach)) - 15, FINEST_CELL) if reach else FINEST_CELL
    record = runtimes.get(runtime).operators.get("lstm", {}).get(dtype.name) if runtime is not None else None
    takes_any_scale = record.cell_products == "rescale" and record.activations == "table" if record else False
    # Only a runtime that takes any cell scale has 16x8.
    is_free = takes_any_scale or (dtype == np.int16 and runtime is None)
    return QParams(2.0 ** min(exponent, _COARSEST_CELL if is_free else COARSEST_SHARED_CELL), 0, "int16")


def clipped_output(layer: LSTM, low: float, high: float, dtype: np.dtype[Any]) -> QParams | None:
    """The output's parameters, if a projection clip asks for others than the usual ones."""
    if not (layer.projection and layer.projection.clip) or dtype != np.int8 or low == high:
        return None
    # LiteRT clips the stored code to trunc(clip / scale) either side of 0, whatever the zero point. So the range goes
    # on codes -127 to 127, at a scale just fine enough that float32 cannot bring that bound down to 126.
    scale = max((high - low) / 254 * (1 - 2.0**-20), float(np.finfo(np.float32).tiny))
    return QParams(scale, round(-low / scale) - 127, dtype)


def choose_signals(
    layer: LSTM, ideal: IdealRun, x: QParams, runtime: RuntimeLike | None, output: QParams | None = None
) -> LSTMQuantization:
    """Min/max parameters for all that follows an input quantized as `x`, but for an `output` that is given."""
    hidden = gate_scales = None
    if layer.projection:
        # Symmetric, because LiteRT gives this zero point the opposite sign.
        hidden = QParams.from_range(*ideal.ranges["hidden"], x.dtype, symmetric=True)
    if layer.forget_gate.layer_norm is not None:
        sums = {gate: [f"{gate}.{stage}" for stage in ("input", "recurrent", "peephole")] for gate in layer.gates}
        reaches = [_HEADROOM * ideal.peak(*sums[gate]) or GATE_LIMIT for gate in layer.gates]
        gate_scales = [QParams.from_range(0, reach, "int16", symmetric=True).scale for reach in reaches]
    ends = ideal.ranges["output"]
    output = output or clipped_output(layer, *ends, x.dtype) or signal_qparams(*ends, x.dtype)
    return LSTMQuantization(x, output, _cell_qparams(layer, ideal.peak("cell"), x.dtype, runtime), hidden, gate_scales)


def _integer_gate(name: str, gate: Gate, signals: LSTMQuantization) -> Gate:
    own_scale = signals.gate_scales[GATE_NAMES.index(name)] if signals.gate_scales else None
    scale, has_norm = own_scale or 2.0**GATE_EXPONENT, gate.layer_norm is not None
    weights, bias = weights_and_bias(gate.input_weights, None if has_norm else gate.bias, signals.input, scale)
    recurrent, _ = weights_and_bias(gate.recurrent_weights, None, signals.output, scale)
    peephole = norm = None
    if gate.peephole is not None:
        peephole, _ = weights_and_bias(gate.peephole, None, signals.cell, scale, "int16")
    if has_norm:
        norm, bias = weights_and_bias(gate.layer_norm, gate.bias, _NORMALIZED, 2.0**GATE_EXPONENT, "int16")
    return Gate(weights, recurrent, bias, peephole, norm)


def integer_layer(layer: LSTM, signals: LSTMQuantization) -> LSTM:
    """The float `layer` with weights and biases quantized to suit `signals`."""
    gates: Any = {name: _integer_gate(name, gate, signals) for name, gate in layer.gates.items()}
    projection = None
    if given := layer.projection:
        parts = weights_and_bias(given.weights, given.bias, signals.hidden or signals.output, signals.output.scale)
        projection = Projection(*parts, given.clip)
    return replace(layer, **gates, projection=projection, quantization=signals)


def warn_of_losses(layer: LSTM, ideal: IdealRun, signals: LSTMQuantization) -> None:
    """What no choice of scale can mend."""
    losses = []
    if (peak := ideal.peak("cell")) > (limit := 32768 * float(signals.cell.scale)):
        losses.append(f"the cell reaches {peak:.4g} but saturates at {limit:g}: train with a cell clip, or name tflm")
    if ideal.spoilt_gates > _SPOILT_GATES_WORTH_A_WARNING:
        losses.append(
            f"{percent(ideal.spoilt_gates)} of the gate values go wrong because the input and recurrent terms saturate "
            f"at {GATE_LIMIT} before they are added: train with smaller inputs or weights"
        )
    if layer.forget_gate.peephole is not None and layer.outputs < layer.cells:
        losses.append(f"LiteRT's integer LSTM gives a peephole to only {layer.outputs} of every {layer.cells} cells")
    for loss in losses:
        warnings.warn(loss, stacklevel=3)


def quantize_lstm(
    layer: LSTM, samples: ArrayLike, dtype: DTypeLike = "int8", runtime: RuntimeLike | None = None
) -> LSTM:
    """An integer layer whose ranges are the least and greatest that `samples` [batch, time, inputs] produce.

    `dtype` is int8, or int16 for 16x8. The parameters suit every runtime that has such a layer. What a named `runtime`
    would refuse raises UnsupportedError, and a loss that no parameters can avoid gives a warning.
    """
    x, kind = sequences(samples, layer), signal_type(dtype)
    ideal = run_ideal(layer, x)
    signals = choose_signals(layer, ideal, signal_qparams(*ideal.ranges["input"], kind), runtime)
    quantized = integer_layer(layer, signals)
    if runtime is not None:
        spec_of(ops.lstm).call(np.zeros((1, 1, layer.inputs), kind), quantized, runtime=runtime)
    warn_of_losses(layer, ideal, signals)
    return quantized
