"""What a model holds, what each runtime derives from it, and where it can leave the mathematics."""

from typing import Any

from qarith._support.arguments import integer
from qarith.errors import DomainError, UnsupportedError
from qarith.formats import ModelLike, open_graph
from qarith.graph.structure import Graph
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, Progress, model_runtimes
from qarith.verify.models.common.operator_steps import OperatorSteps
from qarith.verify.models.inspection.result import Inspection
from qarith.verify.models.inspection.survey import Survey
from qarith.verify.models.inspection.word_widths import add_seen, with_room, worst_cases


def _steps(survey: Survey, position: int) -> OperatorSteps:
    graph = survey.graph
    if position in survey.operations:
        return OperatorSteps(graph, position, survey.operations[position])
    if position in survey.refusals:
        raise survey.refusals[position]
    if lacking := graph.nodes[position].lacking:
        raise UnsupportedError(f"qarith lacks {lacking}")
    reason = (
        "its shapes or constants are computed as the model runs" if position in graph.working else "it computes nothing"
    )
    raise UnsupportedError(f"{graph.node_label(position)} has no fixed steps: {reason}")


def inspect_model(
    model: ModelLike | Graph,
    runtime: RuntimeLike | None = None,
    *,
    inputs: Any = None,
    reset: bool = False,
    operator: int | None = None,
    progress: Progress | None = None,
) -> Inspection:
    """Operators, scales, derived constants, word widths and hazards, for `runtime` or for all.

    Any readable model will do, since nothing is run unless there are `inputs`. Those are as for `verify_model`, and
    add the bits that each stage needs on them. With `operator`, a position, the report is that operator's steps.
    """
    graph, runtimes = open_graph(model), model_runtimes() if runtime is None else [get(runtime)]
    if operator is not None and runtime is None:
        raise DomainError("an operator's steps differ from one runtime to the next: name one")
    surveys = {record.name: Survey(graph, record) for record in runtimes}
    chosen = min(surveys.values(), key=lambda survey: (survey.refusal is not None, len(survey.refusals)))
    steps = None if operator is None else _steps(chosen, integer(operator, "operator", 0, len(graph.nodes) - 1))
    widths = worst_cases(chosen.operations)
    if inputs is not None:
        lineup = Lineup(graph, [with_room(chosen.runtime)], "reference")
        add_seen(widths, lineup, Stimulus.of(graph, inputs, reset), progress)
    return Inspection(graph, surveys, widths, chosen.runtime.name, steps)
