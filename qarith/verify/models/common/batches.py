"""Runs a lineup over a data set a batch of invocations at a time, in memory that does not grow with their number.

Where runtimes have the same values for a tensor they share one array, so that work on it can be done once.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeVar

import numpy as np

from qarith._support.arguments import Array
from qarith._support.threads import map_on_arrays
from qarith.errors import UnsupportedError
from qarith.graph.executor import Moment, Results
from qarith.graph.invocation import Series
from qarith.graph.program import Program
from qarith.graph.runner import TURNS_WORTH_ONE_CALL, Runner
from qarith.ops.formulas import stacked
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, Progress
from qarith.verify.models.common.moments import Moments, tensors_read
from qarith.verify.models.common.runtime_runner import RuntimeRunner

Item = TypeVar("Item")
Result = TypeVar("Result")
# Sees each moment of a runtime, and may replace its results for later nodes.
Watcher = Callable[[str, Moment], None]

_VALUES_A_BATCH, _MOST_INVOCATIONS = 2**21, 256


@dataclass(frozen=True, eq=False)
class Batch:
    """By runtime: the moments of each working node, and the tensors that were asked for, as each invocation ends."""

    nodes: dict[str, list[Moments]]
    kept: dict[str, Results]

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """For work on a node's tensors, on every core. Large tensors go in turn: their operators use the cores."""
        sizes = [sum(stack.size for stack in each.results.values()) for each in next(iter(self.nodes.values()))]
        return map_on_arrays(work, items, max(sizes) if sum(sizes) <= _VALUES_A_BATCH else 0)


def _bytes(array: Array) -> Array:
    return array.ravel().view(np.uint8)


class _Stacks:
    """Gives the same stack for the same values of a tensor."""

    def __init__(self) -> None:
        self._by_identity: dict[tuple[int, ...], tuple[Sequence[Array], Array]] = {}
        self._by_tensor: dict[int, list[Array]] = defaultdict(list)

    def of(self, index: int, arrays: Sequence[Array]) -> Array:
        key = tuple(map(id, arrays))
        if key not in self._by_identity:
            first = arrays[0]
            is_constant = len(arrays) > 1 and len(set(key)) == 1
            stack = np.broadcast_to(first, (len(arrays), *first.shape)) if is_constant else stacked(arrays)
            self._by_identity[key] = arrays, self.shared(index, stack)
        return self._by_identity[key][1]

    def shared(self, index: int, stack: Array) -> Array:
        """An earlier stack of this tensor with the same bits, or else this one."""
        for known in self._by_tensor[index]:
            if known.shape == stack.shape and np.array_equal(_bytes(known), _bytes(stack)):
                return known
        self._by_tensor[index].append(stack)
        return stack


def _is_planned(program: Program) -> bool:
    return len(program.operations) == len(program.graph.working)


def _writes_each_tensor_once(program: Program) -> bool:
    """Then an invocation's last values are all that it has had."""
    writes = Counter(target.tensor for operation in program.operations.values() for target in operation.targets)
    return _is_planned(program) and max(writes.values()) == 1


def _batch_size(programs: Sequence[Program]) -> int:
    if not all(map(_is_planned, programs)):  # A shape may change from one invocation to the next.
        return 1
    values = max(sum(map(prod, program.shapes.values())) for program in programs)
    return max(1, min(_VALUES_A_BATCH // max(values, 1), _MOST_INVOCATIONS))


class _WholeInvocations:
    """One runtime's batches, each from one compiled call."""

    def __init__(self, runner: RuntimeRunner, stimulus: Stimulus) -> None:
        self._program, self._runner, self._reset = runner.program, Runner(runner), stimulus.reset
        self._state = self._program.initial_state
        self._folded = {position: runner.apply(position, self._program.constants) for position in self._program.folded}
        running = (found for position, found in self._program.operations.items() if position not in self._folded)
        self._written = [target.tensor for operation in running for target in operation.targets]

    def run(
        self, invocations: range, inputs: Sequence[Array], kept: Collection[int], stacks: _Stacks
    ) -> tuple[list[Moments], Results]:
        program, count = self._program, len(invocations)
        arrays, _ = self._runner.invoke_often(Series(inputs, count, self._reset, self._written), self._state)
        written = {index: stacks.shared(index, stack) for index, stack in zip(self._written, arrays, strict=True)}
        values = dict(zip(program.graph.inputs, inputs, strict=True)) | self._starting_states(written, count, stacks)

        def current(indices: Collection[int]) -> Results:
            constants = {i: array for i in indices if (array := program.constants[i]) is not None}
            known = {index: values[index] for index in indices if index in values}
            return known | {index: stacks.of(index, [array] * count) for index, array in constants.items()}

        nodes = []
        for position, operation in program.operations.items():
            if position in self._folded:
                results = {index: stacks.of(index, [array] * count) for index, array in self._folded[position].items()}
            else:
                results = {target.tensor: written[target.tensor] for target in operation.targets}
            nodes.append(Moments(program, invocations, position, current(tensors_read(program, position)), results))
            values |= results
        if not self._reset:
            self._state = {index: values[index][-1, ...].copy() for index in self._state}
        return nodes, current(kept)

    def _starting_states(self, written: Results, count: int, stacks: _Stacks) -> Results:
        states = {}
        for index, first in self._state.items():
            later = written[index][:-1] if index in written and not self._reset else [first] * (count - 1)
            states[index] = stacks.shared(index, np.stack([first, *later]))
        return states


def _by_whole_invocations(
    lineup: Lineup,
    stimulus: Stimulus,
    size: int,
    take: Callable[[Batch], None],
    kept: Collection[int],
    progress: Progress | None,
) -> None:
    runs: dict[str, _WholeInvocations] = {}
    for start in range(0, len(stimulus), size):
        invocations = range(len(stimulus))[start : start + size]
        inputs = [x[start : start + size] for x in stimulus.inputs]
        batch, stacks = Batch({}, {}), _Stacks()
        for name, runner in lineup.distinct().items():
            try:
                if name not in runs:
                    runs[name] = _WholeInvocations(runner, stimulus)
                batch.nodes[name], batch.kept[name] = runs[name].run(invocations, inputs, kept, stacks)
            except UnsupportedError as error:
                lineup.drop(name, error)
        take(batch)
        if progress is not None:
            progress(invocations.stop, len(stimulus))


def _gathered(lineup: Lineup, seen: dict[str, list[Moment]], ends: dict[str, list[Results]]) -> Batch:
    batch, stacks, nodes = Batch({}, {}), _Stacks(), len(lineup.graph.working)
    for name, runner in lineup.distinct().items():
        batch.nodes[name] = []
        for turns in (seen[name][node::nodes] for node in range(nodes)):
            first, invocations = turns[0], range(turns[0].invocation, turns[-1].invocation + 1)
            read = [index for index in tensors_read(runner.program, first.position) if first.before[index] is not None]
            before = {index: stacks.of(index, [moment.before[index] for moment in turns]) for index in read}
            results = {index: stacks.of(index, [moment.results[index] for moment in turns]) for index in first.results}
            batch.nodes[name].append(Moments(runner.program, invocations, first.position, before, results))
        batch.kept[name] = {index: stacks.of(index, [end[index] for end in ends[name]]) for index in ends[name][0]}
    return batch


def _by_single_nodes(
    lineup: Lineup,
    stimulus: Stimulus,
    size: int,
    take: Callable[[Batch], None],
    kept: Collection[int],
    progress: Progress | None,
    watcher: Watcher | None,
) -> None:
    seen, ends = defaultdict[str, list[Moment]](list), defaultdict[str, list[Results]](list)
    nodes = len(lineup.graph.working)
    for done, moments in enumerate(lineup.walk(stimulus, progress), 1):
        for name, moment in moments.items():
            seen[name].append(Moment(moment.invocation, moment.position, moment.before, dict(moment.results)))
            if watcher is not None:
                watcher(name, moment)
            if done % nodes == 0:
                ends[name].append({index: moment.after(index) for index in kept})
        if done % (size * nodes) == 0 or done == len(stimulus) * nodes:
            take(_gathered(lineup, seen, ends))
            seen.clear()
            ends.clear()


def run_in_batches(
    lineup: Lineup,
    stimulus: Stimulus,
    take: Callable[[Batch], None],
    progress: Progress | None = None,
    kept: Collection[int] = (),
    watcher: Watcher | None = None,
) -> None:
    """Gives each batch to `take`. A runtime that leaves an input undefined is dropped from the lineup."""
    programs = [runner.program for runner in lineup.distinct().values()]
    size = _batch_size(programs)
    # Each thread keeps a copy of every tensor for each runtime, which large tensors cannot afford and do not need.
    is_worth_it = len(stimulus) >= TURNS_WORTH_ONE_CALL and size > 1
    if is_worth_it and watcher is None and lineup.backend == "cpu" and all(map(_writes_each_tensor_once, programs)):
        _by_whole_invocations(lineup, stimulus, size, take, kept, progress)
    else:
        _by_single_nodes(lineup, stimulus, size, take, kept, progress, watcher)
