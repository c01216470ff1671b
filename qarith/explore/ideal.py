"""What a quantized model should give: its float model if there is one, and else its own weights, dequantized."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import DomainError, UnsupportedError
from qarith.explore.judge import Judge, outputs_of_each
from qarith.explore.measures import real_range
from qarith.explore.samples import Samples
from qarith.formats import ModelLike, open_graph
from qarith.graph.executor import Executor, Moment
from qarith.graph.floats import dequantized, is_conversion
from qarith.graph.program import Program
from qarith.graph.scales import mismatches, with_qparams
from qarith.graph.structure import ABSENT, Graph
from qarith.runtimes.lookup import RuntimeLike, get

Edit = Callable[[Array], Array]
Progress = Callable[[int, int], None]


def _computing(graph: Graph) -> list[Any]:
    return [graph.nodes[position] for position in graph.working if not is_conversion(graph.nodes[position])]


def _paired_constants(graph: Graph, floats: Graph) -> dict[int, Array] | None:
    """The float model's values for the quantized constants, if the two have the same operators in the same order."""
    ours, theirs, reals = _computing(graph), _computing(floats), {}
    if [node.spec for node in ours] != [node.spec for node in theirs]:
        return None
    for node, other in zip(ours, theirs, strict=True):
        for index, float_index in zip(node.inputs, other.inputs, strict=False):
            if ABSENT in (index, float_index):
                continue
            tensor, data = graph.tensors[index], floats.tensors[float_index].data
            if tensor.data is not None and tensor.dtype.kind != "f" and data is not None and data.dtype.kind == "f":
                if data.shape != tensor.shape:
                    return None
                reals[index] = data
    return reals


def _clipped(low: float, high: float, values: Array) -> Array:
    return np.clip(values, low, high)


def _implied_activations(program: Program) -> dict[int, Edit]:
    """The converter of uint8 models dropped a ReLU or a ReLU6 that the output's range does anyway."""
    edits: dict[int, Edit] = {}
    for operation in program.operations.values():
        qparams = operation.call.qparams
        starts_at_zero = qparams is not None and qparams.dtype == np.uint8 and qparams.zero_point == 0
        if qparams and starts_at_zero and operation.arguments.get("activation") == "none":
            highest = 6 if abs(real_range(qparams)[1] - 6) < 0.1 else np.inf
            edits[operation.targets[0].tensor] = partial(_clipped, 0, highest)
    return edits


@dataclass(frozen=True, eq=False)
class Ideal:
    """`floats` is the quantized `program` on floats, so that each of its tensors has an ideal value."""

    program: Program
    samples: Samples
    floats: Executor
    activations: dict[int, Edit]
    # The float model's values of the constants, if it has them.
    reals: dict[int, Array]
    float_model: Program | None

    @classmethod
    def of(
        cls, model: ModelLike | Graph, samples: Any, runtime: RuntimeLike, float_model: Any, labels: Any, reset: Any
    ) -> "Ideal":
        program = Program(graph := open_graph(model), get(runtime))
        if not graph.inputs or not any(tensor.qparams for tensor in graph.tensors):
            raise DomainError("the model must have an input and be quantized: quantize_model makes one from floats")
        if len(program.operations) < len(graph.working):
            raise UnsupportedError("the model computes a shape or a weight as it runs, so it has no fixed ideal")
        given = None if float_model is None else _float_program(open_graph(float_model), program)
        reals = (_paired_constants(graph, given.graph) if given else None) or {}
        floats = Executor(Program(dequantized(graph, reals), None), "cpu")
        return cls(
            program, Samples.of(program, samples, labels, reset), floats, _implied_activations(program), reals, given
        )

    def matched(self) -> "Ideal":
        """With each of the model's `mismatches` given its output's parameters, if the runtime takes that."""
        graph = self.program.graph
        changes: Any = {index: graph.tensors[output].qparams for index, output in mismatches(graph).items()}
        if changes:
            with suppress(UnsupportedError):
                return replace(self, program=Program(with_qparams(graph, changes), self.program.runtime))
        return self

    @property
    def description(self) -> str:
        if self.float_model is None:
            return "its own weights, dequantized"
        return "the float model" if self.reals else "the float model, whose operators differ"

    def invocations(self, samples: Samples) -> Iterator[list[Moment]]:
        """The moments of each."""
        graph, moments = self.floats.program.graph, []
        types = [graph.tensors[index].dtype for index in graph.inputs]
        inputs = (list(map(np.asarray, arrays, types)) for arrays in zip(*samples.inputs, strict=True))
        for moment in self.floats.walk(inputs, samples.reset):
            for index in self.activations.keys() & moment.results.keys():
                moment.results[index] = self.activations[index](moment.results[index])
            moments.append(moment)
            if moment.position == graph.working[-1]:
                yield moments
                moments = []

    def with_outputs(self, samples: Samples) -> Iterator[tuple[list[Moment], Sequence[Array]]]:
        """The moments of each invocation, and what the model should give for it."""
        floats = outputs_of_each(self.float_model, samples) if self.float_model else None
        for moments in self.invocations(samples):
            outputs = next(floats) if floats else [moments[-1].after(index) for index in self.program.graph.outputs]
            if not all(np.isfinite(array).all() for array in outputs):
                raise DomainError("on these samples the ideal output is not finite")
            yield moments, outputs

    def judge(self, samples: Samples) -> Judge:
        each = (outputs for _, outputs in self.with_outputs(samples))
        return Judge(samples, list(map(np.stack, zip(*each, strict=True))))


def _float_program(floats: Graph, quantized: Program) -> Program:
    program = Program(floats, None) if not any(t.qparams and t.dtype.itemsize <= 2 for t in floats.tensors) else None

    def ends(of: Program) -> list[list[Any]]:
        return [[of.shapes.get(index) for index in end] for end in (of.graph.inputs, of.graph.outputs)]

    if program is None or ends(program) != ends(quantized):
        raise DomainError("the float model must hold no codes, and have the quantized one's inputs and outputs")
    return program
