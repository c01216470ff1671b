"""AVERAGE_POOL_2D and MAX_POOL_2D."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows, declines


@dataclass(frozen=True)
class Pooling(Arithmetic):
    # `close` ignores a difference of up to 1e-6 between the scales, and refuses any other.
    unequal_quantization: Literal["ignored", "close", "refused"] = "ignored"


ROWS: Rows = {
    "average_pool_2d|max_pool_2d": {
        "tflm": {"int8|int16": Pooling("close"), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int16": Pooling(), "float32": ACCEPTED},
        f"litert_opt|litert_xnnpack|{EVERY_ARM}": AS_BASE,
        "tflm_cmsis_nn_single": {"float32": None},
    },
    "max_pool_2d": {"litert_xnnpack": {"int8|uint8": Pooling("refused")}},
}

LIMITS = [declines("litert_xnnpack", "max_pool_2d", "*", "the stride exceeds the window", stride_beyond_window=True)]
