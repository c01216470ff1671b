"""The layer that an LSTM operator of a file holds."""

import numpy as np

from qarith.errors import FormatError, UnsupportedError
from qarith.layers import GATE_NAMES, LSTM, Gate, LSTMQuantization, Projection
from qarith.tensor import QParams, QTensor
from qarith.tflite.contents import Tensor
from qarith.tflite.forms.operands import Operands

LSTM_OPERATORS = ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
# For each gate, the slots of its input weights, recurrent weights, bias, peephole and layer-norm weights.
GATE_SLOTS = {
    "input_gate": (1, 5, 12, 9, 20),
    "forget_gate": (2, 6, 13, 10, 21),
    "cell_gate": (3, 7, 14, None, 22),
    "output_gate": (4, 8, 15, 11, 23),
}
PROJECTION, PROJECTION_BIAS, OUTPUT_STATE, CELL_STATE, SLOTS = 16, 17, 18, 19, 24
INTERMEDIATES = 5
# The basic kernel stacks the gates' rows in this order, and has slots of its own.
BASIC_GATE_ORDER = ("input_gate", "cell_gate", "forget_gate", "output_gate")
BASIC_OUTPUT_STATE, BASIC_WEIGHTS, BASIC_BIAS, BASIC_CELL_STATE = 1, 2, 3, 4


def bias_slot(gate: str) -> int:
    _, _, slot, _, _ = GATE_SLOTS[gate]
    return slot


def is_basic(operands: Operands) -> bool:
    return operands.operator.name == "LSTM" and operands.named_option("kernel_type", ("full", "basic")) == "basic"


def state_slots(operands: Operands) -> tuple[int, int]:
    return (BASIC_OUTPUT_STATE, BASIC_CELL_STATE) if is_basic(operands) else (OUTPUT_STATE, CELL_STATE)


def _scaled(tensor: Tensor) -> QParams:
    if tensor.qparams is None or tensor.qparams.axis is not None:
        raise FormatError(f"tensor {tensor.name!r:.60} of an integer LSTM needs one scale")
    return tensor.qparams


def _quantization(operands: Operands, has_norm: bool) -> LSTMQuantization | None:
    if operands.qparams(operands.tensor(0)) is None:
        return None
    x, state, cell = (_scaled(operands.tensor(slot)) for slot in (0, *state_slots(operands)))
    middle = [operands.tensors[index] for index in operands.operator.intermediates]
    if len(middle) == 12 and x.dtype == np.int8:
        raise UnsupportedError("the 8x8->8 LSTM, with 12 intermediates, is not supported")
    hidden = gate_scales = None
    if len(middle) == INTERMEDIATES:
        *gate_sums, product = middle
        if product.qparams:
            hidden = QParams(_scaled(product).scale, product.qparams.zero_point, x.dtype)
        if has_norm:
            gate_scales = [_scaled(tensor).scale if tensor.qparams else None for tensor in gate_sums]
    output = _scaled(operands.output)
    return LSTMQuantization(x, state, cell, hidden, gate_scales, None if output == state else output)


def _basic_layer(operands: Operands) -> LSTM:
    inputs, shape = operands.array(0).shape[-1:], operands.array(BASIC_WEIGHTS).shape
    if len(shape) != 2 or shape[0] % 4 or operands.array(BASIC_BIAS).shape != shape[:1] or not inputs:
        raise FormatError("the basic LSTM needs weights [4 * cells, inputs + cells] and a bias [4 * cells]")
    if len(operands.operator.outputs) != 4 or operands.activation != "tanh" or operands.options.get("cell_clip"):
        raise UnsupportedError("the basic LSTM needs four outputs, activation tanh and no clip")

    def piece(slot: int, *index: slice) -> object:
        data, qparams = operands.parameter(slot)[index], operands.tensor(slot).qparams
        return data if qparams is None else QTensor(data, qparams)

    cells, gates = shape[0] // 4, {}
    for block, name in enumerate(BASIC_GATE_ORDER):
        rows = slice(block * cells, (block + 1) * cells)
        input_weights = piece(BASIC_WEIGHTS, rows, slice(inputs[0]))
        recurrent_weights = piece(BASIC_WEIGHTS, rows, slice(inputs[0], None))
        gates[name] = Gate(input_weights, recurrent_weights, piece(BASIC_BIAS, rows))
    signals = _quantization(operands, has_norm=False)
    if signals is not None:  # The kernel looks at the scale of the cell that it writes, not of the one that it reads.
        cell = _scaled(operands.tensors[operands.operator.outputs[1]])
        signals = LSTMQuantization(signals.input, signals.output, cell, output_tensor=signals.output_tensor)
    return LSTM(
        gates["input_gate"], gates["forget_gate"], gates["cell_gate"], gates["output_gate"], quantization=signals
    )


def read_layer(operands: Operands) -> LSTM:
    if is_basic(operands):
        return _basic_layer(operands)
    if len(operands.operator.inputs) not in (20, SLOTS):
        raise FormatError(f"it has {len(operands.operator.inputs)} inputs, not 20 or 24")
    if operands.options.get("diagonal_recurrent_tensors"):
        raise UnsupportedError("diagonal recurrent weights are not supported")
    if operands.tensor(0).dtype == np.float32 and operands.tensor(2).dtype != np.float32:
        raise UnsupportedError("hybrid weights (integer weights with a float input) are not supported")

    def gate(name: str) -> Gate:
        return Gate(*(None if slot is None else operands.weights(slot) for slot in GATE_SLOTS[name]))

    def clip(key: str) -> float | None:
        return operands.options.get(key)

    forget, cell, output = map(gate, GATE_NAMES[1:])
    projection = None
    if operands.has(PROJECTION):
        projection = Projection(operands.weights(PROJECTION), operands.weights(PROJECTION_BIAS), clip("proj_clip"))
    signals = _quantization(operands, has_norm=forget.layer_norm is not None)
    input_gate = gate("input_gate") if operands.has(1) or operands.has(5) else None
    return LSTM(input_gate, forget, cell, output, projection, clip("cell_clip"), operands.activation, signals)
