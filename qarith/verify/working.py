"""Works one failing element through, stage by stage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.reference.exact import Real, real
from qarith.report import Table
from qarith.verify.observation import Observation
from qarith.verify.replay import Replay, is_sampled, source_positions
from qarith.verify.search import Hypothesis
from qarith.verify.trial import Trial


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


def _steps(trial: Trial, positions: Array, width: int) -> Array:
    first, second = np.divmod(positions // width, trial.inputs[0].shape[1])
    return first if trial.plan.time_major else second


def departure(seen: Observation) -> Departure | None:
    """In the first bad step and stage, the failing element with the smallest accumulator."""
    found = []
    for name, expected in seen.trace.items():
        got = seen.got if name == "output" else seen.intermediates.get(name)
        if got is None or not (wrong := np.flatnonzero(seen.trial.differ(got, expected.ravel()[: got.size]))).size:
            continue
        shape, step = (*seen.trial.shape[:-1], *expected.shape[-1:]), None
        if seen.trial.is_recurrent:
            steps = _steps(seen.trial, wrong, shape[-1])
            step, wrong = int(steps.min()), wrong[steps == steps.min()]
        size = np.abs(real(seen.trace.get("acc", expected)).ravel()[wrong])
        found.append(Departure(name, int(wrong[size.argmin()]), shape, step))
    return min(found, key=lambda place: place.step or 0, default=None)


def _stages_at(trial: Trial, place: Departure) -> dict[str, Real]:
    position = source_positions(trial, np.array([place.position])) if place.stage == "output" else [place.position]
    replay = Replay(trial, np.array(position) if is_sampled(trial) else None, recording=True)
    with np.errstate(all="ignore"):
        replay.run()
    stages = replay.trace(integers=False).items()
    if is_sampled(trial):
        values = {name: np.ravel(stage)[0] for name, stage in stages}
    else:
        values = {name: stage.flat[position[0]] for name, stage in stages if stage.size == np.prod(place.shape)}
    if trial.dumped and "output" in values:
        values["output"] = trial.dumped(values["output"])
    return values


def _constants(trial: Trial, position: int, acc: Real) -> str:
    if trial.output_stage is None or trial.call.inputs[0].dtype.kind == "f":
        return ""
    stage, rescale = trial.output_stage, trial.output_stage.rescale
    multiplier, shift, scale = (
        np.broadcast_to(values, trial.shape).flat[position]
        for values in (rescale.multiplier, rescale.shift, rescale.scale)
    )
    constants = f"multiplier {multiplier}, shift {shift}, zero point {stage.zero_point}"
    return f": {constants}; acc * scale = {acc * scale:.10g}"


def worked_element(seen: Observation, place: Departure, hypothesis: Hypothesis | None) -> Table:
    columns = {"expected": _stages_at(seen.trial, place)}
    exact = {name: values for name, values in seen.trace.items() if values.size == np.prod(place.shape)}
    columns["expected"] |= {name: values.flat[place.position] for name, values in exact.items()}
    if hypothesis is not None:
        mistakes = hypothesis.mistakes_at(place.position, seen.trial.shape)
        columns[f"with {hypothesis.cause()}"] = _stages_at(seen.with_mistakes(mistakes), place)
    given = {**seen.intermediates, "output": seen.got}
    columns["got"] = {name: v[place.position] for name, v in given.items() if name in exact and place.position < v.size}
    rows: list[list[Any]] = [
        [name, *(number(column[name]) if name in column else None for column in columns.values())]
        for name in columns["expected"]
    ]
    parting = next((i for i, row in enumerate(rows) if any(value not in (None, row[1]) for value in row[2:])), None)
    which = "First" if seen.trial.is_recurrent else "Smallest"
    constants = _constants(seen.trial, place.position, columns["expected"].get("acc"))
    return Table(f"{which} failing element, {list(place.index)}{constants}", ["stage", *columns], rows, parting)
