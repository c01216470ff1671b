"""Searches for cases that take a stage further than the drawn ones, or that tell another arithmetic apart."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import QarithError
from qarith.ops.spec import OperatorSpec
from qarith.tensor import QParams, QTensor
from qarith.verify.coverage import furthest, reach, shown_at
from qarith.verify.edits.edit import Edit
from qarith.verify.edits.functions import whole_operator
from qarith.verify.edits.rescalings import arithmetics
from qarith.verify.observation import Observation
from qarith.verify.parts import edited_at, same_plan, walk
from qarith.verify.trial import Trial

Arguments = dict[str, Any]
Change = Callable[[Array], Array]
# Makes a trial of some positional arguments, or raises if they are no case that a kernel must get right.
Fit = Callable[[Arguments], Trial]

_STARTS, _MOST_FOUND = 6, 16
_LONGER, _DEEPER = 3, 8
_TRIES, _VALUES_OF_A_TRY, _ROWS_KEPT = 8, 2**17, 16


def _with_codes(arguments: Arguments, names: Sequence[str], change: Change, least_rank: int = 1) -> Arguments:
    """With every array of integers changed that lies within these arguments."""

    def changed(value: Any) -> Any:
        codes = change(np.asarray(value))
        return QTensor(codes, value.qparams) if isinstance(value, QTensor) else codes

    for path, value in walk({name: arguments.get(name) for name in names}, (QTensor, QParams)):
        if isinstance(value, QTensor | np.ndarray) and value.dtype.kind in "iu" and len(value.shape) >= least_rank:
            arguments = edited_at(arguments, path, changed, checked=True)
    return arguments


def _at_rails(rng: np.random.Generator, sides: str, codes: Array) -> Array:
    low, high = type_range(codes.dtype)
    shape = {"by channel": codes.shape[-1:], "anywhere": codes.shape}.get(sides, ())
    if sides == "one peak":
        return np.where(np.arange(codes.size).reshape(codes.shape) % codes.shape[-1], low, high).astype(codes.dtype)
    is_high = rng.random(shape) < 0.5 if shape else sides == "high"
    return np.broadcast_to(np.where(is_high, high, low), codes.shape).astype(codes.dtype)


def _largest_weights(codes: Array) -> Array:
    return np.full_like(codes, type_range(codes.dtype)[1])


def _deeper(depth: int, codes: Array) -> Array:
    return np.tile(codes, _DEEPER) if codes.shape[-1] == depth else codes


def _off_the_rails(trial: Trial, arguments: Arguments, fit: Fit) -> Trial:
    """A saturated output hides what its sum did, so it gets a coarser scale."""
    output = arguments.get("output_qparams")
    if trial.spec.output_qparams != "observed" or not isinstance(output, QParams) or "rescaled" not in trial.trace:
        return trial
    if np.isin(trial.expected, trial.rails).mean() < 0.5:
        return trial
    low, high = type_range(output.dtype)
    gain = 2 ** int(np.abs(trial.trace["rescaled"]).max() * 4 // (high - low)).bit_length()
    middle = (low + high + 1) // 2
    return fit(arguments | {"output_qparams": QParams(output.scale * gain, middle, output.dtype)})


def _extremes(spec: OperatorSpec, trial: Trial, drawn: Arguments, rng: np.random.Generator) -> Iterator[Arguments]:
    """Signals at their rails, with the largest weights, and longer or deeper."""
    forms, plan = [drawn], trial.call.plan
    if plan.time_axis is not None:
        forms = [_with_codes(drawn, spec.signals, partial(np.repeat, repeats=_LONGER, axis=plan.time_axis))]
    elif plan.locality == "row" or spec.parameters:
        with suppress(QarithError):
            depth = trial.call.inputs[0].shape[-1]
            forms.append(_with_codes(drawn, (*spec.signals, *spec.parameters), partial(_deeper, depth)))
    if spec.parameters:
        forms += [_with_codes(form, spec.parameters, _largest_weights, least_rank=2) for form in forms]
    patterns = ("high", "low", "by channel", "anywhere", "one peak") if plan.time_axis is None else ("high", "low")
    for form, sides in product(reversed(forms), patterns):
        yield _with_codes(form, spec.signals, partial(_at_rails, rng, sides))


def _further(
    trials: Sequence[Trial], drawn: Sequence[Arguments], fit: Fit, rng: np.random.Generator
) -> Iterator[Trial]:
    marks = furthest({}, *map(reach, trials))
    for trial, arguments in list(zip(trials, drawn, strict=True))[:_STARTS][::-1]:
        for extreme in _extremes(trial.spec, trial, arguments, rng):
            with suppress(QarithError):
                candidate = fit(extreme)
                if (further := furthest(marks, reach(candidate))) != marks:
                    marks = further
                    yield _off_the_rails(candidate, extreme, fit)


def _deepest(
    trials: Sequence[Trial], drawn: Sequence[Arguments], fit: Fit, rng: np.random.Generator
) -> Iterator[Trial]:
    """Rows of more than 256 unlike values, which an index of 8 bits cannot count."""
    trial, arguments = max(zip(trials, drawn, strict=True), key=lambda pair: pair[0].call.inputs[0].shape[-1:])
    if trial.call.plan.locality != "row":
        return

    def shuffled(codes: Array) -> Array:
        return rng.permuted(_deeper(trial.call.inputs[0].shape[-1], codes), axis=-1)

    with suppress(QarithError):
        deep = _with_codes(arguments, (*trial.spec.signals, *trial.spec.parameters), shuffled)
        yield _off_the_rails(fit(deep), deep, fit)


def _rivals(right: Observation) -> list[Edit]:
    """Other runtimes, one for each plan that they have, and the real-valued operator."""
    survey, plans, rivals = right.survey(), [right.trial.call.plan], []
    for edit in arithmetics(survey):
        with suppress(QarithError):
            if not any(same_plan(right.variant((edit,)).plan, plan) for plan in plans):
                plans.append(right.variant((edit,)).plan)
                rivals.append(edit)
    return rivals + list(whole_operator(survey))[:1]


def _of_rows(trial: Trial, drawn: Arguments, change: Change) -> Arguments:
    """The signals that have the output's first axis."""
    names = [name for name in trial.spec.signals if np.ndim(drawn.get(name, 0)) == len(trial.shape)]
    return _with_codes(drawn, names, change)


def _telling(
    trials: Sequence[Trial], drawn: Sequence[Arguments], fit: Fit, rng: np.random.Generator
) -> Iterator[Trial]:
    """Some arithmetics part on one value in 100,000. Many rows are tried, and those few are kept."""
    locality, inputs = trials[0].call.plan.locality, trials[0].call.inputs
    has_few_inputs = locality == "element" and sum(x.itemsize for x in inputs) == 1
    if locality not in ("element", "row") or has_few_inputs:
        return
    passed = [Observation(trial, trial.expected) for trial in trials]
    hidden = [edit for edit in _rivals(passed[0]) if not any(shown_at(edit, seen).size for seen in passed)]
    for trial, arguments in list(zip(trials, drawn, strict=True))[: 2 * _TRIES : 2]:
        if not hidden or not trial.expected.size:
            return
        count = max(_VALUES_OF_A_TRY // trial.expected.size, 1)

        def many(codes: Array, count: int = count) -> Array:
            return rng.integers(*type_range(codes.dtype), (count * len(codes), *codes.shape[1:]), codes.dtype, True)

        with suppress(QarithError):
            large = fit(wide := _of_rows(trial, arguments, many))
            seen = Observation(large, large.expected)
            places = np.concatenate([shown_at(edit, seen)[:_ROWS_KEPT] for edit in hidden])
            if places.size:
                rows = np.unique(np.unravel_index(places, large.shape)[0])
                small = fit(_of_rows(large, wide, partial(np.take, indices=rows, axis=0, mode="wrap")))
                seen = Observation(small, small.expected)
                # A few values each, since a kernel's floats may differ from ours in their last bits.
                hidden = [edit for edit in hidden if shown_at(edit, seen).size < 3]
                yield small


def searched(trials: Sequence[Trial], drawn: Sequence[Arguments], fit: Fit, seed: int) -> list[Trial]:
    """`drawn` holds the positional arguments of the `trials`."""
    rng = np.random.default_rng([seed, len(trials), 1])
    further = list(_further(trials, drawn, fit, rng))[:_MOST_FOUND]
    return [*further, *_telling(trials, drawn, fit, rng), *_deepest(trials, drawn, fit, rng)]
