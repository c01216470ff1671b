"""Notes the calls of kernels that a step makes, instead of making them, so that `tape` can make them again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from qarith._support.arguments import Array
from qarith._support.threads import get_num_threads, in_shares, is_brief

Step = Callable[..., Any]
Kind = TypeVar("Kind", bound=Step)
_recordable: WeakSet[Step] = WeakSet()


def recordable(step: Kind, *parts: Step) -> Kind:
    """Marks a step whose Python never reads or writes a value, if its `parts` are marked too.

    Given C-ordered operands, it only allocates, takes views, and calls `FixedTypes`, `rearranged`, `spread` and parts.
    """
    if all(map(is_recordable, parts)):
        _recordable.add(step)
    return step


def is_recordable(step: Step) -> bool:
    return step in _recordable


class KernelCall(NamedTuple):
    dispatcher: Any
    arguments: tuple[Any, ...]
    # The message for a kernel that gives False, if it gives anything.
    refusal: str | None = None


class NotRecordable(Exception):
    """The step is better left to Python."""


@dataclass
class Recording:
    """With `is_serial`, large work is recorded too, rather than left to threads."""

    is_serial: bool
    # Stands in for a function that only moves data.
    rearrange: Callable[..., Any]
    calls: list[KernelCall] = field(default_factory=list)


# By thread. Nearly always it is empty, which is quick to see.
RECORDINGS: dict[int, Recording] = {}


def current() -> Recording | None:
    return RECORDINGS.get(threading.get_ident())


@contextmanager
def recorded_in(recording: Recording) -> Iterator[None]:
    RECORDINGS[threading.get_ident()] = recording
    try:
        yield
    finally:
        del RECORDINGS[threading.get_ident()]


def unrecorded(step: Step, *arrays: Array) -> Any:
    """The step's result now, even while others are being recorded."""
    if (recording := RECORDINGS.pop(threading.get_ident(), None)) is None:
        return step(*arrays)
    try:
        return step(*arrays)
    finally:
        RECORDINGS[threading.get_ident()] = recording


def rearranged(move: Step, *arrays: Array) -> Array:
    """`move(*arrays)`, for a function that only moves values, by rules that do not depend on them."""
    recording = current() if RECORDINGS else None
    return move(*arrays) if recording is None else recording.rearrange(move, *arrays)


def spread(work: Callable[[int, int], Any], items: int, nanoseconds: float, grain: int = 1) -> None:
    """`in_shares`, for a recordable step."""
    recording = current() if RECORDINGS else None
    if recording is None:
        in_shares(work, items, nanoseconds, grain)
    elif recording.is_serial or is_brief(nanoseconds) or items <= grain or get_num_threads() == 1:
        work(0, items)
    else:
        raise NotRecordable
