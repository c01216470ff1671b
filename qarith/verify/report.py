"""The result of a diagnosis, a check or a proof."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from qarith._support.wording import percent
from qarith.errors import QarithError
from qarith.report import Block, Document, Showable, Table, Text


class MismatchError(QarithError, AssertionError):
    """Raised by `Report.raise_on_mismatch`. Its message is the whole diagnosis."""


@dataclass(frozen=True)
class Cause:
    """One or two edits to the arithmetic that together reproduce every value.

    ids: a short, lasting name for each edit.
    explanation: the mistake in words.
    """

    ids: tuple[str, ...]
    explanation: str

    def __str__(self) -> str:
        return " + ".join(self.ids)


@dataclass(frozen=True)
class Evidence:
    """What a report shows besides its counts and causes. `separating_input` holds arguments of the operator."""

    blocks: Sequence[Block] = ()
    separating_input: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Report(Showable):
    """The verdict on a kernel. Print it for the diagnosis.

    ok: whether every value matches. The report itself is true if so.
    subject: what was checked.
    total, mismatches: how many values were compared, and how many differ.
    causes: each a `Cause`, the simplest first. Each reproduces every value or, after `check`, every value of the cases
      that the report names.
    counterexample: from `diagnose`, the index of the smallest failing element; from `check`, the kernel's arguments in
      a failing case; from `exhaustive`, the smallest failing input.
    first_bad_step: the first time step of a sequence that differs, or None.
    first_bad_stage: the first of the given stages that differs, or None.
    """

    subject: str
    total: int
    mismatches: int
    causes: tuple[Cause, ...] = ()
    counterexample: Any = None
    first_bad_step: int | None = None
    first_bad_stage: str | None = None
    # What the causes reproduce, where that is not everything.
    _scope: str = ""
    # Evidence can take longer than the verdict, so it is gathered when someone looks.
    _gather: Callable[[], Evidence] = field(default=Evidence)

    @property
    def ok(self) -> bool:
        return self.mismatches == 0

    def __bool__(self) -> bool:
        return self.ok

    @cached_property
    def _evidence(self) -> Evidence:
        return self._gather()

    @property
    def separating_input(self) -> dict[str, Any] | None:
        """The operator's arguments, by name, on which the causes give different results; if any were found."""
        return self._evidence.separating_input

    def raise_on_mismatch(self) -> None:
        """Raise an AssertionError that holds the diagnosis, unless all values match."""
        __tracebackhide__ = True
        if not self.ok:
            raise MismatchError(str(self))

    def _verdict(self) -> str:
        if self.ok:
            return f"All {self.total:,} values match."
        return f"{self.mismatches:,} of {self.total:,} values differ ({percent(self.mismatches / self.total)})."

    def document(self) -> Document:
        blocks: list[Block] = [Text(self._verdict(), "good" if self.ok else "bad")]
        if self.causes:
            heading = "This cause reproduces" if len(self.causes) == 1 else "Each of these causes reproduces"
            lines = [f"  {cause}: {cause.explanation}" for cause in self.causes]
            blocks.append(Text("\n".join([f"{heading} every value{self._scope}:", *lines])))
        return Document(self.subject, [*blocks, *self._evidence.blocks])

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON-ready data. `notes` and `tables` hold the evidence, for people to read."""
        blocks, is_plain = self._evidence.blocks, _is_plain(self.counterexample)
        return {
            "subject": self.subject,
            "ok": self.ok,
            "total": self.total,
            "mismatches": self.mismatches,
            "causes": [{"ids": list(cause.ids), "explanation": cause.explanation} for cause in self.causes],
            "counterexample": self.counterexample if is_plain else None,
            "first_bad_step": self.first_bad_step,
            "first_bad_stage": self.first_bad_stage,
            "notes": [block.text for block in blocks if isinstance(block, Text)],
            "tables": [
                {"title": block.title, "columns": list(block.columns), "rows": [list(row) for row in block.rows]}
                for block in blocks
                if isinstance(block, Table)
            ],
        }

    def __repr__(self) -> str:
        causes = f" Causes: {', '.join(map(str, self.causes))}." if self.causes else ""
        return f"<Report on {self.subject}: {self._verdict()}{causes}>"


def _is_plain(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, tuple) and all(isinstance(item, int) for item in value))
