"""The tensors and stages that the user's own run gave."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, as_array, integers_within, reals
from qarith.errors import DomainError, UnsupportedError
from qarith.graph.executor import Moment
from qarith.graph.operations import Operation
from qarith.graph.structure import Graph
from qarith.plans.layout import Movement
from qarith.plans.protocol import TensorType
from qarith.verify.models.common.float_spreads import FloatSpreads
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.tally import difference
from qarith.verify.models.verification.places import Place, Places, Stage, place_label


def _flat(value: Any, name: str, wanted: TensorType, prefix: bool) -> Array:
    if wanted.dtype.kind == "f":
        array = reals(value, name, wanted.dtype, finite=False)
    else:
        array = as_array(value, name)
        if array.dtype == bool:
            array = array.astype(np.int8)
        elif array.dtype != wanted.dtype or array.itemsize == 8:
            array = integers_within(value, name, -(2**62), 2**62).astype(np.int64, copy=False)
    size, (invocations, *shape) = prod(wanted.shape), wanted.shape
    if array.size != size and not (prefix and 0 < array.size < size):
        raise DomainError(
            f"{name} holds {array.size:,} values, but {invocations:,} invocations of shape {shape} need {size:,}"
        )
    return array.flatten()


def _keeps_order(operation: Operation) -> bool:
    """Whether it gives its one operand's values as they are, in another shape at most."""
    call = operation.call
    if not isinstance(call.plan, Movement) or len(call.inputs) != 1 or len(operation.targets) != 1:
        return False
    positions = np.arange(call.inputs[0].size, dtype=np.int32)
    return np.array_equal(np.ravel(call.plan.move(positions.reshape(call.inputs[0].shape))), positions)


def _through_reshapes(dumped: Mapping[Place, Array], runner: RuntimeRunner) -> dict[Place, Array]:
    """With each dump of a reshaped tensor standing for its source too."""
    arrays, graph = dict(dumped), runner.graph
    for operation in reversed(runner.program.operations.values()):
        source, target = operation.sources[0], operation.targets[0].tensor
        is_passing = {source, target}.isdisjoint(graph.variables) and source not in graph.inputs
        if target in arrays and is_passing and graph.tensors[source].data is None and _keeps_order(operation):
            arrays.setdefault(source, arrays[target])
    return arrays


def _tensor_of(graph: Graph, place: Place) -> int:
    return graph.nodes[place.position].outputs[0] if isinstance(place, Stage) else place


def _quantized(graph: Graph) -> set[int]:
    """The first input of each node that gives codes."""
    nodes = (graph.nodes[position] for position in graph.working)
    return {node.inputs[0] for node in nodes if any(graph.tensors[index].qparams for index in node.outputs)}


@dataclass(frozen=True, eq=False)
class UserTensors:
    """Flat values over all invocations, or a prefix of them. Integers may exceed their type."""

    arrays: dict[Place, Array]
    spreads: FloatSpreads

    @classmethod
    def of(cls, got: Any, places: Places, prefix: bool) -> "UserTensors":
        if not isinstance(got, Mapping):
            got = {f"output{n}": array for n, array in enumerate(got if isinstance(got, tuple) else (got,))}
        arrays = {}
        for key, value in got.items():
            place = places.require(key)
            arrays[place] = _flat(value, f"got for {place_label(places.graph, place)}", places.type_of(place), prefix)
        if not arrays:
            raise DomainError("got holds no tensor")
        runner, order = places.runner, sorted(arrays, key=lambda place: (isinstance(place, Stage), place))
        judged = {_tensor_of(runner.graph, place) for place in _through_reshapes(arrays, runner)}
        spreads = FloatSpreads(
            runner.program, places.stimulus, places.stimulus.reset, judged | _quantized(runner.graph)
        )
        return cls({place: arrays[place] for place in order}, spreads)

    @property
    def tensors(self) -> list[int]:
        return [place for place in self.arrays if not isinstance(place, Stage)]

    @property
    def needs_every_moment(self) -> bool:
        """To trace a stage, or to `adopt_close_floats`."""
        return any(isinstance(place, Stage) or array.dtype.kind == "f" for place, array in self.arrays.items())

    def through_reshapes(self, runner: RuntimeRunner) -> "UserTensors":
        return UserTensors(_through_reshapes(self.arrays, runner), self.spreads)

    def piece(self, place: Place, invocation: int, size: int) -> Array:
        return self.arrays[place][invocation * size : (invocation + 1) * size]

    def apart(self, place: Place, invocation: int, expected: Array) -> Array:
        piece = self.piece(place, invocation, expected.size)

        def spread() -> Any:
            """A stage takes the widest of its operator's output."""
            found = self.spreads.of(_tensor_of(self.spreads.graph, place), invocation)
            return found.max() if isinstance(place, Stage) else found[: piece.size]

        return difference(piece, expected.ravel()[: piece.size], spread)

    def differences(self, place: Place, expected: Sequence[Array]) -> Array:
        """Flat, given our value in each invocation."""
        pieces = [self.apart(place, invocation, array) for invocation, array in enumerate(expected)]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def written_at(self, moment: Moment) -> list[int]:
        return [index for index in moment.results if index in self.arrays]

    def stages_at(self, runner: RuntimeRunner, moment: Moment) -> dict[Place, Array]:
        """Our values of the node's dumped stages, in the order in which it takes them."""
        stages = [place for place in self.arrays if isinstance(place, Stage) and place.position == moment.position]
        if not stages:
            return {}
        trace = runner.operation_at(moment).call.trace()
        found: dict[Place, Array] = {Stage(moment.position, name): values for name, values in trace.items()}
        if lacking := [stage.name for stage in stages if stage not in found]:
            raise UnsupportedError(
                f"{runner.runtime.name} has no stage {lacking[0]} in {runner.graph.node_label(moment.position)}"
            )
        return {place: values for place, values in found.items() if place in stages}

    def ours_at(self, runner: RuntimeRunner, moment: Moment) -> Iterator[tuple[Place, Array]]:
        """Our values of all that was dumped, each once in an invocation. A tensor is as the invocation leaves it."""
        yield from self.stages_at(runner, moment).items()
        if runner.ends_invocation(moment):
            yield from ((index, moment.after(index)) for index in self.tensors)

    def adopt(self, moment: Moment, index: int) -> None:
        """Let later operators see the user's values in place of ours."""
        ours = moment.results[index]
        piece = self.piece(index, moment.invocation, ours.size)
        if piece.size == ours.size:
            moment.results[index] = piece.astype(ours.dtype, copy=False).reshape(ours.shape)

    def adopt_close_floats(self, moment: Moment) -> None:
        """Floats that agree may still differ in their last bits, on which a later QUANTIZE can turn."""
        for index in self.written_at(moment):
            ours = moment.results[index]
            if ours.dtype.kind == "f" and not self.apart(index, moment.invocation, ours).any():
                self.adopt(moment, index)
