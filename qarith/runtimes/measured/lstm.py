"""The LSTMs."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, IntegerRule, ScaleArithmetic
from qarith.runtimes.rows import AS_BASE, Rows


@dataclass(frozen=True)
class FloatLstm(Arithmetic):
    # CIFG, peephole, projection and layer norm; and the one-step operator LSTM.
    variants: bool = True
    # `cell_gate_only` keeps tanh on the cell, and skips the cell gate's activation unless that is tanh.
    activation_option: Literal["honoured", "cell_gate_only"] = "honoured"


@dataclass(frozen=True)
class IntegerLstm(Arithmetic):
    variants: bool = True
    activation_option: Literal["ignored", "cell_gate_only"] = "ignored"
    activations: Literal["polynomial", "table"] = "polynomial"
    scale_arithmetic: ScaleArithmetic = "float32"
    gate_rule: IntegerRule = "double"
    rule: IntegerRule = "double"
    peephole_vector_rule: Literal[IntegerRule, None] = None
    peephole_lanes: int = 1
    saturates_recurrent_term: bool = False
    # `shift` rounds each product once, and needs a cell scale that is a power of two from 2**-15 to 2**-9.
    cell_products: Literal["shift", "rescale"] = "shift"
    # Otherwise the hidden value is written with the state's parameters.
    reads_hidden_quantization: bool = True
    clips_below_one_step: bool = False
    subtracts_weight_zero_points: bool = False


@dataclass(frozen=True)
class WideLstm(IntegerLstm):
    """The 16x8 LSTM, whose gates have 64-bit accumulators."""

    gate_rule: Literal["reduced"] = "reduced"


@dataclass(frozen=True)
class BasicLstm(Arithmetic):
    """The uint8 kernel with one weight matrix."""

    gate_rule: IntegerRule = "double_up"
    activations: Literal["polynomial", "table"] = "polynomial"


ROWS: Rows = {
    "lstm": {
        "tflm": {
            "int8": IntegerLstm(),
            "int16": WideLstm(),
            "int8|int16": {
                "variants": False,
                "activation_option": "cell_gate_only",
                "activations": "table",
                "scale_arithmetic": "float64",
                "saturates_recurrent_term": True,
                "cell_products": "rescale",
                "reads_hidden_quantization": False,
                "clips_below_one_step": True,
                "subtracts_weight_zero_points": True,
            },
            "float32": FloatLstm(variants=False, activation_option="cell_gate_only"),
        },
        "litert_ref": {
            "int8": IntegerLstm(peephole_vector_rule="double_up", peephole_lanes=16),
            "uint8": BasicLstm(),
            "float32": FloatLstm(),
        },
        "litert_opt|litert_xnnpack": AS_BASE,
    },
}
