"""The names and numbers of the .tflite schema."""

import tflite


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if isinstance(number, int)}


# LiteRT's schema has gone on since the `tflite` package was generated.
OPERATOR_NAMES = _names(tflite.BuiltinOperator) | {209: "STABLEHLO_CASE"}
OPERATOR_CODES = {name: code for code, name in OPERATOR_NAMES.items()}
TYPE_NAMES = {number: name.lower() for number, name in _names(tflite.TensorType).items()}
TYPE_NAMES |= {19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"}
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
PLAIN_TYPES = ("bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
# An operator has two fields for its options, each with its own numbering of the tables.
OPTIONS_UNIONS = {
    "builtin_options": _names(tflite.BuiltinOptions),
    "builtin_options_2": _names(tflite.BuiltinOptions2) | {23: "StablehloCaseOptions"},
}
# By their numbers in the schema.
ACTIVATIONS = ("none", "relu", "relu_n1_to_1", "relu6", "tanh", "sign_bit")
PADDINGS = ("same", "valid")
IDENTIFIER = b"TFL3"
VERSION = 3

# Every other table belongs to the one operator whose name it bears.
_SHARED_OR_RENAMED = {
    "Conv3DOptions": ("CONV_3D", "CONV_3D_TRANSPOSE"),
    "L2NormOptions": ("L2_NORMALIZATION",),
    "MaximumMinimumOptions": ("MAXIMUM", "MINIMUM"),
    "Pool2DOptions": ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"),
    "RandomOptions": ("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"),
    "ReducerOptions": ("MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"),
    "SequenceRNNOptions": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
}


def _options_types() -> dict[str, str]:
    namesakes = {f"{name.replace('_', '')}OPTIONS": name for name in OPERATOR_CODES}
    tables = [table for union in OPTIONS_UNIONS.values() for table in union.values() if table != "NONE"]
    return {name: table for table in tables for name in _SHARED_OR_RENAMED.get(table) or [namesakes[table.upper()]]}


_OPTIONS_TYPES = _options_types()


def options_type_of(operator: str) -> str | None:
    """The options table that goes with an operator, such as Conv2DOptions. None if the schema gives it none."""
    return _OPTIONS_TYPES.get(operator)
