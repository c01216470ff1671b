"""Causes that concern a whole run. Each is replayed, and is named only if it gives every value of the user's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith._support.domains import RULES
from qarith.errors import QarithError
from qarith.graph.program import Program
from qarith.runtimes.record import Runtime
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup
from qarith.verify.models.common.runtime_difference import RuntimeDifference, borrowing, differing_fields
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.tally import Tally
from qarith.verify.models.comparison import compare_pairs
from qarith.verify.models.inspection.hazards import node_hazards
from qarith.verify.models.verification.dump_faults import DUMP_FAULTS, DumpFault, top_bit_flipped
from qarith.verify.models.verification.places import Place
from qarith.verify.models.verification.user_tensors import UserTensors

# Our value of each dumped tensor or stage, in each invocation.
Recorded = Mapping[Place, list[Array]]


@dataclass(frozen=True)
class RunCause:
    """With this edit, each of `runtimes` gives the user's values."""

    ids: tuple[str, ...]
    explanation: str
    runtimes: tuple[str, ...]
    difference: RuntimeDifference | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "ids": list(self.ids),
            "explanation": self.explanation,
            "runtimes": list(self.runtimes),
            "first_departure": self.difference.to_dict() if self.difference else None,
        }


class _Edit(NamedTuple):
    id: str
    change: str
    runtime: Runtime


@dataclass(frozen=True, eq=False)
class Runs:
    """The user's run beside those of the runtimes. It passes if one of the `expected` runtimes gives its tensors."""

    lineup: Lineup
    stimulus: Stimulus
    user: UserTensors
    recorded: Mapping[str, Recorded]
    expected: tuple[str, ...]
    # The names in the user's files that were not compared.
    unused: Sequence[str]

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        distinct = {name: Tally() for name in self.lineup.distinct()}
        for name, tally in distinct.items():
            for place, ours in self.recorded[name].items():
                tally.add(self.user.differences(place, ours))
        return {name: distinct[self.lineup.first_alike[name]] for name in self.lineup.runners}

    @property
    def matching(self) -> list[str]:
        return [name for name, tally in self.tallies.items() if not tally.mismatches]

    def gives(self, runner: RuntimeRunner, stimulus: Stimulus) -> bool:
        with suppress(QarithError):
            for moment in runner.run(stimulus):
                self.user.adopt_close_floats(moment)
                for place, ours in self.user.ours_at(runner, moment):
                    if self.user.apart(place, moment.invocation, ours).any():
                        return False
            return True
        return False


def other_runtimes(runs: Runs, subject: str) -> Iterator[RunCause]:
    """Each runtime that gives the user's values, with where it leaves `subject`."""
    lineup = runs.lineup.of_only([subject, *runs.matching])
    for pair in compare_pairs(lineup, runs.stimulus, [(subject, name) for name in runs.matching]):
        name = pair.theirs.runtime.name
        lines = [f"These are the values of {name}. {pair.difference or ''}".strip()]
        if pair.difference is not None:
            ours, theirs = (
                node_hazards(lineup.graph, pair.difference.position, r.runtime) for r in (pair.ours, pair.theirs)
            )
            lines += [f"{hazard.problem} {hazard.advice}" for hazard in sorted(set(theirs) - set(ours))]
        explanation = "\n".join([*lines, f"With --runtime {name} they pass."])
        yield RunCause((f"runtime:{name}",), explanation, (name,), pair.difference)


def _cause(runs: Runs, id: str, explanation: str, fits: Callable[[str], bool]) -> Iterator[RunCause]:
    """A runtime that gives the user's values as it is needs no further mistake."""
    fitting = {name for name in runs.lineup.distinct() if name not in runs.matching and fits(name)}
    names = tuple(name for name in runs.lineup.runners if runs.lineup.first_alike[name] in fitting)
    given_that = f"{explanation} Given that, the values are those of {', '.join(names)}"
    if set(names) & set(runs.expected):
        yield RunCause((id,), f"{given_that}.", names)
    elif names:
        yield RunCause((f"runtime:{names[0]}", id), f"{given_that}, not of {' or '.join(runs.expected)}.", names)


def _replayed(runs: Runs, id: str, explanation: str, stimulus: Stimulus) -> Iterator[RunCause]:
    return _cause(runs, id, explanation, lambda name: runs.gives(runs.lineup.runners[name], stimulus))


def _is_dumped_with(runs: Runs, fault: DumpFault, name: str) -> bool:
    """The fault may spare some tensors."""

    def fits(place: Place, arrays: Sequence[Array]) -> bool:
        return not any(runs.user.apart(place, invocation, ours).any() for invocation, ours in enumerate(arrays))

    def fits_with_fault(place: Place, arrays: Sequence[Array]) -> bool:
        return len({array.shape for array in arrays}) == 1 and fits(place, list(fault.dumped(np.stack(arrays))))

    return all(fits(*tensor) or fits_with_fault(*tensor) for tensor in runs.recorded[name].items())


def handling_mistakes(runs: Runs) -> Iterator[RunCause]:
    """Mistakes in how the model was driven, or its tensors dumped."""
    stimulus = runs.stimulus
    if runs.lineup.graph.variables and len(stimulus) > 1:
        other_way = replace(stimulus, reset=not stimulus.reset)
        if stimulus.reset:
            explanation = "Your state carries over between invocations: drop --reset."
            yield from _replayed(runs, "state_not_cleared", explanation, other_way)
        else:
            explanation = "Your state is cleared before each invocation: if so meant, use --reset."
            yield from _replayed(runs, "state_cleared", explanation, other_way)
    if any(array.itemsize == 1 for array in stimulus.inputs):
        flipped = replace(stimulus, inputs=tuple(map(top_bit_flipped, stimulus.inputs)))
        explanation = "Your input was offset by 128: uint8 values went into an int8 tensor, or the reverse."
        yield from _replayed(runs, "input_offset_128", explanation, flipped)
    for fault in DUMP_FAULTS:
        yield from _cause(runs, fault.id, fault.explanation, partial(_is_dumped_with, runs, fault))


def _rules_throughout(ours: Runtime) -> Iterator[_Edit]:
    for rule in RULES:
        yield _Edit(f"rule:{rule}", f"the rule {rule} in every operator", ours.replace(rule=rule))


def _edits_of_one_operator(ours: Runtime, operator: str, others: Sequence[Runtime]) -> Iterator[_Edit]:
    for theirs in others:
        id, fields = f"runtime:{theirs.name}", differing_fields(ours, theirs, [operator])
        yield _Edit(id, f"{theirs.name}'s {operator.upper()}", borrowing(ours, theirs, fields))
        for name in dict.fromkeys(field.name for field in fields):
            one = borrowing(ours, theirs, [field for field in fields if field.name == name])
            yield _Edit(id, f"{theirs.name}'s {operator}.{name}", one)
    for rule in RULES:
        records = {types: record.with_rule(rule) for types, record in ours.operators.get(operator, {}).items()}
        edited = replace(ours, operators={**ours.operators, operator: records})
        yield _Edit(f"rule:{rule}", f"the rule {rule} in {operator.upper()}", edited)


def edited_arithmetic(runs: Runs, name: str, rules_only: bool = False) -> Iterator[RunCause]:
    """Another rule, throughout or in one kind of operator; or another runtime's kernel, or one trait of it."""
    base = runs.lineup.runners[name]
    edits, others = list(_rules_throughout(base.runtime)), [each.runtime for each in runs.lineup.distinct().values()]
    used = dict.fromkeys(operation.spec.name for operation in base.program.operations.values())
    for operator in () if rules_only else used:
        edits += _edits_of_one_operator(base.runtime, operator, others)
    records, tried = [base.runtime], [base]
    for edit in edits:
        if edit.runtime in records:
            continue
        records.append(edit.runtime)
        with suppress(QarithError):
            runner = RuntimeRunner(Program(runs.lineup.graph, edit.runtime), base.backend, tried)
            if not any(map(runner.is_like, tried)):
                tried.append(runner)
                if runs.gives(runner, runs.stimulus):
                    yield RunCause((edit.id,), f"These are the values of {name} with {edit.change}.", (name,))
