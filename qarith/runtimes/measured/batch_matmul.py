"""BATCH_MATMUL."""

from dataclasses import dataclass

from qarith.runtimes.arithmetic import ACCEPTED, Rescaling
from qarith.runtimes.limits import Outside
from qarith.runtimes.measured.weighted import WideRescaling
from qarith.runtimes.rows import ARM, AS_BASE, Rows, declines, refuses

MIXED = "int16 by int8"


@dataclass(frozen=True)
class Matmul(Rescaling):
    """int8 BATCH_MATMUL."""

    # On some cores, two products of -128 by -128 are added in 16 bits.
    pairs_in_16_bits: bool = False


ROWS: Rows = {
    "batch_matmul": {
        "tflm": {"int8": Matmul(), "int16": WideRescaling(), "float32": ACCEPTED},
        "litert_ref": {"int8": Matmul(), f"int16|{MIXED}": WideRescaling(), "float32": ACCEPTED},
        f"litert_opt|{ARM}": AS_BASE,
        "litert_xnnpack": {"int8": Matmul("float32", scale_arithmetic="float32"), "float32": ACCEPTED},
        "litert_xnnpack_arm64": {"int8": {"pairs_in_16_bits": True}},
        "tflm_cmsis_nn": {"int8|int16": {"scale_arithmetic": "float32_product"}, "int16": {"rule": "reduced_31"}},
    },
}

LIMITS = [
    refuses("tflm|litert_ref", "batch_matmul", "*", "an operand has more than 5 axes", rank=Outside(0, 5)),
    refuses("tflm_cmsis_nn", "batch_matmul", "*", "an operand has more than 4 axes", rank=Outside(0, 4)),
    declines("litert_xnnpack", "batch_matmul", "int8", "the right side has a zero point", right_zero_point=True),
    refuses("litert_xnnpack", "batch_matmul", "*", "the delegate fails on an empty operand", empty=True),
    refuses(
        "litert_xnnpack",
        "batch_matmul",
        "int8",
        "the delegate fails on a multiplier of 256 or more with a constant right side",
        computed_weights=False,
        large_multiplier=True,
    ),
]
