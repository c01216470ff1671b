"""Which scale costs a model its accuracy: each tensor is quantized alone, and the error is measured at the output."""

from collections.abc import Mapping
from functools import partial
from typing import Any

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
from qarith.graph.scales import mismatches, tied_groups
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QTensor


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
    return {index: QTensor(np.asarray(t.data), t.qparams).dequantize() for index, t in narrow if t.qparams}


def blame_on(ideal: Ideal, samples: Samples, progress: Progress | None) -> Blame:
    graph, suspects = ideal.program.graph, suspects_of(ideal.program)
    watcher, exact, experiments = Watcher(ideal, suspects), Score(), {}
    for suspect in suspects:
        weights = {suspect.index: stand_in_weights(ideal, suspect)} if suspect.kind == "weights" else {}
        experiments[suspect] = Experiment.quantizing(ideal, [] if suspect.is_repeat else [suspect], weights)
    together = Experiment.quantizing(ideal, suspects, _own_weights(ideal))
    matched = ideal.matched().program
    totals = {program: Score() for program in (ideal.program, matched)}
    runs = {program: outputs_of_each(program, samples) for program in totals}
    for turn, (moments, best) in enumerate(ideal.with_outputs(samples)):
        wanted = [moments[-1].after(index) for index in graph.outputs]
        labels = samples.part(slice(turn, turn + 1)).labels
        watcher.watch(moments)
        for experiment in experiments.values():
            experiment.score.add(list(experiment.outputs(ideal, moments)), wanted, labels)
        together.score.add(list(together.outputs(ideal, moments)), best, labels)
        for program, total in totals.items():
            total.add(next(runs[program]), best, labels)
        exact.add(best, best, labels)
        if progress is not None:
            progress(turn + 1, len(samples))
    groups = tied_groups(graph)
    costs = [
        TensorCost(
            suspect,
            graph.tensors[suspect.index].name,
            "input" if suspect.position is None else graph.nodes[suspect.position].name,
            experiment.score,
            watcher.usages[suspect.index],
            tied_to=tuple(sorted(groups[suspect.index] - {suspect.index})),
            is_estimate=suspect.kind == "weights" and suspect.index not in ideal.reals,
        )
        for suspect, experiment in experiments.items()
        if watcher.usages[suspect.index].count
    ]
    costs.sort(key=lambda entry: (entry.suspect.is_fixed, -entry.score.cost))
    return Blame(
        runtime=get(ideal.program.runtime).name,
        invocations=len(samples),
        ideal=ideal.description,
        ideal_accuracy=exact.accuracy,
        total=totals[ideal.program],
        matched=totals[matched],
        scales=together.score,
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
