"""Directed cases for functions of one code and of two."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Shape, type_range
from qarith.ops.cases.draw import Draw, Positional
from qarith.ops.ideal import ideal
from qarith.plans import activation, softmax
from qarith.tensor import QParams, QTensor

# With these ratios of two scales, their rounding to float32 decides a tie.
_NEAR_TIES = (0.3, 1 / 6, 0.1, 5 / 6)


def _near_a_tie(draw: Draw, a: QTensor, b: QTensor, scale: float) -> float:
    """ADD keeps 20 spare bits, so its roundings show only under a scale that takes some sum that close to a tie."""
    sign = -1 if draw.spec.name == "sub" else 1
    sums = np.abs(a.dequantize() + sign * b.dequantize()).ravel()
    chosen = sums[np.abs(sums / scale - 2.5).argmin()]
    return float(chosen / (2.5 + draw.rng.uniform(-1, 1) * 2.0**-20)) if 1 < chosen / scale < 5 else scale


class _Pair(NamedTuple):
    """Odd turns have scales that are powers of two, and so meet ties."""

    a_shape: Shape
    b_shape: Shape
    a_scale: float
    b_scale: float
    ratio: float

    @classmethod
    def drawn(cls, draw: Draw) -> "_Pair":
        shape = (9, draw.width)
        other = shape[1:] if draw.turn % 4 == 2 and draw.per_channel else shape
        if draw.turn % 2:
            return cls(shape, other, 2.0**-4, 2.0 ** -int(draw.rng.integers(3, 7)), 2.0 ** int(draw.rng.integers(1, 3)))
        return cls(shape, other, draw.log_uniform(-6, -3), draw.log_uniform(-6, -3), draw.log_uniform(0, 1.5))

    def tensors(self, draw: Draw) -> tuple[QTensor, QTensor]:
        return draw.tensor(self.a_shape, self.a_scale), draw.tensor(self.b_shape, self.b_scale)


def add_case(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    a, b = drawn.tensors(draw)
    scale = max(drawn.a_scale, drawn.b_scale) * drawn.ratio
    return a, b, draw.qparams(scale if draw.turn % 2 else _near_a_tie(draw, a, b, scale))


def mul_case(draw: Draw) -> Positional:
    a, b, output = _factors(draw)
    return a, a if draw.options.get("same_tensor") else b, output


def _factors(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    scale = drawn.a_scale * drawn.b_scale
    if draw.turn % 4 == 1:
        a = draw.near_zero(drawn.a_shape, draw.qparams(drawn.a_scale), 20)
        b = draw.near_zero(drawn.b_shape, draw.qparams(drawn.b_scale), 20)
        return a, b, draw.qparams(scale * 2 * drawn.ratio)
    return *drawn.tensors(draw), draw.qparams(scale * 32 * 256 ** (draw.dtype.itemsize - 1) * drawn.ratio)


def squared_difference_case(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    larger, codes = max(drawn.a_scale, drawn.b_scale), 256**draw.dtype.itemsize
    if draw.turn % 4 == 1:
        a = draw.near_zero(drawn.a_shape, draw.qparams(drawn.a_scale), 20)
        b = draw.near_zero(drawn.b_shape, draw.qparams(drawn.b_scale), 20)
        return a, b, draw.qparams(larger**2 * 4 * drawn.ratio)
    return *drawn.tensors(draw), draw.qparams(larger**2 * codes / 4 * drawn.ratio)


def div_case(draw: Draw) -> Positional:
    """No quotient is below one output step, where the runtimes' last shift is undefined."""
    drawn = _Pair.drawn(draw)
    gain = 16 * 256 ** (draw.dtype.itemsize - 1) / drawn.ratio
    a, b = drawn.tensors(draw)
    if draw.turn % 2:
        b, gain = draw.near_zero(drawn.b_shape, b.qparams, 20), 8 / drawn.ratio
    largest = np.abs(b.data.astype(np.int64) - b.qparams.zero_point).max()
    output = draw.qparams(drawn.a_scale / drawn.b_scale / gain)
    return _away_from_zero(a, int(largest / gain) + 1), _away_from_zero(b, 1), output


def _away_from_zero(x: QTensor, least: int) -> QTensor:
    zero_point = x.qparams.zero_point
    substitute = zero_point + least if zero_point + least <= type_range(x.dtype)[1] else zero_point - least
    return QTensor(np.where(np.abs(x.data.astype(np.int64) - zero_point) < least, substitute, x.data), x.qparams)


def floor_division_case(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    divisors = draw.mixed(drawn.b_shape, (draw.codes(drawn.b_shape), draw.rng.integers(-9, 9, drawn.b_shape)))
    return draw.codes(drawn.a_shape), np.where(np.isin(divisors, (0, -1)), -2, divisors).astype(draw.dtype)


def extremum_case(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    a = draw.tensor(drawn.a_shape, drawn.a_scale)
    return a, QTensor(draw.codes(drawn.b_shape), a.qparams), a.qparams


def prelu_case(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    eight_bits = draw if draw.dtype.itemsize == 1 else replace(draw, dtype=np.dtype(np.int8))
    x, alpha = draw.tensor(drawn.a_shape, drawn.a_scale), eight_bits.tensor(drawn.b_shape, drawn.b_scale / 8)
    return x, alpha, draw.qparams(drawn.a_scale * drawn.ratio)


def _activation_scale(draw: Draw) -> float:
    exponent = 4 - 8 * draw.dtype.itemsize
    return 2.0 ** (exponent + draw.turn // 2 % 2) if draw.turn % 2 else draw.log_uniform(exponent - 3, exponent + 1)


def softmax_case(draw: Draw) -> Positional:
    return draw.tensor((5, draw.width), _activation_scale(draw)), softmax.usual_output(draw.dtype, draw.dtype)


def _many_codes(draw: Draw) -> QTensor:
    """Every byte, with a tail after any vector; for int16, those around zero and a sample of the rest."""
    scale, every_byte = _activation_scale(draw), np.arange(259).astype(draw.dtype)
    codes = every_byte if draw.dtype.itemsize == 1 else np.append(every_byte - 129, draw.codes((2000,)))
    return QTensor(codes, draw.qparams(scale))


def activation_case(draw: Draw) -> Positional:
    return _many_codes(draw), activation.usual_output(draw.spec.name, draw.dtype)


def _with_output(draw: Draw, x: QTensor) -> Positional:
    """An output that holds most of the results. On odd turns its scale is a power of two, as the input's is."""
    options = {name: value for name, value in draw.options.items() if name in ("alpha", "approximate")}
    (values,) = ideal(draw.spec, {"x": x, **options})
    finite = np.append(values[np.isfinite(values)], 0)
    low, high = min(np.quantile(finite, 0.03), 0), max(np.quantile(finite, 0.97), 2.0**-10)
    lowest, highest = type_range(draw.dtype)
    scale = (high - low) / 255 if draw.dtype.itemsize == 1 else max(high, -low) / highest
    scale = 2.0 ** (np.ceil(np.log2(scale)) + draw.turn // 2 % 3) if draw.turn % 2 else scale * draw.log_uniform(0, 1)
    zero_point = min(lowest + 3 + round(-low / scale), highest) if draw.dtype.itemsize == 1 else 0
    return x, QParams(scale, zero_point, draw.dtype)


def one_code_case(draw: Draw) -> Positional:
    """In turn, the output suits the results, or has coarser steps than the input: on ties, and all but on them."""
    x, output = _with_output(draw, _many_codes(draw))
    ratio = {0: _NEAR_TIES[draw.turn // 4 % len(_NEAR_TIES)], 3: 2.0 ** -(1 + draw.turn // 4 % 3)}.get(draw.turn % 4)
    return x, output if ratio is None else QParams(x.qparams.scale / ratio, output.zero_point, draw.dtype)


def root_case(draw: Draw) -> Positional:
    """No value is negative."""
    x = _many_codes(draw)
    if draw.dtype.itemsize == 1:
        x = QTensor(x.data, QParams(x.qparams.scale, type_range(draw.dtype)[0] + draw.turn % 3, draw.dtype))
    codes = np.where(x.data < x.qparams.zero_point, ~x.data, x.data)
    return _with_output(draw, QTensor(codes, x.qparams))


def neg_case(draw: Draw) -> Positional:
    x = _many_codes(draw)
    lowest, symmetric = type_range(draw.dtype)[0], QParams(x.qparams.scale, 0, draw.dtype)
    return QTensor(np.maximum(x.data, lowest + 1), symmetric), symmetric


def float_case(draw: Draw) -> Positional:
    return (draw.rng.normal(0, 3, (9, draw.width)).astype(np.float32),)


def cast_case(draw: Draw) -> Positional:
    """To float32, unless the option `output_type` names another."""
    return draw.codes((9, draw.width)), "float32"
