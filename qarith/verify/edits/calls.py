"""The kernel does another call: it has an option wrong, is another operator, or works along other axes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import DomainError
from qarith.ops.spec import SPECS, OperatorSpec
from qarith.plans.rescale import FUSED_ACTIVATIONS
from qarith.reference.exact import Real
from qarith.verify.edits.constant_words import all_arguments, in_arguments
from qarith.verify.edits.edit import Edit, Survey, giving
from qarith.verify.edits.indices import read_as, written_as
from qarith.verify.replay import Replay, Variant
from qarith.verify.trial import Trial, in_place_of

_CHOICES = {"activation": tuple(FUSED_ACTIVATIONS), "mode": ("reflect", "symmetric")}
_MOST_NUMBERS = 8
_IMAGE_LAYOUTS = {"channels first": (0, 3, 1, 2), "with its rows and columns exchanged": (0, 2, 1, 3)}


def _with_options(values: dict[str, Any]) -> Edit:
    def make(variant: Variant) -> Variant:
        return Variant.of(variant.trial.called_with(values))

    taken = " and ".join(f"{name} is taken to be {value!r}" for name, value in values.items())
    return Edit("wrong_constant", f"The option {taken}", make, replans=True)


def _flags_and_choices(arguments: dict[str, Any]) -> Iterator[Edit]:
    flipped = [(name, not value) for name, value in arguments.items() if isinstance(value, bool)]
    yield from (_with_options(dict(chosen)) for count in (1, 2) for chosen in combinations(flipped, count))
    for name, choices in _CHOICES.items():
        if name in arguments:
            yield from (_with_options({name: choice}) for choice in choices if choice != arguments[name])


def _moved(place: int, by: int, numbers: Real) -> Real:
    return numbers + by * (np.arange(numbers.size) == place).reshape(numbers.shape)


def _renumberings(numbers: Real) -> Iterator[Callable[[Real], Real]]:
    yield from (np.zeros_like, np.ones_like, np.negative)
    for by in (1, -1, 2, -2):
        yield partial(np.add, by)
        yield from (partial(_moved, place, by) for place in range(numbers.size) if numbers.size > 1)
    yield from (partial(np.flip, axis=axis) for axis in range(numbers.ndim))
    for order in permutations(range(len(numbers))) if numbers.ndim and len(numbers) <= 4 else ():
        yield partial(np.take, indices=order, axis=0)
    if numbers.ndim == 1:
        yield from (lambda given: given[1:], lambda given: given[:-1])


def _as_given(change: Callable[[Real], Real], value: Any) -> Any:
    return change(np.asarray(value)).tolist()


def _numbers(spec: OperatorSpec, arguments: dict[str, Any]) -> Iterator[Edit]:
    """Axes, sizes, starts and margins."""
    for name, value in arguments.items():
        if name in (*spec.signals, *spec.parameters) or not isinstance(value, int | tuple | list | np.ndarray):
            continue
        if (numbers := np.asarray(value)).dtype.kind not in "iu" or not 0 < numbers.size <= _MOST_NUMBERS:
            continue
        changes = {str(change(numbers).tolist()): change for change in reversed(list(_renumberings(numbers)))}
        for text, change in reversed(changes.items()):
            if text != str(numbers.tolist()):
                explanation = f"The option {name} acts as {text}, not {numbers.tolist()}"
                yield Edit(
                    "wrong_index", explanation, in_arguments([(name,)], partial(_as_given, change)), replans=True
                )


def _with_signals_exchanged(variant: Variant) -> Variant:
    trial, names = variant.trial, variant.trial.spec.signals
    given = [trial.arguments[name] for name in names]
    exchanged = given[::-1] if len(names) > 1 else [given[0][::-1]]
    return Variant.of(trial.called_with(dict(zip(names, exchanged, strict=True))))


def _with_codes_exchanged(variant: Variant) -> Variant:
    return replace(variant, inputs=variant.inputs[::-1])


def _as_operator(spec: OperatorSpec, variant: Variant) -> Variant:
    trial = variant.trial
    arguments = {name: value for name, value in trial.arguments.items() if name in spec.signature.parameters}
    if "output_qparams" in spec.signature.parameters:
        arguments["output_qparams"] = None if callable(spec.output_qparams) else trial.call.qparams
    other = Trial(spec, arguments, trial.part(spec.plan(**spec.bind(**arguments))), part=trial.part)
    if other.call.outputs != trial.call.outputs or other.call.plan.locality != trial.call.plan.locality:
        raise DomainError(f"{spec.name} gives another kind of output")
    return Variant.of(other)


def _required(spec: OperatorSpec) -> set[str]:
    return {name for name, parameter in spec.signature.parameters.items() if parameter.default is parameter.empty}


def _other_operators(own: OperatorSpec) -> Iterator[Edit]:
    for spec in SPECS.values() if own in SPECS.values() else ():
        if spec is not own and _required(spec) == _required(own) and spec.signals == own.signals:
            explanation = f"The kernel computes {spec.name}, not {own.name}"
            yield Edit("wrong_function", explanation, partial(_as_operator, spec), replans=True)


def _between(before: Callable[[Real], Real], after: Callable[[Real], Real], trial: Trial) -> Real:
    """The right arithmetic, on an input that is rearranged before it and an output that is after."""
    right = Variant.of(trial)
    output = Replay(replace(right, inputs=(before(right.inputs[0]), *right.inputs[1:]))).run()
    return after(output.reshape(trial.layout))


def _end_to_end(trial: Trial) -> Real:
    return np.concatenate(trial.inputs, axis=None)[: trial.expected.size]


def _on_rows(trial: Trial, rows: Array) -> Real:
    name = trial.spec.signals[0]
    other = trial.called_with({name: in_place_of(trial.arguments[name], rows)})
    return other.expected.reshape(other.shape)


def _with_rows_along(axis: int | None, trial: Trial) -> Real:
    """None makes one row of everything."""
    codes = trial.call.inputs[0]
    if axis is None:
        return _on_rows(trial, codes.reshape(1, -1))
    return np.swapaxes(_on_rows(trial, np.swapaxes(codes, axis, -1)), axis, -1)


def _with_rows_filled(lanes: int, code: int, trial: Trial) -> Real:
    rows = trial.call.inputs[0].reshape(-1, width := trial.shape[-1])
    return _on_rows(trial, np.pad(rows, [(0, 0), (0, -width % lanes)], constant_values=code))[:, :width]


def _other_axes(trial: Trial) -> Iterator[Edit]:
    plan, rank = trial.call.plan, len(trial.shape)
    if plan.time_axis is not None:
        backwards = partial(np.flip, axis=plan.time_axis)
        yield Edit("wrong_index", "The sequence is run backwards", giving(partial(_between, backwards, backwards)))
    elif plan.locality == "row" and trial.inputs[0].shape == trial.shape and rank > 1:
        for axis, name in enumerate(trial.axis_names(rank)[:-1]):
            explanation = f"The operator works along the axis {name}, not along the last"
            yield Edit("wrong_index", explanation, giving(partial(_with_rows_along, axis - rank)))
        yield Edit("wrong_index", "The whole tensor is taken as one row", giving(partial(_with_rows_along, None)))
        for lanes, code in product((4, 8, 16, 32), dict.fromkeys((0, plan.operands()[0].zero_point))):
            explanation = f"Each row is filled up to a whole vector of {lanes} with the code {code}, which then counts"
            yield Edit("wrong_sum", explanation, giving(partial(_with_rows_filled, lanes, code)))
    elif plan.locality != "element" and rank == trial.inputs[0].ndim == 4:
        for layout, order in _IMAGE_LAYOUTS.items():
            make = giving(partial(_between, partial(read_as, order), partial(written_as, order)))
            yield Edit("wrong_index", f"The input is read, and the output is stored, {layout}", make)


def edits(survey: Survey) -> Iterator[Edit]:
    trial, arguments = survey.variant.trial, all_arguments(survey.variant)
    yield from _flags_and_choices(arguments)
    if trial.call.plan.locality == "whole":
        yield from _numbers(trial.spec, arguments)
        explanation = "The values are copied as they lie in memory, one operand after the other"
        yield Edit("wrong_index", explanation, giving(_end_to_end))
    if sum(operand.role == "signal" for operand in trial.call.plan.operands()) > 1:
        yield Edit("wrong_index", "The operands are taken in the other order", _with_signals_exchanged, replans=True)
    if trial.call.plan.locality == "element" and len(trial.inputs) == 2:
        explanation = "The operands' codes change places, but their scales and zero points do not"
        yield Edit("wrong_index", explanation, _with_codes_exchanged)
    yield from _other_operators(trial.spec)
    if survey.wrong_share > 0.25 and not survey.variant.hooks:
        yield from _other_axes(trial)
