"""The basic uint8 LSTM, as the stages of the integer LSTM with other constants."""

from typing import Any

import numpy as np

from qarith.errors import UnsupportedError
from qarith.layers import LSTM, Gate, LSTMQuantization
from qarith.plans.activation import activation_at_power_of_two
from qarith.plans.faults import Fault, PairedLowestCodes
from qarith.plans.integer_lstm import GATE_EXPONENT, GatePlan, IntegerLstm, gate_activation
from qarith.plans.lstm import lstm_record
from qarith.plans.rescale import Requantize, Rescale, power_of_two_exponent
from qarith.plans.routes import is_one_row
from qarith.plans.weighted import Product
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor

BASIC_SIGNAL, BASIC_CELL_EXPONENT = QParams(2.0**-7, 128, "uint8"), -11


def basic_bias_scale(layer: LSTM) -> float:
    """The one scale of the basic kernel's accumulator: the bias's own, if it has one."""
    weights, scales = layer.forget_gate.input_weights.qparams, set()
    for gate in layer.gates.values():
        if not gate.input_weights.qparams == gate.recurrent_weights.qparams == weights:
            raise UnsupportedError("the basic uint8 LSTM has one weight matrix, so all weights need the same QParams")
        quantized = isinstance(gate.bias, QTensor)
        scales.update(np.ravel(gate.bias.qparams.scale if quantized else weights.scale * BASIC_SIGNAL.scale).tolist())
    if len(scales) > 1:
        raise UnsupportedError("the basic uint8 LSTM has one bias vector, so all biases need the same scale")
    return scales.pop()


def _lowest_code_fault(gate: Gate) -> Fault | None:
    weights = np.concatenate([gate.input_weights.data, gate.recurrent_weights.data], axis=1)
    return PairedLowestCodes.find(weights, gate.input_weights.qparams.zero_point, BASIC_SIGNAL.zero_point)


def plan_basic_lstm(
    layer: LSTM, signals: LSTMQuantization, time_major: bool, batch: int, runtime: RuntimeLike | None
) -> IntegerLstm:
    record = lstm_record(layer, runtime)
    if power_of_two_exponent(signals.cell.scale) != BASIC_CELL_EXPONENT:
        raise UnsupportedError(f"the basic uint8 LSTM needs a cell scale of 2**-11, not {signals.cell.scale:g}")
    if layer.cell_clip or layer.activation != "tanh":
        raise UnsupportedError("the basic uint8 LSTM has no cell clip, and no activation but tanh")
    rule, has_fault = record.gate_rule, record.lowest_code_fault is not None
    if record.one_row_rule and is_one_row(batch, 4 * layer.cells, layer.inputs + layer.outputs):
        rule, has_fault = record.one_row_rule, False
    rescale = Rescale.by(rule, basic_bias_scale(layer) / 2.0**GATE_EXPONENT)

    def product(weights: QTensor, bias: Any) -> Product:
        return Product.of(weights.data, weights.qparams.zero_point, BASIC_SIGNAL.zero_point, bias, 32)

    gates = {
        name: GatePlan(
            product(gate.input_weights, gate.bias),
            rescale,
            product(gate.recurrent_weights, None),
            rescale,
            None,
            None,
            gate_activation(name, record.activations),
            _lowest_code_fault(gate) if has_fault else None,
        )
        for name, gate in layer.gates.items()
    }
    # With this multiplier the 32-bit high multiply is the kernel's 16-bit one.
    high_mul_16 = 2**16
    return IntegerLstm(
        gates,
        joint_accumulator=True,
        saturates_recurrent_term=False,
        forget_rescale=Rescale.fixed("double", high_mul_16, 0),
        update_rescale=Rescale.fixed("double", high_mul_16, -4),
        cell_range=(-32768, 32767),
        cell_activation=activation_at_power_of_two("tanh", record.activations, BASIC_CELL_EXPONENT),
        hidden=Requantize.to(BASIC_SIGNAL, Rescale.fixed("double", high_mul_16, -8)),
        projection=None,
        projection_output=None,
        time_major=time_major,
    )
