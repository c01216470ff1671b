"""Phrases that the model reports share."""

from collections.abc import Iterator, Mapping

from qarith._support.wording import counted
from qarith.graph.structure import Graph
from qarith.report import Text
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import distinct_reasons


def conditions(graph: Graph, stimulus: Stimulus) -> str:
    state = ""
    if graph.variables and len(stimulus) > 1:
        state = ", with the state cleared before each" if stimulus.reset else ", with the state carried over"
    return f"{counted(len(graph.nodes), 'operator')}, {counted(len(stimulus), 'invocation')}{state}."


def refusals(refused: Mapping[str, str]) -> Iterator[Text]:
    if refused:
        lines = (f"Refused on {', '.join(names)}: {reason}" for names, reason in distinct_reasons(refused))
        yield Text("\n".join(lines))
