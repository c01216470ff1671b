"""Runs an edited trial through the reference's stages: everywhere, or cheaply at a few positions."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.plans import activation, binary, conversion, layer_norm, softmax
from qarith.plans.rescale import Requantize
from qarith.plans.weighted import Product
from qarith.reference import lstm, weighted
from qarith.reference.activation import activation16
from qarith.reference.backend import evaluate
from qarith.reference.exact import Real, wrap
from qarith.reference.stages import Stages
from qarith.verify.scaling import Scaling
from qarith.verify.trial import Trial, changed

_ELEMENTWISE = (Requantize, binary.Add, binary.Mul, conversion.Convert, activation.FixedPointActivation8)
_ROWWISE = (layer_norm.LayerNorm, softmax.FixedPointSoftmax, softmax.TableSoftmax, softmax.Float32Softmax)


def original(formula: Any) -> Any:
    """A replaceable formula as the reference has it."""
    return formula.__wrapped__


@lru_cache(maxsize=32)
def _activation_table(plan: activation.Activation16) -> Real:
    return original(activation16)(Stages(), plan, np.arange(-32768.0, 32768))


class _Departed(Exception):
    """An LSTM has left the user's values, so that its later steps need not run."""


class Replay(Stages):
    """One run. With `at`, the arrays hold only those flat positions of the output."""

    def __init__(self, trial: Trial, at: Array | None = None, recording: bool = False) -> None:
        own: dict[str, Any] = {
            "rescale": Replay._rescale,
            "activation16": Replay._activate,
            "over_time": Replay._over_time,
        }
        super().__init__({**own, **trial.replacements, "accumulate": Replay._accumulate}, recording)
        self.trial, self.at = trial, at
        # For an LSTM: the values to stay with, NaN where they are unknown.
        self.wanted: Real = None

    def run(self) -> Real:
        inputs = self.trial.inputs
        if self.at is not None and isinstance(self.trial.plan, _ELEMENTWISE):
            inputs = tuple(map(self._pick, inputs))
        result = evaluate(self, self.trial.plan, *inputs)
        return np.ravel(result[0] if isinstance(result, tuple) else result)

    def saturate(self, values: Real, bits: int) -> Real:
        return self.replacements.get("saturate", Stages.saturate)(self, values, bits)

    def _pick(self, values: Array) -> Array:
        if self.at is None or not values.ndim:
            return values
        if self.trial.shape[-values.ndim :] == values.shape:
            return values.reshape(-1)[self.at % values.size]
        return np.broadcast_to(values, self.trial.shape).flat[self.at]

    def _rescale(self, acc: Real, plan: Scaling) -> Real:
        last = self.trial.output_stage
        note = self.keep if last and plan is last.rescale and not plan.vector else lambda name, values: values
        values = plan.apply(plan.rule, acc, self._pick, note)
        if plan.vector is None:
            return values
        position = np.arange(np.size(acc)).reshape(np.shape(acc)) if self.at is None else self.at
        in_body = position % plan.vector.run < plan.vector.length
        return np.where(in_body, plan.apply(plan.vector.rule, acc, self._pick, note), values)

    def _accumulate(self, x: Real, product: Product, depthwise: bool) -> Real:
        if self.at is not None:
            rows, units = np.divmod(self.at, len(product.weights))
            x = x[np.unravel_index(self.at if depthwise else rows, x.shape[:-1])] if x.ndim > 1 else x
            product, depthwise = changed(product, weights=product.weights[units], bias=product.bias[units]), True
            x = np.broadcast_to(x, product.weights.shape)
        return self.trial.replacements.get("accumulate", original(weighted.accumulate))(self, x, product, depthwise)

    def _activate(self, plan: activation.Activation16, x: Real) -> Real:
        return _activation_table(plan)[wrap(x, 16).astype(np.intp) + 32768]

    def _over_time(self, step: lstm.Step, time_major: bool, x: Real, output: Real, cell: Real) -> tuple[Real, ...]:
        axis, dumped = 0 if time_major else 1, self.trial.dumped or (lambda values: values)
        outputs, now = np.full((*x.shape[:2], output.shape[1]), np.nan), iter(range(x.shape[axis]))
        carry = self.trial.replacements.get("state", lambda new, first: new)

        def watched(x_now: Real, *state: Real) -> tuple[Real, Real]:
            index = (slice(None),) * axis + (next(now),)
            state = step(x_now, *carry(state, (output, cell)))
            outputs[index] = state[0]
            if self.wanted is not None:
                wanted = self.wanted.reshape(outputs.shape)[index]
                if (self.trial.differ(dumped(state[0]), wanted) & ~np.isnan(wanted)).any():
                    raise _Departed
            return state

        try:
            return original(lstm.over_time)(self, watched, time_major, x, output, cell)
        except _Departed:
            return outputs, output, cell


def source_positions(trial: Trial, at: Array) -> Array:
    """Where in the operator's own layout the values at `at` come from."""
    if trial.axes is None:
        return at
    index = np.unravel_index(at, [trial.shape[axis] for axis in trial.axes])
    return np.asarray(np.ravel_multi_index([index[axis] for axis in np.argsort(trial.axes)], trial.shape))


def _at_rows(trial: Trial, at: Array) -> Real:
    width = trial.shape[-1]
    rows, inverse = np.unique(at // width, return_inverse=True)
    values = Replay(changed(trial, inputs=(trial.inputs[0].reshape(-1, width)[rows],))).run()
    return values[inverse * width + at % width]


def _at_sums(trial: Trial, at: Array, sums: dict[Any, Any]) -> Real:
    """Most mistakes come after the sums of products, so those are worked out once for all that share them."""
    plan, front = trial.plan, [trial.replacements.get(name) for name in ("windows", "accumulate")]
    key = plan.product, getattr(plan, "window", None), id(trial.inputs), *front, at.tobytes()
    if key not in sums:
        replay = Replay(changed(trial, replacements={**trial.replacements, "acc": lambda _, acc: acc}), at, True)
        replay.run()
        sums[key] = trial.inputs, replay.trace(integers=False)["acc"]
    return evaluate(Replay(trial, at), plan.output, sums[key][1])


def is_sampled(trial: Trial) -> bool:
    """Whether single positions can be worked out on their own."""
    return isinstance(trial.plan, _ELEMENTWISE) or hasattr(trial.plan, "product")


def predict(trial: Trial, at: Array | None = None, got: Real = None, sums: dict[Any, Any] | None = None) -> Real:
    """The flat values that the trial dumps, at `at` or everywhere.

    Given the flat values that the user `got`, an LSTM stops after the first step that departs, and gives NaN from
    there on. `sums` keeps accumulators from one call to the next.
    """
    source = source_positions(trial, np.arange(prod(trial.shape)) if at is None else at)
    with np.errstate(all="ignore"):
        if at is not None and hasattr(trial.plan, "product"):
            values = _at_sums(trial, source, {} if sums is None else sums)
        elif at is not None and isinstance(trial.plan, _ROWWISE):
            values = _at_rows(trial, source)
        elif at is not None and is_sampled(trial):
            values = np.broadcast_to(Replay(trial, source).run(), at.shape)
        else:
            replay = Replay(trial)
            if got is not None and trial.is_recurrent:
                replay.wanted = np.full(prod(trial.shape), np.nan)
                replay.wanted[source_positions(trial, np.arange(got.size))] = got
            values = replay.run()[source]
        return trial.dumped(values) if trial.dumped else values
