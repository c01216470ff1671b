"""Where a runtime's LSTM departs from what the file describes."""

from collections.abc import Sequence

from qarith.errors import QarithError
from qarith.ops import lstm_hazards as of_layer
from qarith.ops.spec import Finding
from qarith.plans.lstm import lstm_record
from qarith.runtimes.record import Runtime
from qarith.tflite.lstm_reading import is_basic, read_layer, state_slots
from qarith.tflite.operands import Operands, ValueNotYetKnown


def lstm_hazards(operands: Operands, runtime: Runtime) -> Sequence[Finding]:
    if len(operands.operator.intermediates) == 12 and runtime.operators.get("lstm", {}).get("int8"):
        problem = "The 8x8->8 kernel takes the wrong constants for the output gate, which loses its recurrent term."
        finding = Finding("output_gate_constants", problem, "Convert with 16-bit gates, which has five intermediates.")
        return [finding] * runtime.operators["lstm"]["int8"].variants
    try:
        layer = read_layer(operands)
        lstm_record(layer, runtime)
    except (QarithError, ValueNotYetKnown):  # The runtime's refusal is reported on its own.
        return []
    found = list(of_layer.lstm_hazards({"layer": layer}, runtime))
    if layer.dtype == "uint8" and operands.tensor(state_slots(operands)[0]).variable:
        problem = "The uint8 state starts at raw 0, which stands for -1."
        found.append(Finding("initial_state", problem, "Set the state to 128 after each reset."))
    if not is_basic(operands) and layer.projection is None and operands.options.get("proj_clip"):
        problem = "The projection clip has no effect without a projection."
        found.append(Finding("projection_clip", problem, "Set it to 0, or clip in another operator."))
    return found
