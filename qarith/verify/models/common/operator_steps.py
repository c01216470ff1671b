"""One operator of a model as a port needs it: the role of each tensor, its options, and its steps."""

from functools import cached_property
from typing import Any

import numpy as np

from qarith.graph.operations import Operation
from qarith.graph.structure import Graph
from qarith.plans.layout import Movement
from qarith.recipes import recipe_for
from qarith.recipes.recipe import Recipe, identifier


def tensor_name(graph: Graph, index: int) -> str:
    """In exported files."""
    if index in graph.inputs:
        return f"input{graph.inputs.index(index)}"
    return f"output{graph.outputs.index(index)}" if index in graph.outputs else f"tensor{index}"


class OperatorSteps:
    def __init__(self, graph: Graph, position: int, operation: Operation) -> None:
        self.graph, self.position, self.operation = graph, position, operation

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_for(self.operation.call)

    @cached_property
    def roles(self) -> dict[str, int]:
        """The tensor behind each name that the steps use."""
        binding, graph = self.operation.binding, self.graph
        roles = {identifier(name): index for name, index in binding.tensors.items()}
        # A layer is one argument, so its tensors are told by their values.
        unnamed = [i for i in graph.nodes[self.position].inputs if i >= 0 and i not in roles.values()]
        for name, (values, _) in self.recipe.constants.items():
            alike = (i for i in unnamed if np.array_equal(graph.tensors[i].data, values))  # type: ignore[arg-type]
            if name not in roles and (index := next(alike, None)) is not None:
                roles[name] = index
                unnamed.remove(index)
        return roles | {f"output{at or ''}": index for at, index in enumerate(binding.outputs)}

    @property
    def options(self) -> dict[str, Any]:
        """The plain arguments, such as a stride or the axes."""
        spec = self.operation.spec
        others = (*spec.signals, *spec.parameters)
        given = {name: value for name, value in self.operation.arguments.items() if name not in others}
        is_plain = {
            name: isinstance(value, str | int | float | tuple | list | np.ndarray) for name, value in given.items()
        }
        return {name: np.asarray(value).tolist() for name, value in given.items() if is_plain[name]}

    def text(self) -> str:
        lines = ["tensors:"]
        for role, index in self.roles.items():
            tensor = self.graph.tensors[index]
            lines.append(f"  {role} is {tensor_name(self.graph, index)}: {tensor.dtype} {list(tensor.shape)}")
        if self.options:
            lines.append(f"options: {', '.join(f'{name} {value!s:.200}' for name, value in self.options.items())}")
        if self.recipe.lines:
            return "\n".join([*lines, self.recipe.text()])
        what = "only moves values" if isinstance(self.operation.call.plan, Movement) else "has no integer steps"
        return "\n".join([*lines, f"It {what}: see qarith.ops.{self.operation.spec.name}."])

    def to_dict(self) -> dict[str, Any]:
        return {
            "operator": self.position,
            "tensors": self.roles,
            "options": self.options,
            "text": self.text(),
            "constants": {name: constant.values.tolist() for name, constant in self.recipe.constants.items()},
        }
