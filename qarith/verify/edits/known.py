"""The ids of causes. Where a general edit is a mistake that people are known to make, it goes by that mistake's id."""

# The kinds of edit.
GENERAL = (
    "narrow_word",
    "low_bits_lost",
    "wrong_constant",
    "wrong_value",
    "wrong_index",
    "stale_value",
    "wrong_sum",
    "wrong_rounding",
    "wrong_function",
)
# Those by which an output can depend on other places than its own.
MOVING = ("wrong_index", "stale_value", "wrong_sum")
# The simple and common ones first.
_KNOWN = """
runtime rule rule:single rule:double rule:double_up rule:float32 rule:float64 rule:reduced rounding:half_away
rounding:half_up rounding:half_even rounding:floor rounding:trunc rounding:nudge_divided rounding:nudge_shifted
zero_point_dropped zero_point_negated zero_point_doubled zero_point_off_by_one zero_point_before_scaling
activation_dropped cell_clip_dropped clamp_dropped wrap_instead_of_clamp clamp_before_zero_point narrow_range
relu_at_zero shift_off_by_one product_32_bits doubling_missing shift_negated shift_counted_twice multiplier_q15
multiplier_16_bits multiplier_q16 per_channel_ignored state_cleared state_not_cleared state_raw_zero activation:table
activation:polynomial activation:float computed_in_float scale_derivation multiplier_truncated padding_raw_zero
padding_counted padding_side average_centred kernel_flipped weight_layout input_layout batch_stride bias_dropped
operands_rounded_apart high_mul_unrounded high_mul_nudge_shifted high_mul_nudge_divided high_mul_ties_away vector_tail
accumulator_16_bits pair_sums_16_bits difference_8_bits sign_extension_lost read_as_signed offset_128 bytes_swapped
unwritten output_layout product_unsigned multiplier_overflow tiny_scale_kept left_shift_dropped left_shift_late
left_shift_saturates shift_zero gate_order variance_exact variance_reciprocal element_count mean_floored squares_32_bits
output_shift_dropped variance_guard product_64_bits
"""
RANKS = {id: rank for rank, id in enumerate(_KNOWN.split(), 1)}
KNOWN = frozenset(RANKS) - {"runtime", "rule"}

# By the name of a word or a step, and by what is done to it.
_ALIASES = {
    ("zero point", "zero"): "zero_point_dropped",
    ("zero point", "negated"): "zero_point_negated",
    ("zero point", "doubled"): "zero_point_doubled",
    ("zero point", "+1"): "zero_point_off_by_one",
    ("zero point", "-1"): "zero_point_off_by_one",
    ("padding", "zero"): "padding_raw_zero",
    ("bias", "zero"): "bias_dropped",
    ("shift", "+1"): "shift_off_by_one",
    ("shift", "-1"): "shift_off_by_one",
    ("shift", "negated"): "shift_negated",
    ("shift", "first"): "per_channel_ignored",
    ("multiplier and shift", "first"): "per_channel_ignored",
    ("multiplier", "floor 16"): "multiplier_16_bits",
    ("multiplier", "half_up 16"): "multiplier_16_bits",
    ("acc", "wrap 16"): "accumulator_16_bits",
    ("acc", "saturate 16"): "accumulator_16_bits",
    ("centred input", "wrap 8"): "difference_8_bits",
    ("sum of squares", "wrap 32"): "squares_32_bits",
    ("count", "+1"): "element_count",
    ("count", "-1"): "element_count",
    ("count", "rounded up"): "element_count",
    ("variance guard", "one"): "variance_guard",
    ("operand state output", "zero"): "state_raw_zero",
    ("operand x", "first"): "batch_stride",
    ("operand x", "read as 0312"): "input_layout",
    ("weights", "read as"): "weight_layout",
    ("weights", "flipped"): "kernel_flipped",
    ("dump", "unsigned wrap"): "sign_extension_lost",
    ("dump", "signed wrap"): "read_as_signed",
    ("dump", "half range"): "offset_128",
    ("dump", "bytes swapped"): "bytes_swapped",
    ("dump", "zero"): "unwritten",
    ("dump", "written as"): "output_layout",
    ("high multiply", "floor"): "high_mul_unrounded",
    ("high multiply", "trunc"): "high_mul_unrounded",
    ("high multiply", "gemmlowp_shifted"): "high_mul_nudge_shifted",
    ("high multiply", "nudge_divided"): "high_mul_nudge_divided",
    ("high multiply", "half_away"): "high_mul_ties_away",
    ("division of the sum", "floor"): "mean_floored",
    ("reciprocal of the count", "exact"): "variance_exact",
    ("reciprocal of the count", "half_up"): "variance_reciprocal",
    ("average", "about the zero point"): "average_centred",
}


def id_for(general: str, name: str, *hows: str) -> str:
    """That of the first way of putting the edit that is a known mistake, or else `general`."""
    return next((_ALIASES[name, how] for how in hows if (name, how) in _ALIASES), general)
