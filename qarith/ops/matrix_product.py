"""Products of stacks of matrices."""

from numpy.typing import ArrayLike

from qarith._support.arguments import flag
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.batch_matmul import batch_matmul_case
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.quantizing import Quantizing
from qarith.ops.spec import operator
from qarith.plans.batch_matmul import plan_batch_matmul, plan_float_batch_matmul, plan_stacks
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


@operator(
    signals=("a", "b"), quantizing=Quantizing(weight_like=("a", "b")), cases=batch_matmul_case, types=("int8", "int16")
)
def batch_matmul(
    a: QTensor | ArrayLike,
    b: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """a @ b over the last two axes, with the others broadcast. `transpose_a` and `transpose_b` swap those two first.

    Both sides may have a zero point in int8. int16 has none, sums in 64 bits, and on LiteRT may have an int8 `b`.

    >>> a, b = QTensor([[1, 2]], QParams(0.5)), QTensor([[1, -1], [2, -2]], QParams(0.5))
    >>> [batch_matmul(a, b, QParams(0.5), runtime=r).data.tolist() for r in ("tflm", "litert_xnnpack")]
    [[[3, -2]], [[2, -2]]]
    """
    transposes = flag(transpose_a, "transpose_a"), flag(transpose_b, "transpose_b")
    if not isinstance(a, QTensor):
        values = floats(a, "a", backend), floats(b, "b", backend)
        check_float_call("batch_matmul", output_qparams, runtime)
        return Call(
            plan_float_batch_matmul(plan_stacks(values[0].shape, values[1].shape, *transposes), runtime), values
        )
    left, right, output = quantized(a, "a", backend), quantized(b, "b", backend), per_tensor(output_qparams)
    stacks = plan_stacks(left.shape, right.shape, *transposes)
    return Call(
        plan_batch_matmul(stacks, left.qparams, right.qparams, output, runtime), (left.data, right.data), output
    )
