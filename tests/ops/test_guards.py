"""Each check of a plan, with the first call that it refuses."""

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops
from qarith.ops.spec import spec_of
from tests.kernels.both import on_both

UNIT, WIDE = QParams(1), QParams(1, 0, "int16")
ROW = np.float32([1, 2, 3])


def ones(*shape, qparams=UNIT):
    return QTensor(np.ones(shape, qparams.dtype), qparams)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ops.slice(ROW, [1], [3]), "does not fit"),
        (lambda: ops.split_v(ROW, [1, 1]), "adds up to 3"),
        (lambda: ops.mirror_pad(ROW, [(3, 0)]), "more than mode reflect"),
        (lambda: ops.mirror_pad(ROW, [(0, 4)], mode="symmetric"), "more than mode symmetric"),
        (lambda: ops.batch_to_space_nd(ones(2, 1, 1), [2], [(2, 1)]), "room for the crops"),
        (
            lambda: ops.transpose_conv(np.ones((1, 2, 2, 1)), np.ones((1, 1, 1, 1)), output_size=3),
            "comes from an input",
        ),
        (lambda: ops.svdf([[1.0]], np.ones((3, 1)), np.ones((3, 1)), None, np.ones((1, 3)), rank=2), "whole units"),
    ],
)
def test_shapes_that_do_not_fit(call, words):
    with pytest.raises(DomainError, match=words):
        call()


def deep_matmul(depth):
    return ops.batch_matmul, (ones(1, depth, qparams=WIDE), ones(depth, 1, qparams=WIDE), WIDE)


@pytest.mark.parametrize(
    ("op", "args", "runtime", "words"),
    [
        (ops.add, (np.int64([2**53 - 1]), 1), "litert_ref", r"below 2\*\*53"),
        (ops.rsqrt, (ones(1), QParams(2**12)), "tflm", "not defined for an output scale"),
        (ops.l2_normalization, (ones(1, 2), QParams(1 / 128, 0, "uint8")), "tflm", "cannot turn int8 into uint8"),
        (ops.minimum, (ones(1, 2, 1, 1), ones(1, 2, 2, 1)), "tflm_cmsis_nn", "reads the wrong values"),
        (*deep_matmul(2**17), "tflm", "48 bits"),
        (ops.batch_matmul, (ones(1, 1, qparams=WIDE), ones(1, 1, qparams=QParams(1, 3)), WIDE), "litert_ref", "not 3"),
    ],
)
def test_what_has_no_defined_result(op, args, runtime, words):
    with pytest.raises(UnsupportedError, match=words):
        op(*args, runtime=runtime, backend="reference")


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range(index):
    with pytest.raises(UnsupportedError, match=f"index {index} is out of range"):
        ops.gather(ROW, [0, index])


def test_the_mean_of_an_image_overflows_sooner_on_litert_opt():
    arguments = ones(1, 2, 2, 1), (1, 2), QParams(2**-22)
    assert on_both(ops.mean, *arguments, keep_dims=True, runtime="litert_ref").item() == 127
    with pytest.raises(UnsupportedError, match=r"2\*\*22 output steps"):
        ops.mean(*arguments, keep_dims=True, runtime="litert_opt")


@pytest.mark.parametrize(("numerator", "largest_divisor"), [(1, 7), (-1, 3), (-2, 7), (2, 15)])
def test_a_cortex_m_divides_until_the_last_shift_is_32(numerator, largest_divisor):
    """At equal scales the shift is the numerator's spare sign bits, plus the divisor's bit length, less 2."""

    def quotient(divisor):
        return on_both(ops.div, QTensor([numerator], UNIT), QTensor([divisor], UNIT), UNIT, runtime="tflm_cmsis_nn")

    assert quotient(largest_divisor).item() == 0
    with pytest.raises(UnsupportedError, match="Cortex-M"):
        quotient(largest_divisor + 1)


def test_the_span_of_a_difference_is_not_that_of_a_sum():
    x = ones(1, qparams=QParams(1, -128))
    call = spec_of(ops.sub).call(x, x, UNIT, runtime="tflm")
    spans = {stage.stage: stage.span for stage in call.plan.spans(*call.inputs)}
    assert spans["acc"] == (-255 * 2**19, 255 * 2**19)
