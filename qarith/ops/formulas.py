"""Runs a plan's formula in bounded memory: a large call goes a slab at a time, on every core, and a slab of very
long rows or sums a stretch of their terms at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array
from qarith._support.threads import map_on_arrays
from qarith.plans.batches import batch_of
from qarith.plans.layout import Movement
from qarith.plans.protocol import Plan
from qarith.plans.slabs import (
    SLAB_SIZE,
    Box,
    Slab,
    batch_axis,
    boxes_of,
    carrying,
    forgets,
    size_of,
    slab_of,
    slab_shape,
)
from qarith.plans.stretches import has_output_in_stretches, stretches_of
from qarith.reference.backend import evaluate
from qarith.reference.folds import Fold, in_one_stretch, over_stretches
from qarith.reference.stages import Stages, Trace

# Takes a plan, its operands and a `fold` to the output, or to a tuple of the outputs and the new states.
Formula = Callable[..., Any]
_BYTES_A_SLAB = 160 * SLAB_SIZE


def unrounded(plan: Plan, *inputs: Array, fold: Fold = in_one_stretch) -> Any:
    """The formula, in float64."""
    return evaluate(Stages(fold=fold), plan, *inputs)


def as_tuple(results: Any) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)


def stacked(arrays: Sequence[Array]) -> Array:
    """`np.stack`, which need not copy a single array."""
    return np.asarray(arrays[0])[np.newaxis] if len(arrays) == 1 else np.stack(arrays)


@cache
def _keep_freed_memory() -> None:
    """glibc returns a slab's memory to the system, and faults it in again, until it has once freed a larger block."""
    np.empty(_BYTES_A_SLAB, np.uint8)


def _boxes(plan: Plan, inputs: Sequence[Array]) -> list[Box]:
    """Empty for a call that is taken whole."""
    shape, whole = slab_shape(plan, inputs, SLAB_SIZE), plan.outputs(*inputs)[0].shape
    if shape == whole:
        return []
    _keep_freed_memory()
    return list(boxes_of(shape, whole))


def _slab(plan: Plan, inputs: Sequence[Array], box: Box) -> Slab:
    slab = slab_of(plan, inputs, box)
    assert slab is not None, "a plan bears every box of its slab's shape"
    return slab


def _in_stretches(formula: Formula, slab: Slab) -> Iterator[Any]:
    """What the formula gives on each stretch of a long output row. Anything else has one result."""
    stretches = stretches_of(slab, SLAB_SIZE)
    results = over_stretches([partial(formula, plan, *inputs) for plan, inputs in stretches])
    return results if has_output_in_stretches(slab.plan) else islice(results, 1)


def _result(formula: Formula, slab: Slab, dtype: DTypeLike) -> Any:
    """What the formula gives. An output that comes in stretches is joined in `dtype`."""
    results = _in_stretches(formula, slab)
    first = next(results)
    with np.errstate(over="ignore"):
        if rest := [np.asarray(part, dtype) for part in results]:
            return np.concatenate([np.asarray(first, dtype), *rest], axis=-1)
    return first


def _count_states(plan: Plan) -> int:
    return sum(operand.role == "state" for operand in plan.operands())


def _with_own_states(plan: Plan, inputs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    """The operands, and the states among them: copies that the slabs advance, as exact as within one call."""
    signals = len(inputs) - _count_states(plan)
    kind = None if plan.time_axis is None else np.float64
    states = [np.array(state, kind) for state in inputs[signals:]]
    return [*(np.asarray(signal, order="C") for signal in inputs[:signals]), *states], states


def _advance(plan: Plan, states: Sequence[Array], box: Box, new_states: Sequence[Array]) -> None:
    for state, new in zip(states, new_states, strict=True):
        state[box.stretches[batch_axis(plan)]] = new


def in_slabs(
    formula: Formula, plan: Plan, *inputs: Array, dtype: DTypeLike | None = None, in_order: bool = False
) -> Any:
    """What the formula gives, in `dtype` or else in the plan's own types. `in_order` keeps the slabs on one thread."""
    types = [output.dtype if dtype is None else dtype for output in plan.outputs(*inputs)]
    if not (boxes := _boxes(plan, inputs)):
        results = _result(formula, Slab(plan, inputs), types[0])
    else:
        output, (operands, states) = np.empty(boxes[0].whole, types[0]), _with_own_states(plan, inputs)

        def fill(box: Box) -> None:
            part = _result(formula, _slab(plan, operands, box), types[0])
            with np.errstate(over="ignore"):
                output[box.stretches], *new_states = part if states else (part,)
                _advance(plan, states, box, new_states)

        if plan.time_axis is None and not in_order:
            map_on_arrays(fill, boxes, SLAB_SIZE)
        else:
            for box in boxes:
                fill(box)
        if forgets(plan):
            _, states = _with_own_states(plan, inputs)
        results = (output, *states) if states else output
    # A formula may give an operand back, and a result must not share its memory.
    convert = np.asarray if boxes else np.array
    with np.errstate(over="ignore"):
        return tuple(map(convert, results, types)) if isinstance(results, tuple) else convert(results, types[0])


def over_calls(plan: Plan, *stacks: Array) -> tuple[Array, ...]:
    """The results of many calls. Each operand and each result has a leading axis of those."""
    calls, types = len(stacks[0]), plan.outputs(*(stack[0, ...] for stack in stacks))
    if calls == 1 or (batch := batch_of(plan, stacks)) is None:
        step = plan.move if isinstance(plan, Movement) else prepare(plan)
        each = [as_tuple(step(*(stack[call, ...] for stack in stacks))) for call in range(calls)]
        return tuple(map(stacked, zip(*each, strict=True)))
    output, *states = as_tuple(in_slabs(unrounded, batch.plan, *batch.inputs))
    results = batch.by_call(output), *states
    return tuple(result.reshape(calls, *wanted.shape) for result, wanted in zip(results, types, strict=True))


def states_before(plan: Plan, inputs: Sequence[Array], box: Box) -> tuple[Array, ...]:
    """Those of a sequence as it comes to the box's first step."""
    assert plan.time_axis is not None
    steps = inputs[0].take(range(box.stretches[plan.time_axis].start), plan.time_axis)
    before = carrying(plan, steps, *inputs[1:])
    return tuple(in_slabs(unrounded, before.plan, *before.inputs)[1:])


def _traced(plan: Plan, *inputs: Array, fold: Fold = in_one_stretch) -> tuple[Trace, Any]:
    """The trace, and what the formula gives."""
    stages = Stages(recording=True, fold=fold)
    results = evaluate(stages, plan, *inputs)
    return stages.trace(all(array.dtype.kind != "f" for array in (inputs[0], plan.outputs(*inputs)[0]))), results


def traces_in_slabs(plan: Plan, *inputs: Array) -> Iterator[tuple[Box, Trace]]:
    """Between them they hold each value of each stage. Each comes with its part of the output."""
    operands, states = _with_own_states(plan, inputs)
    boxes, whole = _boxes(plan, inputs), plan.outputs(*inputs)[0].shape
    for box in boxes or [Box.at([0] * len(whole), whole, whole)]:
        slab, done = _slab(plan, operands, box) if boxes else Slab(plan, inputs), 0
        for trace, results in _in_stretches(_traced, slab):
            if boxes and states:
                _advance(plan, states, box, results[1:])
            if has_output_in_stretches(plan):
                row = slice(done, done := done + results.shape[-1])
                yield box._replace(stretches=(*box.stretches[:-1], row)), trace
            else:
                yield box, trace


def trace_of(plan: Plan, *inputs: Array) -> Trace:
    """It is put together from slabs, where each stage has the output's shape: that is, unless there are states."""
    if _count_states(plan) or isinstance(plan, Movement) or size_of(plan, inputs) <= SLAB_SIZE:
        return _traced(plan, *inputs)[0]
    stages, saturated, wrapped = dict[str, Array](), Counter[str](), Counter[str]()
    for box, part in traces_in_slabs(plan, *inputs):
        stages = stages or {name: np.empty(box.whole, values.dtype) for name, values in part.items()}
        for name, values in part.items():
            stages[name][box.stretches] = values
        saturated.update(part.saturated)
        wrapped.update(part.wrapped)
    return Trace(stages, dict(saturated), dict(wrapped))


def prepare(plan: Plan) -> Callable[..., Any]:
    """The reference back end."""
    return partial(in_slabs, unrounded, plan)
