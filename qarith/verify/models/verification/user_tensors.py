"""The tensors that the user's own run gave."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, integers_within, reals
from qarith.errors import DomainError
from qarith.tflite.contents import Graph
from qarith.verify.models.common.lineup import Lineup, Moment
from qarith.verify.models.common.tally import difference

# These leave the values and their order alone.
_RENAMINGS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


def tensor_names(model: Graph) -> dict[int, list[str]]:
    """Each tensor that a run writes, with the names that it goes by."""
    written = {*model.outputs, *(op.outputs[0] for op in model.operators if op.outputs)}
    written.update(
        index for op in model.operators for index in op.inputs if index >= 0 and model.tensors[index].variable
    )
    names = {index: [f"tensor{index}", str(index), model.tensors[index].name] for index in sorted(written)}
    for position, index in enumerate(model.outputs):
        names[index].insert(0, f"output{position}")
    return names


def find_tensor(model: Graph, key: int | str) -> int:
    for index, names in tensor_names(model).items():
        if str(key) in names:
            return index
    raise DomainError(
        f"{key!r:.60} is no tensor that the model writes: use output0, or an index or a name of inspect's"
    )


def _flat(value: Any, name: str, dtype: np.dtype[Any], shape: Shape, prefix: bool) -> Array:
    if dtype.kind == "f":
        array = reals(value, name, dtype, finite=False)
    else:
        array = integers_within(value, name, -(2**62), 2**62).astype(np.int64)
    if array.size != prod(shape) and not (prefix and 0 < array.size < prod(shape)):
        wanted = f"{shape[0]:,} invocations of shape {list(shape[1:])} need {prod(shape):,}"
        raise DomainError(f"{name} holds {array.size:,} values, but {wanted}")
    return array.ravel()


@dataclass(frozen=True, eq=False)
class UserTensors:
    """Flat values by the tensor's index, over all invocations or a prefix of them. Integers may exceed their type."""

    arrays: dict[int, Array]

    @classmethod
    def of(cls, got: Any, lineup: Lineup, invocations: int, prefix: bool) -> "UserTensors":
        model = lineup.model
        if not isinstance(got, Mapping):
            got = {f"output{n}": array for n, array in enumerate(got if isinstance(got, tuple) else (got,))}
        arrays = {}
        for key, value in got.items():
            index = find_tensor(model, key)
            shape = invocations, *lineup.shape(index)
            arrays[index] = _flat(value, f"got for {model.label(index)}", model.tensors[index].dtype, shape, prefix)
        if not arrays:
            raise DomainError("got holds no tensor")
        return cls(dict(sorted(arrays.items())))

    def through_reshapes(self, model: Graph) -> "UserTensors":
        """With each dump of a reshaped tensor standing for its source too."""
        arrays = dict(self.arrays)
        for operator in reversed(model.operators):
            if operator.name in _RENAMINGS and operator.outputs[0] in arrays and operator.inputs[0] not in model.inputs:
                arrays.setdefault(operator.inputs[0], arrays[operator.outputs[0]])
        return UserTensors(arrays)

    def piece(self, index: int, invocation: int, size: int) -> Array:
        return self.arrays[index][invocation * size : (invocation + 1) * size]

    def apart(self, index: int, invocation: int, expected: Array) -> Array:
        piece = self.piece(index, invocation, expected.size)
        return difference(piece, expected.ravel()[: piece.size])

    def differences(self, index: int, expected: Sequence[Array]) -> Array:
        """Flat, given the tensor's value in each invocation."""
        return np.concatenate([self.apart(index, invocation, array) for invocation, array in enumerate(expected)])

    def written_at(self, moment: Moment) -> Iterator[int]:
        return (index for index in moment.results if index in self.arrays)

    def adopt(self, moment: Moment, index: int) -> None:
        """Let later operators see the user's values in place of ours."""
        ours = moment.results[index]
        piece = self.piece(index, moment.invocation, ours.size)
        if piece.size == ours.size:
            moment.results[index] = piece.astype(ours.dtype).reshape(ours.shape)

    def adopt_close_floats(self, moment: Moment) -> None:
        """Floats that agree may still differ in their last bits, on which a later QUANTIZE can turn."""
        for index in list(self.written_at(moment)):
            ours = moment.results[index]
            if ours.dtype.kind == "f" and not self.apart(index, moment.invocation, ours).any():
                self.adopt(moment, index)
