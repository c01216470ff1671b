"""The LSTM, as the sequence operator and as the one-step operator."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qarith import ops
from qarith.errors import FormatError, QarithError, UnsupportedError
from qarith.graph.structure import Binding, InnerScales, StageScale
from qarith.layers import GATE_NAMES
from qarith.layers.dequantized import gate_bias_scale, projection_bias_scale
from qarith.ops.spec import Arguments, Finding
from qarith.plans.basic_lstm import basic_bias_scale
from qarith.plans.integer_lstm import GATE_EXPONENT
from qarith.tensor import QParams
from qarith.tflite import lstm_reading
from qarith.tflite.forms.form import Form, Writing
from qarith.tflite.forms.operands import Operands
from qarith.tflite.lstm_reading import is_basic, read_layer, state_slots
from qarith.tflite.lstm_writing import add_lstm

_EIGHT_BIT_INTERMEDIATES = 12
_OUTPUT_GATE_CONSTANTS = Finding(
    "output_gate_constants",
    "The 8x8->8 kernel takes the wrong constants for the output gate, which loses its recurrent term.",
    "Convert with 16-bit gates, which has five intermediates.",
)


def _state(operands: Operands, layer: ops.LSTM) -> ops.LSTMState:
    cell_type = layer.quantization.cell.dtype if layer.quantization else layer.dtype
    wanted = {"output": (layer.outputs, layer.dtype), "cell": (layer.cells, cell_type)}
    arrays = {}
    for slot, (name, (width, dtype)) in zip(state_slots(operands), wanted.items(), strict=True):
        state = np.asarray(operands.signal(slot, f"state.{name}"))
        if state.size % width or state.dtype != dtype:
            raise FormatError(f"input {slot} must be {dtype} rows of {width}, not {state.dtype} {state.shape}")
        arrays[name] = state.reshape(-1, width)
    return ops.LSTMState(**arrays)


def _bias_scales(operands: Operands, layer: ops.LSTM, signals: ops.LSTMQuantization) -> dict[int, Any]:
    if is_basic(operands):
        return {operands.operator.input(lstm_reading.BASIC_BIAS): basic_bias_scale(layer)}
    by_slot = {lstm_reading.bias_slot(name): gate_bias_scale(gate, signals) for name, gate in layer.gates.items()}
    if layer.projection is not None and layer.projection.bias is not None:
        by_slot[lstm_reading.PROJECTION_BIAS] = projection_bias_scale(layer.projection, signals)
    return {operands.operator.input(slot): scale for slot, scale in by_slot.items()}


def _stage_scales(operands: Operands, layer: ops.LSTM, signals: ops.LSTMQuantization) -> dict[str, StageScale]:
    output, cell = map(operands.operator.input, state_slots(operands))
    middle = operands.operator.intermediates
    stages = {
        "output": StageScale(output, signals.output, is_output=True),
        "cell": StageScale(cell, signals.cell, terms=("kept cell",)),
    }
    if len(middle) == lstm_reading.INTERMEDIATES:
        stages["hidden"] = StageScale(middle[-1], signals.hidden or signals.output, is_output=not layer.projection)
        for name, index, scale in zip(GATE_NAMES, middle, signals.gate_scales or [None] * 4, strict=False):
            if name in layer.gates:  # Without layer norm, a gate's sum has one scale whatever the file says.
                qparams = QParams(scale or 2.0**GATE_EXPONENT, 0, "int16")
                terms = f"{name}.input", f"{name}.peephole"
                stages[f"{name}.recurrent"] = StageScale(index, qparams, scale is None, terms)
    return stages


class Lstm(Form):
    @property
    def rank(self) -> int:
        return 2 if self.name == "LSTM" else 3

    def traits(self, operands: Operands) -> dict[str, Any]:
        slots = (slot for slot in range(1, len(operands.operator.inputs)) if slot not in state_slots(operands))
        return {"computed_weights": not all(operands.is_constant(slot) for slot in slots if operands.has(slot))}

    def _check_way_of_writing(self, operands: Operands, layer: ops.LSTM) -> None:
        if operands.array(0).ndim != self.rank:
            raise FormatError(f"its input must have {self.rank} axes, not shape {operands.array(0).shape}")
        if is_basic(operands) != (layer.dtype == np.uint8) and layer.quantization is not None:
            raise UnsupportedError("the basic kernel is the one for uint8, and has no other integer type")
        if self.rank == 2 or len(operands.operator.inputs) != lstm_reading.SLOTS:
            detail = "as the one-step operator, or with 20 inputs"
            operands.require(detail, lambda record: layer.dtype == np.uint8 or record.variants)
        if is_basic(operands):
            return
        if layer.quantization is not None and layer.quantization.hidden is None:
            operands.require("without five intermediates", lambda record: not record.reads_hidden_quantization)
        if not all(operands.tensor(slot).variable for slot in state_slots(operands)):
            raise UnsupportedError("its two states must be variable tensors")

    def read(self, operands: Operands) -> dict[str, Any]:
        layer = read_layer(operands)
        self._check_way_of_writing(operands, layer)
        x, time_major = self.read_input(operands, 0, "x"), operands.options.get("time_major", False)
        return {"x": x, "layer": layer, "state": _state(operands, layer), "time_major": time_major}

    def bind(self, operands: Operands) -> Binding:
        binding, outputs = super().bind(operands), operands.operator.outputs
        # The basic kernel gives its new cell as a second output too. The others are scratch memory.
        return replace(binding, outputs=outputs[:1], copies={outputs[1]: "state.cell"} if is_basic(operands) else {})

    def hazards(self, operands: Operands) -> Iterator[Finding]:
        operands.spec_name, operands.input_type = "lstm", operands.tensor(0).dtype.name
        try:
            record = operands.require()
            if len(operands.operator.intermediates) == _EIGHT_BIT_INTERMEDIATES and operands.input_type == "int8":
                if record.variants:
                    yield _OUTPUT_GATE_CONSTANTS
                return
            layer = read_layer(operands)
        except QarithError:  # The runtime's refusal is reported on its own.
            return
        if layer.dtype == np.uint8 and operands.tensor(state_slots(operands)[0]).variable:
            problem = "The uint8 state starts at raw 0, which stands for -1."
            yield Finding("initial_state", problem, "Set the state to 128 after each reset.")
        if not is_basic(operands) and layer.projection is None and operands.options["proj_clip"]:
            problem = "The projection clip has no effect without a projection."
            yield Finding("projection_clip", problem, "Set it to 0, or clip in another operator.")

    def inner_scales(self, operands: Operands) -> InnerScales:
        layer = read_layer(operands)
        if (signals := layer.quantization) is None:
            return InnerScales()
        return InnerScales(_bias_scales(operands, layer, signals), _stage_scales(operands, layer, signals))

    def writes(self, arguments: Arguments) -> bool:
        return np.ndim(arguments["x"]) == self.rank

    def write(self, writing: Writing) -> list[int]:
        builder, given, prefix = writing.builder, writing.arguments, writing.names.get("layer", "lstm")
        y = add_lstm(builder, given["layer"], writing.fed["x"], bool(given["time_major"]), prefix)
        builder.tensors[y] = replace(builder.tensors[y], name=writing.outputs[0].name)
        return [y]


FORMS = (Lstm("LSTM", ops.lstm), Lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", ops.lstm))
