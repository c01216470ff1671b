"""Lists printed on a console or a serial line: finds the one that is wanted, and checks that it is whole."""

import re
from collections.abc import Sequence
from itertools import pairwise

from qarith.dumps._log_lines import Run, runs
from qarith.dumps._tables import Row, is_index
from qarith.dumps._words import Words, fault
from qarith.dumps.names import pick
from qarith.errors import FormatError

_COUNTER = re.compile(r"\[[\d, ]*\]|(?<![\w.])[\d.]++(?!\w)")
_ABOUT_A_TENSOR = re.compile(r"(?:shape|dims|size|strides)\W*$", re.IGNORECASE)


def log_words(text: str, name: str | None, count: int | None) -> Words:
    lists = _lists(text)
    if not lists:
        return Words()
    label = _only_list(lists) if name is None else _named_list(lists, name)
    found = lists[label]
    for run in found:
        if run.flaw:
            raise fault(run.line, run.flaw)
    _check_subscripts(found)
    _mend_broken_numbers(found, count)
    words = _words(found, count)
    if len(lists) > 1:
        words.note = f"that is the list {label!r}, from line {found[0].line}; to read another, name it"
    elif len(found) > 1:
        words.note = "look for a lost line, a line broken inside a number, or a stray number"
    return words


def _lists(text: str) -> dict[str, list[Run]]:
    """The runs by label, less its counters: "step 1" and "step 2" are one list, "conv1" and "conv2" two."""
    lists: dict[str, list[Run]] = {}
    current, depth = "", 0
    for run in runs(text):
        label = " ".join(_COUNTER.sub("", run.label).split()).strip(" :") if run.label else current
        if not run.text:
            current = current if depth > 0 else label if run.label else ""
            continue
        if label not in lists and not run.text.strip(". "):  # dots that show progress
            continue
        lists.setdefault(label, []).append(run)
        depth += run.opens
        if run.label:
            current = label if (run.is_list or run.text.endswith(",")) and not _ABOUT_A_TENSOR.search(label) else ""
    return lists


def _only_list(lists: dict[str, list[Run]]) -> str:
    """The label of the one list among status lines, such as "heap: 1234" once an invocation."""
    lines = max((len(found) for found in lists.values() if any(run.is_list for run in found)), default=1)

    def is_status(label: str, found: list[Run]) -> bool:
        scalars = not any(run.is_list or run.label.endswith("]") for run in found)
        return bool(_ABOUT_A_TENSOR.search(label) or (label and scalars and len(found) <= lines))

    labels = [label for label, found in lists.items() if not is_status(label, found)] or list(lists)
    if len(labels) > 1:
        places = ", ".join(f"{label!r:.60} (line {lists[label][0].line})" for label in labels[:8])
        raise FormatError(f"is ambiguous, with {len(labels)} lists of numbers: name one of {places}")
    return labels[0]


def _named_list(lists: dict[str, list[Run]], name: str) -> str:
    """A label may be given without the logger's tag before it."""
    endings = [label for label in lists if label.endswith(f" {name}")]
    if name not in lists and len(endings) == 1:
        return endings[0]
    return pick({label: label for label in lists}, name, "list")


def _check_subscripts(found: Sequence[Run]) -> None:
    """Lines such as out[3] = -5 must count up from 0, in row-major order, and may start again."""
    if not all(run.index and not run.is_list for run in found) or len({run.index for run in found}) < 2:
        return
    if not found[0].label.endswith("]") and [run.index for run in found[:2]] != [(0,), (1,)]:
        return  # a bare number may be a time
    sizes = [max(axis) + 1 for axis in zip(*(run.index for run in found), strict=False)]
    for position, run in enumerate(found):
        due: list[int] = []
        for size in reversed(sizes):
            position, index = divmod(position, size)
            due.insert(0, index)
        if list(run.index) != due:
            raise fault(run.line, f"index {list(run.index)} is out of order, or a line is lost: {due} was due")


def _mend_broken_numbers(found: Sequence[Run], count: int | None) -> None:
    """Join the halves of a number that a line break has split, where nothing else can be meant."""
    commas = any(re.search(r"\d\s*,", run.text) for run in found)
    ragged = len({len(run.items) for run in found[:-1]}) > 1 or len(found[-1].items) > len(found[0].items)
    wrapped = ragged or any(run.text.endswith(",") or run.text.startswith(",") for run in found[:-1])
    total, depth = sum(len(run.items) for run in found), 0
    for run, following in pairwise(found):
        depth += run.opens
        if following.label or not following.text[0].isdigit() or not following.items:
            continue
        if run.text.endswith("-"):
            following.items[0] = f"-{following.items[0]}"
            run.text = run.text[:-1]
        elif commas and count != total and run.items and run.text[-1].isdigit():
            if depth > 0 and following.items[0].isdigit():
                following.items[0] = run.items.pop() + following.items[0]
            elif wrapped or (run.label and len(run.items) != len(following.items)):
                raise fault(run.line, "is ambiguous, as it may be broken inside a number: join it to the next line")


def _words(found: Sequence[Run], count: int | None) -> Words:
    is_table = all(len(run.items) == len(found[0].items) > 1 and "[" not in run.text for run in found)
    skip = int(is_table and is_index([Row(run.line, run.items) for run in found], count))
    words, depth, bracketed = Words(), 0, any("[" in run.text for run in found)
    for run in found:
        if bracketed and not depth and run.items and not re.search(r"[][]", run.text):
            raise fault(run.line, f"{run.text!r:.40} is ambiguous, as it stands outside the list's brackets")
        depth += run.opens
        if depth < 0:
            raise fault(run.line, "this bracket was never opened: the start of the list is missing")
        if re.search(r"[\d.]\s*,\s*,\s*[-\d]|-$", run.text):
            raise fault(run.line, "a value is missing")
        elision = next((place for place, item in enumerate(run.items) if item.startswith("...")), None)
        words.add(run.items[skip:elision], run.line)
        if elision is not None:
            advice = "print them all (NumPy: threshold=sys.maxsize)"
            words.cut = fault(run.line, f"... marks values that were left out: {advice}")
            break
    if depth and not words.cut:
        words.cut = fault(found[-1].line, "the list is cut short: its bracket is never closed")
        if found[-1].text[-1].isalnum():  # it may have lost digits
            del words.texts[-1:], words.lines[-1:]
    words.refuse_unmarked_hex()
    return words
