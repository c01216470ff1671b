import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from qarith import QParams, QTensor, runtimes
from tests.random_layers import RUNTIMES, codes


def accepted(operator, *types):
    """Each (runtime, types) for which there is a record."""
    return [(name, kind) for name in RUNTIMES for kind in types if kind in runtimes.get(name).operators[operator]]


def assert_same(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if got.dtype.kind == "f":
        assert_allclose(got, want, rtol=1e-5, atol=1e-5)
    else:
        assert_array_equal(got, want)


def on_both(op, *args, **options):
    """The kernel's result, once it has been held to the reference's."""
    got, want = (op(*args, **options, backend=backend) for backend in ("cpu", "reference"))
    assert_same(got, want)
    return np.asarray(got)


def qparams(rng, dtype, scale):
    zero_point = {"int8": -20, "uint8": 108}.get(dtype)
    return QParams(scale, 0 if zero_point is None else zero_point + int(rng.integers(41)), dtype)


def tensor(rng, shape, dtype, scale):
    return QTensor(codes(rng, shape, dtype), qparams(rng, dtype, scale))
