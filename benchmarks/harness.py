"""Times our call and a peer's in turn, after confirming that they agree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter

import qarith

Work = Callable[[], object]
_BATCH_SECONDS = 0.002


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


def _seconds_a_call(work: Work, threads: int, calls: int) -> float:
    qarith.set_num_threads(threads)
    start = perf_counter()
    for _ in range(calls):
        work()
    return (perf_counter() - start) / calls


def measure(row: Row, seconds: float) -> Timing:
    """The best batch of each candidate, over rounds that take them in turn for about `seconds`."""
    qarith.set_num_threads(row.threads)
    if row.confirm is not None and not row.confirm():
        raise AssertionError(f"{row.work}: the results differ")
    candidates = [(row.ours, row.threads), *((peer, 1) for peer in row.peers.values())]
    best = [_seconds_a_call(*candidate, 1) for candidate in candidates]
    end = perf_counter() + seconds
    rounds: list[list[float]] = []
    while len(rounds) < 2 or perf_counter() < end:
        calls = [int(_BATCH_SECONDS / time) + 1 for time in best]
        rounds.append([_seconds_a_call(*candidate, n) for candidate, n in zip(candidates, calls, strict=True)])
        best = list(map(min, best, rounds[-1]))
    if not row.peers:
        return Timing(best[0], None, None)
    peer, peer_name = min(zip(best[1:], row.peers, strict=True))
    return Timing(best[0], peer_name, peer, median(min(peers) / ours for ours, *peers in rounds))
