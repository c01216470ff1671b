"""Scores a quantized model at its output, against the ideal, with a runtime's exact arithmetic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, as_array, flag, integers
from qarith.errors import DomainError
from qarith.explore.measures import decibels
from qarith.explore.samples import in_invocations
from qarith.graph.executor import Executor
from qarith.graph.program import Program
from qarith.graph.runner import Runner
from qarith.graph.tensors import Tensor
from qarith.tensor import QTensor

# So many input values are converted at a time.
_VALUES_AT_ONCE = 2**18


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

    def pieces(self) -> Iterator[slice]:
        count = max(1, _VALUES_AT_ONCE // sum(array[0].size for array in self.inputs))
        return (slice(start, start + count) for start in range(0, len(self), count))


def _checked(values: Any, tensor: Tensor) -> Array:
    name = f"the samples for {tensor.name!r:.60}"
    array = as_array(values.dequantize() if isinstance(values, QTensor) else values, name)
    if array.dtype.kind not in "iuf" or not array.size or not np.isfinite([array.min(), array.max()]).all():
        raise DomainError(f"{name} must be finite real numbers, and not empty")
    return in_invocations(array, tensor.shape, name)


def _classes(labels: Any, count: int, scores: tuple[int, ...]) -> Array:
    """One class for each row of the first output."""
    rows, given = count * int(np.prod(scores[:-1])), as_array(labels, "labels")
    if not scores or scores[-1] < 2:
        raise DomainError(f"labels need a first output with a score for each class, not one of shape {list(scores)}")
    if given.size == rows * scores[-1]:
        given = given.reshape(rows, -1).argmax(axis=1)
    if given.dtype.kind == "f" and np.array_equal(given, np.trunc(given)):
        given = given.astype(np.int64)
    classes = integers(given, "labels", np.int64)
    if classes.size != rows or classes.min() < 0 or classes.max() >= scores[-1]:
        raise DomainError(f"labels must be {rows:,} classes from 0 to {scores[-1] - 1}, or as many one-hot rows")
    return classes.reshape(count, -1)


@dataclass
class Score:
    """Sums, over invocations, of the squares of the outputs' errors and of their ideal values."""

    noise: Any = 0.0
    signal: Any = 0.0
    right: int = 0
    labelled: int = 0

    def add(self, got: Sequence[Array], ideal: Sequence[Array], labels: Array | None) -> None:
        pairs = [(np.asarray(a, np.float64).ravel(), np.ravel(b)) for a, b in zip(got, ideal, strict=True)]
        self.noise = self.noise + np.array([np.square(a - b).sum() for a, b in pairs])
        self.signal = self.signal + np.array([np.square(b, dtype=np.float64).sum() for _, b in pairs])
        if labels is not None:
            self.right += int(np.count_nonzero(got[0].argmax(axis=-1).ravel() == labels.ravel()))
            self.labelled += labels.size

    @property
    def cost(self) -> float:
        """The error's power over the ideal's. Each output counts alike, whatever its size."""
        return float(np.mean(self.noise / np.where(self.signal > 0, self.signal, 1)))

    @property
    def sqnr_db(self) -> float:
        return float(decibels(1, self.cost))

    @property
    def accuracy(self) -> float | None:
        return self.right / self.labelled if self.labelled else None

    def to_dict(self) -> dict[str, Any]:
        return {"cost": self.cost, "sqnr_db": self.sqnr_db, "accuracy": self.accuracy}


def as_input(values: Array, tensor: Tensor) -> Array:
    return tensor.qparams.quantize(values).data if tensor.qparams else np.asarray(values, tensor.dtype)


def real_outputs(program: Program, samples: Samples) -> Iterator[tuple[slice, list[Array]]]:
    """For each piece of the samples, the values that the outputs stand for."""
    graph, runner = program.graph, Runner(Executor(program, "cpu"))
    state: Any = program.initial_state
    for piece in samples.pieces():
        given = zip(samples.inputs, graph.inputs, strict=True)
        inputs = [as_input(array[piece], graph.tensors[index]) for array, index in given]
        outputs, values = runner.invoke_often(inputs, state, len(inputs[0]), samples.reset)
        if not samples.reset:
            state = values
        pairs = zip(outputs, (graph.tensors[index].qparams for index in graph.outputs), strict=True)
        yield piece, [array if qparams is None else QTensor(array, qparams).dequantize() for array, qparams in pairs]


@dataclass(frozen=True, eq=False)
class Judge:
    """`ideal` holds each output for all the samples."""

    samples: Samples
    ideal: Sequence[Array]

    def score(self, program: Program) -> Score:
        score = Score()
        for piece, outputs in real_outputs(program, self.samples):
            score.add(outputs, [array[piece] for array in self.ideal], self.samples.part(piece).labels)
        return score
