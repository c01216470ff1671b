"""The reports that checking a set ends in."""

from collections.abc import Sequence
from dataclasses import replace

from qarith.report import Text
from qarith.verify.report import Evidence, Report


def agreement(total: int) -> Report:
    return Report("", total, 0)


def missing_outputs(given: int, wanted: int) -> list[str]:
    share = f"Only {given:,}" if given else "None"
    return [f"{share} of the set's {wanted:,} output values were given."] if given < wanted else []


def with_notes(report: Report, subject: str, notes: Sequence[str]) -> Report:
    def gather() -> Evidence:
        evidence = report._gather()
        return replace(evidence, blocks=[*evidence.blocks, *map(Text, notes)])

    return replace(report, subject=subject, _gather=gather)
