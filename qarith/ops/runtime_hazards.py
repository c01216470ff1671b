"""Hazards that come from a runtime's limits and faults, and not from the range of a stage."""

from collections.abc import Iterator

import numpy as np

from qarith.ops.spec import Arguments, Finding
from qarith.plans.protocol import Plan
from qarith.plans.routes import runs_as_convolution
from qarith.plans.softmax import largest_sum
from qarith.runtimes.limits import Refusal
from qarith.runtimes.record import Runtime
from qarith.tensor import QTensor


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def of_refusal(error: BaseException | None) -> Iterator[Finding]:
    """Where qarith refuses a call because the runtime would get it wrong in silence."""
    while error is not None:
        if isinstance(error, Refusal) and error.limit is not None and error.limit.advice:
            yield Finding("silent_fault", _sentence(error.limit.reason), error.limit.advice)
            return
        error = error.__cause__


def of_faults(plan: Plan) -> Iterator[Finding]:
    """Where it would do so for some inputs."""
    found = (Finding("input_fault", f"For some inputs, {fault.reason}.", fault.advice) for fault in plan.faults())
    yield from dict.fromkeys(found)


def fully_connected_hazards(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    x, weights = arguments["x"], arguments["weights"]
    record = runtime.operators.get("fully_connected", {}).get("int8")
    if record is None or not record.asserts_shapes or not isinstance(x, QTensor) or not isinstance(weights, QTensor):
        return
    if len(weights.shape) != 2:  # Every runtime refuses that.
        return
    rank, causes = len(x.shape) if arguments.get("keep_num_dims") else 2, []
    if not 2 <= rank <= 4:
        causes.append("an output of fewer than two axes or more than four")
    elif x.dtype == np.int8 and weights.qparams.scale.size == 1 and runs_as_convolution(rank, weights.shape[-1]):
        causes.append("weights with one scale, an output of over two axes and a depth that is a multiple of 4")
    if np.any(weights.qparams.zero_point):
        causes.append("a zero point on the weights")
    for cause in causes:
        advice = "Build with BUILD_TYPE=release, which has no assertions, or change the layer."
        yield Finding("assertion", f"A build with assertions, which is the default, aborts on {cause}.", advice)


def softmax_hazards(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    x, output = arguments["x"], arguments.get("output_qparams")
    if not isinstance(x, QTensor) or not x.shape:
        return
    dtype = output.dtype if output else x.dtype
    record = runtime.operators.get("softmax", {}).get(f"{x.dtype}->{dtype}")
    if record is None:
        return
    if record.method == "table" and not record.clamps_output and x.shape[-1] == 1:
        problem = "A row of one value gives -32768 in place of 32767."
        yield Finding("softmax_wrap", problem, "Remove the SOFTMAX, whose result is a constant, or use LOGISTIC.")
    if record.method == "fixed_point" and x.shape[-1] >= (limit := largest_sum(dtype)):
        problem = f"The result is undefined where a row's exponentials add up to {limit}, as in a row of equal values."
        yield Finding("softmax_sum", problem, "Take the SOFTMAX in int16 or in float, or leave it out of the model.")
