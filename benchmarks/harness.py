"""Times our call and a peer's in turn, after confirming that they agree."""

import resource
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter, process_time

import qarith

Work = Callable[[], object]
_BATCH_SECONDS = 0.002
_TRIALS = 20


@dataclass(frozen=True)
class Row:
    """With peers, `goal` is the least ratio of the fastest peer's time to ours. With none, it is the most seconds.

    `confirm` must return true before anything is timed. Our call runs on `threads` threads, and each peer on one.
    """

    work: str
    ours: Work
    peers: Mapping[str, Work] = field(default_factory=dict)
    goal: float | None = None
    confirm: Callable[[], object] | None = None
    threads: int = 1


@dataclass(frozen=True)
class Timing:
    ours: float
    peer_name: str | None
    peer: float | None
    # Of the ratios within each round, whose two sides met the same load on the machine.
    median_ratio: float | None = None

    def meets(self, goal: float) -> bool:
        return self.ours <= goal if self.peer is None else self.peer / self.ours >= goal


def _cpu_seconds() -> float:
    """Of this process and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return process_time() + children.ru_utime + children.ru_stime


def _seconds_a_call(work: Work, threads: int, calls: int, clock: Callable[[], float] = _cpu_seconds) -> float:
    qarith.set_num_threads(threads)
    start = clock()
    for _ in range(calls):
        work()
    return (clock() - start) / calls


def _fastest(peers: Mapping[str, Work]) -> str | None:
    if len(peers) < 2:
        return next(iter(peers), None)
    trials = ((_seconds_a_call(work, 1, 3), name) for _ in range(_TRIALS) for name, work in peers.items())
    return min(trials)[1]


def measure(row: Row, seconds: float) -> Timing:
    """Our best batch and the fastest peer's, over rounds that take them in turn for about `seconds`.

    Both batches last equally long. A shorter one would find more quiet moments on a shared machine, and would
    spend more of its time refilling the caches that the other emptied. A row on one thread counts CPU time.
    """
    qarith.set_num_threads(row.threads)
    if row.confirm is not None and not row.confirm():
        raise AssertionError(f"{row.work}: the results differ")
    peer_name = _fastest(row.peers)
    candidates = [(row.ours, row.threads), *([(row.peers[peer_name], 1)] if peer_name else [])]
    clock = _cpu_seconds if row.threads == 1 else perf_counter
    best = [_seconds_a_call(*candidate, 1, clock) for candidate in candidates]
    end = perf_counter() + seconds
    rounds: list[list[float]] = []
    while len(rounds) < 2 or perf_counter() < end:
        calls = [round(max(_BATCH_SECONDS, *best) / time) for time in best]
        rounds.append([_seconds_a_call(*each, n, clock) for each, n in zip(candidates, calls, strict=True)])
        best = list(map(min, best, rounds[-1]))
    if peer_name is None:
        return Timing(best[0], None, None)
    return Timing(best[0], peer_name, best[1], median(peer / ours for ours, peer in rounds))
