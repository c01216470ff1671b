"""From a kernel's output to a report that names the cause."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from qarith import runtimes
from qarith.report import Block, Text
from qarith.verify import pattern
from qarith.verify.hypothesis import Hypothesis
from qarith.verify.observation import Observation
from qarith.verify.replay import UNSUITABLE
from qarith.verify.report import Evidence, Report
from qarith.verify.search import Finding, find_causes
from qarith.verify.separation import more_telling, separate
from qarith.verify.trial import Op, Trial
from qarith.verify.working import Departure, departure, stages_in, worked_element


def subject(trial: Trial) -> str:
    if (runtime := trial.arguments.get("runtime")) is not None:
        return f"{trial.spec.name} on {runtimes.get(runtime).name}"
    stage = trial.call.plan.output_stage
    return trial.spec.name + (f", rule {stage.rescale.rule}" if stage else "")


def _gives_intermediates(hypothesis: Hypothesis, seen: Observation) -> bool:
    try:
        stages = stages_in(seen.whole.survey(hypothesis.edits), seen.trial)
    except UNSUITABLE:
        return False
    return all(
        name in stages and not seen.trial.differ(stages[name][: got.size], got).any()
        for name, got in seen.intermediates.items()
    )


def _without_a_cause(finding: Finding) -> str:
    if finding.doubtful:
        fitting = "".join(f"\n  {cause}: {cause.explanation}" for cause in map(Hypothesis.cause, finding.doubtful[:4]))
        return f"These values say too little to tell the cause. Among others, each of these would give them:{fitting}"
    if finding.says_too_little:
        return "These values say too little to tell the cause."
    ending = " The call is so large that the search was cut short: try a smaller one." if finding.is_cut_short else ""
    return f"No known mistake, nor any other edit or pair that was tried, reproduces these values.{ending}"


def _evidence(seen: Observation, place: Departure | None, finding: Finding, notes: Sequence[str]) -> Evidence:
    blocks: list[Block] = [Text(note) for note in notes]
    if place is None:
        return Evidence(blocks)
    lines, found = pattern.describe(seen) if seen.wrong.size else [], finding.causes
    if seen.wrong.size and not found:
        lines.insert(0, _without_a_cause(finding))
    if finding.is_thin:
        lines.insert(0, "So few values are wrong that they cannot tell this from another mistake with the same effect.")
    if place.step is not None:
        lines.append(f"The first bad step is {place.step}.")
    if seen.intermediates:
        lines.append(f"The first bad stage among those given is {place.stage}.")
    blocks += [Text("\n".join(lines)), worked_element(seen, place, found[0] if found else None)]
    further = separate(seen.trial, found) if len(found) > 1 else Evidence()
    if finding.says_too_little:
        further = more_telling(seen.trial, finding.doubtful[:4])
    elif finding.is_thin and further.separating_input is None:
        further = more_telling(seen.trial, found)
    charts = [pattern.mismatch_map(seen)] if seen.wrong.size else []
    return Evidence([*blocks, *further.blocks, *charts], further.separating_input)


def report_on(
    observations: Sequence[Observation], shown: Observation, notes: Sequence[str] = (), finding: Finding | None = None
) -> Report:
    """Causes must reproduce all the observations, unless there is a `finding` already. The evidence is of `shown`."""
    finding, place = finding or find_causes(observations), departure(shown)
    if shown.intermediates and len(finding.causes) > 1:
        closer = [hypothesis for hypothesis in finding.causes if _gives_intermediates(hypothesis, shown)]
        finding = replace(finding, causes=closer or finding.causes)
    return Report(
        subject(shown.trial),
        sum(seen.got.size for seen in observations),
        sum(seen.wrong.size for seen in observations),
        tuple(hypothesis.cause() for hypothesis in finding.causes),
        place.index if place else None,
        place.step if place else None,
        place.stage if place and shown.intermediates else None,
        _gather=partial(_evidence, shown, place, finding, notes),
    )


def diagnose(
    got: Any, op: Op, *args: Any, intermediates: Mapping[str, Any] | None = None, prefix: bool = False, **options: Any
) -> Report:
    """Compare `got` with `op(*args, **options)`, and name the mistakes that would give exactly `got`.

    `op` is an operator of `qarith.ops`, or a primitive of `qarith.fixedpoint`. `got` is an
    array of any number type, a list or a QTensor, in the output's shape or flat; with `prefix` it may stop early.
    `intermediates` maps names from `ops.trace` to the kernel's own values, to find the first bad stage.

    >>> from qarith import ops
    >>> report = diagnose([1, 0, 1, 0, 2, -1], ops.requantize, [1, -1, 2, -2, 6, -6], 0.25)
    >>> report.mismatches, report.causes[0].ids
    (2, ('rule:double_up',))
    """
    seen = Observation(Trial.of(op, *args, **options), got, prefix, intermediates)
    size = prod(seen.trial.shape)
    notes = [f"Only the first {seen.got.size:,} of {size:,} were given."] if seen.got.size < size else []
    report = report_on([seen], seen, notes)
    # A state that comes with the output counts like it.
    total = report.total + sum(seen.intermediates[name].size for name in seen.states)
    wrong = report.mismatches + sum(places.size for name, places in seen.wrong_stages.items() if name in seen.states)
    return replace(report, total=total, mismatches=wrong)


def assert_matches(got: Any, op: Op, *args: Any, **options: Any) -> None:
    """`diagnose` as an assertion for tests: a mismatch raises an AssertionError that holds the diagnosis."""
    __tracebackhide__ = True
    diagnose(got, op, *args, **options).raise_on_mismatch()
