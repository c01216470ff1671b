"""Sums and products, element by element."""

from qarith._support.arguments import flag
from qarith.ops.calls import Backend, Call
from qarith.ops.cases.elementwise import add_case, mul_case
from qarith.ops.operands import per_tensor, quantized
from qarith.ops.spec import operator
from qarith.plans.binary import plan_add, plan_mul
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


@operator(signals=("a", "b"), cases=add_case)
def add(
    a: QTensor,
    b: QTensor,
    output_qparams: QParams,
    *,
    activation: str = "none",
    pot_scale_int16: bool = False,
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> Call[QTensor]:
    """a + b, broadcast. With `pot_scale_int16`, LiteRT only shifts int16 operands whose scales are powers of two."""
    output = per_tensor(output_qparams)
    plan = plan_add(
        quantized(a, "a"), quantized(b, "b"), output, activation, flag(pot_scale_int16, "pot_scale_int16"), runtime
    )
    return Call(plan, (a.data, b.data), output)


@operator(signals=("a", "b"), cases=mul_case)
def mul(
    a: QTensor,
    b: QTensor,
    output_qparams: QParams,
    *,
    activation: str = "none",
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> Call[QTensor]:
    """a * b, broadcast."""
    output = per_tensor(output_qparams)
    plan = plan_mul(quantized(a, "a"), quantized(b, "b"), output, activation, runtime)
    return Call(plan, (a.data, b.data), output)
