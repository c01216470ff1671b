"""What each exported constant is, in words."""

from qarith.recipes.rescale import MULTIPLIER, SCALE, SHIFT

# By its key in a plan's constants.
_CONSTANTS = {
    "multiplier": MULTIPLIER,
    "shift": SHIFT,
    "scale": SCALE,
    "zero_point": "the code that stands for 0: it is taken off an input, and added to a result",
    "input_zero_point": "taken off each input code before it is multiplied",
    "weight_zero_point": "taken off each weight before it is multiplied",
    "low": "the least value: the last step clamps to it",
    "high": "the greatest value: the last step clamps to it",
    "bits": "the width of the accumulator",
    "left_shift": "the bits by which the operand is shifted left before it is rescaled",
    "lanes": "the length of the runtime's vectors, within which it rounds by another rule",
    "radius": "an input this far from its zero point, or from its row's largest, is beyond the function's range",
    "integer_bits": "how many of the 15 bits of the function's argument are before the point",
    "places": "the multiplier is worth multiplier / 2**places, and takes the argument to units of 1 / 12288",
    "variance_guard": "stands in for a variance below 1",
    "reduced_multiplier": "the multiplier rounded to 16 bits: the scale is reduced_multiplier * 2**(shift - 15)",
    "code_shift": "the bits by which the code, less its zero point, is shifted left first",
    "sign": "-1 where the scale is negative: the multiplier holds its size",
    "zero_points": "taken off the codes of each operand before they are multiplied",
    "lower": "for each output, the place of the nearest input at or before it",
    "upper": "for each output, the place of the nearest input after it",
    "weight": "for each output, the share that the upper input has in it",
    "terms": "how many values go into each sum",
}


def constant_meaning(stage: str, key: str) -> str:
    return f"{key} of {stage}: {_CONSTANTS[key]}" if key in _CONSTANTS else f"{key} of {stage}"
