"""Scores a quantized model at its output, against the ideal, with a runtime's exact arithmetic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array
from qarith._support.pieces import pieces_of
from qarith.explore.measures import decibels
from qarith.explore.samples import Samples, as_input
from qarith.graph.executor import Executor
from qarith.graph.invocation import Series, State, Stepwise
from qarith.graph.program import Program
from qarith.graph.runner import TURNS_WORTH_ONE_CALL, Runner
from qarith.ops.calls import Backend
from qarith.tensor import QTensor


def _squared_distance(one: ArrayLike, other: ArrayLike) -> float:
    return sum(float(np.square(a - b).sum()) for a, b in pieces_of(one, other))


@dataclass
class Score:
    """How far a model's outputs are from the ideal ones."""

    # Sums, over invocations, of the squares of each output's errors and of its ideal values.
    noise: Any = 0.0
    signal: Any = 0.0
    right: int = 0
    labelled: int = 0

    def add(self, got: Sequence[Array], ideal: Sequence[Array], labels: Array | None) -> None:
        pairs = list(zip(got, ideal, strict=True))
        self.noise = self.noise + np.array([_squared_distance(a.reshape(b.shape), b) for a, b in pairs])
        self.signal = self.signal + np.array([_squared_distance(0, b) for b in ideal])
        if labels is not None:
            self.right += int(np.count_nonzero(got[0].argmax(axis=-1).ravel() == labels.ravel()))
            self.labelled += labels.size

    @property
    def cost(self) -> float:
        """The error's power over the ideal's. Each output counts alike, whatever its size."""
        return float(np.mean(self.noise / np.where(self.signal > 0, self.signal, 1)))

    @property
    def sqnr_db(self) -> float:
        """The ideal's power over the error's, in decibels. More is better."""
        return float(decibels(1, self.cost))

    @property
    def accuracy(self) -> float | None:
        """The share of samples whose top class is their label, or None without labels."""
        return self.right / self.labelled if self.labelled else None

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        return {"cost": self.cost, "sqnr_db": self.sqnr_db, "accuracy": self.accuracy}


class Stream:
    """Runs so many invocations a piece at a time, in the way that is quickest for their number."""

    def __init__(self, program: Program, backend: Backend, invocations: int, reset: bool) -> None:
        executor, self._reset = Executor(program, backend), reset
        self._invoke = (
            Runner(executor).invoke_often if invocations >= TURNS_WORTH_ONE_CALL else Stepwise(executor).often
        )
        self._state: State = program.initial_state

    def next(self, inputs: Sequence[Array], wanted: Sequence[int]) -> list[Array]:
        arrays, values = self._invoke(Series(inputs, len(inputs[0]), self._reset, wanted), self._state)
        if not self._reset:
            self._state = values
        return arrays


def real_outputs(program: Program, samples: Samples) -> Iterator[tuple[slice, list[Array]]]:
    """For each piece of the samples, the values that the outputs stand for."""
    graph, run = program.graph, Stream(program, "cpu", len(samples), samples.reset)
    for piece in samples.pieces():
        given = zip(samples.inputs, graph.inputs, strict=True)
        outputs = run.next([as_input(array[piece], graph.tensors[index]) for array, index in given], graph.outputs)
        pairs = zip(outputs, (graph.tensors[index].qparams for index in graph.outputs), strict=True)
        yield piece, [array if qparams is None else QTensor(array, qparams).dequantize() for array, qparams in pairs]


def outputs_of_each(program: Program, samples: Samples) -> Iterator[Sequence[Array]]:
    """The same, an invocation at a time."""
    for _, outputs in real_outputs(program, samples):
        yield from zip(*outputs, strict=True)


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
