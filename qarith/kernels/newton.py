"""DIV and RSQRT in fixed point. Newton's method runs once for each code, whatever the scales."""

from functools import cache
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import kernel
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.elementary import saturating_rounding_doubling_high_mul as high_mul
from qarith.fixedpoint.functions import bit_length, inverse_sqrt_multiplier, reciprocal
from qarith.fixedpoint.words import clamp, widen, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.lookup import every_code, prepare_checked_lookup, table_of
from qarith.kernels.pairs import broadcast
from qarith.kernels.recording import recordable
from qarith.kernels.requantize import prepare_requantize
from qarith.plans.newton import Div, InverseRoot

# No code is further than this from its zero point.
_LARGEST = 2**15


class Division(NamedTuple):
    # Both by a number's magnitude.
    reciprocals: Array
    bit_lengths: Array
    a_zero_point: int
    b_zero_point: int
    multiplier: int
    shift: int
    low: int
    high: int
    output_zero_point: int


@kernel
def _tabulate_roots(roots: Array, fraction_bits: int) -> None:
    for x in range(1, roots.size):
        multiplier, shift = inverse_sqrt_multiplier(x)
        roots[x] = nearest_shift(multiplier, 31 - shift - fraction_bits, False)


@kernel
def _tabulate_reciprocals(reciprocals: Array, bit_lengths: Array) -> None:
    for x in range(1, reciprocals.size):
        reciprocals[x], bit_lengths[x] = reciprocal(x, 31)[0], bit_length(x)


@cache
def _inverse_roots(fraction_bits: int) -> Array:
    roots = np.zeros(_LARGEST + 1, np.int32)
    _tabulate_roots(roots, fraction_bits)
    return roots


@cache
def _reciprocals() -> tuple[Array, Array]:
    tables = np.zeros(_LARGEST + 1, np.int32), np.zeros(_LARGEST + 1, np.int8)
    _tabulate_reciprocals(*tables)
    return tables


@table_of.register
def _tabulate(plan: InverseRoot) -> Array:
    centred = (every_code(plan.output.dtype).astype(np.int32) - plan.input_zero_point).clip(0)
    table = prepare_requantize(plan.output)(_inverse_roots(plan.fraction_bits)[centred])
    table[centred == 0] = plan.output.high
    return table


cpu_kernel(InverseRoot)(prepare_checked_lookup)


@kernel
def _divide(given: Division, a: Array, b: Array, out: Array) -> bool:
    for at in range(out.size):
        numerator, divisor = widen(a[at]) - given.a_zero_point, widen(b[at]) - given.b_zero_point
        if divisor == 0:
            return False
        if divisor < 0:
            numerator, divisor = -numerator, -divisor
        spare_bits = 31 - widen(given.bit_lengths[~numerator if numerator < 0 else numerator])
        product = high_mul(high_mul(numerator << spare_bits, given.reciprocals[divisor], 32), given.multiplier, 32)
        places = widen(given.bit_lengths[divisor]) - 1 + spare_bits - given.shift
        if places & 32:
            steps = (product >> (places & 31)) + (0 if product < 0 else 1)
        else:
            steps = nearest_shift(product, places & 31, True)
        out[at] = clamp(wrap32(steps + given.output_zero_point), given.low, given.high)
    return True


@cpu_kernel(Div)
def prepare_div(plan: Div) -> Step:
    output, shape = plan.output, plan.output_shape
    scaling = int(output.rescale.multiplier), int(output.rescale.shift)
    given = Division(*_reciprocals(), *plan.zero_points, *scaling, output.low, output.high, output.zero_point)
    divide = FixedTypes(_divide, given, refusal=plan.refusal)

    def run(a: Array, b: Array) -> Array:
        if not plan.counts_modulo_32:
            plan.refuse_undefined(a, b)
        out = np.empty(shape, output.dtype)
        divide.call(broadcast(a, shape).ravel(), broadcast(b, shape).ravel(), out.ravel())
        return out

    return recordable(run) if plan.counts_modulo_32 else run
