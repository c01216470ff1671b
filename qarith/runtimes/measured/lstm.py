"""The LSTMs."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, IntegerRule, ScaleArithmetic
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows, refuses


@dataclass(frozen=True)
class FloatLstm(Arithmetic):
    # CIFG, peephole, projection and layer norm; and the one-step operator LSTM.
    variants: bool = True
    # `cell_gate_only` keeps tanh on the cell, and skips the cell gate's activation unless that is tanh.
    activation_option: Literal["honoured", "cell_gate_only"] = "honoured"


@dataclass(frozen=True)
class IntegerLstm(Arithmetic):
    variants: bool = True
    activation_option: Literal["ignored", "cell_gate_only", "cell_gate_logistic"] = "ignored"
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
    # With `outputs`, the peephole covers only as many cells as the layer has outputs.
    peephole_width: Literal["outputs", "cells"] = "outputs"
    # Before a projection, the hidden zero point has the opposite sign in both of its uses.
    negates_hidden_zero_point: bool = True
    # The projection's rule in whole vectors of the rows that are processed together.
    projection_vector_rule: Literal[IntegerRule, None] = None
    projection_lanes: int = 1
    # The layer norm's z * weight + bias is exact in every column. C leaves its overflow to the compiler.
    exact_norm_products: bool = False
    # Otherwise the input gate times the cell gate is added to the cell before any saturation.
    saturates_cell_update: bool = True
    # Otherwise every invocation starts from rest, and the state is neither read nor written.
    keeps_state: bool = True


@dataclass(frozen=True)
class WideLstm(IntegerLstm):
    """The 16x8 LSTM, whose gates have 64-bit accumulators."""

    gate_rule: Literal["reduced", "reduced_31"] = "reduced"  # type: ignore[assignment]
    # On some cores the bias and the first so many products are summed in 32 bits.
    narrow_terms: int = 0


@dataclass(frozen=True)
class BasicLstm(Arithmetic):
    """The uint8 kernel with one weight matrix."""

    gate_rule: Literal[IntegerRule, "single_shifted"] = "double_up"
    activations: Literal["polynomial", "table"] = "polynomial"
    # As in FULLY_CONNECTED.
    one_row_rule: Literal[IntegerRule, None] = None
    lowest_code_fault: Literal["eight_apart", None] = None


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
        f"litert_opt|litert_xnnpack|{EVERY_ARM}": AS_BASE,
        "tflm_cmsis_nn": {
            "int8|int16": {
                "keeps_state": False,
                "activation_option": "cell_gate_logistic",
                "scale_arithmetic": "float32_product",
                "saturates_recurrent_term": False,
                "saturates_cell_update": False,
                "clips_below_one_step": False,
                "subtracts_weight_zero_points": False,
            },
            "int16": {"gate_rule": "reduced_31", "narrow_terms": 512},
        },
        "tflm_cmsis_nn_single": {"int8|int16": {"rule": "single"}, "int8": {"gate_rule": "single"}},
        "litert_ref_arm64|litert_opt_arm64": {
            "int8": {"projection_vector_rule": "double_up", "projection_lanes": 16, "exact_norm_products": True},
            "uint8": BasicLstm("single_shifted", one_row_rule="double_up", lowest_code_fault="eight_apart"),
        },
    },
}

LIMITS = [
    refuses(
        "tflm_cmsis_nn",
        "lstm",
        "int8|int16",
        "CMSIS-NN sums the weights and biases as the model loads, so they must be constants",
        computed_weights=True,
    ),
]
