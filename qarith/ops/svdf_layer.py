"""SVDF, the streaming layer of keyword spotters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import choice, integer, integers, reals, type_range
from qarith.ops.calls import Backend, Call, remembered
from qarith.ops.cases.svdf import svdf_case
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.quantizing import Quantizing, WeightedSum
from qarith.ops.spec import Arguments, Finding, operator
from qarith.plans.rescale import FUSED_ACTIVATIONS, activation_range
from qarith.plans.svdf import count_units, plan_float_svdf, plan_svdf
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.runtimes.measured.svdf import NARROW
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor, adopt

_ACTIVATIONS = (*FUSED_ACTIVATIONS, "tanh", "sign_bit")


@dataclass(eq=False, slots=True, kw_only=True)
class _IntegerCall(Call[tuple[QTensor, QTensor]]):
    output_qparams: QParams
    state_qparams: QParams

    def run(self, backend: Backend) -> tuple[QTensor, QTensor]:
        output, state = self.step(backend)(*self.inputs)
        return adopt(output, self.output_qparams), adopt(state, self.state_qparams)


def _hazards(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    state, output, activation = arguments["state"], arguments["output_qparams"], arguments["activation"]
    weights = {name: arguments[name] for name in ("weights", "time_weights")}
    # Every runtime refuses a mixture of codes and floats.
    if output is None or not all(isinstance(tensor, QTensor) for tensor in (state, *weights.values())):
        return
    if activation not in FUSED_ACTIVATIONS or activation_range(output, activation) != type_range(output.dtype):
        problem = f"Integer SVDF does not apply its fused activation, {activation}."
        advice = (
            "For RELU, give the output a zero point of -128. Otherwise put the activation in an operator of its own."
        )
        yield Finding("activation_ignored", problem, advice)
    for name, tensor in weights.items():
        if np.any(tensor.qparams.zero_point):
            yield Finding(
                "weight_zero_point", f"The zero point of the {name} is ignored.", "Quantize them symmetrically."
            )
    record = runtime.operators.get("svdf", {}).get(NARROW if state.dtype == np.int8 else "int8")
    if record is None:
        return
    if state.qparams.zero_point != 0:
        problem = "A feature near a rail wraps as the state's zero point is added."
        if not record.uses_state_zero_point:
            problem = "The state's zero point is neither added to a feature nor taken from it."
        yield Finding("state_zero_point", problem, "Quantize the state symmetrically.")
    if not record.saturates_to_state:
        problem = "A feature beyond the range of the int8 state wraps, where other kernels saturate it."
        yield Finding("state_wraps", problem, "Use an int16 state, or a state scale that covers every feature.")


@operator(
    signals=("x", "state"),
    parameters=("weights", "time_weights", "bias"),
    bias_scale=lambda arguments: arguments["state"].qparams.scale * arguments["time_weights"].qparams.scale,
    quantizing=Quantizing(
        (WeightedSum(bias=None, state="state"), WeightedSum("time_weights", "state", dtype="int16", is_narrow=True)),
        types={"state": "int16"},
    ),
    cases=svdf_case,
    types=("int8",),
    hazards=_hazards,
)
def svdf(
    x: QTensor | ArrayLike,
    weights: QTensor | ArrayLike,
    time_weights: QTensor | ArrayLike,
    bias: QTensor | ArrayLike | None,
    state: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    rank: int = 1,
    activation: str = "relu",
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[tuple[Any, Any]]:
    """One step on x [batch, depth]. Gives the output [batch, filters // rank] and the next state.

    `weights` [filters, depth] take one feature for each filter. `state` [batch, filters * memory] holds each filter's
    latest features, the oldest first, and starts as zeros. A unit is the sum of `rank` neighbouring filters' memories
    times their `time_weights` [filters, memory], plus the bias.

    With int8 `x`, the state and `time_weights` are int16, or on TFLM both int8. The bias has the scale of their
    product. The integer kernels never apply `activation`, and LiteRT's take only relu.

    >>> one, time_weights = QTensor([[1]], QParams(1)), QTensor([[1, 10]], QParams(1, dtype="int16"))
    >>> state = QTensor([[0, 0]], time_weights.qparams)
    >>> for code in (3, 5):
    ...     y, state = svdf(QTensor([[code]], QParams(1)), one, time_weights, [0], state, QParams(1), runtime="tflm")
    >>> y.data.tolist(), state.data.tolist()
    ([[53]], [[3, 5]])
    """
    rank, activation = integer(rank, "rank", 1), choice(activation, "activation", _ACTIVATIONS)
    if not isinstance(x, QTensor):
        values, past = floats(x, "x", backend), floats(state, "state", backend)
        matrix, taps = floats(weights, "weights"), floats(time_weights, "time_weights")
        offsets = None if bias is None else reals(bias, "bias", np.float32, finite=False)
        check_float_call("svdf", output_qparams, runtime)
        units = count_units(values.shape, matrix.shape, taps.shape, offsets, past.shape, rank)
        return Call(plan_float_svdf(len(values), matrix, taps, offsets, units, activation, runtime), (values, past))
    codes, memory, output = quantized(x, "x", backend), quantized(state, "state", backend), per_tensor(output_qparams)
    first, second = quantized(weights, "weights"), quantized(time_weights, "time_weights")
    offsets, record = None if bias is None else integers(bias, "bias", np.int32), get(runtime)
    units = count_units(codes.shape, first.shape, second.shape, offsets, memory.shape, rank)
    contents = second.qparams, second.data.tobytes(), None if offsets is None else offsets.tobytes()
    key = codes.shape, codes.qparams, memory.qparams, output, contents, units, activation, record
    known = remembered(
        first, key, lambda: plan_svdf(codes, first, second, offsets, memory.qparams, output, units, activation, record)
    )
    inputs = codes.data, memory.data
    return _IntegerCall(known.plan, inputs, output, known.steps, output_qparams=output, state_qparams=memory.qparams)
