"""Which scale costs a model its accuracy: each tensor is quantized alone, and the error is measured at the output."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.explore.blame_report import Blame, TensorCost
from qarith.explore.experiments import Experiment, Suspect, staged, stand_in_weights, suspects_of
from qarith.explore.ideal import Ideal, Progress
from qarith.explore.judge import Score, outputs_of_each
from qarith.explore.samples import Samples
from qarith.explore.usage import Usage
from qarith.formats import ModelLike
from qarith.graph.executor import Executor, Moment
from qarith.graph.program import Program
from qarith.graph.scales import mismatches, tied_groups
from qarith.graph.structure import Graph
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QTensor, real_form

_FEW_WEIGHTS = 2**21


class Watcher:
    """The use of each suspect's codes."""

    def __init__(self, ideal: Ideal, suspects: list[Suspect]) -> None:
        self.usages = {suspect.index: Usage(suspect.qparams) for suspect in suspects}
        self._activations = [suspect.index for suspect in suspects if suspect.kind == "activation"]
        stages: dict[Any, dict[str, Any]] = {}
        for suspect in suspects:
            if suspect.kind == "weights":
                self.usages[suspect.index].add(np.asarray(ideal.floats.program.graph.tensors[suspect.index].data))
            elif suspect.kind == "stage":
                for stage in (suspect.stage, *suspect.terms):
                    stages.setdefault(suspect.position, {})[stage] = self.usages[suspect.index].add
        self._inside = {at: Executor(ideal.floats.program, partial(staged, edits)) for at, edits in stages.items()}

    def watch(self, moments: list[Moment]) -> None:
        for index in self._activations:
            if (values := moments[-1].after(index)).size:
                self.usages[index].add(values)
        for moment in moments:
            if moment.position in self._inside:
                self._inside[moment.position].apply(moment.position, moment.before)


def _own_weights(ideal: Ideal) -> Mapping[int, Array]:
    """The model's own values of those constants for which the ideal has the float model's."""
    tensors = ideal.program.graph.tensors
    narrow = [(index, tensors[index]) for index in ideal.reals if tensors[index].dtype.itemsize <= 2]
    return {index: real_form(QTensor(np.asarray(t.data), t.qparams), np.float32) for index, t in narrow if t.qparams}


def _rounds(graph: Graph, suspects: list[Suspect]) -> list[list[Suspect]]:
    """An experiment on weights holds all those of their node again, and a round about as many as the model has."""
    sizes = {
        suspect.index: prod(graph.tensors[suspect.index].shape) for suspect in suspects if suspect.kind == "weights"
    }
    rounds: list[list[Suspect]] = [[]]
    held, most = 0, max(sum(sizes.values()), _FEW_WEIGHTS)
    for suspect in suspects:
        if suspect.kind == "weights" and suspect.position is not None:
            own = sum(sizes.get(index, 0) for index in set(graph.nodes[suspect.position].inputs))
            if (held := held + own) > most:
                rounds, held = [*rounds, []], own
        rounds[-1].append(suspect)
    return rounds


def _alone(ideal: Ideal, suspect: Suspect) -> Experiment:
    weights = {suspect.index: stand_in_weights(ideal, suspect)} if suspect.kind == "weights" else {}
    return Experiment.quantizing(ideal, [] if suspect.is_repeat else [suspect], weights)


def _own_scores(ideal: Ideal, samples: Samples, suspects: list[Suspect], progress: Progress | None) -> list[Score]:
    graph, scores = ideal.program.graph, []
    rounds = _rounds(graph, suspects)
    for number, members in enumerate(rounds):
        experiments = [_alone(ideal, suspect) for suspect in members]
        for turn, moments in enumerate(ideal.invocations(samples)):
            wanted = [moments[-1].after(index) for index in graph.outputs]
            for experiment in experiments:
                experiment.score.add(list(experiment.outputs(ideal, moments)), wanted, samples.labels_of(turn))
            done, rest = divmod(number * len(samples) + turn + 1, len(rounds))
            if progress is not None and not rest:
                progress(done, len(samples))
        scores += [experiment.score for experiment in experiments]
        experiments.clear()
    return scores


class _Overall(NamedTuple):
    """The scores of the ideal itself, of all scales together, and of each program in its runtime's arithmetic."""

    exact: Score
    scales: Score
    of_program: dict[Program, Score]


def _overall(ideal: Ideal, samples: Samples, suspects: list[Suspect], matched: Program, watcher: Watcher) -> _Overall:
    together = Experiment.quantizing(ideal, suspects, _own_weights(ideal))
    scores = _Overall(Score(), together.score, {program: Score() for program in (ideal.program, matched)})
    runs = {program: outputs_of_each(program, samples) for program in scores.of_program}
    for turn, (moments, best) in enumerate(ideal.with_outputs(samples)):
        labels = samples.labels_of(turn)
        watcher.watch(moments)
        scores.scales.add(list(together.outputs(ideal, moments)), best, labels)
        for program, total in scores.of_program.items():
            total.add(next(runs[program]), best, labels)
        scores.exact.add(best, best, labels)
    return scores


def blame_on(ideal: Ideal, samples: Samples, progress: Progress | None) -> Blame:
    graph, suspects, matched = ideal.program.graph, suspects_of(ideal.program), ideal.matched().program
    watcher = Watcher(ideal, suspects)
    overall = _overall(ideal, samples, suspects, matched, watcher)
    groups = tied_groups(graph)
    costs = [
        TensorCost(
            suspect,
            graph.tensors[suspect.index].name,
            "input" if suspect.position is None else graph.nodes[suspect.position].name,
            score,
            watcher.usages[suspect.index],
            tied_to=tuple(sorted(groups[suspect.index] - {suspect.index})),
            is_estimate=suspect.kind == "weights" and suspect.index not in ideal.reals,
        )
        for suspect, score in zip(suspects, _own_scores(ideal, samples, suspects, progress), strict=True)
        if watcher.usages[suspect.index].count
    ]
    costs.sort(key=lambda entry: (entry.suspect.is_fixed, -entry.score.cost))
    return Blame(
        runtime=get(ideal.program.runtime).name,
        invocations=len(samples),
        ideal=ideal.description,
        ideal_accuracy=overall.exact.accuracy,
        total=overall.of_program[ideal.program],
        matched=overall.of_program[matched],
        scales=overall.scales,
        tensors=tuple(costs),
        mismatches=mismatches(graph),
    )


def blame(
    model: ModelLike,
    samples: Any,
    *,
    runtime: RuntimeLike,
    float_model: ModelLike | None = None,
    labels: Any = None,
    reset: bool | None = None,
    progress: Progress | None = None,
) -> Blame:
    """Each activation's and each weight tensor's own cost at the output of a quantized model, the costliest first.

    Tensors whose scale the runtimes fix, such as a softmax's output, come last.

    The ideal is `float_model`, or without one the model's own weights, dequantized. `samples` are real values, and
    `reset` is as for `quantize_model`. `labels` gives the class of each row of the first output, and adds accuracies.
    """
    ideal = Ideal.of(model, samples, runtime, float_model, labels, reset)
    return blame_on(ideal, ideal.samples, progress)
