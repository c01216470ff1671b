"""SVDF."""

from dataclasses import dataclass, replace

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, IntegerRule, ScaleArithmetic
from qarith.runtimes.rows import ARM, AS_BASE, Rows, refuses

NARROW = "int8, int8 state"


@dataclass(frozen=True)
class Svdf(Arithmetic):
    """The types are the input's. Unless they say otherwise, the state and the time weights are int16."""

    rule: IntegerRule = "double"
    scale_arithmetic: ScaleArithmetic = "float64"
    # It is added to a feature that has already been saturated, so the sum can wrap.
    uses_state_zero_point: bool = False
    # Otherwise a feature is saturated at 16 bits, and wraps into an int8 state.
    saturates_to_state: bool = True


_CMSIS_NN = Svdf(scale_arithmetic="float32")

ROWS: Rows = {
    "svdf": {
        "tflm": {f"int8|{NARROW}": Svdf(uses_state_zero_point=True), "float32": ACCEPTED},
        "litert_ref": {"int8": Svdf(), "float32": ACCEPTED},
        f"litert_opt|litert_xnnpack|{ARM}": AS_BASE,
        "tflm_cmsis_nn": {"int8": _CMSIS_NN, NARROW: replace(_CMSIS_NN, saturates_to_state=False)},
    },
}

LIMITS = [
    refuses(
        "litert_ref",
        "svdf",
        "int8",
        "it takes an int8 state for int16, and writes beyond it",
        advice="Use an int16 state and int16 time weights.",
        int8_state=True,
    ),
    refuses("litert_ref", "svdf", "int8", "the fused activation must be RELU", relu=False),
    refuses("tflm", "svdf", "*", "it crashes without a bias", no_bias=True),
    refuses("tflm", "svdf", "*", "the bias's scale is not the state's times the time weights'", wrong_bias_scale=True),
    refuses(
        "tflm_cmsis_nn",
        "svdf",
        NARROW,
        "with zero points on both the input and the state, CMSIS-NN's Helium code parts from its plain and DSP code",
        advice="Quantize the state symmetrically, or in int16.",
        both_zero_points=True,
    ),
    refuses("tflm_cmsis_nn", "svdf", "*", "CMSIS-NN's Helium code needs constant weights", computed_weights=True),
]
