"""Why two runtimes part at an operator: the fewest fields of their records that account for it, found by trial."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.graph.executor import Moment
from qarith.ops.calls import Backend, Call
from qarith.ops.formulas import as_tuple
from qarith.plans.layout import Movement
from qarith.runtimes.record import WIDTH_FIELDS, Runtime
from qarith.verify.models.common.moments import Moments
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.trials import box_around, is_large, trial_of, within
from qarith.verify.parts import same_plan
from qarith.verify.trial import Trial

_WORST_SAMPLES = 5


class _Sample(NamedTuple):
    moment: Moment
    distance: float


class DifferingMoments:
    """Of the earliest operator at which two runtimes differ, the first such invocation and the few worst."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._outputs: list[tuple[Call[Any], bytes]] = []

    def wants(self, position: int) -> bool:
        return not self._samples or position <= self._samples[0].moment.position

    def add(self, ours: Moments, distances: Array) -> None:
        """`distances` has how far they are apart in each invocation."""
        if not self.wants(ours.position):
            return
        if self._samples and ours.position < self._samples[0].moment.position:
            self._samples = []
        differing = np.flatnonzero(distances)
        worst = differing[np.argsort(-distances[differing], kind="stable")[: _WORST_SAMPLES + 1]]
        turns = sorted({differing[0], *worst})
        first, *others = self._samples + [_Sample(ours.only(turn).at(0), distances[turn]) for turn in turns]
        self._samples = [first, *sorted(others, key=lambda sample: -sample.distance)[:_WORST_SAMPLES]]

    @property
    def moments(self) -> list[Moment]:
        return [sample.moment for sample in self._samples]

    def output(self, call: Call[Any]) -> bytes:
        """Of a call at one of the moments. Pairs of runtimes that are alike try the same plans, so each runs once."""
        for known, output in self._outputs:
            if same_plan(known.inputs, call.inputs) and same_plan(known.plan, call.plan):
                return output
        self._outputs.append((call, _output(call)))
        return self._outputs[-1][1]


class Field(NamedTuple):
    """With no operator, it is a word width of the whole runtime."""

    operator: str
    types: str
    name: str

    def of(self, runtime: Runtime) -> Any:
        return getattr(runtime.operators[self.operator][self.types] if self.operator else runtime, self.name)

    @property
    def label(self) -> str:
        return f"{self.operator}.{self.name}" if self.operator else self.name


@dataclass(frozen=True)
class RuntimeDifference:
    """`fields` gives each field's value in the two runtimes, and `stage` is the first that those change."""

    position: int
    label: str
    runtimes: tuple[str, str]
    fields: dict[str, tuple[Any, Any]]
    stage: str | None

    @property
    def rule(self) -> str:
        ours, theirs = self.runtimes
        parts = (f"{field} is {a} in {ours} and {b} in {theirs}" for field, (a, b) in self.fields.items())
        return "; ".join(parts) or "the two move its data differently"

    def __str__(self) -> str:
        stage = f", stage {self.stage}" if self.stage else ""
        return f"{' and '.join(self.runtimes)} part at {self.label}{stage}: {self.rule}."

    def to_dict(self) -> dict[str, Any]:
        fields = {field: dict(zip(self.runtimes, values, strict=True)) for field, values in self.fields.items()}
        return {"operator": self.position, "stage": self.stage, "fields": fields}


def differing_fields(ours: Runtime, theirs: Runtime, operators: Iterable[str]) -> list[Field]:
    pairs = (
        (operator, types, record, theirs.operators.get(operator, {}).get(types))
        for operator in operators
        for types, record in ours.operators.get(operator, {}).items()
    )
    return [
        Field(operator, types, name)
        for operator, types, record, other in pairs
        if type(other) is type(record)
        for name, value in vars(record).items()
        if value != vars(other)[name]
    ]


def _differing_widths(ours: Runtime, theirs: Runtime) -> list[Field]:
    widths = (Field("", "", name) for name in WIDTH_FIELDS)
    return [field for field in widths if field.of(ours) != field.of(theirs)]


def borrowing(ours: Runtime, theirs: Runtime, fields: Sequence[Field]) -> Runtime:
    """`ours`, with these fields as `theirs` has them."""
    widths = {field.name: field.of(theirs) for field in fields if not field.operator}
    fields = [field for field in fields if field.operator]
    edited = {field.operator: dict(ours.operators[field.operator]) for field in fields}
    for field in fields:
        records = edited[field.operator]
        records[field.types] = replace(records[field.types], **{field.name: field.of(theirs)})
    return replace(ours, operators={**ours.operators, **edited}, **widths)


def _call(sample: Trial, runtime: Runtime) -> Call[Any]:
    return sample.part(sample.spec.call(**{**sample.arguments, "runtime": runtime}))


def _small_enough(sample: Trial, theirs: Runtime, backend: Backend) -> Trial:
    """Of a large call, the first slab in which the two runtimes' outputs differ."""
    if not is_large(sample.call) or isinstance(sample.call.plan, Movement):
        return sample
    calls = sample.call, _call(sample, theirs)
    ours, other = (np.asarray(as_tuple(call.step(backend)(*call.inputs))[0]) for call in calls)
    for call in calls:
        with suppress(QarithError):  # One plan may not bear the other's cut.
            slab = within(sample, box_around(call, int(np.argmax(ours != other))))
            if _output(slab.call) != _output(_call(slab, theirs)):
                return slab
    return sample


def _output(call: Call[Any]) -> bytes:
    """A digest."""
    results = as_tuple(call.step("reference")(*call.inputs))
    return sha256(b"".join(values.tobytes() for values in results)).digest()


def _reduced(
    fields: list[Field], unit: Callable[[Field], object], suffice: Callable[[list[Field]], bool]
) -> list[Field]:
    """Without each unit of them that the rest can do without."""
    for dropped in dict.fromkeys(map(unit, reversed(fields))):
        fewer = [field for field in fields if unit(field) != dropped]
        fields = fewer if suffice(fewer) else fields
    return fields


def _decisive_fields(
    ours: Runtime, theirs: Runtime, samples: Sequence[Trial], output: Callable[[Call[Any]], bytes]
) -> list[Field]:
    """Starts from all of their fields, and gives back those that their output does not depend on."""
    their_calls = [_call(sample, theirs) for sample in samples]
    wanted = [output(call) for call in their_calls]

    def suffice(fields: Sequence[Field], by_plan_alone: bool = False) -> bool:
        trial = borrowing(ours, theirs, fields)
        try:
            if by_plan_alone:
                return same_plan(_call(samples[0], trial).plan, their_calls[0].plan)
            return all(output(_call(sample, trial)) == digest for sample, digest in zip(samples, wanted, strict=True))
        except QarithError:  # No runtime mixes the two in this way.
            return False

    same_plans = partial(suffice, by_plan_alone=True)
    widths = _differing_widths(ours, theirs)
    fields = widths + differing_fields(ours, theirs, [samples[0].spec.name])
    if not same_plans(fields):  # It follows the record of another operator too.
        fields = widths + differing_fields(ours, theirs, ours.operators)
        fields = _reduced(fields, lambda field: field.operator, same_plans)
    # The cheap tests come first: types and fields that leave the plan alone, and then one field only.
    fields = _reduced(_reduced(fields, lambda field: field.types, same_plans), tuple, same_plans)
    return next(([field] for field in fields if suffice([field])), None) or _reduced(fields, tuple, suffice)


def _first_stage(ours: Call[Any], theirs: Call[Any]) -> str | None:
    """In a sequence, of the earliest step that differs."""
    a, b, time_axis = ours.trace(), theirs.trace(), ours.plan.time_axis
    first_steps = {}
    for stage in a:
        if (
            stage in b
            and a[stage].shape == b[stage].shape
            and (apart := np.argwhere(np.atleast_1d(a[stage] != b[stage]))).size
        ):
            first_steps[stage] = 0 if time_axis is None else apart[:, time_axis].min()
    return min(first_steps, key=first_steps.__getitem__, default=None)


def find_difference(
    ours: RuntimeRunner, theirs: RuntimeRunner, differing: DifferingMoments
) -> RuntimeDifference | None:
    """The moments are ours."""
    if not (moments := differing.moments):
        return None
    position, names = moments[0].position, (ours.runtime.name, theirs.runtime.name)
    operations = [ours.operation_at(moment) for moment in moments]
    # An operator that a delegate declines follows the record of its fallback.
    own, other = operations[0].runtime or ours.runtime, theirs.operation_at(moments[0]).runtime or theirs.runtime
    samples = [_small_enough(trial_of(operation), other, ours.backend) for operation in operations]
    fields = _decisive_fields(own, other, samples, differing.output)
    stage = _first_stage(samples[0].call, _call(samples[0], borrowing(own, other, fields))) if fields else None
    values = {field.label: (field.of(own), field.of(other)) for field in fields}
    return RuntimeDifference(position, ours.graph.node_label(position), names, values, stage)
