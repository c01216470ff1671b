"""Checks the real data that ranges are chosen from."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, as_array, element_type, flag, instance, integers, reals, type_range
from qarith._support.pieces import pieces_of
from qarith.errors import DomainError, UnsupportedError
from qarith.explore.measures import real_range
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.tensors import Tensor
from qarith.layers import LSTM
from qarith.tensor import QTensor

# So many input values are converted at a time.
_VALUES_AT_ONCE = 2**18


def real_values(value: Any, name: str) -> Array:
    """Finite float64 values, at least one, within the reach of a float32 scale."""
    values = reals(value.dequantize() if isinstance(value, QTensor) else value, name)
    if not values.size:
        raise DomainError(f"{name} is empty")
    reals([values.min(), values.max()], name, np.float32)
    return values


def signal_type(dtype: Any) -> np.dtype[Any]:
    """The type of a quantized layer's inputs and outputs."""
    return element_type("int16" if isinstance(dtype, str) and dtype == "16x8" else dtype, "dtype", ("int8", "int16"))


def tensor_index(graph: Graph, key: object) -> int:
    """From an index, its digits, or a name that one tensor has."""
    name = str(key)
    found = [int(name)] if name.isdecimal() else [at for at, tensor in enumerate(graph.tensors) if tensor.name == name]
    if len(found) != 1 or found[0] >= len(graph.tensors):
        raise DomainError(f"{name!r:.60} is not the index or the name of one tensor: qarith inspect lists them")
    return found[0]


def float_layer(layer: LSTM) -> LSTM:
    if instance(layer, "layer", LSTM).quantization is not None:
        raise DomainError(f"the layer must be float, but is already quantized to {layer.dtype}")
    if layer.activation != "tanh":
        raise UnsupportedError(f"no runtime's integer LSTM has the activation {layer.activation}: only tanh will do")
    return layer


def sequences(samples: Any, layer: LSTM) -> Array:
    values, inputs = real_values(samples, "samples"), float_layer(layer).inputs
    if values.ndim != 3 or values.shape[2] != inputs:
        raise DomainError(f"samples must have shape [batch, time, {inputs}], not {list(values.shape)}")
    return values


def in_invocations(values: Array, shape: Shape, name: str) -> Array:
    """Values for an input of `shape`, as [invocations, *shape]. The first two axes may come as one."""
    is_stacked = values.shape[1:] == shape
    is_joined = values.ndim == len(shape) and values.shape[1:] == shape[1:] and values.size % max(prod(shape), 1) == 0
    if not (is_stacked or is_joined) or 0 in shape:
        rest = "".join(f", {size}" for size in shape[1:])
        forms = f"[n, {shape[0]}{rest}] or [{'' if shape[0] == 1 else f'{shape[0]} * '}n{rest}]" if shape else "[n]"
        raise DomainError(f"{name} must have shape {forms} for n invocations, not {list(values.shape)}")
    return values.reshape(-1, *shape)


def _carries_state(program: Program) -> bool:
    """A state is of use between invocations, unless every operator that has one runs through a whole sequence."""
    variables = set(program.graph.variables)
    calls = [found.call for found in program.operations.values() if variables.intersection(found.sources)]
    return any(call.plan.time_axis is None or call.inputs[0].shape[call.plan.time_axis] == 1 for call in calls)


@dataclass(frozen=True, eq=False)
class Samples:
    """Real values for each input and perhaps classes, all with a leading axis of invocations."""

    inputs: tuple[Array, ...]
    labels: Array | None
    reset: bool

    @classmethod
    def of(cls, program: Program, samples: Any, labels: Any, reset: bool | None) -> "Samples":
        graph = program.graph
        given = samples if len(graph.inputs) > 1 else [samples]
        if isinstance(samples, Mapping) or not isinstance(given, list | tuple) or len(given) != len(graph.inputs):
            raise DomainError(f"samples must be an array, or a list of one for each of the {len(graph.inputs)} inputs")
        inputs = tuple(
            _checked(values, graph.tensors[index]) for values, index in zip(given, graph.inputs, strict=True)
        )
        if len(counts := {len(array) for array in inputs}) > 1:
            raise DomainError(f"every input needs as many samples as the others, not {sorted(counts)}")
        classes = None if labels is None else _classes(labels, len(inputs[0]), program.shapes[graph.outputs[0]])
        return cls(inputs, classes, not _carries_state(program) if reset is None else flag(reset, "reset"))

    def __len__(self) -> int:
        return len(self.inputs[0])

    def part(self, which: slice) -> "Samples":
        labels = None if self.labels is None else self.labels[which]
        return replace(self, inputs=tuple(array[which] for array in self.inputs), labels=labels)

    def labels_of(self, turn: int) -> Array | None:
        return None if self.labels is None else self.labels[turn]

    def pieces(self) -> Iterator[slice]:
        count = max(1, _VALUES_AT_ONCE // sum(array[0].size for array in self.inputs))
        return (slice(start, start + count) for start in range(0, len(self), count))


def _checked(samples: Any, tensor: Tensor) -> Array:
    """An array of real values is not copied, since it may be large."""
    name = f"the samples for {tensor.name!r:.60}"
    if tensor.dtype.kind == "b":
        samples = integers(np.asarray(samples) * 1, name, np.uint8)
    elif tensor.dtype.kind in "iu" and tensor.qparams is None:
        samples = integers(_whole(as_array(samples, name)), name, tensor.dtype)
    if isinstance(samples, np.ndarray) and samples.size and samples.dtype.kind in "iuf":
        values = as_array(samples, name)
        real_values([values.min(), values.max()], name)
    else:
        values = real_values(samples, name)
    invocations = in_invocations(values, tensor.shape, name)
    if _look_like_codes(invocations[0], tensor):
        warnings.warn(f"{name} look like codes, but are taken for real values: most of them clip", stacklevel=2)
    return invocations


def _look_like_codes(values: Array, tensor: Tensor) -> bool:
    """Whole numbers of the tensor's type, most of them beyond its range."""
    if tensor.qparams is None:
        return False
    (low, high), beyond = real_range(tensor.qparams), 0
    for (piece,) in pieces_of(values):
        if not np.array_equal(piece, np.clip(np.trunc(piece), *type_range(tensor.dtype))):
            return False
        beyond += int(np.count_nonzero((piece < low) | (piece > high)))
    return beyond > values.size / 2


def _whole(values: Array) -> Array:
    """Whole numbers that are held as floats, as integers."""
    is_whole = values.dtype.kind == "f" and np.all((np.abs(values) < 2**53) & (values == np.trunc(values)))
    return values.astype(np.int64) if is_whole else values


def _classes(labels: Any, count: int, scores: tuple[int, ...]) -> Array:
    """One class for each row of the first output."""
    rows, given = count * int(np.prod(scores[:-1])), as_array(labels, "labels")
    if not scores or scores[-1] < 2:
        raise DomainError(f"labels need a first output with a score for each class, not one of shape {list(scores)}")
    if given.size == rows * scores[-1]:
        given = given.reshape(rows, -1).argmax(axis=1)
    classes = integers(_whole(given), "labels", np.int64)
    if classes.size != rows or classes.min() < 0 or classes.max() >= scores[-1]:
        raise DomainError(f"labels must be {rows:,} classes from 0 to {scores[-1] - 1}, or as many one-hot rows")
    return classes.reshape(count, -1)


def as_input(values: Array, tensor: Tensor) -> Array:
    return tensor.qparams.quantize(values).data if tensor.qparams else np.asarray(values, tensor.dtype)
