"""Sums that are long enough to wrap at 32 bits, which random models never are."""

import numpy as np
import pytest

from qarith import QParams
from tests.live.real import RUNTIMES, difference, predict
from tests.live.sketch import Sketch


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    ("name", "source", "output"),
    [
        ("MEAN", QParams(0.1, 0, "int16"), QParams(0.13, 0, "int16")),
        ("SUM", QParams(0.1, 0, "int16"), QParams(9000, 0, "int16")),
        ("L2_NORMALIZATION", QParams(0.1, -128), QParams(1 / 128)),
    ],
)
def test_a_sum_that_wraps(real, runtime, name, source, output):
    s, highest, shape = Sketch(np.random.default_rng(0)), np.iinfo(source.dtype).max, (2, 70_000)
    x = s.input(shape, source.dtype, source)
    if name == "L2_NORMALIZATION":
        y = s.operator(name, [x], s.tensor(shape, output.dtype, output))
    else:
        y = s.operator(name, [x, s.index_tensor([1])], s.tensor(shape[:1], output.dtype, output), keep_dims=False)
    model, _ = s.finish(y)
    # The squares of the first row wrap to a positive sum, and those of the second to a negative one.
    invocations = [[(highest - s.rng.integers(0, [[8], [60]], shape)).astype(source.dtype)]]
    verdict, theirs = real.run(runtime, model, invocations)
    assert verdict == "ran"
    for backend in ("reference", "cpu"):
        assert difference(model, predict(runtime, model, invocations, backend)[1], theirs) is None
