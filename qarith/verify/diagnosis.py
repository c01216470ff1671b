"""From a kernel's output to a report that names the cause."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from qarith import runtimes
from qarith.errors import QarithError
from qarith.report import Block, Text
from qarith.verify import pattern
from qarith.verify.observation import Observation
from qarith.verify.replay import Replay
from qarith.verify.report import Evidence, Report
from qarith.verify.search import Hypothesis, find_causes
from qarith.verify.separation import separate
from qarith.verify.trial import Op, Trial
from qarith.verify.working import Departure, departure, worked_element


def subject(trial: Trial) -> str:
    if (runtime := trial.arguments.get("runtime")) is not None:
        return f"{trial.op.__name__} on {runtimes.get(runtime).name}"
    return trial.op.__name__ + (f", rule {trial.output_stage.rescale.rule}" if trial.output_stage else "")


def _gives_intermediates(hypothesis: Hypothesis, seen: Observation) -> bool:
    replay = Replay(seen.with_mistakes(hypothesis.mistakes), recording=True)
    try:
        with np.errstate(all="ignore"):
            replay.run()
    except QarithError:
        return False
    stages = replay.trace(integers=False)
    return all(
        name in stages and not seen.trial.differ(stages[name].ravel()[: got.size], got).any()
        for name, got in seen.intermediates.items()
    )


def _evidence(seen: Observation, place: Departure | None, found: list[Hypothesis], notes: Sequence[str]) -> Evidence:
    blocks: list[Block] = [Text(note) for note in notes]
    if place is None:
        return Evidence(blocks)
    lines = pattern.describe(seen) if seen.wrong.size else []
    if seen.wrong.size and not found:
        lines.insert(0, "No known mistake, nor any pair that was tried, reproduces these values.")
    if place.step is not None:
        lines.append(f"The first bad step is {place.step}.")
    if seen.intermediates:
        lines.append(f"The first bad stage among those given is {place.stage}.")
    blocks += [Text("\n".join(lines)), worked_element(seen, place, found[0] if found else None)]
    separation = separate(seen.trial, found) if len(found) > 1 else Evidence()
    charts = [pattern.mismatch_map(seen)] if seen.wrong.size else []
    return Evidence([*blocks, *separation.blocks, *charts], separation.separating_input)


def report_on(
    observations: Sequence[Observation],
    shown: Observation,
    notes: Sequence[str] = (),
    found: list[Hypothesis] | None = None,
) -> Report:
    """Causes must reproduce all the observations, unless `found` already. The evidence is of the one `shown`."""
    found, place = find_causes(observations) if found is None else found, departure(shown)
    if shown.intermediates and len(found) > 1:
        found = [hypothesis for hypothesis in found if _gives_intermediates(hypothesis, shown)] or found
    return Report(
        subject(shown.trial),
        sum(seen.got.size for seen in observations),
        sum(seen.wrong.size for seen in observations),
        tuple(hypothesis.cause() for hypothesis in found),
        place.index if place else None,
        place.step if place else None,
        place.stage if place and shown.intermediates else None,
        _gather=partial(_evidence, shown, place, found, notes),
    )


def diagnose(
    got: Any, op: Op, *args: Any, intermediates: Mapping[str, Any] | None = None, prefix: bool = False, **options: Any
) -> Report:
    """Compare `got` with `op(*args, **options)`, and name the mistakes that would give exactly `got`.

    `op` is an arithmetic operator of `qarith.ops`, or `fixedpoint.multiply_by_quantized_multiplier`. `got` is an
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
    return report_on([seen], seen, notes)


def assert_matches(got: Any, op: Op, *args: Any, **options: Any) -> None:
    """`diagnose` as an assertion for tests: a mismatch raises an AssertionError that holds the diagnosis."""
    __tracebackhide__ = True
    diagnose(got, op, *args, **options).raise_on_mismatch()
