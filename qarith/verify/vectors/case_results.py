"""Compares a kernel's outputs and stages with the stored cases of an operator."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array, instance
from qarith.errors import FormatError
from qarith.recipes import recipe_for
from qarith.verify.cases import Case, operator_named
from qarith.verify.checking import report_on_cases
from qarith.verify.given_dumps import OUTPUT_NAMES, Assignment, GivenDumps, unused_notes
from qarith.verify.observation import Observation
from qarith.verify.report import Report
from qarith.verify.stage_words import stage_name, stage_words
from qarith.verify.vectors.manifest import Stored
from qarith.verify.vectors.outcome import agreement, missing_outputs, with_notes

_OUTPUT = "output"
_OF_ONE_CASE = re.compile(r"case(\d+)(?:_(\w+))?")


class _Part(NamedTuple):
    """A stage or the output, of one case or with None of all, end to end."""

    case: str | None
    stage: str


class _CaseSet:
    def __init__(self, stored: Stored) -> None:
        with stored.reading():
            manifest, self.op = stored.manifest, operator_named(stored.manifest["operator"])
            options = {name: stored.decode(value) for name, value in manifest["options"].items()}
            options |= {"runtime": stored.decode(manifest["runtime"])} if manifest["runtime"] else {}
            listed = {instance(case["name"], "a case's name", str): case for case in manifest["cases"]}
            self.expected = {name: stored.array(case["expected"]) for name, case in listed.items()}
            cases = {
                name: Case(self.op, tuple(stored.decode(case["arguments"])), options) for name, case in listed.items()
            }
            self.trials = {name: case.trial for name, case in cases.items()}
            if not cases or any(trial.shape != self.expected[name].shape for name, trial in self.trials.items()):
                raise FormatError("its cases do not fit their expected values")
            traces = [trial.trace for trial in self.trials.values()]
            self._stages = {stage_name(stage): stage for stage in traces[0] if all(stage in trace for trace in traces)}
            self._exported = set(manifest.get("arrays", ()))

    def _stage(self, name: str) -> str | None:
        if name in OUTPUT_NAMES:
            return _OUTPUT
        # A bare name such as acc may be that of an argument.
        return self._stages.get(name) or (None if name in self._exported else self._stages.get(f"stage_{name}"))

    def find(self, name: str) -> _Part | None:
        case = None
        if (match := _OF_ONE_CASE.fullmatch(name)) and f"case{int(match[1]):04}" in self.trials:
            case, name = f"case{int(match[1]):04}", match[2] or _OUTPUT
        stage = self._stage(name)
        return None if stage is None else _Part(case, stage)

    def ours(self, case: str, stage: str) -> Array:
        trial = self.trials[case]
        values = self.expected[case] if stage == _OUTPUT else stage_words(trial.call, trial.trace)[stage]
        return values.view(np.uint8) if values.dtype.kind == "b" else values

    def repeats(self, case: str, stage: str) -> int:
        """A stage of a whole row, such as its mean, is exported once for each value of the row."""
        lines = (line for line in recipe_for(self.trials[case].call).lines if line.stage == stage)
        return next((self.ours(case, stage).size // prod(line.indices.values()) for line in lines), 1)


def _read(found: Assignment[_Part], cases: _CaseSet, stored: Stored, part: _Part) -> dict[str, Array]:
    """By case."""
    names = [part.case] if part.case else list(cases.trials)
    ours = [cases.ours(name, part.stage) for name in names]
    dtype, layout = (
        np.result_type(*ours),
        stored.narrow_arrays().get("expected" if part.stage == _OUTPUT else stage_name(part.stage)),
    )

    def read(repeats: Sequence[int]) -> dict[str, Array]:
        sizes = [values.size // count for values, count in zip(ours, repeats, strict=True)]
        pieces = np.split(found.read(part, dtype, (sum(sizes),), layout), np.cumsum(sizes))
        return {
            name: piece.repeat(count) for name, piece, count in zip(names, pieces, repeats, strict=False) if piece.size
        }

    repeats = [1 if part.stage == _OUTPUT else cases.repeats(name, part.stage) for name in names]
    if max(repeats) > 1:
        try:
            return read(repeats)
        except FormatError:
            pass
    return read([1] * len(names))


def _matches(cases: _CaseSet, got: Mapping[str, Mapping[str, Array]]) -> bool:
    pairs = ((values, cases.ours(case, stage)) for case, stages in got.items() for stage, values in stages.items())
    return all(np.array_equal(values, ours.ravel()[: values.size]) for values, ours in pairs)


def _mismatch(cases: _CaseSet, stored: Stored, got: Mapping[str, Mapping[str, Array]], prefix: bool) -> Report:
    seen, assumed = {}, 0
    for name in (name for name in cases.trials if name in got):
        trial, expected, stages = cases.trials[name], cases.expected[name].ravel(), dict(got[name])
        if trial.differ(trial.expected, expected).any():
            raise stored.inconsistent()
        assumed += 0 if _OUTPUT in stages else expected.size
        seen[name] = Observation(trial, stages.pop(_OUTPUT, expected), prefix, stages)
    report = report_on_cases(seen)
    return replace(report, total=report.total - assumed)


def verify_cases(stored: Stored, given: GivenDumps) -> Report:
    cases = _CaseSet(stored)
    found, wanted = Assignment(given, cases.find), sum(values.size for values in cases.expected.values())
    is_lone = len(found.unnamed) == 1 and not any(part.stage == _OUTPUT for part in found.sources)
    found.give_unnamed([_Part(None, _OUTPUT)] if is_lone else [_Part(name, _OUTPUT) for name in cases.trials])
    got: dict[str, dict[str, Array]] = defaultdict(dict)
    for part in found.sources:
        for name, values in _read(found, cases, stored, part).items():
            if part.stage in got[name]:
                raise FormatError(f"{found.sources[part]} gives {part.stage} of {name} a second time")
            got[name][part.stage] = values
    outputs = [stages[_OUTPUT].size for stages in got.values() if _OUTPUT in stages]
    if 0 < len(outputs) < len(cases.trials) and not given.prefix:
        counts = f"{len(outputs):,} of {len(cases.trials):,} cases"
        raise FormatError(f"there are results for {counts}; to check just those, ask for a prefix")
    notes, total = unused_notes(found.unused), sum(values.size for stages in got.values() for values in stages.values())
    notes += missing_outputs(sum(outputs), wanted)
    if stages := dict.fromkeys(stage_name(stage) for each in got.values() for stage in each if stage != _OUTPUT):
        notes.append(f"The stages compared are {', '.join(stages)}.")
    report = agreement(total) if _matches(cases, got) else _mismatch(cases, stored, got, given.prefix)
    return with_notes(report, f"{cases.op.__name__} vectors", notes)
