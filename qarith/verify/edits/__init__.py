"""A few general kinds of edit, each made to every word and step that a call turns out to have."""

from collections.abc import Iterator

import numpy as np

from qarith.verify.edits import (
    calls,
    channels,
    clamps,
    constants,
    functions,
    images,
    indices,
    mixups,
    rescalings,
    roundings,
    states,
    sums,
    widths,
    windows,
)
from qarith.verify.edits.edit import Edit, Survey, Unknown
from qarith.verify.edits.words import words_of


def _likeliest(edit: Edit) -> tuple[int, bool]:
    return edit.rank, not edit.is_known and (edit.series is not None or edit.family is not None)


@np.errstate(all="ignore")
def edits_of(survey: Survey) -> list[Edit]:
    """Known mistakes come first, and last those with a number to choose: some width or other mimics many a mistake."""
    words = words_of(survey)
    found = [*rescalings.arithmetics(survey), *windows.edits(survey, words), *indices.layouts_before_a_cut(survey)]
    for kind in (roundings, clamps, rescalings, states, sums, calls, channels, functions, images):
        found += kind.edits(survey)
    for kind in (constants, widths, indices):
        found += (edit for word in words if word.values.size for edit in kind.edits(survey, word))
    return sorted([*found, *mixups.crossed(survey, words)], key=_likeliest)


def unknowns_of(survey: Survey) -> Iterator[Unknown]:
    words = words_of(survey)
    for word in words:
        yield from constants.unknowns(word) if word.role != "argument" else ()
    yield from rescalings.unknowns(survey)
    for word in words:
        yield from constants.unknowns(word) if word.role == "argument" else ()
    yield from (*clamps.unknowns(survey), *windows.unknowns(survey), *roundings.unknowns(survey))
    for word in words:
        yield from (*constants.one_sided_unknowns(survey, word), *widths.unknowns(word))
