"""Steps and constants, as they are collected and as they are shown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.recipes.functions import FUNCTIONS


class Line(NamedTuple):
    """`name[indices] = expression`. `indices` gives the length of each, and `stage` is its name in a trace."""

    name: str
    indices: Mapping[str, int]
    expression: str
    note: str
    stage: str | None

    @property
    def element(self) -> str:
        return f"{self.name}[{', '.join(self.indices)}]"


class Constant(NamedTuple):
    values: Array
    meaning: str


def identifier(name: str) -> str:
    """A stage or an operand, as steps and exported files spell it."""
    return re.sub(r"\W+", "_", name).strip("_")


def plus(expression: str, number: int) -> str:
    """
    >>> plus("x", 3), plus("x", -3), plus("x", 0)
    ('x + 3', 'x - 3', 'x')
    """
    return f"{expression} {'+' if number > 0 else '-'} {abs(number)}" if number else expression


def centred(expression: str, zero_point: int) -> str:
    """Fit to be a factor."""
    return f"({plus(expression, -zero_point)})" if zero_point else expression


def multiply_add(a: str, b: str, c: str, is_fused: bool) -> str:
    """a * b + c in float32."""
    return f"fused({a}, {b}, {c})" if is_fused else f"float32(float32({a} * {b}) + {c})"


def literal(value: Any) -> str:
    return repr(np.asarray(value).item())


class Recipe:
    """Lines are added under the current `indices`, of which the last is the channel."""

    def __init__(self, operands: Sequence[str]) -> None:
        self._operands = [identifier(name) for name in operands]
        # The shape in which the steps index each operand.
        self.inputs: dict[str, Shape] = {}
        self.constants: dict[str, Constant] = {}
        self.lines: list[Line] = []
        self.indices: dict[str, int] = {}

    def over(self, **indices: int) -> None:
        self.indices = indices

    @property
    def channel(self) -> str:
        return list(self.indices)[-1]

    @property
    def position(self) -> str:
        """The element's place in the flat tensor."""
        terms, stride = [], 1
        for index, length in reversed(self.indices.items()):
            terms.append(index if stride == 1 else f"{stride} * {index}")
            stride *= length
        return f"({' + '.join(reversed(terms))})" if len(terms) > 1 else terms[0]

    def operand(self, name: str, shape: Shape | None = None) -> str:
        """Its element under the current indices. With `shape`, the caller writes the indices."""
        self.inputs[name] = tuple(self.indices.values()) if shape is None else shape
        return f"{name}[{', '.join(self.indices)}]" if shape is None else name

    def constant(self, name: str, values: Any, meaning: str) -> str:
        self.constants[name] = Constant(np.asarray(values), meaning)
        return name

    def by_channel(self, name: str, values: Array, meaning: str) -> str:
        """A number, or the channel's element of an array."""
        return literal(values) if values.size == 1 else f"{self.constant(name, values, meaning)}[{self.channel}]"

    def let(self, name: str, expression: str, note: str = "") -> str:
        self.lines.append(Line(name, self.indices, expression, note, None))
        return self.lines[-1].element

    def stage(self, stage: str, expression: str, note: str = "") -> str:
        """A line that a trace keeps too, so that a port's values can be checked against it."""
        name = identifier(stage)
        self.lines.append(
            Line(f"stage_{name}" if name in self._operands else name, self.indices, expression, note, stage)
        )
        return self.lines[-1].element

    def functions(self) -> list[str]:
        """Those that the steps call, and those that they call in turn."""
        text, used = " ".join(line.expression for line in self.lines), []
        for name, function in FUNCTIONS.items():
            if re.search(rf"\b{name}\(", text):
                used.append(name)
                text += f" {function.body}"
        return used

    def _step_lines(self) -> Iterator[str]:
        indices: Mapping[str, int] = {}
        for line in self.lines:
            if line.indices != indices:
                indices = line.indices
                yield f"for {', '.join(f'{index} < {length}' for index, length in indices.items())}:"
            remarks = [line.note] if line.note else []
            if line.stage is not None and line.stage != "output":
                remarks.append(f"checked as stage_{identifier(line.stage)}")
            if remarks:
                yield f"  # {'; '.join(remarks)}"
            yield f"  {line.element} = {line.expression}"

    def text(self) -> str:
        inputs = [f"  {name}{list(shape)}" for name, shape in self.inputs.items()]
        arrays = [
            f"  {name}{list(constant.values.shape)}: {constant.meaning}"
            for name, constant in self.constants.items()
            if constant.values.ndim
        ]
        functions = [
            f"  {name}({function.parameters}){f' = {function.body}' if function.body else ''}  # {function.meaning}"
            for name, function in FUNCTIONS.items()
            if name in self.functions()
        ]
        sections = {"inputs:": inputs, "arrays:": arrays, "where:": functions}
        inputs, arrays, functions = ([title, *lines] if lines else [] for title, lines in sections.items())
        return "\n".join([*inputs, *arrays, *self._step_lines(), *functions])
