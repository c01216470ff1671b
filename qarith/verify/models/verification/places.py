"""What a user can dump: a tensor that the model writes, or a stage within an operator. And the names for each."""

import re
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from qarith._support.wording import abridged
from qarith.dumps.names import c_identifier, file_name
from qarith.errors import DomainError
from qarith.graph.executor import Moment
from qarith.graph.structure import Graph
from qarith.plans.protocol import TensorType
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.stage_words import stage_name, stage_words

_STAGE = re.compile(r"(?:operator(\d+)_)?(stage_\w+)")
_OUTPUT_OF_OPERATOR = re.compile(r"operator(\d+)_output")


class Stage(NamedTuple):
    """`name` is as in a trace."""

    position: int
    name: str


# A tensor goes by its index.
Place = int | Stage


def place_label(graph: Graph, place: Place) -> str:
    return (
        f"stage {place.name} of {graph.node_label(place.position)}" if isinstance(place, Stage) else graph.label(place)
    )


class Places:
    """Those of one runtime's run. What its plans do not tell is taken from the first invocation."""

    def __init__(self, runner: RuntimeRunner, stimulus: Stimulus) -> None:
        self.runner, self.graph, self.invocations = runner, runner.graph, len(stimulus)
        self.stimulus, self._stages = stimulus, dict[int, dict[str, TensorType]]()

    @cached_property
    def _first_invocation(self) -> dict[int, Moment]:
        moments = islice(self.runner.run(self.stimulus), len(self.graph.working))
        return {moment.position: moment for moment in moments}

    @cached_property
    def tensors(self) -> dict[str, int]:
        """Each tensor that a run writes, under each name that it goes by."""
        graph, outputs = self.graph, (self.runner.outputs_of(position) for position in self.graph.working)
        written = sorted({*graph.outputs, *graph.variables, *(index for indices in outputs for index in indices)})
        names = {f"output{position}": index for position, index in enumerate(graph.outputs)}
        names |= {f"{prefix}{index}": index for index in written for prefix in ("tensor", "")}
        for spelling in (str, file_name, c_identifier):
            for index in written:
                if graph.tensors[index].name:
                    names.setdefault(spelling(graph.tensors[index].name), index)
        return names

    def _stages_of(self, position: int) -> dict[str, TensorType]:
        if position not in self._stages:
            call = self.runner.operation_at(self._first_invocation[position]).call
            words = stage_words(call, call.trace())
            self._stages[position] = {name: TensorType(values.shape, values.dtype) for name, values in words.items()}
        return self._stages[position]

    def _stage(self, name: str, position: str | None) -> Stage | None:
        positions = [at for at in self.graph.working if position is None or at == int(position)]
        found = [Stage(at, stage) for at in positions for stage in self._stages_of(at) if stage_name(stage) == name]
        if len(found) > 1:
            names = [f"operator{stage.position}_{name}" for stage in found]
            raise DomainError(f"several operators have {name}: call it one of {abridged(names, 6)}")
        return found[0] if found else None

    def find(self, name: str) -> Place | None:
        if name in self.tensors:
            return self.tensors[name]
        if (match := _OUTPUT_OF_OPERATOR.fullmatch(name)) and int(match[1]) in self.graph.working:
            return self.runner.outputs_of(int(match[1]))[0]
        match = _STAGE.fullmatch(name)
        return self._stage(match[2], match[1]) if match else None

    def require(self, key: object) -> Place:
        place = key if isinstance(key, Stage) else self.find(str(key))
        if place is None:
            raise DomainError(
                f"{key!r:.60} is no tensor that the model writes, and no stage: use output0, an index or a name of "
                "inspect's, or a stage as operator2_stage_acc"
            )
        return place

    def type_of(self, place: Place) -> TensorType:
        """Over all invocations. The shape is as the operators work it out, which is not always the one declared."""
        if isinstance(place, Stage):
            shape, dtype = self._stages_of(place.position)[place.name]
        elif place in self.runner.program.shapes:
            shape, dtype = self.runner.program.shapes[place], self.graph.tensors[place].dtype
        else:
            values = self._first_invocation[self.graph.working[-1]].after(place)
            shape, dtype = values.shape, values.dtype
        return TensorType((self.invocations, *shape), np.dtype(np.uint8) if dtype.kind == "b" else dtype)
