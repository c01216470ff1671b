"""What some cases reach: each word's width, its rails and its ties; and which mistakes they would not show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qarith.reference.exact import Real
from qarith.report import Block, Table, Text
from qarith.verify.edits import edits_of
from qarith.verify.edits.edit import Edit
from qarith.verify.edits.roundings import QUOTIENTS, Quotient
from qarith.verify.observation import Observation
from qarith.verify.parts import same_plan
from qarith.verify.replay import DUMP, UNSUITABLE, WORD, Address, Replay, Variant, Visit
from qarith.verify.trial import Trial

_SIDES = ("low", "high")
_MOST_WAYS = 6


class Mark(NamedTuple):
    """Something to reach, for negative or for positive values: `kind` is bits, rail or tie."""

    address: Address
    kind: str
    side: str


def _measured(visit: Visit) -> tuple[str, Real]:
    """A kind of mark, and values whose sign tells the side on which each reaches it."""
    if visit.kind == "clamp":
        return "rail", np.sign(visit.operands[0] - visit.result)
    if visit.kind in QUOTIENTS:
        numerator, divisor, _ = Quotient.of(visit.kind, visit.operands)
        rest = numerator % divisor
        return "tie", np.where(rest == divisor - rest, np.sign(numerator), 0)
    return "bits", visit.result - visit.operands[3] if visit.kind == "dot" else visit.result


@np.errstate(all="ignore")
def reach(trial: Trial) -> dict[Mark, int]:
    """A number of bits, or else 1 if the mark is reached."""
    marks: dict[Mark, int] = {}
    for address, visits in Replay(Variant.of(trial)).survey().items():
        if visits[0].kind in (WORD, "dot", "clamp", *QUOTIENTS) and address != DUMP:
            kinds, arrays = zip(*map(_measured, visits), strict=True)
            values = np.nan_to_num(np.concatenate(arrays, axis=None), posinf=0, neginf=0)
            low, high = int(values.min(initial=0)), int(values.max(initial=0))
            levels = (max(-1 - low, 0).bit_length() + 1, high.bit_length() + 1) if kinds[0] == "bits" else (-low, high)
            marks |= {Mark(address, kinds[0], side): level for side, level in zip(_SIDES, levels, strict=True)}
    return marks


def furthest(marks: dict[Mark, int], *others: dict[Mark, int]) -> dict[Mark, int]:
    marks = dict(marks)
    for other in others:
        marks |= {mark: level for mark, level in other.items() if level >= marks.get(mark, 0)}
    return marks


def shown_at(edit: Edit, right: Observation) -> np.ndarray:
    """The flat positions at which the edit changes the output of a call that it can be made in."""
    values = right.whole.predicted((edit,))
    return np.flatnonzero(right.whole.errors(values) & ~np.isnan(values))


def _rows(marks: dict[Mark, int]) -> Iterator[list[object]]:
    def sides(stage: str, kind: str) -> str | None:
        here = {mark: level for mark, level in marks.items() if mark.kind == kind and mark.address.stage == stage}
        reached = [side for side in _SIDES if any(level for mark, level in here.items() if mark.side == side)]
        if not here:
            return None
        return "both" if len(reached) == len(_SIDES) else "".join(reached) or "none"

    for stage in dict.fromkeys(mark.address.stage for mark in marks if mark.kind == "bits"):
        own = Address(stage, (stage.rpartition(".")[2],), is_word=True)
        bits = max(marks.get(Mark(own, "bits", side), 0) for side in _SIDES)
        yield [stage, bits, sides(stage, "rail"), sides(stage, "tie")]


def _can_be_made(edit: Edit, seen: Observation) -> bool:
    """Not every runtime has the operator, and some have the very same plan."""
    try:
        variant, right = seen.variant((edit,)), seen.variant(())
    except UNSUITABLE:
        return False
    return bool(variant.hooks) or not same_plan((variant.plan, variant.inputs), (right.plan, right.inputs))


def _unexposed(passed: Sequence[Observation]) -> list[str]:
    """Of the ways in which a known mistake can be made, the first few stand for it."""
    ways: dict[str, list[Edit]] = {}
    for edit in edits_of(passed[0].survey()):
        if edit.is_known and len(ways.get(edit.id, ())) < _MOST_WAYS and _can_be_made(edit, passed[0]):
            ways.setdefault(edit.id, []).append(edit)
    return [id for id, edits in ways.items() if not any(shown_at(e, seen).size for seen in passed for e in edits)]


def account(passed: Sequence[Observation]) -> list[Block]:
    """What a pass on these cases is worth."""
    marks = furthest({}, *(reach(seen.trial) for seen in passed))
    blocks: list[Block] = []
    if passed[0].trial.call.inputs[0].dtype.kind != "f" or passed[0].trial.dtype.kind != "f":
        blocks.append(Table("What the cases reached", ["stage", "bits", "rails", "ties"], list(_rows(marks))))
    if ids := _unexposed(passed):
        blocks.append(Text(f"No case tells these from the right arithmetic: {', '.join(ids)}."))
    return blocks
