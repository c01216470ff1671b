"""Functions of one value and of two. Listed outputs are those of the real runtimes, or follow from the mathematics."""

import math
import operator

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, formats, ops, runtimes
from qarith.cli import main
from qarith.ops.ideal import ideal
from qarith.ops.spec import SPECS, spec_of
from qarith.verify.cases import directed_case
from tests.kernels.both import on_both

ONE = QParams(1)
BYTES = np.arange(-128, 128)
ON_CODES = "relu relu6 relu_n1_to_1 relu_0_to_1 leaky_relu hard_swish abs neg elu gelu exp log sqrt rsqrt"
ON_CODES += " sub squared_difference div maximum minimum prelu"
# In output steps. Those of int16 come from straight lines between samples, and from a square without spare bits.
COARSE = {"sqrt": 1.01, "hard_swish": 1.01, "leaky_relu": 1.01}
COARSE_IN_INT16 = {"exp": 40, "gelu": 40, "log": math.inf, "rsqrt": math.inf, "squared_difference": 40}


def hazards(op, *args, runtime, **options):
    spec = spec_of(op)
    return [finding.id for finding in spec.hazards(spec.bind(*args, **options), runtimes.get(runtime))]


@pytest.mark.parametrize("name", ON_CODES.split())
def test_both_back_ends_agree_and_stay_near_the_real_function(name):
    spec, count = SPECS[name], 0
    for runtime in ("tflm_cmsis_nn", "litert_opt", "litert_xnnpack_arm64"):
        for dtype in set(spec.types) & set(runtimes.get(runtime).operators.get(name, ())):
            for turn in (2, 3):
                case = directed_case(spec.function, 0, turn, dtype=dtype, runtime=runtime)
                got, output = on_both(case.op, *case.args, **case.options), case.args[-1]
                if hazards(case.op, *case.args, runtime=runtime) == ["unequal_quantization"]:
                    continue
                (values,) = ideal(spec, spec.bind(*case.args))
                steps = np.clip(values / output.scale + output.zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
                bound = (COARSE | COARSE_IN_INT16 if dtype == "int16" else COARSE).get(name, 0.76)
                errors = np.abs(got - steps)
                assert np.median(errors) <= min(bound, 4)
                # A straight line to a sample that has saturated falls short of the curve.
                is_inside = np.abs(steps) < 30000
                assert errors[is_inside].max() <= bound
                count += 1
    assert count


@pytest.mark.parametrize(
    ("op", "function"),
    [
        (ops.add, operator.add),
        (ops.sub, operator.sub),
        (ops.mul, operator.mul),
        (ops.div, lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)),
        (ops.squared_difference, lambda a, b: (a - b) ** 2),
        (ops.floor_div, operator.floordiv),
        (ops.floor_mod, operator.mod),
        (ops.maximum, max),
        (ops.minimum, min),
    ],
)
def test_int32_is_pythons_arithmetic_wrapped(op, function):
    a, b = [2**31 - 1, -(2**31), -7, 7, 0, 123456789], [5, 2, -2, 2**31 - 1, -(2**31), -987654321]
    wanted = [[(function(x, y) + 2**31) % 2**32 - 2**31 for y in b] for x in a]
    assert on_both(op, np.array(a, np.int32)[:, None], b, runtime="litert_ref").tolist() == wanted


@pytest.mark.parametrize(
    ("op", "function"),
    [
        (ops.relu_0_to_1, lambda v: min(max(v, 0), 1)),
        (ops.leaky_relu, lambda v: max(v, 0.2 * v)),
        (ops.hard_swish, lambda v: v * min(max(v + 3, 0), 6) / 6),
        (ops.elu, lambda v: v if v > 0 else math.exp(v) - 1),
        (ops.gelu, lambda v: v * (1 + math.erf(v / 2**0.5)) / 2),
        (ops.exp, math.exp),
        (ops.log, lambda v: math.log(v) if v > 0 else -math.inf if v == 0 else math.nan),
        (ops.sqrt, lambda v: v**0.5 if v >= 0 else math.nan),
        (ops.rsqrt, lambda v: v**-0.5 if v > 0 else math.inf if v == 0 else math.nan),
        (ops.square, lambda v: v * v),
        (ops.abs, abs),
        (ops.neg, operator.neg),
    ],
)
def test_functions_of_one_float(op, function):
    values = [-4.0, -1.5, -0.25, 0.0, 0.5, 2.0, 7.0]
    np.testing.assert_allclose(on_both(op, values), list(map(function, values)), rtol=1e-6)


def test_only_xnnpack_lets_a_float_sum_be_infinite():
    huge = np.float32([3e38, -3e38])
    assert on_both(ops.add, huge, huge, runtime="litert_xnnpack").tolist() == [math.inf, -math.inf]
    assert on_both(ops.add, huge, huge, runtime="tflm").tolist() == [np.finfo("f").max, np.finfo("f").min]


def test_tflm_ignores_the_activation_of_an_int32_sum():
    arguments = np.int32([20, -20, 3]), np.int32([2, 2, 1])
    assert on_both(ops.add, *arguments, activation="relu6", runtime="litert_ref").tolist() == [6, 0, 4]
    assert on_both(ops.add, *arguments, activation="relu6", runtime="tflm").tolist() == [22, -18, 4]
    assert hazards(ops.add, *arguments, activation="relu6", runtime="tflm") == ["activation_ignored"]
    assert hazards(ops.add, *arguments, activation="relu6", runtime="litert_ref") == []


def test_cast():
    values = [math.nan, math.inf, -3e9, 300.7, -0.7, -1.5]
    assert on_both(ops.cast, values, "int8", runtime="tflm").tolist() == [0, 127, -128, 127, 0, -1]
    assert on_both(ops.cast, values, "uint8", runtime="litert_opt").tolist() == [255, 255, 0, 255, 0, 0]
    assert on_both(ops.cast, np.int32([300, -300]), "int8", runtime="tflm").tolist() == [44, -44]
    assert on_both(ops.cast, QTensor([20, 0], QParams(0.5, 4)), "bool").tolist() == [True, False]
    # This runtime defines only what fits once the fraction is gone.
    assert on_both(ops.cast, [127.9, -128.9], "int8", runtime="tflm_cmsis_nn").tolist() == [127, -128]


def test_tflm_does_not_rescale_relu6():
    x, output = QTensor([-3, 5, 100], QParams(0.5)), QParams(0.25, -5)
    assert on_both(ops.relu6, x, output, runtime="litert_ref").tolist() == [-5, 5, 19]
    assert on_both(ops.relu6, x, output, runtime="tflm").tolist() == [0, 5, 12]
    assert hazards(ops.relu6, x, output, runtime="tflm") == ["unequal_quantization"]
    assert hazards(ops.relu6, x, output, runtime="litert_ref") == hazards(ops.relu6, x, runtime="tflm") == []


def test_div_on_every_pair_is_right_until_its_shift_is_oversized():
    a, b = QTensor(BYTES[:, None], QParams(1.3, 3)), QTensor(BYTES[BYTES != 7], QParams(1, 7))
    got, quotients = on_both(ops.div, a, b, ONE, runtime="litert_ref"), a.dequantize() / b.dequantize()
    errors = np.abs(got - quotients.clip(-128, 127))
    assert errors[np.abs(quotients) >= 0.5].max() < 0.76
    assert errors.max() > 127
    assert hazards(ops.div, a, b, ONE, runtime="tflm") == ["oversized_shift"]
    assert hazards(ops.div, a, b, QParams(2**-7), runtime="tflm") == []


def test_a_slope_of_the_lowest_multiplier_loses_its_sign():
    arguments = QTensor([-128, -127], QParams(0.124598786, 126)), QParams(0.14951855, -114)
    assert on_both(ops.leaky_relu, *arguments, alpha=-0.3, runtime="tflm").tolist() == [-128, -128]
    assert hazards(ops.leaky_relu, *arguments, alpha=-0.3, runtime="tflm") == ["multiplier_sign"]
    assert hazards(ops.leaky_relu, *arguments, alpha=-0.31, runtime="tflm") == []


def test_operators_on_raw_codes_warn_of_scales_that_they_pass_over():
    a, b = QTensor([20, -128], QParams(1, 4)), QTensor([3, 3], QParams(0.5, 1))
    assert on_both(ops.maximum, a, b, runtime="tflm").tolist() == [20, 3]
    assert on_both(ops.neg, a, runtime="litert_ref").tolist() == [-20, -128]
    assert hazards(ops.maximum, a, b, runtime="tflm") == ["unequal_quantization"]
    assert hazards(ops.maximum, a, a, runtime="tflm") == []
    assert hazards(ops.neg, a, runtime="litert_ref") == ["raw_negation"]


def test_an_int16_table_hangs_on_the_c_library():
    x = QTensor([0], QParams(3e-4, 0, "int16"))
    assert hazards(ops.gelu, x, x.qparams, runtime="litert_ref") == ["c_library"]
    assert hazards(ops.gelu, QTensor([0], QParams(0.03)), QParams(0.02), runtime="litert_ref") == []


COLUMN, IMAGE = QTensor(np.ones((1, 2, 1, 1), int), ONE), QTensor(np.ones((1, 2, 3, 1), int), ONE)
WIDE = QTensor([1], QParams(1, 0, "int16"))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("op", "args", "runtime", "message"),
    [
        (ops.rsqrt, (QTensor([5, 2], QParams(1, 3)), ONE), "tflm", "below its zero point 3"),
        (ops.sqrt, (QTensor([5, 2], QParams(1, 3)), ONE), "litert_ref", "below its zero point 3"),
        (ops.div, (QTensor([1, 1], ONE), QTensor([1, 7], QParams(1, 7)), ONE), "tflm", "holds its zero point 7"),
        (ops.div, (QTensor([1], ONE), QTensor([72], ONE), ONE), "tflm_cmsis_nn", "Cortex-M"),
        (ops.div, (np.int32([1]), 0), "tflm", "by 0"),
        (ops.floor_mod, (np.int32([-(2**31)]), -1), "litert_ref", "lowest int32 by -1"),
        (ops.mul, (np.int64([2**40]), 2**30), "litert_ref", r"below 2\*\*53"),
        (ops.cast, ([128.0], "int8"), "tflm_cmsis_nn", "beyond the range of int8"),
        (ops.minimum, (COLUMN, IMAGE), "tflm_cmsis_nn", "reads the wrong values"),
        (ops.prelu, (WIDE, WIDE, WIDE.qparams), "litert_ref", "needs an alpha of int8"),
        (ops.sub, (IMAGE, IMAGE, QParams(2**-20)), "litert_ref", "so far below"),
        (ops.hard_swish, (IMAGE, QParams(2**-8)), "tflm", "not defined for an output scale"),
        (ops.gelu, (IMAGE, ONE), "tflm", "would do: litert_ref"),
        (ops.add, (np.int32([1]), np.float32([1])), None, "one type"),
    ],
)
def test_refusals(op, args, runtime, message, backend):
    with pytest.raises(UnsupportedError, match=message):
        op(*args, runtime=runtime, backend=backend)


def test_codes_without_their_parameters_are_no_plain_numbers():
    with pytest.raises(DomainError, match="must be a QTensor"):
        ops.sub(np.int8([1]), np.int8([1]))
    with pytest.raises(DomainError, match="has no output_qparams"):
        ops.sub([1], [1], ONE, runtime="tflm")
    with pytest.raises(DomainError, match="must be equal"):
        ops.mul(QTensor([1], ONE), QTensor([2], ONE), ONE, same_tensor=True, runtime="tflm")


@pytest.mark.parametrize("op", [ops.rsqrt, ops.div, ops.floor_mod])
def test_made_up_inputs_keep_to_the_domain(op, tmp_path):
    case = directed_case(op, 0, 2, runtime="litert_ref")
    spec = spec_of(op)
    graph, _ = formats.one_operator(spec, spec.bind(*case.args, **case.options))
    (path := tmp_path / "model.tflite").write_bytes(formats.to_bytes(graph))
    assert main(["verify", str(path), "--runtime", "litert_ref"]) == 0
