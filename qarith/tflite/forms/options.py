"""An operator's argument as fields of its options table, both ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from qarith.errors import UnsupportedError
from qarith.plans.window import pair
from qarith.tflite import schema
from qarith.tflite.forms.operands import Operands


class Option(Protocol):
    def read(self, operands: Operands) -> Any: ...
    def write(self, value: Any) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Plain:
    key: str

    def read(self, operands: Operands) -> Any:
        return operands.options[self.key]

    def write(self, value: Any) -> dict[str, Any]:
        return {self.key: np.asarray(value).tolist()}


@dataclass(frozen=True)
class Named:
    """A number in the file, and its name in qarith."""

    key: str
    names: Sequence[str]
    unsupported: tuple[str, ...] = ()

    def read(self, operands: Operands) -> str:
        name = operands.named_option(self.key, self.names)
        if name in self.unsupported:
            raise UnsupportedError(
                f"the {self.key.replace('_', ' ').removesuffix(' function')} {name} is not supported"
            )
        return name

    def write(self, value: Any) -> dict[str, Any]:
        return {self.key: self.names.index(value)}


@dataclass(frozen=True)
class Pair:
    height: str
    width: str

    def read(self, operands: Operands) -> tuple[int, int]:
        return operands.options[self.height], operands.options[self.width]

    def write(self, value: Any) -> dict[str, Any]:
        return dict(zip((self.height, self.width), pair(value, self.height), strict=True))


@dataclass(frozen=True)
class OutputType:
    """The output's type, which a field repeats."""

    key: str

    def read(self, operands: Operands) -> str:
        stated = schema.TYPE_NAMES.get(operands.options[self.key], "unknown")
        if stated != operands.output.type_name:
            raise UnsupportedError(f"its option {self.key} is {stated}, but its output is {operands.output.type_name}")
        return stated

    def write(self, value: Any) -> dict[str, Any]:
        return {self.key: schema.TYPE_CODES[np.dtype(value).name]}


def plain(*keys: str) -> dict[str, Option]:
    """Arguments that have the names of their fields."""
    return {key: Plain(key) for key in keys}


FUSED: dict[str, Option] = {"activation": Named("fused_activation_function", schema.ACTIVATIONS, ("tanh", "sign_bit"))}
WINDOW: dict[str, Option] = {"stride": Pair("stride_h", "stride_w"), "padding": Named("padding", schema.PADDINGS)}
