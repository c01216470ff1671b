import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qarith import DomainError, QParams, explore

METHODS = ("minmax", "percentile", "mse")
HEAVY_TAILED = np.random.default_rng(0).standard_t(4, 40_000) + 1


def direct(values, qparams):
    """Each measure of a sweep, from quantizing the values."""
    values, codes = np.asarray(values, float), qparams.quantize(values)
    error = codes.dequantize() - values
    unclamped = QParams(qparams.scale, qparams.zero_point, "int64", qparams.axis).quantize(values)
    clipped = unclamped.data != codes.data
    return {
        "bias": error.mean(),
        "clipped": clipped.mean(),
        "codes_used": len(np.unique(codes.data)),
        "rounding_mse": np.mean(error**2 * ~clipped),
        "clipping_mse": np.mean(error**2 * clipped),
    }


def mse(values, qparams):
    return np.mean((qparams.quantize(values).dequantize() - values) ** 2)


def assert_sweep_is_direct(values, dtype, scales, zero_points):
    result = explore.sweep(values, dtype, scales, zero_points)
    for row, column in np.ndindex(result.sqnr_db.shape):
        qparams = QParams(scales[row], zero_points[column], dtype)
        wanted = direct(values, qparams)
        got = {name: getattr(result, name)[row, column] for name in wanted}
        assert got.pop("bias") == pytest.approx(wanted.pop("bias"), rel=1e-10, abs=1e-12)
        assert got == pytest.approx(wanted, rel=1e-11, abs=0)
        noise = mse(values, qparams)
        sqnr = 10 * np.log10(np.mean(np.square(values)) / noise) if noise else np.inf
        assert result.sqnr_db[row, column] == pytest.approx(sqnr)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_sweep_equals_quantizing_at_each_point(dtype):
    info = np.iinfo(dtype)
    assert_sweep_is_direct(HEAVY_TAILED[:5000], dtype, [1e-5, 1e-3, 0.03, 40], [info.max, 3, info.min, info.min + 1])


@given(
    st.lists(st.integers(-600, 600), min_size=1, max_size=30),
    st.sampled_from([0.25, 0.1, 3.0]),
    st.sampled_from([-np.inf, None, np.inf]),
    st.lists(st.sampled_from([-128, -127, 0, 126, 127]) | st.integers(-128, 127), min_size=1, max_size=3),
)
def test_a_sweep_is_exact_on_ties_and_beside_them(halves, scale, toward, zero_points):
    values = np.array(halves) / 2 * float(np.float32(scale))
    values = values if toward is None else np.where(values == 0, 0, np.nextafter(values, toward))
    assert_sweep_is_direct(values, "int8", [scale], zero_points)


def test_the_best_of_a_sweep_has_the_least_error():
    scales, zero_points = [0.02, 0.1, 0.5], [-60, 0, 60]
    candidates = [QParams(scale, zero_point) for scale in scales for zero_point in zero_points]
    best = explore.sweep(HEAVY_TAILED, "int8", scales, zero_points).best
    assert best == min(candidates, key=lambda qparams: mse(HEAVY_TAILED, qparams))


def test_a_sweep_does_not_depend_on_threads(threads):
    results = []
    for count in (1, 3):
        threads(count)
        results.append(explore.sweep(HEAVY_TAILED).to_dict())
    assert results[0] == results[1]


def test_a_sweep_needs_memory_for_its_results_and_a_few_copies_of_the_values():
    explore.sweep([1.0])
    tracemalloc.start()
    result = explore.sweep(HEAVY_TAILED, scales=np.geomspace(0.01, 1, 256))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * HEAVY_TAILED.nbytes + 12 * result.sqnr_db.nbytes


@pytest.mark.parametrize(
    ("values", "dtype", "symmetric", "wanted"),
    [
        ([-1, 1], "uint8", False, (2 / 255, 128)),
        ([-1, 509], "uint8", False, (2, 1)),
        ([12, 123], "int8", False, (123 / 255, -128)),
        ([-5, -2], "int8", False, (5 / 255, 127)),
        ([-254, 1], "int8", True, (2, 0)),
        ([-1, 0.5], "int16", True, (1 / 32767, 0)),
    ],
)
def test_minmax(values, dtype, symmetric, wanted):
    assert explore.calibrate(values, dtype, symmetric=symmetric) == QParams(*wanted, dtype)


def test_percentile_leaves_out_the_tails():
    values = [-1e6, *np.linspace(-10, 245, 99), 1e6]
    assert explore.calibrate(values, method="percentile", percentile=99) == QParams(1, -118)
    assert explore.calibrate([*range(128), -1e6, *[0] * 72], "int8", "percentile", True, percentile=99.5).scale == 1
    assert explore.calibrate([*[0] * 100_000, 255], method="percentile").scale == 1


@pytest.mark.parametrize("symmetric", [False, True])
def test_least_squared_error_is_near_the_best_of_a_fine_grid(symmetric):
    found = explore.calibrate(HEAVY_TAILED, method="mse", symmetric=symmetric)
    grid = explore.sweep(HEAVY_TAILED, "int8", np.geomspace(0.02, 0.4, 500), [0] if symmetric else None)
    assert mse(HEAVY_TAILED, found) < 1.01 * mse(HEAVY_TAILED, grid.best)
    assert mse(HEAVY_TAILED, found) < mse(HEAVY_TAILED, explore.calibrate(HEAVY_TAILED, symmetric=symmetric))
    assert found.zero_point == 0 or not symmetric


@pytest.mark.parametrize("method", METHODS)
def test_per_axis_is_each_index_on_its_own(method):
    values = HEAVY_TAILED[:600].reshape(20, 3, 10) * [[1], [0], [100]]
    qparams = explore.calibrate(values, method=method, axis=-2)
    alone = [explore.calibrate(values[:, index], method=method) for index in range(3)]
    assert qparams == QParams([q.scale for q in alone], [q.zero_point for q in alone], axis=1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("values", [[0.0], [3.5] * 4, [-2.0], [1e-300, 0], [-3e38, 3e38], 7])
def test_degenerate_tensors_keep_zero_exact_and_their_values_in_reach(method, dtype, values):
    qparams = explore.calibrate(values, dtype, method)
    assert qparams.quantize(0.0).dequantize() == 0
    assert qparams.quantize(values).dequantize() == pytest.approx(values, rel=0.01, abs=1e-30)


@pytest.mark.parametrize("function", [explore.calibrate, explore.sweep, explore.compare_methods])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "empty"),
        (([1, np.nan],), "NaN"),
        (([np.inf],), "infinity"),
        (([1e300],), "float32"),
        ((["a"],), "real numbers"),
        (([1.0], "float32"), "dtype"),
    ],
)
def test_bad_tensors(function, arguments, cause):
    with pytest.raises(DomainError, match=cause):
        function(*arguments)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (explore.calibrate, {"method": "entropy"}, "minmax, percentile, mse"),
        (explore.calibrate, {"axis": 1}, "no axis 1"),
        (explore.calibrate, {"percentile": 0.999}, "above 50"),
        (explore.sweep, {"scales": [0.1, 0]}, "positive"),
        (explore.sweep, {"scales": []}, "not empty"),
        (explore.sweep, {"zero_points": [128]}, "zero_points"),
        (explore.sweep, {"zero_points": [0.5]}, "integers"),
    ],
)
def test_bad_options(function, options, cause):
    with pytest.raises(DomainError, match=cause):
        function([1.0, 2.0], **options)


def test_choices_carry_their_own_errors():
    values = HEAVY_TAILED[:2000].reshape(4, -1)
    for choice in explore.compare_methods(values, axis=0).choices:
        wanted = direct(values, choice.qparams)
        if choice.qparams.axis is not None:
            wanted["codes_used"] = max(len(set(row)) for row in choice.qparams.quantize(values).data)
        assert {name: getattr(choice, name) for name in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("values", "options", "label"),
    [
        (np.linspace(-1, 1, 999), {}, "minmax, symmetric"),
        (np.linspace(0, 1, 999), {}, "minmax"),
        (np.linspace(0, 1, 999), {"dtype": "int16"}, "minmax, symmetric"),
        (np.linspace(-1, 1, 999) * [[1], [0.1]], {"axis": 0}, "minmax, symmetric, per axis"),
        (np.append(np.linspace(-1, 1, 999_999), 20), {}, "mse"),
        (np.zeros(5), {}, "minmax, symmetric"),
    ],
)
def test_the_recommendation_is_the_simplest_good_choice(values, options, label):
    result = explore.compare_methods(values, **options)
    assert result.recommended.label == label
    assert f"Recommended: {label}" in str(result)
