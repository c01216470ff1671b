import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qarith import QParams, QTensor, UnsupportedError, ops, runtimes
from tests.kernels.both import accepted, on_both, qparams, tensor
from tests.random_layers import RUNTIMES

TYPES = ("int8", "uint8", "int16")
SHAPES = [
    ((3, 205), (3, 205)),
    ((25, 27), (27,)),
    ((25, 1), (25, 27)),
    ((), (300,)),
    ((2, 1, 9, 1), (3, 1, 9)),
    ((), ()),
]


def every_code(dtype, scale, zero_point=0):
    return QTensor(np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1), QParams(scale, zero_point, dtype))


@pytest.mark.parametrize("op", [ops.add, ops.mul])
@pytest.mark.parametrize(("runtime", "dtype"), accepted("add", *TYPES))
def test_add_and_mul(op, runtime, dtype):
    rng = np.random.default_rng(0)
    for first, second in SHAPES:
        for scale in (2**-5, 0.0457):
            a, b = tensor(rng, first, dtype, scale), tensor(rng, second, dtype, scale / 3)
            wide = 2 ** (8 * a.dtype.itemsize - 1) * scale if op is ops.mul else 2
            on_both(op, a, b, qparams(rng, dtype, scale * wide), runtime=runtime)


def test_add_by_shifts():
    a, b = (QTensor(codes, QParams(s, 0, "int16")) for codes, s in (([0, 0, 0, 32767], 4), ([2, -2, 1, 9], 1)))
    assert on_both(ops.add, a, b, a.qparams, pot_scale_int16=True, runtime="litert_ref").tolist() == [1, -1, 0, 32767]


@pytest.mark.parametrize(
    ("runtime", "types"), [(name, types) for name in RUNTIMES for types in runtimes.get(name).operators["quantize"]]
)
def test_quantize(runtime, types):
    rng, (source, target) = np.random.default_rng(0), types.split("->")
    if source == "float32":
        halves = np.arange(-300, 301) / 2
        x = np.concatenate([[np.nan, np.inf, -np.inf, 3e9, -3e9], halves * 0.25, halves * np.float32(0.1)])
        for scale in (0.25, 0.1):
            on_both(ops.quantize, x, qparams(rng, target, scale), runtime=runtime)
    else:
        for scale in (2, 0.73):
            on_both(ops.quantize, tensor(rng, 1003, source, 0.5), qparams(rng, target, scale), runtime=runtime)


@pytest.mark.parametrize(("runtime", "dtype"), accepted("dequantize", *TYPES))
def test_dequantize_is_exact(runtime, dtype):
    x = tensor(np.random.default_rng(0), 1003, dtype, 0.0457)
    assert_array_equal(
        on_both(ops.dequantize, x, runtime=runtime), ops.dequantize(x, runtime=runtime, backend="reference")
    )


@pytest.mark.parametrize("op", [ops.logistic, ops.tanh])
@pytest.mark.parametrize(("runtime", "dtype"), accepted("tanh", *TYPES))
def test_activations_on_every_code(op, runtime, dtype):
    for scale in (2**-12, 2**-11, 0.0007) if dtype == "int16" else (2**-4, 0.021, 0.9):
        x = every_code(dtype, scale, 0 if dtype == "int16" else 100)
        got = op(x, runtime=runtime)
        on_both(op, x, runtime=runtime)
        assert (
            np.abs(got.dequantize() - op(x.dequantize())).max() < (13 if dtype == "int16" else 1.01) * got.qparams.scale
        )


@pytest.mark.parametrize("op", [ops.logistic, ops.tanh, ops.softmax])
def test_float_activations(op):
    on_both(op, np.array([[-1e30, -800, -3, -0.0], [1e-8, 0.5, 90, 1e30]], np.float32))


@pytest.mark.parametrize(
    ("runtime", "types"), accepted("softmax", "int8->int8", "int8->int16", "uint8->uint8", "int16->int16")
)
def test_softmax(runtime, types):
    rng, source = np.random.default_rng(0), types.split("->")[0]
    output = QParams(2**-16, -32768, "int16") if types == "int8->int16" else None
    for width, scale in ((1, 0.1), (10, 0.03), (37, 0.4), (300, 0.05)):
        x = tensor(rng, (60, width), source, scale / (128 if source == "int16" else 1))
        on_both(ops.softmax, x, output, beta=0.7, runtime=runtime)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_softmax_refuses_the_row_on_which_the_runtime_aborts(backend):
    def uniform(width):
        return ops.softmax(QTensor(np.zeros(width, int), QParams(0.1)), runtime="tflm", backend=backend)

    assert (uniform(511).data == -127).all()
    with pytest.raises(UnsupportedError, match="litert_opt"):
        uniform(512)


@pytest.mark.parametrize("op", [ops.add, ops.sub, ops.mul])
@pytest.mark.parametrize("runtime", ["tflm", "litert_opt", "litert_xnnpack"])
@pytest.mark.parametrize("shape", [(), (7,), (1, 37, 7), (37, 1), (13, 37, 7)])
def test_operands_that_repeat_over_several_blocks(op, runtime, shape):
    rng = np.random.default_rng(0)
    large, small = tensor(rng, (13, 37, 7), "int8", 0.03), tensor(rng, shape, "int8", 0.02)
    for operands in ((large, small), (small, large)):
        assert len(np.unique(on_both(op, *operands, QParams(0.05), runtime=runtime))) > 20


@pytest.mark.parametrize("op", [ops.maximum, ops.minimum])
def test_nan_on_either_side_of_a_float_extreme(op):
    assert np.array_equal(op([np.nan, 1.0, 2.0], [1.0, np.nan, 2.0]), [np.nan, np.nan, 2], equal_nan=True)


@pytest.mark.parametrize(("source", "target"), [("int8", "int8"), ("uint8", "int8"), ("int8", "uint8")])
def test_enough_codes_to_convert_by_a_table(source, target):
    rng = np.random.default_rng(0)
    got = on_both(ops.quantize, tensor(rng, 5003, source, 0.5), qparams(rng, target, 1), runtime="litert_opt")
    assert len(np.unique(got)) > 100


@pytest.mark.parametrize(("op", "exact"), [(ops.tanh, np.tanh), (ops.logistic, lambda x: 1 / (1 + np.exp(-x)))])
def test_float_sigmoids_are_the_float64_functions_rounded_at_every_magnitude(op, exact):
    spread = np.arange(0, 2**32, 40009, dtype=np.uint32).view(np.float32)
    ends = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -103.9, 700, -710], np.float32)
    x = np.concatenate([spread, np.linspace(-20, 20, 20001, dtype=np.float32), ends])
    with np.errstate(over="ignore", invalid="ignore"):
        want = exact(x.astype(np.float64)).astype(np.float32)
    got, is_number = np.asarray(op(x, runtime="tflm")), ~np.isnan(want)
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got[is_number]), np.signbit(want[is_number]))
