"""Kernels as users write them, in Python integers and NumPy, with mistakes to switch on. Nothing is qarith's."""

import math

import numpy as np


def wrap(value, bits=32):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def divide(a, b):
    """As C does."""
    return np.where(a < 0, -(-a // b), a // b)


def shift_right(value, places, mode="half_away"):
    half = (1 << places) >> 1
    if mode == "half_away":
        return np.where(value < 0, -((half - value) >> places), (value + half) >> places)
    if mode == "half_even":
        return np.where(places > 0, (value + half - 1 + ((value >> places) & 1)) >> places, value)
    if mode == "nudge_divided":
        return divide(value + half, 1 << places)
    if mode == "nudge_shifted":
        return np.where(value < 0, value - half, value + half) >> places
    return {"half_up": (value + half) >> places, "floor": value >> places, "trunc": divide(value, 1 << places)}[mode]


def pair_for(scale, bugs):
    fraction, shift = math.frexp(float(np.float32(scale)) if "scale_derivation" in bugs else scale)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, shift = (-(2**31), shift) if "multiplier_overflow" in bugs else (2**30, shift + 1)
    elif "multiplier_truncated" in bugs:
        multiplier = int(fraction * 2**31)
    if shift < -31:
        return (multiplier, -(-shift & 31)) if "tiny_scale_kept" in bugs else (0, 0)
    return multiplier, shift


def _constants(scale, bugs):
    if "multiplier_q16" in bugs:
        scale = np.floor(np.asarray(scale) * 65536 + 0.5) / 65536
    m, shift = np.array([pair_for(float(s), bugs) for s in np.ravel(scale)]).T
    if "per_channel_ignored" in bugs:
        m, shift = m[0], shift[0]
    if "multiplier_q15" in bugs:
        m = m >> 16
    if "multiplier_16_bits" in bugs:
        m = m & ~0xFFFF
    shift = shift - ("shift_off_by_one" in bugs) - 31 * ("shift_counted_twice" in bugs)
    return m, -shift if "shift_negated" in bugs else shift


def high_mul(product, bugs=()):
    nudge = np.where(product >= 0, 2**30, 1 - 2**30)
    ways = {
        "high_mul_unrounded": lambda: product >> 31,
        "high_mul_nudge_shifted": lambda: (product + nudge) >> 31,
        "high_mul_nudge_divided": lambda: divide(product + 2**30, 2**31),
        "high_mul_ties_away": lambda: shift_right(product, 31),
        "doubling_missing": lambda: (product + 2**31) >> 32,
    }
    return next((way() for bug, way in ways.items() if bug in bugs), divide(product + nudge, 2**31))


def rescale(acc, scale, bugs=()):
    acc, (m, shift) = np.asarray(acc, np.int64), _constants(scale, bugs)
    mode = next((bug.partition(":")[2] for bug in bugs if bug.startswith("rounding:")), None)
    if "rule:float32" in bugs:
        return np.rint(acc.astype(np.float32) * np.float32(scale)).astype(np.int64)
    if "rule:float64" in bugs:
        return (np.sign(acc) * np.floor(np.abs(acc * scale) + 0.5)).astype(np.int64)
    if "rule:single" in bugs:
        return shift_right(acc * m, np.minimum(31 - shift, 62), mode or "half_up")
    if "rule:reduced" in bugs:
        return shift_right(acc * np.minimum((m + 2**15) >> 16, 32767), 15 - shift, "half_up")
    left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
    x = acc if {"left_shift_dropped", "left_shift_late"} & set(bugs) else acc << left
    x = np.clip(x, -(2**31), 2**31 - 1) if "left_shift_saturates" in bugs else wrap(x)
    product = (x & 0xFFFFFFFF if "product_unsigned" in bugs else x) * m
    high = high_mul(wrap(product) if "product_32_bits" in bugs else product, bugs)
    result = shift_right(high, right, mode or ("half_up" if "rule:double_up" in bugs else "half_away"))
    return (result << left * ("left_shift_late" in bugs)) + (right == 0) * ("shift_zero" in bugs)


def requantize(acc, scale, zero_point, bugs=(), low=-128, high=127):
    acc = np.asarray(acc, np.int64)
    if "zero_point_before_scaling" in bugs:
        acc, zero_point = acc + zero_point, 0
    y = rescale(wrap(acc, 16) if "accumulator_16_bits" in bugs else acc, scale, bugs)
    factors = {"zero_point_dropped": 0, "zero_point_negated": -1, "zero_point_doubled": 2}
    zero_point = zero_point * next((k for bug, k in factors.items() if bug in bugs), 1)
    zero_point += "zero_point_off_by_one" in bugs
    low = {"narrow_range": -127, "relu_at_zero": 0, "activation_dropped": -128}.get(next(iter(bugs[-1:]), ""), low)
    if "clamp_before_zero_point" in bugs:
        y = wrap(np.clip(y, low, high) + zero_point, 8)
    elif "wrap_instead_of_clamp" in bugs:
        y = wrap(y + zero_point, 8)
    else:
        y = y + zero_point if "clamp_dropped" in bugs else np.clip(y + zero_point, low, high)
    dumps = {"sign_extension_lost": y & 0xFF, "offset_128": y + 128, "unwritten": 0 * y}
    return next((values for bug, values in dumps.items() if bug in bugs), y)


def conv_2d(x, weights, bias, output, bugs=(), relu=False):
    """Same padding, stride 1."""
    image, w, zero = x.data.astype(np.int64), weights.data.astype(np.int64), x.qparams.zero_point
    (batch, height, width, depth), (units, rows, columns, _) = image.shape, w.shape
    image = image.reshape(batch, depth, height, width).transpose(0, 2, 3, 1) if "input_layout" in bugs else image
    image = image[[0] * batch] if "batch_stride" in bugs else image
    w = w[:, ::-1, ::-1] if "kernel_flipped" in bugs else w
    w = w.reshape(units, depth, rows, columns).transpose(0, 2, 3, 1) if "weight_layout" in bugs else w
    margins = [((n - 1) // 2, n // 2)[:: -1 if "padding_side" in bugs else 1] for n in (rows, columns)]
    centred = wrap(image - zero, 8) if "difference_8_bits" in bugs else image - zero * (-1 if "input" in bugs else 1)
    centred = np.pad(centred, [(0, 0), *margins, (0, 0)], constant_values=-zero * ("padding_raw_zero" in bugs))
    taps = [centred[:, i : i + height, j : j + width] for i in range(rows) for j in range(columns)]
    products = np.concatenate(taps, -1)[..., None, :] * w.reshape(units, -1)
    if "pair_sums_16_bits" in bugs:
        products = np.clip(np.add.reduceat(products, range(0, products.shape[-1], 2), axis=-1), -32768, 32767)
    acc = products.sum(-1) + bias * ("bias_dropped" not in bugs)
    scale = np.float64(x.qparams.scale) * weights.qparams.scale / output.scale
    y = requantize(acc, scale, output.zero_point, bugs, output.zero_point if relu else -128)
    return y.transpose(0, 3, 1, 2).ravel() if "output_layout" in bugs else y


def add(a, b, output, bugs=()):
    scales, terms = (
        [float(x.qparams.scale) for x in (a, b)],
        [x.data.astype(np.int64) - x.qparams.zero_point for x in (a, b)],
    )
    if "operands_rounded_apart" in bugs:
        total = sum(rescale(t, s / float(output.scale), ["rule:float64"]) for t, s in zip(terms, scales, strict=True))
        return np.clip(total + output.zero_point, -128, 127)
    total = sum(rescale(term << 20, scale / (2 * max(scales))) for term, scale in zip(terms, scales, strict=True))
    return requantize(total, 2 * max(scales) / 2**20 / float(output.scale), output.zero_point, bugs)


def average_pool(x, output, bugs=()):
    """Two by two, same padding."""
    image, zero = x.data.astype(np.int64), x.qparams.zero_point * ("average_centred" in bugs)
    y = np.zeros_like(image[:, ::2, ::2])
    for i, j in np.ndindex(y.shape[1:3]):
        window = image[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2] - zero
        total, cells = window.sum((1, 2)), 4 if "padding_counted" in bugs else window.shape[1] * window.shape[2]
        y[:, i, j] = divide(total + np.sign(total) * (cells // 2) * ("rounding:trunc" not in bugs), cells) + zero
    return y


def named(report):
    """The mistakes that a report names."""
    return [cause.ids for cause in report.causes]
