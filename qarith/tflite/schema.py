"""The names and numbers of the .tflite schema."""

import re
from functools import cache

import tflite


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if isinstance(number, int)}


OPERATOR_NAMES = _names(tflite.BuiltinOperator)
OPTIONS_NAMES = _names(tflite.BuiltinOptions)
_OPTIONS_BY_CAPITALS = {name.upper(): name for name in OPTIONS_NAMES.values()}
TYPE_NAMES = {number: name.lower() for number, name in _names(tflite.TensorType).items()}
PLAIN_TYPES = ("bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
# By their numbers in the schema.
ACTIVATIONS = ("none", "relu", "relu_n1_to_1", "relu6", "tanh", "sign_bit")
PADDINGS = ("same", "valid")
IDENTIFIER = b"TFL3"
VERSION = 3


def options_type_of(operator: str) -> str | None:
    """The options table that goes with an operator, such as Conv2DOptions."""
    wanted = "POOL2D" if operator.endswith("_POOL_2D") else operator.replace("_", "")
    return _OPTIONS_BY_CAPITALS.get(f"{wanted}OPTIONS")


@cache
def option_fields(options_type: str) -> dict[str, str]:
    """An options table's fields in snake case, each with the name that the generated code gives it."""
    adder = f"{options_type}Add"
    names = [name.removeprefix(adder) for name in vars(tflite) if name.startswith(adder)]
    return {re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name for name in names}
