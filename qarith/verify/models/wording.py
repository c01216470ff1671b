"""Phrases that the model reports share."""

from collections.abc import Iterator, Mapping
from typing import Any

from qarith._wording import counted
from qarith.report import Text
from qarith.tflite.graph import Graph
from qarith.verify.models.execution import Stimulus


def has_state(model: Graph) -> bool:
    return any(tensor.variable for tensor in model.tensors)


def conditions(model: Graph, stimulus: Stimulus) -> str:
    state = ""
    if has_state(model) and len(stimulus) > 1:
        state = ", with the state cleared before each" if stimulus.reset else ", with the state carried over"
    return f"{counted(len(model.operators), 'operator')}, {counted(len(stimulus), 'invocation')}{state}."


def grouped(by_runtime: Mapping[str, Any]) -> list[tuple[list[str], Any]]:
    """Each distinct value, after the runtimes that have it."""
    groups: list[tuple[list[str], Any]] = []
    for value in by_runtime.values():
        if not any(value == known for _, known in groups):
            groups.append(([name for name, other in by_runtime.items() if other == value], value))
    return groups


def refusals(refused: Mapping[str, str]) -> Iterator[Text]:
    if refused:
        yield Text("\n".join(f"Not on {', '.join(names)}: {reason}" for names, reason in grouped(refused)))
