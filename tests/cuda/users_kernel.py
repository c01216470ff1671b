"""A kernel as a user would write it, which calls every public primitive."""

from numba import cuda

RESULTS = 19


def every_primitive(fp):
    """A function that fills `out` with the results of `fp`, which is `fixedpoint` or `reference`, for a 32-bit x."""

    def fill(x, out):
        size, short = abs(x >> 2) + 1, x >> 16
        out[0] = fp.saturate(x, 8)
        out[1] = fp.saturating_add(x, x)
        out[2] = fp.saturating_sub(short, 30000, bits=16)
        out[3] = fp.saturating_left_shift(x, 3)
        out[4] = fp.saturating_rounding_doubling_high_mul(x, 2**30)
        out[5] = fp.saturating_doubling_high_mul(x, 2**30)
        out[6] = fp.rounding_divide_by_pot(x, 1, "half_even")
        out[7] = fp.rounding_half_sum(x, 0)
        out[8] = fp.quantize_multiplier(0.1 * size)[0]
        out[9] = fp.reduce_multiplier(size)
        out[10] = fp.multiply_by_quantized_multiplier(x, 2**30, -1)
        out[11] = fp.multiply_by_quantized_multiplier(x, 2**30, -1, rule="reduced")
        out[12] = fp.inverse_sqrt_multiplier(size)[0]
        out[13] = fp.reciprocal(size, 12)[0]
        out[14] = fp.exp_on_negative_values(-size, 5)
        out[15] = fp.tanh(x, 4)
        out[16] = fp.logistic(short, 3, bits=16)
        out[17] = fp.table_tanh(short, 0.0001)
        out[18] = fp.table_logistic(short, 2**-12)

    return fill


def kernel_over(fill):
    on_device = cuda.jit(fill, device=True)

    @cuda.jit
    def kernel(x, out):
        at = cuda.grid(1)
        on_device(x[at], out[at])

    return kernel
