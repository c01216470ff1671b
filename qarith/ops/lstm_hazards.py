"""Where a runtime's LSTM departs from its layer. These need no plan, so they cover refused layers too."""

from collections.abc import Callable, Iterator, Sequence
from math import log2, sqrt
from typing import Any

import numpy as np

from qarith._support.arguments import type_range
from qarith.errors import QarithError
from qarith.layers import LSTM, LSTMQuantization
from qarith.ops.spec import Arguments, Finding
from qarith.plans.basic_lstm import BASIC_SIGNAL
from qarith.plans.lstm import lstm_record
from qarith.plans.rescale import power_of_two_exponent
from qarith.runtimes.record import Runtime
from qarith.tensor import QTensor

# A finding, and whether it concerns the runtime that has a given LSTM record.
Findings = Iterator[tuple[Finding, Callable[[Any], object]]]
_GATE_RANGE = 8


def _always(record: Any) -> bool:
    return True


def _cell(layer: LSTM, signals: LSTMQuantization) -> Findings:
    scale, exponent = float(signals.cell.scale), power_of_two_exponent(signals.cell.scale)
    advice = f"Use a power of two from 2**-15 to 2**-9, such as 2**{min(max(round(log2(scale)), -15), -9)}."
    if exponent is None:
        problem = f"The cell scale {scale:g} is no power of two: "
        yield Finding("cell_scale", problem + "the output is a constant.", advice), lambda r: r.cell_products == "shift"
        taken = f"the tanh of the cell takes it for 2**{round(log2(scale))}."
        yield Finding("cell_scale", problem + taken, advice), lambda r: r.cell_products != "shift"
    elif not -15 <= exponent <= -9:
        problem = f"At a cell scale of 2**{exponent} the tanh of the cell is skipped, and the output is nonsense."
        yield Finding("cell_scale", problem, advice), lambda r: r.activations == "polynomial"
    if layer.cell_clip and layer.cell_clip < scale:
        problem, advice = f"The cell clip {layer.cell_clip:g} is below one step: ", "Raise it, or set it to 0."
        yield Finding("cell_clip", problem + "the cell is always 0.", advice), lambda r: r.clips_below_one_step
        yield Finding("cell_clip", problem + "nothing is clipped.", advice), lambda r: not r.clips_below_one_step
    if signals.cell.zero_point:
        yield Finding("zero_point_ignored", "The cell's zero point is never read.", "Set it to 0."), _always


def _layer_norm(layer: LSTM, signals: LSTMQuantization) -> Findings:
    if layer.forget_gate.layer_norm is not None and (remainder := 2**20 % layer.cells):
        problem = (
            f"Layer norm over {layer.cells} cells divides by 2**20 // {layer.cells}, which makes the variance too "
            f"small: by 1% where a row's mean is {sqrt(2**20 / remainder) / 10:.0f} times its deviation, and to "
            f"nothing at {sqrt(2**20 / remainder):.0f} times."
        )
        below = 1 << (layer.cells.bit_length() - 1)
        advice = f"Use a power of two of cells, {below} or {2 * below}, or keep the gates' sums centred on zero."
        yield Finding("layer_norm_width", problem, advice), _always


def _hidden(layer: LSTM, signals: LSTMQuantization) -> Findings:
    state, hidden = signals.output, signals.hidden or signals.output
    if layer.projection is None and hidden != state:
        problem = f"The hidden value is written as {hidden}, but read back as {state}."
        advice = "Give the fifth intermediate the state's scale and zero point."
        yield Finding("hidden_quantization", problem, advice), lambda r: r.reads_hidden_quantization
    # A zero point of 0 or -1 is the middle of int8, and its mirror image is the same range but for the rails.
    if layer.projection is not None and abs(hidden.zero_point) > 1:
        problem = f"Before the projection, the hidden zero point {hidden.zero_point} acts with the opposite sign."
        advice = "Quantize the fifth intermediate symmetrically, with a zero point of 0."
        yield Finding("hidden_zero_point", problem, advice), lambda r: r.negates_hidden_zero_point
    if signals.output_tensor is not None:
        problem = f"The output holds the codes of the state, {state}, but is declared as {signals.output_tensor}."
        yield Finding("output_quantization", problem, "Give both the same scale and zero point."), _always
    if layer.dtype == np.int16 and state.zero_point:
        problem = f"The state starts at raw 0, not at its zero point {state.zero_point}."
        yield Finding("initial_state", problem, "Give the int16 state a zero point of 0."), _always


def _projection(layer: LSTM, signals: LSTMQuantization) -> Findings:
    if layer.projection is not None and layer.projection.clip:
        clip, scale = layer.projection.clip, float((signals.output_tensor or signals.output).scale)
        if clip < scale:
            problem = f"The projection clip {clip:g} is below one step, so nothing is clipped."
            yield Finding("projection_clip", problem, "Raise it, or set it to 0."), _always
        elif abs(zero_point := signals.output.zero_point) > 1 and clip / scale < 127:
            problem = f"The projection clip bounds the stored code, so it is off centre by the zero point {zero_point}."
            yield Finding("projection_clip", problem, "Give the state a zero point of 0, or drop the clip."), _always
    if layer.forget_gate.peephole is not None and layer.outputs < layer.cells:
        problem = (
            f"The peephole covers {layer.outputs} of the {layer.cells} cells, as many as there are outputs, and in a "
            "time-major batch pairs them with the wrong weights."
        )
        advice = "Drop the peephole, or project to as many outputs as cells."
        yield Finding("peephole_width", problem, advice), lambda r: r.peephole_width == "outputs"


def _weights(layer: LSTM, signals: LSTMQuantization) -> Findings:
    gates = layer.gates.values()
    if any(weights.qparams.zero_point for gate in gates for weights in (gate.input_weights, gate.recurrent_weights)):
        finding = Finding("zero_point_ignored", "The weights' zero points are never read.", "Quantize symmetrically.")
        yield finding, lambda r: not r.subtracts_weight_zero_points
    for name, gate in layer.gates.items():
        norm = gate.layer_norm
        due = norm.qparams.scale / 1024 if norm is not None else signals.input.scale * gate.input_weights.qparams.scale
        if isinstance(gate.bias, QTensor) and not np.allclose(gate.bias.qparams.scale, due, rtol=0.01, atol=0):
            problem = f"The scale of the bias of {name} is never read: it is taken to be {due:g}."
            yield Finding("bias_scale", problem, "Quantize the bias at that scale."), _always


def _recurrent_terms(layer: LSTM, signals: LSTMQuantization) -> Findings:
    """Any trained layer could pass the range with a state chosen to that end, so this asks for a typical state."""
    low, high = (float(signals.output.scale) * (rail - signals.output.zero_point) for rail in type_range(layer.dtype))
    rows = np.concatenate([gate.recurrent_weights.dequantize() for gate in layer.gates.values()])
    typical = float(np.median(np.linalg.norm(rows, axis=1))) * (high - low) / sqrt(12)
    if 3 * typical > _GATE_RANGE:
        problem = (
            f"The recurrent term of a gate is typically {typical:.2g} in size, and is cut at {_GATE_RANGE} before the "
            "input term can offset it."
        )
        advice = "Train with smaller recurrent weights, for instance by weight decay."
        yield Finding("recurrent_saturation", problem, advice), lambda r: r.saturates_recurrent_term


def _state(layer: LSTM, signals: LSTMQuantization) -> Findings:
    problem = "Every invocation starts from a cell of 0 and no recurrent term: the state of the last one is forgotten."
    advice = (
        "If the model streams, give it a whole sequence in each invocation, or build TFLM's reference LSTM kernel in "
        "place of CMSIS-NN's."
    )
    yield Finding("state_forgotten", problem, advice), lambda r: not r.keeps_state


def _basic(signals: LSTMQuantization) -> Findings:
    if not signals.input == signals.output == BASIC_SIGNAL:
        problem = f"The basic kernel takes its input and its state for {BASIC_SIGNAL}, whatever the file declares."
        yield Finding("basic_quantization", problem, "Quantize both in that way."), _always


def _options(layer: LSTM) -> Findings:
    consequences = {"ignored": "is ignored", "cell_gate_only": "leaves the cell gate with none and the cell with tanh"}
    consequences["cell_gate_logistic"] = "leaves the cell gate with the logistic function and the cell with tanh"
    if layer.activation == "none":
        consequences["honoured"] = "reads stale memory"
    for option, consequence in consequences.items() if layer.activation != "tanh" else ():
        finding = Finding("activation_option", f"The activation {layer.activation} {consequence}.", "Use tanh.")
        yield finding, lambda r, option=option: r.activation_option == option  # type: ignore[misc]
    if layer.outputs > layer.cells and (layer.quantization is None or layer.forget_gate.peephole is not None):
        problem = f"With {layer.outputs} outputs from {layer.cells} cells, the kernel runs past its buffers."
        yield Finding("buffer_overrun", problem, "Project to no more outputs than there are cells."), _always


def _findings(layer: LSTM) -> Findings:
    signals = layer.quantization
    if signals is not None and layer.dtype == np.uint8:
        yield from _basic(signals)
        return
    yield from _options(layer)
    if signals is not None:
        for check in (_state, _cell, _layer_norm, _hidden, _projection, _weights, _recurrent_terms):
            yield from check(layer, signals)


def lstm_hazards(arguments: Arguments, runtime: Runtime) -> Sequence[Finding]:
    try:
        record = lstm_record(arguments["layer"], runtime)
    except QarithError:  # The runtime's refusal is reported on its own.
        return []
    return [finding for finding, concerns in _findings(arguments["layer"]) if concerns(record)]
