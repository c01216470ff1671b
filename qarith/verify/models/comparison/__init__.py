"""Every runtime on the same inputs: where they differ, why, and how far it carries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

from qarith._support.arguments import Array
from qarith.errors import DomainError, UnsupportedError
from qarith.formats import ModelLike, open_graph
from qarith.graph.structure import Graph
from qarith.ops.calls import Backend
from qarith.runtimes.catalogue import DESKTOP
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.verify.models.common.batches import Batch, run_in_batches
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, Progress, model_runtimes
from qarith.verify.models.comparison.result import Comparison, Pair
from qarith.verify.models.comparison.tallies import PairTallies, SharedWork, Shares


def _observe(lineup: Lineup, tallies: Mapping[tuple[str, str], PairTallies], batch: Batch) -> None:
    nodes = batch.nodes
    pairs = [(pair, nodes[a], nodes[b]) for (a, b), pair in tallies.items() if a in nodes and b in nodes]

    def observe_node(node: int) -> dict[PairTallies, Array | None]:
        """Pairs go by their operands, so that only the results on one set of those are held at a time."""
        by_operands, distances = defaultdict(list), dict[PairTallies, Array | None]()
        for pair, ours, theirs in pairs:
            by_operands[*map(id, ours[node].before.values())].append((pair, ours[node], theirs[node]))
        for group in by_operands.values():
            work = SharedWork()
            for name, moments in nodes.items():
                work.note(lineup.runners[name], moments[node])
            distances |= {pair: pair.observe_node(ours, theirs, work) for pair, ours, theirs in group}
        return distances

    places = range(len(lineup.graph.working))
    found = list(map(observe_node, places)) if lineup.backend == "cuda" else batch.map(observe_node, places)
    for node, distances in enumerate(found):
        work = SharedWork()
        for pair, ours, theirs in pairs:
            pair.observe_outputs(ours[node], theirs[node], work)
            if (apart := distances[pair]) is not None:
                pair.differing.add(ours[node], apart)


def compare_pairs(
    lineup: Lineup, stimulus: Stimulus, names: Iterable[tuple[str, str]], progress: Progress | None = None
) -> list[Pair]:
    """Each of these pairs of runtimes, unless one of the two drops out on these inputs."""
    alike = {(a, b): (lineup.first_alike[a], lineup.first_alike[b]) for a, b in names}
    runners = lineup.runners
    tallies = {(a, b): PairTallies(runners[a], runners[b], Shares(len(stimulus))) for a, b in alike.values()}
    run_in_batches(lineup, stimulus, partial(_observe, lineup, tallies), progress)
    return [Pair(runners[a], runners[b], tallies[alike[a, b]]) for a, b in alike if a in runners and b in runners]


def _require_two(lineup: Lineup) -> None:
    if len(lineup.runners) < 2:
        reason = next(iter(lineup.reasons().values()))
        raise UnsupportedError(f"only {next(iter(lineup.runners))} runs the model, so nothing compares: {reason}")


def compare_runtimes(
    model: ModelLike | Graph,
    inputs: Any = None,
    *,
    runtimes: Sequence[RuntimeLike] = (),
    reset: bool = False,
    backend: Backend = "cpu",
    progress: Progress | None = None,
) -> Comparison:
    """Run each of `runtimes`, by default all that accept the model, and compare every two of them.

    `inputs` is an array, or a tuple with one for each input, that may have a leading axis of invocations. Without it
    they are seeded. State carries from one invocation to the next unless `reset`.
    """
    graph, chosen = open_graph(model), [get(runtime) for runtime in runtimes]
    if chosen and len({runtime.name for runtime in chosen}) < max(len(chosen), 2):
        raise DomainError("name two or more different runtimes to compare, or none for all")
    lineup = Lineup(graph, chosen or model_runtimes(), backend, required=chosen)
    _require_two(lineup)
    stimulus = Stimulus.of(graph, inputs, reset)
    names = sorted(combinations(lineup.runners, 2), key=lambda pair: not chosen and not set(pair) <= set(DESKTOP))
    pairs = compare_pairs(lineup, stimulus, names, progress)
    _require_two(lineup)
    return Comparison(graph, stimulus, pairs, lineup.reasons())
