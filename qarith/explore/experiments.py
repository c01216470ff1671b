"""The ideal model with some tensors quantized and all else exact. Only what such a change reaches is run again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith._support.pieces import piecewise
from qarith.explore.ideal import Edit, Ideal
from qarith.explore.judge import Score
from qarith.explore.measures import real_range
from qarith.graph.executor import Executor, Moment
from qarith.graph.floats import dequantized, is_conversion
from qarith.graph.program import Program
from qarith.graph.scales import inner_scales, tied_groups
from qarith.graph.structure import ABSENT, Graph
from qarith.plans.layout import Movement
from qarith.plans.protocol import Plan
from qarith.reference.backend import evaluate
from qarith.reference.stages import Stages
from qarith.tensor import QParams, QTensor, real_form


@dataclass(frozen=True, eq=False)
class Suspect:
    """A tensor that has a scale. A stage lies inside the node at `position`, and a weight is read by it."""

    index: int
    kind: Literal["activation", "weights", "stage"]
    qparams: QParams
    position: int | None
    stage: str = ""
    # The other stages that have its scale.
    terms: tuple[str, ...] = ()
    # Whether it only holds another tensor's values again, and so has no cost of its own.
    is_repeat: bool = False
    # Whether the runtimes take no other scale for it.
    is_fixed: bool = False
    could_be_per_channel: bool = False


def _only_retypes(graph: Graph, position: int) -> bool:
    """As from int8 to uint8, where each code stands for the same value as before."""
    node = graph.nodes[position]
    if not is_conversion(node):
        return False
    old, new = graph.tensors[node.inputs[0]].qparams, graph.tensors[node.outputs[0]].qparams
    return bool(old and new and np.array_equal(old.scale, new.scale) and real_range(old) == real_range(new))


def suspects_of(program: Program) -> list[Suspect]:
    graph, inner, groups = program.graph, inner_scales(program.graph), tied_groups(program.graph)
    found = {
        index: Suspect(index, "activation", q, None) for index in graph.inputs if (q := graph.tensors[index].qparams)
    }
    for position, operation in program.operations.items():
        for index in set(graph.nodes[position].inputs) - {ABSENT} - found.keys():
            tensor = graph.tensors[index]
            if tensor.qparams and tensor.data is not None and tensor.data.size and tensor.dtype.itemsize <= 2:
                is_whole = tensor.qparams.axis is None and tensor.dtype == np.int8
                could_split = is_whole and operation.spec.parameters == ("weights", "bias")
                found[index] = Suspect(index, "weights", tensor.qparams, position, could_be_per_channel=could_split)
        stages = inner[position].stages if position in inner else {}
        own = [
            Suspect(scale.tensor, "stage", scale.qparams, position, stage, scale.terms, is_fixed=scale.is_fixed)
            for stage, scale in stages.items()
        ]
        rule = operation.spec.output_qparams
        for index in operation.binding.outputs:
            if (qparams := graph.tensors[index].qparams) and not graph.tensors[index].variable:
                is_fixed = callable(rule) and qparams == rule(qparams.dtype)
                own.append(Suspect(index, "activation", qparams, position, is_fixed=is_fixed))
        only_copies = bool(stages) or isinstance(operation.call.plan, Movement)
        for suspect in own:
            is_tied = not found.keys().isdisjoint(groups[suspect.index])
            is_repeat = (only_copies and is_tied) or _only_retypes(graph, position)
            found[suspect.index] = replace(suspect, is_repeat=is_repeat)
    return list(found.values())


def on_grid(qparams: QParams, values: Array) -> Array:
    """The nearest values that codes stand for."""
    low, high = (rail - qparams.zero_point for rail in type_range(qparams.dtype))
    steps = np.asarray(values / qparams.scale)
    np.clip(np.rint(steps, out=steps), low, high, out=steps)
    steps *= qparams.scale
    return steps


class _Edited(Stages):
    def __init__(self, edits: Mapping[str, Edit]) -> None:
        super().__init__()
        self._edits = edits

    def keep(self, name: str, values: Array) -> Array:
        return self._edits[name](values) if name in self._edits else values

    tap = keep


def staged(edits: Mapping[str, Edit], plan: Plan) -> Any:
    """A back end that edits some stages of a float plan."""
    return lambda *inputs: _as_float32(evaluate(_Edited(edits), plan, *inputs))


def _as_float32(results: Any) -> Any:
    return tuple(map(_as_float32, results)) if isinstance(results, tuple) else np.asarray(results, np.float32)


def stand_in_weights(ideal: Ideal, suspect: Suspect) -> Array:
    """The weights whose distance from the ideal is what quantizing cost.

    Where the float weights are lost, that is noise as large as rounding's: half a step either way.
    """
    own = QTensor(np.asarray(ideal.program.graph.tensors[suspect.index].data), suspect.qparams)
    if suspect.index in ideal.reals:
        return real_form(own, np.float32)
    rng = np.random.default_rng(suspect.index)

    def with_noise(codes: Array, step: Array, zero_point: Array) -> Array:
        return (codes - zero_point) * step + rng.uniform(-0.5, 0.5, codes.shape) * step

    return piecewise(with_noise, np.float32, own.data, *own.qparams._spread_over(own.shape))


@dataclass
class Experiment:
    edits: dict[int, Edit] = field(default_factory=dict)
    # By position, what runs a node in place of the ideal's own.
    executors: dict[int, Executor] = field(default_factory=dict)
    score: Score = field(default_factory=Score)
    # The variables that have parted from the ideal's.
    state: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def quantizing(cls, ideal: Ideal, suspects: list[Suspect], weights: Mapping[int, Array]) -> "Experiment":
        """`weights` gives the values of constants that are to differ from the ideal's."""
        program, experiment = ideal.floats.program, cls()
        if weights:
            program = Program(dequantized(program.graph, weights), None)
            readers = [at for at in program.operations if not weights.keys().isdisjoint(program.graph.nodes[at].inputs)]
            experiment.executors = dict.fromkeys(readers, Executor(program, "cpu"))
        stages: dict[Any, dict[str, Edit]] = {}
        for suspect in suspects:
            if suspect.kind == "activation":
                experiment.edits[suspect.index] = partial(on_grid, suspect.qparams)
            elif suspect.kind == "stage":
                for stage in (suspect.stage, *suspect.terms):
                    stages.setdefault(suspect.position, {})[stage] = partial(on_grid, suspect.qparams)
        experiment.executors |= {at: Executor(program, partial(staged, edits)) for at, edits in stages.items()}
        return experiment

    def outputs(self, ideal: Ideal, moments: list[Moment]) -> Iterator[Array]:
        """For one invocation, of which `moments` are the ideal's."""
        program, graph = ideal.floats.program, ideal.floats.program.graph
        changed = self.state | {i: self.edits[i](moments[0].before[i]) for i in graph.inputs if i in self.edits}
        for moment in moments:
            results, executor = moment.results, self.executors.get(moment.position)
            is_reached = not changed.keys().isdisjoint(program.operations[moment.position].sources)
            if executor is not None or is_reached:
                before = moment.before.copy()
                if executor is not None:
                    before = [
                        ours if ours is not None else theirs
                        for ours, theirs in zip(executor.program.constants, before, strict=True)
                    ]
                for index, array in changed.items():
                    before[index] = array
                results = (executor or ideal.floats).apply(moment.position, before)
                for index in ideal.activations.keys() & results.keys():
                    results[index] = ideal.activations[index](results[index])
                changed |= results
            else:
                changed = {index: array for index, array in changed.items() if index not in results}
            changed |= {index: self.edits[index](results[index]) for index in self.edits.keys() & results.keys()}
        if not ideal.samples.reset:
            self.state = {index: changed[index] for index in graph.variables if index in changed}
        return (changed[index] if index in changed else moments[-1].after(index) for index in graph.outputs)
