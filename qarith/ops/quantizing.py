"""What a quantizer must know of an operator, beyond the rule for its output."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class WeightedSum:
    """The arguments of one product with constant weights."""

    weights: str = "weights"
    signal: str = "x"
    bias: str | None = "bias"
    # The state that takes the sum, if the output does not.
    state: str | None = None
    dtype: str = "int8"
    # The axis of the weights along which each channel has a scale of its own.
    channel_axis: int | None = None
    # Whether some runtime fails without a bias, so that zeros must be given.
    needs_bias: bool = True
    # Whether 16-bit codes are summed in 32 bits, so that the weights must leave room.
    is_narrow: bool = False


@dataclass(frozen=True)
class Quantizing:
    sums: tuple[WeightedSum, ...] = ()
    # The signals that have one type whatever the model's.
    types: Mapping[str, str] = field(default_factory=dict)
    # The signals that are quantized like weights, symmetrically, if they are constants.
    weight_like: tuple[str, ...] = ()
    # The argument that holds one of the output's codes, and is None for a real zero.
    fill: str | None = None
    # Whether it adds signals, so that its output may be far smaller than they are.
    may_cancel: bool = False
    # False if it has no integer form, or one that fails or is not the real function for some codes.
    suits_codes: bool = True


ON_FLOATS = Quantizing(suits_codes=False)
ADDING = Quantizing(may_cancel=True)
