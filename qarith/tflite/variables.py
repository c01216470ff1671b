"""Resource variables as state tensors. A variable takes the place of the first handle that names it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from qarith.tflite import contents
from qarith.tflite.contents import Operator, Tensor

HANDLE, READ, ASSIGN, CALL_ONCE = "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"


class VariableName(NamedTuple):
    container: str
    shared_name: str


class Access(NamedTuple):
    """A read or an assignment: the variable's tensor, and the one that it is copied to or from."""

    variable: int
    value: int


@dataclass(frozen=True)
class Variables:
    """Those of one subgraph."""

    subgraph: contents.Graph
    by_name: dict[VariableName, int]
    # For each handle's tensor, its variable's.
    by_handle: dict[int, int]

    @classmethod
    def of(cls, subgraph: contents.Graph) -> "Variables":
        by_name: dict[VariableName, int] = {}
        by_handle = {}
        for operator in subgraph.operators:
            if operator.name == HANDLE and len(operator.outputs) == 1:
                name = VariableName(*(operator.settings[key] for key in VariableName._fields))
                by_handle[operator.outputs[0]] = by_name.setdefault(name, operator.outputs[0])
        return cls(subgraph, by_name, by_handle)

    def access(self, operator: Operator) -> Access | None:
        """None for one that is malformed."""
        counts = (len(operator.inputs), len(operator.outputs))
        if counts != ((1, 1) if operator.name == READ else (2, 0)) or operator.inputs[0] not in self.by_handle:
            return None
        value = operator.outputs[0] if operator.name == READ else operator.inputs[1]
        return None if value == contents.ABSENT else Access(self.by_handle[operator.inputs[0]], value)

    def accesses(self) -> Iterator[tuple[str, Access]]:
        for operator in self.subgraph.operators:
            if operator.name in (READ, ASSIGN) and (access := self.access(operator)):
                yield operator.name, access

    def first_accesses(self) -> dict[int, tuple[str, Access]]:
        return {access.variable: (name, access) for name, access in reversed(list(self.accesses()))}

    def tensors(self) -> tuple[Tensor, ...]:
        """The subgraph's. A variable is shaped and quantized like the value of its first access."""
        tensors = list(self.subgraph.tensors)
        for variable, (_, access) in self.first_accesses().items():
            tensors[variable] = replace(tensors[access.value], name=tensors[variable].name, data=None, variable=True)
        return tuple(tensors)
