"""The scale and zero point of each tensor that a float model computes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qarith._support.arguments import instance, reals
from qarith.errors import DomainError
from qarith.explore.ideal_model import computing, free_variables, states_of
from qarith.explore.lstm_quantization import clipped_output
from qarith.explore.measures import real_range
from qarith.explore.observation import ENDLESS, Observed, Range, Seen
from qarith.explore.parameters import signal_qparams
from qarith.explore.samples import tensor_index
from qarith.graph.operations import Operation
from qarith.graph.program import Program
from qarith.tensor import QParams

# The runtimes refuse a sum whose scale is 2**-14 of its terms', or less.
_MOST_CANCELLED = 2.0**-12


def takes_codes(operation: Operation, dtype: np.dtype[Any]) -> bool:
    """Whether it has an integer form of this type. If not, it stays on floats."""
    return operation.spec.quantizing.suits_codes and dtype.name in operation.spec.types


def _is_tied(operation: Operation, dtype: np.dtype[Any]) -> bool:
    return takes_codes(operation, dtype) and operation.spec.output_qparams == "tied"


def _ends(values: Any) -> Range:
    finite = np.asarray(values)[np.abs(values) < ENDLESS]
    return float(finite.min(initial=0)), float(finite.max(initial=0))


def _covers(qparams: QParams, ends: Range) -> bool:
    (low, high), step = real_range(qparams), float(qparams.scale)
    return low - step <= ends[0] and ends[1] <= high + step


def _tied_groups(program: Program, dtype: np.dtype[Any]) -> dict[int, frozenset[int]]:
    """For each float tensor that is computed, those that must share its parameters, itself included."""
    tensors, operations = program.graph.tensors, computing(program).values()
    written = [index for operation in operations for index in operation.binding.outputs]
    computed = (*program.graph.inputs, *free_variables(program), *written)
    groups = {index: frozenset([index]) for index in computed if tensors[index].dtype.kind == "f"}
    for operation in operations:
        if _is_tied(operation, dtype):
            ends = groups.keys() & {*operation.sources, *operation.binding.outputs}
            joined = frozenset[int]().union(*(groups[index] for index in ends))
            groups |= dict.fromkeys(joined, joined)
    return groups


def given_ranges(program: Program, dtype: np.dtype[Any], ranges: Any) -> dict[int, Range]:
    """A user's ranges, each for its tensor and for all that are tied to it."""
    graph, groups, spread = program.graph, _tied_groups(program, dtype), dict[int, Range]()
    fixed = [op for op in computing(program).values() if takes_codes(op, dtype) and callable(op.spec.output_qparams)]
    for key, given in instance({} if ranges is None else ranges, "ranges", Mapping).items():  # type: ignore[type-abstract]
        label = graph.label(index := tensor_index(graph, key))
        ends = reals(given, f"the range of {label}", np.float32)
        if ends.shape != (2,) or not ends[0] < ends[1]:
            raise DomainError(f"the range of {label} must be (low, high), with low below high")
        if index not in groups:
            raise DomainError(
                f"{label} is no float activation: with_qparams changes the weights and states of a result"
            )
        if any(index in operation.binding.outputs for operation in fixed):
            raise DomainError(f"the range of {label} is fixed by the runtimes")
        low, high = reals(given, "a range").tolist()
        for tied in groups[index]:
            if spread.setdefault(tied, (low, high)) != (low, high):
                raise DomainError(f"{label} is tied to another tensor that is given another range")
    return spread


class ModelRanges:
    """Tied tensors get one range, which covers that of each tensor through which values enter their group.

    An output that its operator fixes keeps its `own` parameters, and needs a conversion if the `shared` ones differ.
    """

    def __init__(self, program: Program, observed: Observed, dtype: np.dtype[Any], given: dict[int, Range]) -> None:
        self._program, self._observed, self._dtype, self._given = program, observed, dtype, given
        self._entering = {index: observed.range(index, dtype) for index in program.graph.inputs}
        self._entering |= {index: _ends(program.initial_state[index]) for index in free_variables(program)}
        self._fixed: dict[int, QParams] = {}
        for position, operation in computing(program).items():
            self._note(position, operation)
        groups = _tied_groups(program, dtype)
        chosen = {group: self._common(group) for group in set(groups.values())}
        self.shared = {index: chosen[group] for index, group in groups.items()}
        self.own = self.shared | self._fixed

    def of_state(self, operation: Operation, name: str) -> QParams:
        """All of it is covered: with sixteen bits, clipping gains nothing."""
        seen = self._observed.tensors[states_of(operation)[name]]
        return signal_qparams(seen.low, seen.high, np.dtype(operation.spec.quantizing.types.get(name, self._dtype)))

    def _note(self, position: int, operation: Operation) -> None:
        spec, dtype = operation.spec, self._dtype
        for index in operation.binding.outputs:
            if _is_tied(operation, dtype):
                self._note_constants(operation, index)
                continue
            self._entering[index] = ends = self._range(operation, index)
            if position in self._observed.lstms:
                if own := clipped_output(operation.arguments["layer"], *self._given.get(index, ends), dtype):
                    self._fixed[index] = own
            elif takes_codes(operation, dtype) and callable(spec.output_qparams):
                self._fixed[index] = spec.output_qparams(dtype)

    def _range(self, operation: Operation, index: int) -> Range:
        """The observed range, unless zeros or a sum that cancels would leave its scale out of reach of the sources'."""
        low, high = self._observed.range(index, self._dtype)
        reaches = [reach for source in operation.sources if (reach := self._reach(source))]
        if reaches and low == high:
            return -min(reaches), min(reaches)
        least = max(reaches, default=0) * _MOST_CANCELLED
        if operation.spec.quantizing.may_cancel and max(-low, high) < least:
            return -least, least
        return low, high

    def _reach(self, index: int) -> float:
        """The greatest magnitude that a computed tensor holds or has room for. It is 0 for a constant."""
        seen = self._observed.tensors.get(index, Seen())
        return max(-seen.low, seen.high) or max(map(abs, self._entering.get(index, (0, 0))))

    def _note_constants(self, operation: Operation, output: int) -> None:
        """A table counts whole. Beside a signal, a constant counts as far as it shows, so a far bound does not."""
        floats = [index for index in operation.sources if self._program.graph.tensors[index].dtype.kind == "f"]
        constants = [array for index in floats if (array := self._program.constants[index]) is not None]
        if constants and len(constants) == len(floats):
            ends = _ends(np.concatenate(constants, axis=None))
        elif constants:
            ends = self._observed.range(output, self._dtype)
        elif fill := operation.spec.quantizing.fill:
            ends = _ends(operation.arguments[fill])
        else:
            return
        self._entering[output] = _ends([*ends, *self._entering.get(output, ())])

    def _common(self, group: frozenset[int]) -> QParams:
        members = sorted(group)
        fixed = [self._fixed[index] for index in members if index in self._fixed]
        if (given := self._given.get(members[0])) is not None:
            wanted = signal_qparams(*given, self._dtype)
            return fixed[0] if fixed and len(members) == 1 else wanted
        entering = {index: self._entering[index] for index in members if index in self._entering}
        for qparams in fixed:
            if all(self._fixed.get(index) == qparams or _covers(qparams, ends) for index, ends in entering.items()):
                return qparams
        return signal_qparams(*_ends([0.0, *(end for ends in entering.values() for end in ends)]), self._dtype)
