"""Sums over weights and windows."""

from dataclasses import replace
from math import prod

import numpy as np

from qarith._support.arguments import Array, Shape, type_range
from qarith.plans.accumulator import Accumulator
from qarith.plans.convolution import Convolution, DepthwiseConvolution, TransposedConvolution
from qarith.plans.pooling import Pool
from qarith.plans.weighted import FullyConnected, Product, Weighted
from qarith.plans.window import Window
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, centred, plus
from qarith.recipes.rescale import MULTIPLIER, SCALE, SHIFT, over_rows, requantize

_FOLDED = "the bias with the input's zero point folded in, for a sum over the codes as they are, border included"


def accumulated(
    recipe: Recipe, product: Product, x: str, terms: dict[str, int], prefix: str = "", bias: str = ""
) -> str:
    """The channel's sum over `terms`, whose indices `x` uses. The weights have them too, after the channel."""
    weights = recipe.constant(f"{prefix}weights", product.weights.reshape(-1, *terms.values()), "the weights")
    weight = f"{weights}[{', '.join([recipe.channel, *terms])}]"
    return _summed(recipe, product, weight, x, terms, bias or f"{prefix}bias")


def _summed(recipe: Recipe, product: Product, weight: str, x: str, terms: dict[str, int], bias: str) -> str:
    word = np.int32 if product.bits <= 32 else np.int64
    folded = product.bias - product.input_zero_point * (
        product.weights.astype(np.int64) - product.weight_zero_point
    ).sum(1)
    recipe.constant(bias, product.bias.astype(word), "what each channel's sum starts from")
    recipe.constant(f"{bias.removesuffix('bias')}folded_bias", folded.astype(word), _FOLDED)
    term = f"{centred(weight, product.weight_zero_point)} * {centred(x, product.input_zero_point)}"
    start = f"{bias}[{recipe.channel}]"
    return in_accumulator(start, f"{term} {loops(terms)}", product.accumulator, product.bits)


def in_accumulator(start: str, terms: str, accumulator: Accumulator, word_bits: int) -> str:
    """A sum in the user's own accumulator, if there is one, and then in the word that the rescaling reads."""
    bits, total = accumulator.width(word_bits), f"{start} + sum({terms})"
    if accumulator.overflow == "saturate_each":
        total = f"saturating_sum({start}, ({terms}), {bits})"
    elif accumulator.overflow == "saturate":
        total = f"saturate({total}, {bits})"
    elif bits < 64:
        total = f"wrap({total}, {bits})"
    return f"wrap({total}, 32)" if word_bits == 32 < bits else total


def loops(terms: dict[str, int]) -> str:
    return " ".join(f"for {index} in range({length})" for index, length in terms.items())


def _sizes(recipe: Recipe, side: str, shape: Shape) -> None:
    for axis, length in zip(("height", "width", "channels"), shape[1:], strict=True):
        recipe.constant(
            f"{side}_{axis}", length, f"the {axis} of the {side} image, which is [batch, height, width, channels]"
        )


def _geometry(recipe: Recipe, window: Window, x: Shape, output: Shape) -> None:
    recipe.constant("input_images", x[0], "the number of images")
    _sizes(recipe, "input", x)
    _sizes(recipe, "output", output)
    for axis, (side, first, last) in enumerate((("height", "top", "bottom"), ("width", "left", "right"))):
        recipe.constant(f"window_{side}", window.size[axis], f"the {side} of the window, in taps")
        recipe.constant(f"stride_{side}", window.stride[axis], f"how far the window moves along the {side}")
        recipe.constant(f"dilation_{side}", window.dilation[axis], f"the distance between taps along the {side}")
        recipe.constant(f"pad_{first}", window.leading[axis], f"the cells of padding at the {first}")
        trailing = window.padded[axis] - window.image[axis] - window.leading[axis]
        recipe.constant(f"pad_{last}", trailing, f"the cells of padding at the {last}")


def _times(factor: int, index: str) -> str:
    return index if factor == 1 else f"{factor} * {index}"


def _tap(window: Window) -> str:
    """The row and the column in the padded image of the window's tap i, j."""
    axes = zip(window.stride, ("row", "col"), window.dilation, "ij", strict=True)
    return ", ".join(f"{_times(stride, place)} + {_times(spacing, tap)}" for stride, place, spacing, tap in axes)


def _padded(recipe: Recipe, name: str, window: Window, x: Array, fill: int, note: str, inner: str = "") -> str:
    """The name of the image with its border. `inner` stands in for the image's own values."""
    source = recipe.operand("x", x.shape)
    if window.padded == window.image and not inner:
        return source
    recipe.over(n=len(x), u=window.padded[0], v=window.padded[1], k=x.shape[3])
    (top, left), (height, width) = window.leading, window.image
    is_inside = f"{top} <= u < {top + height} and {left} <= v < {left + width}"
    inner = inner or f"{source}[n, {plus('u', -top)}, {plus('v', -left)}, k]"
    recipe.let(name, f"{inner} if {is_inside} else {fill}", note)
    return name


def _over_image(recipe: Recipe, shape: Shape) -> None:
    recipe.over(**dict(zip(("n", "row", "col", "c"), shape, strict=True)))


def _ending(recipe: Recipe, plan: Weighted, total: str) -> None:
    requantize(recipe, recipe.stage("acc", total), plan.output)
    # Every channel gets its own, so that one loop serves scales for each tensor and for each channel.
    rescale, units = plan.output.rescale, len(plan.product.weights)
    recipe.constant("output_multiplier", np.broadcast_to(rescale.multiplier, units).astype(np.int32), MULTIPLIER)
    recipe.constant("output_shift", np.broadcast_to(rescale.shift, units).astype(np.int32), SHIFT)
    recipe.constant("output_scale", np.broadcast_to(rescale.scale, units), SCALE)


@steps_of(FullyConnected)
def _fully_connected(recipe: Recipe, plan: FullyConnected, x: Array) -> None:
    (units, depth), rows = plan.product.weights.shape, prod(plan.output_shape[:-1])
    recipe.constant("input_rows", rows, "the number of rows of the input and of the output")
    recipe.constant("input_depth", depth, "the length of a row of the input")
    recipe.constant("output_depth", units, "the length of a row of the output")
    over_rows(recipe, plan.output_shape)
    _ending(
        recipe, plan, accumulated(recipe, plan.product, f"{recipe.operand('x', (rows, depth))}[n, k]", {"k": depth})
    )


def _convolved_image(recipe: Recipe, plan: Convolution, x: Array) -> str:
    _geometry(recipe, plan.window, x.shape, plan.output_shape)
    note = "the border holds the zero point, which stands for 0"
    image = _padded(recipe, "padded", plan.window, x, plan.product.input_zero_point, note)
    _over_image(recipe, plan.output_shape)
    return image


@steps_of(Convolution)
def _convolution(recipe: Recipe, plan: Convolution, x: Array) -> None:
    image, (height, width) = _convolved_image(recipe, plan, x), plan.window.size
    terms, channel = {"i": height, "j": width, "k": plan.input_channels // plan.groups}, "k"
    if plan.groups > 1:
        recipe.constant("groups", plan.groups, "the number of runs into which both sets of channels are split")
        channel = f"c // {plan.output_shape[3] // plan.groups} * {terms['k']} + k"
    _ending(recipe, plan, accumulated(recipe, plan.product, f"{image}[n, {_tap(plan.window)}, {channel}]", terms))


@steps_of(TransposedConvolution)
def _transposed_convolution(recipe: Recipe, plan: TransposedConvolution, x: Array) -> None:
    window, product, (height, width) = plan.window, plan.product, plan.window.size
    recipe.constant("batch", len(x), "the number of images")
    _sizes(recipe, "input", x.shape)
    _sizes(recipe, "output", plan.output_shape)
    places, on_grid = [], []
    for axis, (side, edge, index) in enumerate((("height", "top", "u"), ("width", "left", "v"))):
        step, leading = plan.spacing[axis], window.leading[axis]
        recipe.constant(f"window_{side}", window.size[axis], f"the {side} of the window, in taps")
        recipe.constant(f"stride_{side}", step, f"how far apart along the {side} the input's pixels land")
        recipe.constant(f"pad_{edge}", window.size[axis] - 1 - leading, f"the cells cut from the output's {edge}")
        places.append(f"{centred(index, leading)} // {step}")
        on_grid.append(f"{index} in range({leading}, {leading + window.image[axis]}, {step})")
    recipe.over(n=len(x), u=window.padded[0], v=window.padded[1], k=x.shape[3])
    pixel, note = f"{recipe.operand('x', x.shape)}[n, {', '.join(places)}, k]", "the zero point stands for 0"
    recipe.let("spread", f"{pixel} if {' and '.join(on_grid)} else {product.input_zero_point}", note)
    _over_image(recipe, plan.output_shape)
    turned_back = product.weights.reshape(-1, height * width, x.shape[3])[:, ::-1]
    as_given = replace(product, weights=turned_back.reshape(product.weights.shape))
    value = f"spread[n, {plus('row', height - 1)} - i, {plus('col', width - 1)} - j, k]"
    _ending(recipe, plan, accumulated(recipe, as_given, value, {"i": height, "j": width, "k": x.shape[3]}))


@steps_of(DepthwiseConvolution)
def _depthwise_convolution(recipe: Recipe, plan: DepthwiseConvolution, x: Array) -> None:
    image, product, (height, width) = _convolved_image(recipe, plan, x), plan.product, plan.window.size
    repeats = len(product.weights) // plan.input_channels
    recipe.constant("depth_multiplier", repeats, "how many output channels read each input channel")
    weights = recipe.constant("weights", product.weights.T.reshape(height, width, -1), "the weights")
    value = f"{image}[n, {_tap(plan.window)}, {'c' if repeats == 1 else f'c // {repeats}'}]"
    _ending(recipe, plan, _summed(recipe, product, f"{weights}[i, j, c]", value, {"i": height, "j": width}, "bias"))


@steps_of(Pool)
def _pool(recipe: Recipe, plan: Pool, x: Array) -> None:
    window, taps = plan.window, loops(dict(zip("ij", plan.window.size, strict=True)))
    _geometry(recipe, window, x.shape, plan.output_shape)
    fill = 0 if plan.averages else type_range(x.dtype)[0]
    image = _padded(recipe, "padded", window, x, fill, "the border counts for nothing")
    has_border = window.padded != window.image
    if plan.averages and has_border:
        _padded(recipe, "inside", window, x, 0, "", inner="1")
    _over_image(recipe, plan.output_shape)
    values = f"{image}[n, {_tap(window)}, c] {taps}"
    pooled = f"max({values})"
    if plan.averages:
        acc = recipe.stage("acc", f"wrap(sum({values}), 32)", "of the codes as they are")
        count = recipe.let("count", f"sum(inside[n, {_tap(window)}, c] {taps})") if has_border else prod(window.size)
        pooled = recipe.let(
            "mean", f"divide({acc} + ({count} // 2 if {acc} > 0 else -({count} // 2)), {count})", "ties away"
        )
    recipe.stage("output", f"clamp({pooled}, {plan.low}, {plan.high})")
