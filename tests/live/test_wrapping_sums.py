"""Sums that pass 32 bits, against the real runtimes."""

import numpy as np
import pytest
from tflite import Padding

from qarith import QParams, QTensor, tflite
from qarith.tflite.builder import GraphBuilder
from tests.live.real import RUNTIMES, difference, predict


def with_total(total, shape, dtype):
    share, rest = divmod(total, np.prod(shape))
    x = np.full(shape, share, dtype)
    x.flat[:rest] += 1
    return x


def assert_as_real(real, runtime, model, invocations):
    verdict, theirs = real.run(runtime, model, invocations)
    assert verdict == "ran", theirs
    for backend in ("reference", "cpu"):
        assert difference(model, predict(runtime, model, invocations, backend)[1], theirs) is None, backend


def global_average(side, dtype):
    builder, qparams = GraphBuilder(), QParams(1, 0, dtype)
    x, y = builder.signal("x", (1, side, side, 1), qparams), builder.signal("y", (1, 1, 1, 1), qparams)
    window = {"filter_height": side, "filter_width": side, "stride_h": 1, "stride_w": 1}
    builder.operator("AVERAGE_POOL_2D", [x], y, **window, padding=Padding.VALID)
    return tflite.Model.of(builder.graph([x], [y]))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("side", [256, 257, 400])
def test_an_average_wraps_in_its_sum_and_in_its_rounding(real, runtime, side):
    cells = side * side
    totals = [rail + step for rail in (2**31, -(2**31), 2**32) for step in (-cells, -cells // 2, -1, 0, 1, cells // 2)]
    possible = [total for total in totals if -32768 * cells <= total <= 32767 * cells]
    invocations = [[with_total(total, (1, side, side, 1), np.int16)] for total in possible]
    assert_as_real(real, runtime, global_average(side, "int16"), invocations)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_product_wraps_in_its_sum(real, runtime):
    builder, depth = GraphBuilder(), 70_000
    x = builder.signal("x", (1, depth), QParams(1, -128))
    weights = builder.constant("weights", QTensor(np.repeat([[127], [-127], [100]], depth, axis=1), QParams(1)))
    y = builder.operator("FULLY_CONNECTED", [x, weights], builder.signal("y", (1, 3), QParams(2.0**25)))
    model = tflite.Model.of(builder.graph([x], [y]))
    assert_as_real(real, runtime, model, [[np.full((1, depth), code, np.int8)] for code in (127, 120, 0)])


def test_a_uint8_sum_that_the_kernel_sets_hold_differently_is_refused():
    assert "can pass 31 bits" in predict("litert_opt", global_average(2900, "uint8"), [], "reference")[1]
    assert predict("litert_opt", global_average(2899, "uint8"), [], "reference") == ("ran", [])
