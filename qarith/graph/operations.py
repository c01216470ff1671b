"""A node, planned: a call of its operator from some tensors to others."""

from dataclasses import dataclass
from typing import Any

from qarith._support.arguments import Shape
from qarith.errors import DomainError, FormatError, QarithError, UnsupportedError
from qarith.graph.structure import Binding, Graph
from qarith.graph.values import Known
from qarith.limits import check_shape
from qarith.ops.calls import Call
from qarith.ops.spec import OperatorSpec
from qarith.runtimes.record import Runtime


class InvalidOperatorError(FormatError, UnsupportedError):
    """An operator that makes no sense is a fault of the file, and also something that no runtime defines."""


@dataclass(frozen=True)
class Target:
    """The tensor that takes one of a step's results, in this shape."""

    tensor: int
    result: int
    shape: Shape


@dataclass(frozen=True, eq=False)
class Operation:
    """`spec.function(**arguments, runtime=runtime)` is `call`, whose operands are the tensors `sources`."""

    spec: OperatorSpec
    binding: Binding
    call: Call[Any]
    sources: tuple[int, ...]
    # The outputs, and then the states.
    targets: tuple[Target, ...]

    @property
    def arguments(self) -> dict[str, Any]:
        return self.binding.arguments

    @property
    def runtime(self) -> Runtime | None:
        return self.binding.runtime


def _targets(binding: Binding, call: Call[Any], known: Known) -> tuple[Target, ...]:
    states = [operand.name for operand in call.plan.operands() if operand.role == "state"]
    results = call.outputs
    outputs = len(results) - len(states)
    if len(binding.outputs) != outputs:
        raise FormatError(f"it gives {outputs} outputs, but lists {len(binding.outputs)}")
    targets = [Target(tensor, at, results[at].shape) for at, tensor in enumerate(binding.outputs)]
    for at, name in enumerate(states, outputs):
        state: Any = known.arrays[binding.tensors[name]]
        targets.append(Target(binding.tensors[name], at, state.shape))
    for tensor, name in binding.copies.items():
        at = outputs + states.index(name)
        targets.append(Target(tensor, at, results[at].shape))
    return tuple(targets)


def _operation(graph: Graph, position: int, known: Known, runtime: Runtime | None) -> Operation:
    node = graph.nodes[position]
    if node.spec is None:
        raise UnsupportedError(f"qarith lacks {node.lacking}")
    binding = node.bind(known, runtime)
    call = node.spec.call(**binding.arguments, runtime=binding.runtime)
    targets = _targets(binding, call, known)
    for index, output in zip(binding.outputs, call.outputs, strict=False):
        check_shape(output.shape, "its output")
        if (declared := graph.tensors[index].dtype) != output.dtype:
            raise UnsupportedError(f"it gives {output.dtype}, but its output is declared as {declared}")
    node.check(known, runtime, binding, call)
    sources = tuple(binding.tensors[operand.name] for operand in call.plan.operands())
    for index, operand in zip(sources, call.inputs, strict=True):
        # The function converts what it is given, but the executor hands a kernel the tensor as it is.
        if operand.dtype.kind == "f" and graph.tensors[index].dtype != operand.dtype:
            raise UnsupportedError(
                f"it takes {operand.dtype}, but {graph.label(index)} is {graph.tensors[index].dtype}"
            )
    return Operation(node.spec, binding, call, sources, targets)


def plan_node(graph: Graph, position: int, known: Known, runtime: Runtime | None) -> Operation:
    """Where `known` has real values, the operation's arguments and call hold them."""
    try:
        return _operation(graph, position, known, runtime)
    except QarithError as error:
        # What is a bad argument to an operator's function is, here, a fault of the file.
        kind = InvalidOperatorError if isinstance(error, DomainError | FormatError) else UnsupportedError
        raise kind(f"{graph.node_label(position)}: {error}") from error
