"""The LSTM and its layer norm."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, flag, instance, integer, integers
from qarith.errors import DomainError
from qarith.layers import LSTM, LSTMQuantization, LSTMState
from qarith.limits import MAX_TENSOR_ELEMENTS, check_shape
from qarith.ops.calls import Backend, Call, remembered
from qarith.ops.cases.recurrent import layer_norm_case, lstm_case
from qarith.ops.lstm_hazards import lstm_hazards
from qarith.ops.operands import quantized, raw_codes, raw_floats, within_limits
from qarith.ops.spec import CODE_TYPES, operator
from qarith.plans.basic_lstm import plan_basic_lstm
from qarith.plans.integer_lstm import plan_integer_lstm
from qarith.plans.layer_norm import OUTPUT_FRACTION_BITS, plan_layer_norm
from qarith.plans.lstm import plan_float_lstm
from qarith.plans.protocol import Plan, TensorType
from qarith.reference.stages import Trace
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QParams, QTensor, adopt, on_host

_NORMALIZED = QParams(2.0**-OUTPUT_FRACTION_BITS, 0, "int16")


def _ideal_layer_norm(x: Any, weight: Array, bias: Array, **_: Any) -> Array:
    centred = x - np.mean(x, axis=-1, keepdims=True)
    deviation = centred.std(axis=-1, keepdims=True)
    return centred / np.where(deviation > 0, deviation, 1) * weight + bias


@operator(
    parameters=("weight", "bias"),
    bias_scale=lambda arguments: arguments["weight"].qparams.scale / 1024,
    output_qparams=lambda dtype: _NORMALIZED,
    ideal=_ideal_layer_norm,
    cases=layer_norm_case,
)
def qlstm_layer_norm(
    x: QTensor | ArrayLike,
    weight: QTensor,
    bias: QTensor | ArrayLike,
    *,
    runtime: RuntimeLike,
    variance_guard: int | None = None,
    backend: Backend = "cpu",
) -> Call[QTensor]:
    """Normalize the last axis of int16 `x`, whose scale does not matter. The result has scale 2**-12.

    `weight` is int16, and `bias` is int32 at the weight's scale over 1024. `variance_guard` stands in for a variance
    below 1; its default is the LSTM's, max(1, trunc(10000 * scale)). Arm's kernels have none.

    >>> weight = QTensor([1024] * 3, QParams(2**-10, dtype="int16"))
    >>> qlstm_layer_norm([-100, 0, 100], weight, [0] * 3, runtime="tflm").data
    array([-5016,     0,  5016], dtype=int16)
    """
    if isinstance(x, QTensor) and (quantized(x, "x", backend).dtype != np.int16 or x.qparams.zero_point != 0):
        raise DomainError(f"x must be int16 with no zero point, not {x.qparams}")
    rows = within_limits(raw_codes(x.data if isinstance(x, QTensor) else x, "x", np.int16, backend), "x")
    offsets, record = integers(bias, "bias", np.int32), get(runtime)
    if rows.shape[-1:] != instance(weight, "weight", QTensor).shape:
        raise DomainError(f"weight must be a vector as long as a row of x {rows.shape}, not {weight.shape}")
    guard = None if variance_guard is None else integer(variance_guard, "variance_guard")
    key = "layer norm", offsets.shape, offsets.tobytes(), guard, record
    known = remembered(weight, key, lambda: plan_layer_norm(on_host(weight), offsets, guard, record))
    return Call(known.plan, (rows,), _NORMALIZED, known.steps)


@dataclass(frozen=True, eq=False)
class LSTMResult:
    """What `lstm` returns.

    output: every step's output, in the layout of the input.
    state: an `LSTMState` that continues the sequence.
    trace: a `Trace`, or None unless one was asked for.
    """

    output: Any
    state: LSTMState
    trace: Trace | None = None


def initial_value(shape: Shape, dtype: np.dtype[Any], qparams: QParams | None) -> Array:
    """A state after a reset. The runtimes fill int8 with its zero point, and any other type with raw zeros."""
    has_zero_point = dtype == np.int8 and qparams is not None and qparams.axis is None
    return np.full(shape, qparams.zero_point if qparams and has_zero_point else 0, dtype)


def _signal(value: Any, name: str, qparams: QParams | None, backend: Backend) -> Array:
    if isinstance(value, QTensor):
        if value.qparams != qparams:
            raise DomainError(f"{name} is quantized as {value.qparams}, but the layer takes {qparams or 'floats'}")
        value = value.data
    return raw_floats(value, name, backend) if qparams is None else raw_codes(value, name, qparams.dtype, backend)


def _starting_state(state: LSTMState | None, layer: LSTM, batch: int, backend: Backend) -> list[Array]:
    arrays = []
    for name, width in (("output", layer.outputs), ("cell", layer.cells)):
        qparams = getattr(layer.quantization, name, None)
        if state is None:
            arrays.append(initial_value((batch, width), qparams.dtype if qparams else layer.dtype, qparams))
            continue
        arrays.append(_signal(getattr(instance(state, "state", LSTMState), name), f"state.{name}", qparams, backend))
        if arrays[-1].shape != (batch, width):
            raise DomainError(f"state.{name} must have shape {(batch, width)}, not {arrays[-1].shape}")
    return arrays


def _plan(layer: LSTM, time_major: bool, batch: int, runtime: RuntimeLike | None) -> Plan:
    if layer.quantization is None:
        # The layer keeps its plan. Were that to hold the layer itself, neither would be freed at once.
        return plan_float_lstm(replace(layer), time_major, runtime)
    if layer.dtype == np.uint8:
        return plan_basic_lstm(layer, layer.quantization, time_major, batch, runtime)
    return plan_integer_lstm(layer, layer.quantization, time_major, runtime)


@dataclass(eq=False, slots=True, kw_only=True)
class _LstmCall(Call[LSTMResult]):
    """One step is run as a time-major sequence of one."""

    signals: LSTMQuantization | None
    is_one_step: bool
    is_traced: bool

    @property
    def outputs(self) -> tuple[TensorType, ...]:
        y, *states = self.plan.outputs(*self.inputs)
        return y._replace(shape=y.shape[1:]) if self.is_one_step else y, *states

    def run(self, backend: Backend) -> LSTMResult:
        y, output, cell = self.step(backend)(*self.inputs)
        if self.is_one_step:
            y = y[0]
        stages, signals = self._users_trace() if self.is_traced else None, self.signals
        if signals is None:
            return LSTMResult(y, LSTMState(output, cell), stages)
        final = LSTMState(adopt(output, signals.output), adopt(cell, signals.cell))
        return LSTMResult(adopt(y, signals.output_tensor or signals.output), final, stages)

    def _users_trace(self) -> Trace:
        stages = Call(self.plan, tuple(map(np.asarray, self.inputs))).trace()
        if self.is_one_step:
            return Trace({name: values[0] for name, values in stages.items()}, stages.saturated, stages.wrapped)
        return stages


@operator(parameters=("layer",), cases=lstm_case, types=(*CODE_TYPES, "float32"), hazards=lstm_hazards)
def lstm(
    x: QTensor | ArrayLike,
    layer: LSTM,
    *,
    runtime: RuntimeLike | None = None,
    state: LSTMState | None = None,
    time_major: bool = False,
    trace: bool = False,
    backend: Backend = "cpu",
) -> Call[LSTMResult]:
    """Run `layer` over x: one step [batch, inputs], or a sequence [batch, time, inputs] or, if `time_major`,
    [time, batch, inputs].

    An integer layer takes codes and gives QTensors, and needs a `runtime`. Without `state` it starts as the runtimes
    do after a reset: an int8 output state at its zero point, and all else at raw 0, a uint8 state too.
    """
    signals = instance(layer, "layer", LSTM).quantization
    values = _signal(x, "x", signals.input if signals else None, backend)
    if values.ndim not in (2, 3) or values.shape[-1] != layer.inputs:
        raise DomainError(f"x must have two or three axes, the last of size {layer.inputs}, not shape {values.shape}")
    one_step = values.ndim == 2
    sequence = values[None] if one_step else values
    time_major = one_step or flag(time_major, "time_major")
    steps, batch = sequence.shape[:2] if time_major else (sequence.shape[1], sequence.shape[0])
    if steps == 0:
        raise DomainError("x has no time steps")
    widest = max(layer.inputs, layer.outputs, layer.cells)
    if not 0 < batch * steps * widest <= MAX_TENSOR_ELEMENTS:  # The full check is too slow for every streamed step.
        check_shape((batch, steps, widest), "the sequence")
    inputs = sequence, *_starting_state(state, layer, batch, backend)
    record = None if runtime is None and signals is None else get(runtime)
    known = remembered(layer, (time_major, batch == 1, record), lambda: _plan(layer, time_major, batch, record))
    output = (signals.output_tensor or signals.output) if signals else None
    is_traced = flag(trace, "trace")
    return _LstmCall(
        known.plan, inputs, output, known.steps, signals=signals, is_one_step=one_step, is_traced=is_traced
    )
