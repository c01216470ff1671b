"""Works one failing element through, stage by stage."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Shape
from qarith.reference.exact import Real, real
from qarith.report import Table
from qarith.verify.cuts import Elements
from qarith.verify.edits.edit import Edits
from qarith.verify.hypothesis import Hypothesis
from qarith.verify.observation import Observation
from qarith.verify.replay import DUMP, Address, Sites
from qarith.verify.sample import Sample
from qarith.verify.trial import Trial

_HIGH_MULTIPLY = Address("rescaled", ("rescale", "high multiply"), is_word=True)


@dataclass(frozen=True)
class Departure:
    """Where the kernel first goes wrong: a flat position in the array of `stage`, which has `shape`."""

    stage: str
    position: int
    shape: Shape
    step: int | None

    @property
    def index(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.position, self.shape)))


def number(value: Real) -> int | float | str:
    """A plain number for a table."""
    value = float(value)
    if not np.isfinite(value):
        return str(value)
    return int(value) if value.is_integer() else value


def departure(seen: Observation) -> Departure | None:
    """In the first bad step and stage, the failing element with the smallest accumulator."""
    trial, found = seen.trial, []
    for name, wrong in {**seen.wrong_stages, **({"output": seen.wrong} if seen.wrong.size else {})}.items():
        expected = trial.expected.reshape(trial.shape) if name == "output" else seen.trace[name]
        shape, step = expected.shape, None
        if trial.call.plan.time_axis is not None:
            shape = (*trial.shape[:-1], shape[-1])
            steps = trial.steps_at(wrong, shape[-1])
            step, wrong = int(steps.min()), wrong[steps == steps.min()]
        acc = seen.trace.get("acc", expected)
        size = np.abs(real((acc if acc.size == expected.size else expected).take(wrong)))
        found.append(Departure(name, int(wrong[size.argmin()]), shape, step))
    return min(found, key=lambda place: place.step or 0, default=None)


def stages_in(sites: Sites, trial: Trial) -> dict[str, Real]:
    """The stages of the trace, flat, from a whole replay. Within the last rescaling, also the high multiply."""
    stages, axis = {}, trial.call.plan.time_axis
    for address, visits in sites.items():
        is_traced = address.is_word and len(address.path) == 1 and address.stage in trial.trace
        if is_traced or address == DUMP or (address == _HIGH_MULTIPLY and len(visits) == 1):
            values = [visit.result for visit in visits]
            name = "output" if address == DUMP else address.stage if is_traced else address.path[-1]
            stages[name] = np.ravel(values[0] if axis is None or address == DUMP else np.stack(values, axis))
    return stages


def _constants(trial: Trial, position: int, acc: Real) -> str:
    stage = trial.call.plan.output_stage
    if stage is None or acc is None:
        return ""
    multiplier, shift, scale = (
        np.broadcast_to(values, trial.shape).flat[position]
        for values in (stage.rescale.multiplier, stage.rescale.shift, stage.rescale.scale)
    )
    constants = f"multiplier {multiplier}, shift {shift}, zero point {stage.zero_point}"
    return f": {constants}; acc * scale = {acc * scale:.10g}"


def worked_element(seen: Observation, place: Departure, hypothesis: Hypothesis | None) -> Table:
    def at_the_place(edits: Edits) -> dict[str, Real]:
        position, size = place.position, prod(place.shape)
        if seen.is_by_element and size == prod(seen.trial.shape):
            sites, position, size = Sample(seen, Elements(seen.trial, np.array([position]))).survey(edits), 0, 1
        else:
            sites = seen.whole.survey(edits) if edits or seen.is_taken_in_runs else seen.sites
        return {name: values[position] for name, values in stages_in(sites, seen.trial).items() if values.size == size}

    columns = {"expected": at_the_place(())}
    if hypothesis is not None:
        columns[f"with {hypothesis.cause()}"] = at_the_place(hypothesis.edits_at(place.position, seen.trial))
    given = {**seen.intermediates, "output": seen.got}
    columns["got"] = {name: values[place.position] for name, values in given.items() if place.position < values.size}
    rows: list[list[Any]] = [
        [name, *(number(column[name]) if name in column else None for column in columns.values())]
        for name in columns["expected"]
    ]
    parting = next((i for i, row in enumerate(rows) if any(value not in (None, row[1]) for value in row[2:])), None)
    within = "" if place.step is None else f" of step {place.step}"
    is_of_output = prod(place.shape) == prod(seen.trial.shape)
    constants = _constants(seen.trial, place.position, columns["expected"].get("acc")) if is_of_output else ""
    return Table(
        f"Smallest failing element{within}, {list(place.index)}{constants}", ["stage", *columns], rows, parting
    )
