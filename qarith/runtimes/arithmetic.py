"""The ways in which runtimes differ, as one small record per operator family. A quirk is a field with a name."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args

from qarith._support.arguments import instance, integer
from qarith.errors import DomainError

IntegerRule = Literal["double", "double_up", "single", "reduced"]
Rule = Literal[IntegerRule, "float32", "float64"]
AddRule = Literal[IntegerRule, "double_floor", None]
# How a * b / c is formed from float32 scales: in float64, with the product rounded to float32, or all in float32.
ScaleArithmetic = Literal["float64", "float32_product", "float32"]
Treatment = Literal["ignored", "honoured", "refused"]


@dataclass(frozen=True)
class Arithmetic:
    """What one runtime does for one operator and type. A bare one says only that the runtime accepts the pair."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, options = getattr(self, field.name), get_args(field.type)
            if options and not (isinstance(value, str | None) and value in options):
                raise DomainError(f"{field.name} must be one of {', '.join(map(str, options))}, not {value!r:.40}")
            if field.type is bool:
                instance(value, field.name, bool)
            if field.type is int:
                integer(value, field.name, 1 if field.name.endswith("lanes") else 0, 2**31 - 1)

    def with_rule(self, rule: str) -> Self:
        """This record with `rule` at every stage that can take it, and so with no separate vector body."""
        changes: dict[str, Any] = {}
        for field in fields(self):
            options = get_args(field.type)
            if field.name.endswith("rule") and rule in options:
                changes[field.name] = None if None in options else rule
        return replace(self, **changes)


@dataclass(frozen=True)
class Rescaling(Arithmetic):
    """From a 32-bit accumulator to the output. With `vector_rule`, `rule` serves only what is left after the last
    whole vector of `lanes` values."""

    rule: Rule = "double"
    vector_rule: Literal[IntegerRule, None] = None
    lanes: int = 1
    scale_arithmetic: ScaleArithmetic = "float64"


@dataclass(frozen=True)
class Weighted(Rescaling):
    """FULLY_CONNECTED and the convolutions."""

    # What becomes of a zero point on int8 weights.
    weight_zero_point: Treatment = "refused"
    # Otherwise a multiplier of 256 or more is refused.
    large_multipliers: bool = True


@dataclass(frozen=True)
class Multiplication(Rescaling):
    # Vectors narrow the result to int16 before they clamp it, so that a large one wraps.
    narrows_vectors: bool = False


@dataclass(frozen=True)
class WideRescaling(Arithmetic):
    """From a 64-bit accumulator to the output."""

    rule: Literal["reduced", "float64"] = "reduced"
    scale_arithmetic: ScaleArithmetic = "float64"
    # Otherwise a call with no bias takes the 32-bit accumulator.
    without_bias: bool = True


@dataclass(frozen=True)
class Addition(Arithmetic):
    """ADD. `common_scale` rescales each operand and then the sum; `direct` rounds one weighted sum."""

    method: Literal["common_scale", "direct"] = "common_scale"
    rule: IntegerRule = "double"
    # The operands' rule in whole vectors, where both operands vary along the innermost run.
    vector_rule: AddRule = None
    lanes: int = 1
    vectors_when_broadcast: bool = False
    # The same, where one operand is constant along that run.
    splat_rule: AddRule = None
    splat_lanes: int = 1
    # With pot_scale_int16 and power-of-two scales, one operand is shifted and nothing is multiplied.
    shifts_powers_of_two: bool = False
    narrows_vectors: bool = False


@dataclass(frozen=True)
class Requantizing(Rescaling):
    """QUANTIZE between integer types. With `ratio_bits`, the ratio of the scales keeps only so many fraction bits."""

    ratio_bits: int = 0
    accepts_zero_points: bool = True


@dataclass(frozen=True)
class Quantizing(Arithmetic):
    """QUANTIZE from float32: a quotient with ties away, or a product by the reciprocal with ties to even."""

    method: Literal["divide_float32", "divide_float64", "reciprocal"] = "divide_float32"
    vector_method: Literal["reciprocal", None] = None
    lanes: int = 1
    # Otherwise NaN, and what int32 cannot hold, become the lowest int32 before the zero point is added.
    saturates: bool = False


@dataclass(frozen=True)
class Dequantizing(Arithmetic):
    """DEQUANTIZE. `distributed` rounds code * scale and zero_point * scale apart."""

    method: Literal["product", "distributed"] = "product"
    vector_method: Literal["distributed", None] = None
    lanes: int = 1
    accepts_zero_points: bool = True


@dataclass(frozen=True)
class Activation8(Arithmetic):
    """8-bit LOGISTIC and TANH: gemmlowp's 32-bit functions, or float32 with ties away or to even."""

    method: Literal["fixed_point", "float32_away", "float32_even"] = "fixed_point"
    rule: IntegerRule = "double"
    # An output scale, or zero point, other than the one that converters write.
    unusual_output: Treatment = "honoured"
    unusual_zero_point: Treatment = "honoured"


@dataclass(frozen=True)
class Activation16(Arithmetic):
    """int16 LOGISTIC and TANH: TFLite's table, or gemmlowp's polynomial at the scales that suit it."""

    polynomial_at_powers_of_two: bool = False
    # Otherwise an output scale may be a little off.
    exact_output_scale: bool = False


@dataclass(frozen=True)
class Softmax(Arithmetic):
    method: Literal["fixed_point", "float32", "table"] = "fixed_point"
    rule: IntegerRule = "double"
    table_arithmetic: Literal["float64", "float32"] = "float64"
    exact_output_scale: bool = False


@dataclass(frozen=True)
class Pooling(Arithmetic):
    # `close` ignores a difference of up to 1e-6 between the scales, and refuses any other.
    unequal_quantization: Literal["ignored", "close", "refused"] = "ignored"


@dataclass(frozen=True)
class LayerNorm(Arithmetic):
    rule: IntegerRule = "double"
    product_rounding: Literal["half_away", "half_up"] = "half_away"
    # z * weight + bias wraps at 32 bits, except in whole vectors of `lanes` columns if they are exact.
    exact_vector_products: bool = False
    # In whole vectors, each four squares are summed in 32 bits.
    wrapping_vector_squares: bool = False
    lanes: int = 1
    variance_guard: bool = True
    flushes_tiny_scale: bool = True


@dataclass(frozen=True)
class FloatLstm(Arithmetic):
    # CIFG, peephole, projection and layer norm; and the one-step operator LSTM.
    variants: bool = True
    # `cell_gate_only` keeps tanh on the cell, and skips the cell gate's activation unless that is tanh.
    activation_option: Literal["honoured", "cell_gate_only"] = "honoured"


@dataclass(frozen=True)
class IntegerLstm(Arithmetic):
    variants: bool = True
    activation_option: Literal["ignored", "cell_gate_only"] = "ignored"
    activations: Literal["polynomial", "table"] = "polynomial"
    scale_arithmetic: ScaleArithmetic = "float32"
    gate_rule: IntegerRule = "double"
    rule: IntegerRule = "double"
    peephole_vector_rule: Literal[IntegerRule, None] = None
    peephole_lanes: int = 1
    saturates_recurrent_term: bool = False
    # `shift` rounds each product once, and needs a cell scale that is a power of two from 2**-15 to 2**-9.
    cell_products: Literal["shift", "rescale"] = "shift"
    # Otherwise the hidden value is written with the state's parameters.
    reads_hidden_quantization: bool = True
    clips_below_one_step: bool = False
    subtracts_weight_zero_points: bool = False


@dataclass(frozen=True)
class WideLstm(IntegerLstm):
    """The 16x8 LSTM, whose gates have 64-bit accumulators."""

    gate_rule: Literal["reduced"] = "reduced"


@dataclass(frozen=True)
class BasicLstm(Arithmetic):
    """The uint8 kernel with one weight matrix."""

    gate_rule: IntegerRule = "double_up"
    activations: Literal["polynomial", "table"] = "polynomial"


@dataclass(frozen=True)
class Moving(Arithmetic):
    """An operator that only moves data."""

    max_rank: int = 8
    int64_indices: bool = False
    negative_axes: bool = True
    accepts_zero_points: bool = True
    # Of a tensor that is quantized unlike the output. Only CONCATENATION can honour it, by rescaling.
    unequal_quantization: Treatment = "ignored"


@dataclass(frozen=True)
class Joining(Moving):
    max_inputs: int = 2**31 - 1


@dataclass(frozen=True)
class Slicing(Moving):
    # Otherwise ellipsis_mask, new_axis_mask and offset are ignored, and every axis needs its own entry.
    full_indexing: bool = True
    # An offset is added to begin as it is written, and the end is then clamped. Otherwise the output's shape is
    # taken from the offsets alone, and is stale memory where they pass the end of an axis.
    adds_offset_to_raw_begin: bool = False


@dataclass(frozen=True)
class Loading(Arithmetic):
    """What a runtime asks of a whole .tflite file."""

    # Otherwise a tensor, such as a bias, may declare a quantized dimension beyond its axes.
    checks_quantized_dimension: bool = True
    # Otherwise each operator works out its output's shape, whatever the file declares.
    uses_declared_shapes: bool = False
    # Otherwise the indices of a slice, a padding or a permutation may be computed as the model runs.
    needs_constant_indices: bool = False
    # Otherwise a convolution may lack a bias, and the option quantized_bias_type may contradict one.
    checks_bias: bool = True
    # Otherwise the shapes decide it.
    reads_depth_multiplier: bool = False
    max_broadcast_rank: int = 8
    # Otherwise an empty output of several axes is taken for one whose shape is not yet known.
    accepts_empty: bool = True
