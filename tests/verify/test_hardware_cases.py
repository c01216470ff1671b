"""Directed cases keep to the shapes and widths that they are told."""

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, ops, verify
from qarith.verify.cases import directed_cases

TFLM = {"runtime": "tflm"}
SHAPES = [
    (ops.fully_connected, TFLM, {"x": (1, 16), "output": (1, 8)}),
    (ops.fully_connected, TFLM, {"weights": (4, 10)}),
    (ops.conv_2d, TFLM, {"x": (1, 8, 8, 2), "weights": (4, 3, 3, 2)}),
    (ops.conv_2d, TFLM, {"weights": (4, 5, 1, 6)}),
    (ops.depthwise_conv_2d, TFLM, {"x": (1, 6, 6, 4), "weights": (1, 3, 3, 8)}),
    (ops.add, TFLM, {"a": (2, 16)}),
    (ops.softmax, TFLM, {"x": (1, 10)}),
    (ops.average_pool_2d, {**TFLM, "size": 2}, {"x": (1, 4, 4, 3)}),
    (ops.qlstm_layer_norm, {"runtime": "litert_ref"}, {"x": (2, 16)}),
    (ops.lstm, TFLM, {"x": (1, 3, 4), "output": (1, 3, 8)}),
    (ops.requantize_fixed, {}, {"acc": (4, 8)}),
]


@pytest.mark.parametrize(("op", "options", "shapes"), SHAPES, ids=[row[0].__name__ for row in SHAPES])
def test_every_case_has_the_stated_shapes(op, options, shapes):
    for case in directed_cases(op, cases=6, shapes=shapes, **options):
        arguments = {**case.trial.arguments, "output": case.trial.trace["output"]}
        assert {name: arguments[name].shape for name in shapes} == shapes


def test_fixed_weights_give_inputs_of_their_depth():
    weights = QTensor(np.arange(-60, 60).reshape(3, 40), QParams(0.01))

    def kernel(x, given, bias, output):
        assert (x.shape[1], given is weights) == (40, True)
        return ops.fully_connected(x, given, bias, output, runtime="tflm", backend="reference")

    assert verify.check(kernel, ops.fully_connected, weights=weights, runtime="tflm", cases=6).ok


def test_a_narrow_datapath_passes_only_on_cases_of_its_widths():
    def kernel(x, weights, bias, output):
        codes = (x.data.astype(np.int64) + 32) % 64 - 32
        acc = (codes - x.qparams.zero_point) @ weights.data.T.astype(np.int64) + bias
        scale = np.float64(x.qparams.scale) * weights.qparams.scale / np.float64(output.scale)
        return ops.requantize((acc + 2**17) % 2**18 - 2**17, scale, output.zero_point, backend="reference")

    for widths, passes in (({"x": 6, "acc": 18}, True), ({"x": 6, "acc": 19}, False), ({"x": 7, "acc": 18}, False)):
        cases = directed_cases(ops.fully_connected, cases=12, runtime="tflm", widths=widths)
        assert all(np.array_equal(kernel(*case.args), case.trial.trace["output"]) for case in cases) == passes


def test_a_narrow_multiplier_stays_left_aligned():
    cases = directed_cases(ops.requantize_fixed, cases=8, widths={"multiplier": 18, "acc": 24})
    accs, multipliers = (
        np.hstack(parts) for parts in zip(*((c.args[0].ravel(), c.args[1]) for c in cases), strict=True)
    )
    assert not (multipliers % 2**14).any()
    assert (multipliers % 2**15).any()
    assert -(2**23) <= accs.min() < -(2**22) < 2**22 < accs.max() < 2**23


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"widths": {"accumulator": 24}}, "the name of a width"),
        ({"widths": {"acc": 1}}, "the width of acc"),
        ({"shapes": {"input": (1, 4)}}, "the name of a shape"),
        ({"shapes": {"x": (1, 2, 4)}}, "must have 2 axes"),
        ({"shapes": {"x": (2, 4), "output": (3, 8)}}, "state the other shapes to suit"),
    ],
)
def test_what_cannot_be_kept_is_refused(options, told):
    with pytest.raises(DomainError, match=told):
        next(directed_cases(ops.fully_connected, runtime="tflm", **options))
