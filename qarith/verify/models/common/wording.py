"""Phrases that the model reports share."""

from collections.abc import Iterator, Mapping

from qarith._support.wording import counted
from qarith.report import Text
from qarith.tflite.contents import Graph
from qarith.verify.models.common.lineup import Stimulus, distinct_reasons


def has_state(model: Graph) -> bool:
    return any(tensor.variable for tensor in model.tensors)


def conditions(model: Graph, stimulus: Stimulus) -> str:
    state = ""
    if has_state(model) and len(stimulus) > 1:
        state = ", with the state cleared before each" if stimulus.reset else ", with the state carried over"
    return f"{counted(len(model.operators), 'operator')}, {counted(len(stimulus), 'invocation')}{state}."


def refusals(refused: Mapping[str, str]) -> Iterator[Text]:
    if refused:
        yield Text("\n".join(f"Not on {', '.join(names)}: {reason}" for names, reason in distinct_reasons(refused)))
