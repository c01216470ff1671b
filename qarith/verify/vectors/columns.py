"""Lays the cases of an operator end to end, as arrays that a C loop or a testbench can walk."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.ops.calls import Call
from qarith.plans.rescale import Requantize
from qarith.reference.stages import Trace
from qarith.tensor import QParams, QTensor
from qarith.verify.trial import Trial

Columns = Iterator[tuple[str, Array]]


def _word(value: Any) -> Array:
    array = np.asarray(value)
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int32)


def _arguments(name: str, value: Any) -> Columns:
    if isinstance(value, QTensor):
        yield name, value.data
        yield from _arguments(f"{name}_qparams", value.qparams)
    elif isinstance(value, QParams):
        yield f"{name}_scale", np.asarray(value.scale)
        yield f"{name}_zero_point", _word(np.max(value.zero_point))
    elif is_dataclass(value) and name != "runtime":
        for part in fields(value):
            yield from _arguments(f"{name}_{part.name}".removeprefix("layer_"), getattr(value, part.name))
    elif isinstance(value, np.ndarray):
        yield name, value


def constant_columns(call: Call) -> Columns:
    """Multipliers, shifts, zero points, clamps and padding. Weights always get one multiplier a channel."""
    plan: Any = call.plan
    for stage, constants in plan.constants().items():
        for key, value in constants.items():
            if hasattr(plan, "product") and key in ("multiplier", "shift", "scale"):
                value = np.broadcast_to(value, len(plan.product.weights))
            if not isinstance(value, str):
                yield f"{stage}_{key}".replace(".", "_"), _word(value)
    if hasattr(plan, "window"):
        yield from zip(("pad_top", "pad_left"), map(_word, plan.window.leading), strict=True)


def stage_columns(call: Call, trace: Trace) -> Columns:
    for name, values in trace.items():
        is_wide = call.dtype == np.int16 and name.endswith("acc")
        word = np.float32 if values.dtype.kind == "f" else np.int64 if is_wide else np.int32
        if name != "output":
            yield f"stage_{name}".replace(".", "_"), values.astype(word)


def expected(trial: Trial) -> Array:
    return trial.trace["output"].astype(trial.call.dtype).reshape(trial.shape)


def _streams(trial: Trial, plan: Requantize) -> Columns:
    """Every value has its own constants, so that a testbench needs no notion of a case."""
    yield "acc", trial.call.inputs[0].ravel()
    for name, value in plan.stage().items():
        if name != "rule":
            yield name, np.broadcast_to(_word(value), trial.shape).ravel()
    yield "expected", expected(trial).ravel()


def _case_columns(trial: Trial) -> Columns:
    for name, value in trial.arguments.items():
        yield from _arguments(name, value)
    yield from constant_columns(trial.call)
    yield from stage_columns(trial.call, trial.trace)
    yield "expected", expected(trial)


def joined(trials: Sequence[Trial]) -> dict[str, Array]:
    """A constant has one value a case. A tensor comes with `_start`, where each case begins, and `_shape`."""
    is_stream = isinstance(trials[0].call.plan, Requantize)
    cases = [dict(_streams(trial, trial.plan) if is_stream else _case_columns(trial)) for trial in trials]
    columns = {}
    for name in cases[0]:
        if not all(name in case for case in cases):
            continue
        parts = [case[name] for case in cases]
        columns[name] = np.concatenate([part.ravel() for part in parts])
        if (rank := max(part.ndim for part in parts)) and not is_stream:
            columns[f"{name}_start"] = _word([0, *accumulate(part.size for part in parts)])
            columns[f"{name}_shape"] = _word([(1,) * (rank - part.ndim) + part.shape for part in parts])
    return columns
