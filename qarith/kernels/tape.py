"""Many steps as one compiled call. Each array is allocated once, as the steps are recorded, and is then reused."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numba
import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.kernels import native
from qarith.kernels.buffers import FixedTypes, aligned_zeros
from qarith.kernels.native import copy_bytes, make_call
from qarith.kernels.recording import KernelCall, NotRecordable, Recording, Step, recorded_in

# With bounds checks on, a kernel must be able to raise.
IS_AVAILABLE = native.IS_AVAILABLE and not numba.config.BOUNDSCHECK
# Beyond this, working out where each value goes takes too much memory, and NumPy's overhead is nothing.
_MOST_MOVED = 2**22
# So few runs join those of the neighbouring movements, in one call.
_FEW_RUNS = 8


@body
def _copy_ends(target: int, source: int, size: int, piece: int) -> None:
    """For a size from one piece to two."""
    copy_bytes(target, source, piece)
    copy_bytes(target + size - piece, source + size - piece, piece)


@body
def copy_run(target: Word, source: Word, size: int) -> None:
    """A call of `memcpy` takes longer than a short run does."""
    if size == 1:
        copy_bytes(target, source, 1)
    elif size < 4:
        _copy_ends(target, source, size, 2)
    elif size < 8:
        _copy_ends(target, source, size, 4)
    elif size < 16:
        _copy_ends(target, source, size, 8)
    elif size < 32:
        _copy_ends(target, source, size, 16)
    elif size <= 64:
        _copy_ends(target, source, size, 32)
    else:
        copy_bytes(target, source, size)


@kernel
def _copy_runs(source: Array, target: Array, size: int, source_offsets: Array, target_offsets: Array) -> None:
    """Runs of `size` bytes, between arrays of bytes."""
    source_address, target_address = np.int64(source.ctypes.data), np.int64(target.ctypes.data)
    for run in range(source_offsets.size):
        copy_run(target_address + target_offsets[run], source_address + source_offsets[run], size)


@kernel
def _copy_listed(copies: Array) -> None:
    """Each row is a target's address, a source's, and a size."""
    for row in range(len(copies)):
        copy_run(copies[row, 0], copies[row, 1], copies[row, 2])


@body
def _make_calls(table: int, calls: int) -> int:
    """`table` is an address, which Python passes sooner than an array. Gives 0, or the number from 1 of a refusal."""
    for row in range(calls):
        if make_call(table, row):
            return row + 1
    return 0


@body
def _transfer(transfers: Array, turn: int) -> None:
    for row in range(len(transfers)):
        target, target_step, source, source_step, size = transfers[row]
        copy_bytes(target + turn * target_step, source + turn * source_step, size)


@kernel
def _play(table: int, calls: int) -> int:
    return _make_calls(table, calls)


@kernel
def _play_often(table: int, calls: int, before: Array, after: Array, turns: int) -> int:
    for turn in range(turns):
        _transfer(before, turn)
        refusing = _make_calls(table, calls)
        if refusing:
            return refusing
        _transfer(after, turn)
    return 0


class Transfer(NamedTuple):
    """A copy for each turn. An array with one more axis than the other has a part for each. Both are C-ordered."""

    target: Array
    source: Array

    def row(self) -> tuple[int, ...]:
        size = (self.source if self.source.ndim <= self.target.ndim else self.target).nbytes
        target_step = size if self.target.ndim > self.source.ndim else 0
        source_step = size if self.source.ndim > self.target.ndim else 0
        return self.target.ctypes.data, target_step, self.source.ctypes.data, source_step, size

    def make(self, turn: int) -> None:
        target = self.target[turn, ...] if self.target.ndim > self.source.ndim else self.target
        target[...] = self.source[turn, ...] if self.source.ndim > self.target.ndim else self.source


def _is_brief_copy(call: KernelCall) -> bool:
    return call.dispatcher is _copy_runs and call.arguments[-1].size <= _FEW_RUNS


def _joined(calls: list[KernelCall]) -> Iterator[KernelCall]:
    for is_copy, group in groupby(calls, _is_brief_copy):
        if not is_copy:
            yield from group
            continue
        copies = [
            (target.ctypes.data + end, source.ctypes.data + start, size)
            for source, target, size, starts, ends in (call.arguments for call in group)
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        yield KernelCall(_copy_listed, (np.array(copies, np.int64),))


class _Stretch:
    """Consecutive calls of kernels. It keeps the arrays whose addresses its table holds."""

    def __init__(self, calls: list[KernelCall]) -> None:
        self._recorded, self._calls = calls, list(_joined(calls))
        self._laid_out = native.lay_out(self._calls)
        self._table = self._laid_out.table.ctypes.data, len(self._calls)
        self.play = FixedTypes(_play, *self._table).bound()

    def __call__(self) -> None:
        self.check(self.play())

    def check(self, refusing: int) -> None:
        if refusing:
            raise UnsupportedError(self._calls[refusing - 1].refusal)

    def often(self, before: Sequence[Transfer], after: Sequence[Transfer], turns: int) -> None:
        tables = (np.array([each.row() for each in part], np.int64).reshape(-1, 5) for part in (before, after))
        self.check(FixedTypes(_play_often, *self._table).call(*tables, turns))


def _run_length(targets: Array, sources: Array) -> int:
    """The largest length such that both lists of positions are runs of so many consecutive ones."""
    breaks = np.flatnonzero((np.diff(targets) != 1) | (np.diff(sources) != 1)) + 1
    return int(np.gcd.reduce(np.append(breaks, targets.size)))


class Tape:
    """Steps are added in order, on C-ordered arrays that stay where they are. `finish` then gives what plays them."""

    def __init__(self, is_serial: bool) -> None:
        self._recording = Recording(is_serial, self.move)
        self._parts: list[Callable[[], None]] = []

    def record(self, step: Step, *arrays: Any) -> Any:
        """The arrays that the step will fill, or None if it is better left to Python."""
        known = len(self._recording.calls)
        try:
            with recorded_in(self._recording):
                return step(*arrays)
        except NotRecordable:
            del self._recording.calls[known:]
            return None

    def copy(self, target: Array, source: Array) -> None:
        if target.size:
            start = np.zeros(1, np.int32)
            self._add_runs(source, target, target.nbytes, start, start)

    def move(self, move: Step, *arrays: Array) -> Any:
        """What a function that only moves values will give. A part of an operand that is in order costs nothing."""
        moved = move(*arrays)
        parts = list(moved) if isinstance(moved, tuple) else [moved]
        copied = [at for at, part in enumerate(parts) if not _is_view_in_order(part, arrays)]
        if copied and sum(array.size for array in (*arrays, *parts)) > _MOST_MOVED:
            raise NotRecordable
        if copied:
            # Moving the positions shows where each value goes. What stays the same when they change is a constant.
            ends = np.cumsum([array.size for array in arrays])
            numbered = [
                np.arange(end - x.size, end, dtype=np.int32).reshape(x.shape)
                for x, end in zip(arrays, ends, strict=True)
            ]
            with np.errstate(invalid="ignore"):
                origins, again = move(*numbered), move(*(positions + 1 for positions in numbered))
            for at in copied:
                first, second = (each[at] if isinstance(moved, tuple) else each for each in (origins, again))
                parts[at] = self._gathered(parts[at], np.where(first != second, first, -1).ravel(), arrays)
        return tuple(parts) if isinstance(moved, tuple) else parts[0]

    def in_python(self, work: Callable[[], None]) -> None:
        self._close_stretch()
        self._parts.append(work)

    def finish(self) -> "Player":
        self._close_stretch()
        return Player(self._parts)

    def _gathered(self, example: Array, origins: Array, arrays: Sequence[Array]) -> Array:
        out, first = aligned_zeros(np.shape(example), arrays[0].dtype), 0
        out[...] = example
        for array in arrays:
            targets = np.flatnonzero((origins >= first) & (origins < first + array.size))
            if targets.size:
                sources = origins[targets] - first
                run = _run_length(targets, sources)
                offsets = ((positions[::run] * out.itemsize).astype(np.int32) for positions in (sources, targets))
                self._add_runs(array, out, run * out.itemsize, *offsets)
            first += array.size
        return out

    def _add_runs(self, source: Array, target: Array, size: int, *offsets: Array) -> None:
        as_bytes = source.reshape(-1).view(np.uint8), target.reshape(-1).view(np.uint8)
        self._recording.calls.append(KernelCall(_copy_runs, (*as_bytes, size, *offsets)))

    def _close_stretch(self) -> None:
        if self._recording.calls:
            self._parts.append(_Stretch(self._recording.calls))
            self._recording.calls = []


def _is_view_in_order(part: Array, arrays: Sequence[Array]) -> bool:
    is_view = isinstance(part, np.ndarray) and any(np.may_share_memory(part, array) for array in arrays)
    return is_view and part.flags.c_contiguous


class Player:
    """`play` gives a true value if a kernel refuses, for `check` to raise. That spares every other call a frame."""

    def __init__(self, parts: Sequence[Callable[[], None]]) -> None:
        self._parts = parts
        self._whole = parts[0] if len(parts) == 1 and isinstance(parts[0], _Stretch) else None
        self.play: Callable[[], Any] = self._whole.play if self._whole else self._in_turn

    def _in_turn(self) -> None:
        for part in self._parts:
            part()

    def check(self, refusing: int) -> None:
        if self._whole:
            self._whole.check(refusing)

    def play_often(self, before: Sequence[Transfer], after: Sequence[Transfer], turns: int) -> None:
        """Plays so many times, with copies before and after each."""
        if self._whole:
            self._whole.often(before, after, turns)
            return
        for turn in range(turns):
            for transfer in before:
                transfer.make(turn)
            self._in_turn()
            for transfer in after:
                transfer.make(turn)
