"""Which kind of plan each function of one code gets."""

from qarith._support.arguments import name_of, type_range
from qarith.plans.activation import FloatActivation
from qarith.plans.hard_swish import plan_hard_swish
from qarith.plans.newton import plan_inverse_root
from qarith.plans.protocol import Plan
from qarith.plans.rescale import require_one_type
from qarith.plans.sampled import plan_sampled
from qarith.plans.slopes import CLAMPS, plan_abs, plan_clamp, plan_leaky_relu
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.runtimes.measured.unary import Sampling
from qarith.tensor import QParams, QTensor


def plan_function(
    operator: str, function: FloatActivation, x: QTensor, output: QParams, runtime: RuntimeLike | None
) -> Plan:
    """The plan for codes that stands for the real `function`."""
    highest = (type_range(x.dtype)[1] - x.qparams.zero_point) * float(x.qparams.scale)
    # What ELU and SQRT convert to an integer, at most.
    steps = (highest**0.5 if operator == "sqrt" else highest) / float(output.scale)
    runtime, record = select(runtime, operator, name_of(x.dtype), rank=len(x.shape), steps=steps)
    require_one_type(operator, x.qparams, output)
    if isinstance(record, Sampling):
        return plan_sampled(function.function, x.qparams, output, record)
    if operator in CLAMPS:
        return plan_clamp(operator, x, output, record)
    if operator == "leaky_relu":
        return plan_leaky_relu(x, output, function.alpha, runtime)
    if operator == "hard_swish":
        return plan_hard_swish(x, output, record)
    return plan_abs(x, output, record) if operator == "abs" else plan_inverse_root(x, output, record)
