"""Spreads independent pieces of work over threads. Kernels release the GIL, so plain threads scale."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from typing import TypeVar

from qarith.errors import DomainError

Item = TypeVar("Item")
Result = TypeVar("Result")
Share = tuple[int, int]

# Waking a thread costs tens of microseconds, so a share of work should take several times that.
_NANOSECONDS_WORTH_A_THREAD = 200_000
# On smaller arrays NumPy holds the GIL for most of the time, and threads only wait for each other.
_VALUES_WORTH_A_THREAD = 2**14
_chosen_count: int | None = None
_is_worker = ContextVar("is_worker", default=False)


def set_num_threads(count: int | None) -> None:
    """Use `count` threads for large work. None restores the default: QARITH_NUM_THREADS, else every core."""
    global _chosen_count
    if count is not None and (not isinstance(count, Integral) or count < 1):
        raise DomainError(f"the thread count must be a positive integer, not {count!r}")
    _chosen_count = None if count is None else int(count)


def get_num_threads() -> int:
    """The number of threads that large work uses. Results do not depend on it."""
    if _chosen_count is not None:
        return _chosen_count
    if setting := os.environ.get("QARITH_NUM_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise DomainError(f"QARITH_NUM_THREADS must be a positive integer, not {setting!r}")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    """Its threads are daemons. An executor's are joined on exit, which hangs if Ctrl-C came while one was starting."""

    def __init__(self, workers: int) -> None:
        self._jobs: SimpleQueue[tuple[Future[None], Callable[[], None]]] = SimpleQueue()
        for _ in range(workers):
            threading.Thread(target=self._serve, name="qarith", daemon=True).start()

    def submit(self, job: Callable[[], None], future: Future[None]) -> None:
        self._jobs.put((future, job))

    def _serve(self) -> None:
        _is_worker.set(True)
        while True:
            _fulfil(*self._jobs.get())


def _fulfil(future: Future[None], job: Callable[[], None]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            job()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)


@cache
def _pool(process_id: int, workers: int) -> _Pool:
    """One pool per process: a forked child inherits its parent's pool, but none of the threads."""
    return _Pool(workers)


def is_brief(nanoseconds: float) -> bool:
    """Whether work of this length always stays on the caller's thread."""
    return nanoseconds < 2 * _NANOSECONDS_WORTH_A_THREAD


def _shares(items: int, threads: int, least: int, grain: int) -> Iterator[Share]:
    """Large shares first and small ones last, so that cores of unequal speed or load finish together."""
    start = 0
    while start < items:
        size = max((items - start) // (2 * threads), least)
        stop = min(start + size + -size % grain, items)
        yield start, stop
        start = stop


def _pop(waiting: deque[Share]) -> Share | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def in_shares(work: Callable[[int, int], Result], items: int, nanoseconds: float, grain: int = 1) -> list[Result]:
    """Call `work(start, stop)` on consecutive shares of range(items), given a rough time for the whole.

    Each thread takes the next share when it is free. Every share but the last is a multiple of `grain`.
    """
    # A worker that waited on its own pool could wait for ever.
    if is_brief(nanoseconds) or _is_worker.get():
        return [work(0, items)]
    threads, least = get_num_threads(), int(items * _NANOSECONDS_WORTH_A_THREAD / nanoseconds) or 1
    shares = list(_shares(items, threads, least, grain))
    if threads == 1 or len(shares) <= 1:
        return [work(0, items)]
    waiting, results = deque(shares), {}

    def take_shares() -> None:
        try:
            while share := _pop(waiting):
                results[share] = work(*share)
        finally:
            waiting.clear()  # After an error or Ctrl-C, no thread begins another share.

    pool, futures = _pool(os.getpid(), threads - 1), [Future[None]() for _ in shares[1:threads]]
    try:
        for future in futures:
            pool.submit(take_shares, future)
        take_shares()
    finally:
        waiting.clear()
        begun = [future for future in futures if not future.cancel()]
        wait(begun)
    for future in begun:
        future.result()
    return [results[share] for share in shares]


def map_on_arrays(work: Callable[[Item], Result], items: Sequence[Item], values: float) -> list[Result]:
    """`work` of each item, where that is NumPy's work on arrays of about so many values."""
    nanoseconds = len(items) * _NANOSECONDS_WORTH_A_THREAD if values >= _VALUES_WORTH_A_THREAD else 0
    shares = in_shares(lambda start, stop: list(map(work, items[start:stop])), len(items), nanoseconds)
    return [result for share in shares for result in share]
