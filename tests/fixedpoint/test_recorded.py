"""Both faces against what gemmlowp, TFLite and CMSIS-NN returned."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qarith import fixedpoint, reference

EVERY_INT16 = np.arange(-32768, 32768)
RECORDED = dict(np.load(Path(__file__).parents[1] / "data" / "primitives.npz"))
TANH_CHECKSUMS = (0xA348DAF8, 0xC979DD1D, 0x742F59B7, 0x70B28DFE, 0x215077B2, 0x3A695108, 0x32E074AE)


def checksum(values):
    return zlib.crc32(values.astype("<i2").tobytes())


def test_every_int16_against_the_runtimes_checksums(face):
    assert tuple(checksum(face.tanh(EVERY_INT16, k, bits=16)) for k in range(7)) == TANH_CHECKSUMS
    assert checksum(face.logistic(EVERY_INT16, 3, bits=16)) == 0x89B3F38E
    assert checksum(face.table_logistic(EVERY_INT16, 2**-12)) == 0x928F0A46
    assert [checksum(face.table_tanh(EVERY_INT16, s)) for s in (2**-12, 2**-11)] == [0xABDD53CC, 0x20F0F708]


@pytest.mark.parametrize("name", ["exp_on_negative_values", "logistic"])
def test_every_int16_against_the_reference(name):
    x = EVERY_INT16 if name == "logistic" else EVERY_INT16[:32769]
    assert_array_equal(*(getattr(face, name)(x, np.arange(7)[:, None], 16) for face in (fixedpoint, reference)))


def test_int32_functions(face):
    assert_array_equal(face.exp_on_negative_values(RECORDED["exp_x"], RECORDED["exp_integer_bits"]), RECORDED["exp"])
    assert_array_equal(face.tanh(RECORDED["x"], RECORDED["integer_bits"]), RECORDED["tanh"])
    assert_array_equal(face.logistic(RECORDED["x"], RECORDED["integer_bits"]), RECORDED["logistic"])


def test_inverse_sqrt_and_reciprocal(face):
    roots = face.inverse_sqrt_multiplier(RECORDED["invsqrt_x"])
    assert_array_equal(roots, (RECORDED["invsqrt_multiplier"], RECORDED["invsqrt_shift"]))
    inverses = face.reciprocal(RECORDED["recip_x"], RECORDED["recip_integer_bits"])
    assert_array_equal(inverses, (RECORDED["recip_multiplier"], RECORDED["recip_bits_over_unit"]))
    want = [(2**31 - 1, 0), (2**31 - 1, 0), (1518498372, 0), (268435457, -7), (189812531, -12)]
    assert [face.inverse_sqrt_multiplier(x) for x in (0, 1, 2, 2**20, 2**31 - 1)] == want


@pytest.mark.parametrize("name", ["table_tanh", "table_logistic"])
def test_tables_at_other_scales(face, name):
    assert_array_equal(getattr(face, name)(EVERY_INT16[::61], RECORDED["table_scale"][:, None]), RECORDED[name])
    at_power = getattr(face, name)(EVERY_INT16, 2**-12)
    assert_array_equal(getattr(face, name)(EVERY_INT16, 1.0005 * 2**-12), at_power)
    assert (getattr(face, name)(EVERY_INT16, 1.001 * 2**-12) != at_power).any()


@pytest.mark.parametrize(
    ("acc", "multiplier", "shift", "double", "single"),
    [
        (7984, 1583594044, -9, 12, 11),
        (585, 1527099593, -6, 7, 7),
        (89, 1536817369, -7, 1, 0),
        (-89, 1536817369, -7, -1, 0),
        (1, 2**30, -1, 1, 0),
        (-1, 2**30, -1, 0, 0),
        (-2, 2**30, -1, -1, 0),
        (-6, 2**30, -1, -2, -1),
        (-1, 2**30, 0, 0, 0),
        (-3, 2**30, 0, -1, -1),
        (7, 2**30, 1, 7, 7),
        (2**31 - 1, 2**31 - 1, -31, 1, 1),
        (-(2**31), 2**31 - 1, -31, -1, -1),
        (2**30, 2**31 - 1, 2, 0, -2),
    ],
)
def test_requantizations_that_users_reported(face, acc, multiplier, shift, double, single):
    got = [face.multiply_by_quantized_multiplier(acc, multiplier, shift, rule) for rule in ("double", "single")]
    assert got == [double, single]


def test_scales_that_users_reported(face):
    want = {0: (0, 0), 1: (2**30, 1), 1 - 2**-31: (2**31 - 1, 0), 1 - 2**-33: (2**30, 1), 0.5 + 2**-32: (2**30 + 1, 0)}
    want |= {2**-32: (2**30, -31), 2**-33: (0, 0), 2**31: (2**30, 32), 0.00097656: (2147478150, -10)}
    assert {scale: face.quantize_multiplier(scale) for scale in want} == want
    assert face.multiply_by_quantized_multiplier(10000, 2147478150, -10, "reduced") == 10
