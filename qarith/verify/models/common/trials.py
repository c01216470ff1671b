"""An operator of a model as a call that can be diagnosed, and the part of a large one around a wrong value."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import DomainError, QarithError
from qarith.graph.operations import Operation
from qarith.ops.calls import Call
from qarith.ops.formulas import states_before
from qarith.plans.slabs import SLAB_SIZE, Box, count_weights, size_of, slab_of, slab_shape, starts_late
from qarith.verify.trial import Trial, in_place_of

# A diagnosis takes so many values at once, at some 250 bytes each.
MOST_VALUES = 2**20
_WEIGHTS_IN_A_VALUE = 4
# A value of a sequence takes eight times as much, and a step no less than 128 of them.
_COST_IN_A_SEQUENCE, _LEAST_STEP = 8, 128
_STEPS_OF_A_SLAB = 512


def trial_of(operation: Operation, arguments: dict[str, Any] | None = None) -> Trial:
    """On its own arguments, or on these."""
    bound = operation.spec.bind(**arguments or operation.arguments, runtime=operation.runtime)
    return Trial(operation.spec, bound, operation.spec.plan(**bound) if arguments else operation.call)


def load_of(call: Call[Any]) -> int:
    """What a diagnosis holds of the call beside its weights, in values."""
    plan = call.plan
    values = max(size_of(plan, call.inputs, with_weights=False), *(array.size for array in call.inputs))
    if plan.time_axis is None:
        return values
    return _COST_IN_A_SEQUENCE * max(values, _LEAST_STEP * layout_of(call)[plan.time_axis])


def is_large(call: Call[Any]) -> bool:
    return max(load_of(call), count_weights(call.plan) // _WEIGHTS_IN_A_VALUE) > MOST_VALUES


def layout_of(call: Call[Any]) -> tuple[int, ...]:
    return call.plan.outputs(*call.inputs)[0].shape


def box_around(call: Call[Any], position: int) -> Box:
    """The slab that a flat position of the output lies in."""
    shape, whole = slab_shape(call.plan, call.inputs, SLAB_SIZE), layout_of(call)
    shape = tuple(min(size, _STEPS_OF_A_SLAB) if at == call.plan.time_axis else size for at, size in enumerate(shape))
    places = zip(np.unravel_index(position, whole), shape, strict=True)
    return Box.at([int(place) // size * size for place, size in places], shape, whole)


def box_beyond(call: Call[Any], box: Box) -> Box:
    """A window that is taken wrongly may read a little beyond a part, so a call goes on past it if it can."""
    return box if slab_of(call.plan, call.inputs, box.grown()) is None else box.grown()


def _cut(box: Box, states: tuple[Array, ...], call: Call[Any]) -> Call[Any]:
    inputs = (*call.inputs[: len(call.inputs) - len(states)], *states)
    slab = slab_of(call.plan, inputs, box) if layout_of(call) == box.whole else None
    if slab is None:
        raise DomainError("the call has no such part")
    return Call(slab.plan, slab.inputs, call.qparams)


def _on_its_own_operands(part: Trial) -> Trial:
    """If the operator starts with the same values on just those. Then no edit of an argument handles the whole."""
    signals = {}
    with suppress(QarithError):
        for name, codes in zip(part.spec.signals, part.call.inputs, strict=False):
            signals[name] = in_place_of(part.arguments[name], codes)
        alone = Trial.of(part.op, **{**part.arguments, **signals})
        if not is_large(alone.call) and np.array_equal(alone.expected[: part.expected.size], part.expected):
            return replace(alone, cut_from=part)
    return part


def within(whole: Trial, box: Box) -> Trial:
    """That part of the call, and of any other that is made of its arguments. A late step starts from our states."""
    plan = whole.call.plan
    cut = partial(_cut, box, states_before(plan, whole.call.inputs, box) if starts_late(plan, box) else ())
    return _on_its_own_operands(replace(whole, call=cut(whole.call), stage_of={}, part=cut))
