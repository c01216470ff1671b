"""What runtimes ask of a whole file, and of the tensors of any operator."""

from dataclasses import dataclass

from qarith.runtimes.arithmetic import Arithmetic
from qarith.runtimes.rows import ARM, ARM_VARIANTS, AS_BASE, Rows, declines


@dataclass(frozen=True)
class Loading(Arithmetic):
    """What a runtime asks of a whole .tflite file."""

    # Otherwise a tensor, such as a bias, may declare a quantized dimension beyond its axes.
    checks_quantized_dimension: bool = True
    # Otherwise each operator works out its output's shape, whatever the file declares.
    uses_declared_shapes: bool = False
    # Otherwise the indices of a slice, a padding or a permutation may be computed as the model runs.
    needs_constant_indices: bool = False
    # Otherwise a convolution may lack a bias, and the option quantized_bias_type may contradict one.
    checks_bias: bool = True
    # Otherwise the shapes decide it.
    reads_depth_multiplier: bool = False
    max_broadcast_rank: int = 8
    # Otherwise an empty output of several axes is taken for one whose shape is not yet known.
    accepts_empty: bool = True


ROWS: Rows = {
    "model": {
        "tflm": {
            ".tflite": Loading(
                checks_quantized_dimension=False,
                uses_declared_shapes=True,
                needs_constant_indices=True,
                checks_bias=False,
                reads_depth_multiplier=True,
                max_broadcast_rank=6,
                accepts_empty=False,
            )
        },
        "litert_ref": {".tflite": Loading()},
        f"litert_opt|litert_xnnpack|{ARM}|{ARM_VARIANTS}": AS_BASE,
    },
}

LIMITS = [
    declines("litert_xnnpack", "*", "*", "a tensor with one scale declares a quantized dimension", declared_axis=True),
]
