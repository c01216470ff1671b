"""A model's tensors over many invocations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.ops.calls import Backend
from qarith.report import Document, Showable, Text
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tflite.contents import Graph
from qarith.tflite.model import ModelLike, as_model
from qarith.verify.models.common.lineup import Lineup, Progress, Recording, Stimulus
from qarith.verify.models.common.wording import conditions


@dataclass(frozen=True, eq=False)
class Run(Showable):
    """Each array has a leading axis of invocations. `inner` goes by the tensor's index."""

    model: Graph
    runtime: str
    stimulus: Stimulus
    outputs: tuple[Array, ...]
    inner: dict[int, Array]

    def results(self) -> dict[str, Array]:
        """Under the names by which `qarith verify` finds them again."""
        outputs = {f"output{position}": array for position, array in enumerate(self.outputs)}
        return outputs | {f"tensor{index}": array for index, array in self.inner.items()}

    def document(self) -> Document:
        lines = (
            f"{name}: [{', '.join(map(str, array[invocation].flat))}]"
            for invocation in range(len(self.stimulus))
            for name, array in self.results().items()
        )
        # A comment, so that the whole text reads back as a dump.
        return Document(f"# {self.runtime}: {conditions(self.model, self.stimulus)}", [Text("\n".join(lines), "code")])

    def to_dict(self) -> dict[str, Any]:
        return {
            "runtime": self.runtime,
            "invocations": len(self.stimulus),
            **{name: array.tolist() for name, array in self.results().items()},
        }


def run_model(
    model: ModelLike,
    inputs: Any = None,
    *,
    runtime: RuntimeLike,
    reset: bool = False,
    inner: bool = False,
    backend: Backend = "cpu",
    progress: Progress | None = None,
) -> Run:
    """The outputs of every invocation and, with `inner`, every other operator's output too."""
    graph, record = as_model(model), get(runtime)
    lineup, stimulus = Lineup(graph, [record], backend), Stimulus.of(graph, inputs, reset)
    others = [op.outputs[0] for op in graph.operators if inner and op.outputs[0] not in graph.outputs]
    recording = Recording(graph, [*graph.outputs, *others])
    for moments in lineup.walk(stimulus, progress):
        recording.observe(moments[record.name])
    for index, arrays in recording.arrays.items():
        if len({array.shape for array in arrays}) > 1:
            raise UnsupportedError(f"{graph.label(index)} changes its shape: run one invocation at a time")
    stacked = {index: np.stack(arrays) for index, arrays in recording.arrays.items()}
    return Run(graph, record.name, stimulus, tuple(stacked[i] for i in graph.outputs), {i: stacked[i] for i in others})
