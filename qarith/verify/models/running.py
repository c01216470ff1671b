"""A model's tensors over many invocations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.formats import ModelLike, open_graph
from qarith.graph.executor import Moment
from qarith.graph.invocation import Series
from qarith.graph.runner import Runner
from qarith.graph.structure import Graph
from qarith.ops.calls import Backend
from qarith.ops.formulas import stacked
from qarith.report import Document, Showable, Text
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, Progress
from qarith.verify.models.common.wording import conditions

_VALUES_AT_ONCE = 2**16


def _listed(array: Array) -> Iterator[str]:
    """In pieces, as a string for each value takes fifty bytes. Booleans are shown as 0 and 1."""
    for start in range(0, array.size, _VALUES_AT_ONCE):
        piece = array.flat[start : start + _VALUES_AT_ONCE]
        values = piece if array.dtype.kind == "f" else piece.astype(np.int64).tolist()
        yield (", " if start else "") + ", ".join(map(str, values))


@dataclass(frozen=True, eq=False)
class Run(Showable):
    """Each array has a leading axis of invocations. `inner` goes by the tensor's index."""

    graph: Graph
    runtime: str
    stimulus: Stimulus
    outputs: tuple[Array, ...]
    inner: dict[int, Array]

    def results(self) -> dict[str, Array]:
        """Under the names by which `qarith verify` finds them again."""
        outputs = {f"output{position}": array for position, array in enumerate(self.outputs)}
        return outputs | {f"tensor{index}": array for index, array in self.inner.items()}

    @property
    def title(self) -> str:
        """A comment, so that the whole text reads back as a dump."""
        return f"# {self.runtime}: {conditions(self.graph, self.stimulus)}"

    def listing(self) -> Iterator[str]:
        """The lines of values, in pieces."""
        for invocation in range(len(self.stimulus)):
            for name, array in self.results().items():
                yield f"{name}: ["
                yield from _listed(array[invocation, ...])
                yield "]\n"

    def document(self) -> Document:
        return Document(self.title, [Text("".join(self.listing()).removesuffix("\n"), "code")])

    def with_arrays(self) -> dict[str, Any]:
        """`to_dict`, with an array in the place of each nest of lists."""
        return {"runtime": self.runtime, "invocations": len(self.stimulus), **self.results()}

    def to_dict(self) -> dict[str, Any]:
        return self.with_arrays() | {name: array.tolist() for name, array in self.results().items()}


def recorded(graph: Graph, moments: Iterator[Moment], indices: Iterable[int]) -> dict[int, Array]:
    """Each of these tensors as each invocation leaves it."""
    arrays: dict[int, list[Array]] = {index: [] for index in indices}
    for moment in moments:
        if moment.position == graph.working[-1]:
            for index, values in arrays.items():
                values.append(moment.after(index))
    for index, values in arrays.items():
        if len({array.shape for array in values}) > 1:
            raise UnsupportedError(f"{graph.label(index)} changes its shape: run one invocation at a time")
    return {index: stacked(values) for index, values in arrays.items()}


def run_model(
    model: ModelLike | Graph,
    inputs: Any = None,
    *,
    runtime: RuntimeLike,
    reset: bool = False,
    inner: bool = False,
    backend: Backend = "cpu",
    progress: Progress | None = None,
) -> Run:
    """The outputs of every invocation and, with `inner`, every other operator's outputs too."""
    graph, record = open_graph(model), get(runtime)
    lineup, stimulus = Lineup(graph, [record], backend), Stimulus.of(graph, inputs, reset)
    written = [index for position in graph.working for index in lineup.first.outputs_of(position)]
    others = [index for index in written if inner and index not in graph.outputs]
    if len(lineup.first.program.operations) == len(graph.working):  # Every shape is known beforehand.
        series = Series(stimulus.inputs, len(stimulus), stimulus.reset, [*graph.outputs, *others])
        arrays = Runner(lineup.first).run_through(series, progress)
    else:
        moments = (moments[record.name] for moments in lineup.walk(stimulus, progress))
        arrays = recorded(graph, moments, [*graph.outputs, *others])
    return Run(graph, record.name, stimulus, tuple(arrays[i] for i in graph.outputs), {i: arrays[i] for i in others})
