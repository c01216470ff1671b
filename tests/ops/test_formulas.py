"""The reference gives the same bits in slabs, in stretches, and over many calls at once, as on one whole call."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from qarith import QarithError, QParams, QTensor, UnsupportedError, ops, runtimes
from qarith.formats import open_graph
from qarith.ops import formulas
from qarith.ops.spec import spec_of
from qarith.plans.layout import Movement
from qarith.plans.rescale import VectorBody
from qarith.plans.slabs import Box, Slab, size_of, slab_of, slab_shape
from qarith.plans.stretches import stretches_of
from qarith.reference.float_bound import Disturbance
from qarith.reference.folds import over_stretches
from qarith.reference.stages import Stages
from qarith.reference.steps import running_sum
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, model_runtimes
from qarith.verify.models.common.seeding import seeded_inputs
from qarith.verify.parts import same_plan
from tests.live.random_models import KINDS, random_case
from tests.random_layers import random_input, random_layer

SEEDS = (0, 2)
ARITHMETIC = [kind for kind in KINDS if not kind.startswith(("graph", "classifier", "open_batch", "streaming"))]


@cache
def calls_of(kind, seed):
    """For each distinct plan that a runtime has for a random model, its operands in three invocations."""
    found = []
    with suppress(QarithError):
        graph = open_graph(random_case(kind, seed).model)
        lineup = Lineup(graph, model_runtimes(), "reference")
        if all(isinstance(each.call.plan, Movement) for each in lineup.first.program.operations.values()):
            return []
        for moments in lineup.walk(Stimulus.of(graph, seeded_inputs(graph, seed, 3), False)):
            for name, moment in moments.items():
                call = lineup.runners[name].operation_at(moment).call
                known = next((each for plan, each in found if same_plan(plan, call.plan)), None)
                if known is None and not isinstance(call.plan, Movement):
                    found.append((call.plan, known := {}))
                if known is not None:
                    known.setdefault(moment.invocation, call.inputs)
    return [(plan, list(each.values())) for plan, each in found]


def whole(plan, inputs):
    results = formulas.as_tuple(formulas.unrounded(plan, *inputs))
    with np.errstate(over="ignore"):
        return [np.asarray(part, wanted.dtype) for part, wanted in zip(results, plan.outputs(*inputs), strict=True)]


def assert_same(got, expected):
    for ours, right in zip(got, expected, strict=True):
        assert (ours.shape, ours.dtype) == (right.shape, right.dtype)
        if right.dtype.kind == "f":
            np.testing.assert_allclose(ours, right, rtol=2e-7, atol=1e-12)
        else:
            np.testing.assert_array_equal(ours, right)


def test_slabs_and_batches_keep_the_bits_of_every_plan(monkeypatch):
    cut = set()
    for plan, calls in (each for kind in ARITHMETIC for seed in SEEDS for each in calls_of(kind, seed)):
        expected = [whole(plan, inputs) for inputs in calls]
        size = max(1, expected[0][0].size // 5)
        with monkeypatch.context() as patch:
            patch.setattr(formulas, "SLAB_SIZE", size)
            assert_same(formulas.as_tuple(formulas.prepare(plan)(*calls[0])), expected[0])
        if slab_shape(plan, calls[0], size) != expected[0][0].shape:
            cut.add(type(plan).__name__)
        stacks = map(np.stack, zip(*calls, strict=True))
        assert_same(formulas.over_calls(plan, *stacks), map(np.stack, zip(*expected, strict=True)))
    assert cut >= {"Add", "Pool", "FullyConnected", "TransposedConvolution", "FixedPointBilinear", "FloatLogSoftmax"}
    assert cut >= {"RescaledSum", "BatchMatmul", "IntegerLstm", "Svdf"}


@pytest.fixture
def only_stretches(monkeypatch):
    monkeypatch.setattr(formulas, "_boxes", lambda plan, inputs: [])

    def of_a_share(plan, inputs, share):
        monkeypatch.setattr(formulas, "SLAB_SIZE", size_of(plan, inputs) // share)
        return stretches_of(Slab(plan, inputs), formulas.SLAB_SIZE)

    return of_a_share


def test_stretches_keep_the_bits_of_every_plan(only_stretches):
    parted = set()
    for plan, (inputs, *_) in (each for kind in ARITHMETIC for seed in SEEDS for each in calls_of(kind, seed)):
        for share in (3, 14):
            if len(only_stretches(plan, inputs, share)) > 1:
                parted.add(type(plan).__name__)
                assert_same([formulas.prepare(plan)(*inputs)], whole(plan, inputs))
    assert parted >= {"Pool", "FullyConnected", "Convolution", "DepthwiseConvolution", "TransposedConvolution"}
    assert parted >= {"BatchMatmul", "RescaledSum", "ExtremePosition", "Reduction", "L2Normalization"}
    assert parted >= {"FixedPointSoftmax", "Float32Softmax", "Float32LogSoftmax", "FloatLogSoftmax"}
    assert parted >= {"TableSoftmax", "IntegerSumSoftmax", "Float32Sum", "FloatPool", "FloatTransposedConvolution"}


def test_stretches_keep_the_order_of_a_sum_that_saturates(only_stretches):
    rng = np.random.default_rng(0)
    x, weights = (QTensor(rng.integers(-127, 128, shape), QParams(1.0)) for shape in ((1, 4, 5, 6), (4, 3, 3, 3)))
    narrow = runtimes.get("tflm").replace(accumulator_bits=15, accumulator_overflow="saturate_each")
    call = spec_of(ops.conv_2d).call(x, weights, None, QParams(256.0), padding="same", runtime=narrow)
    assert call.trace().saturated["acc"]
    for share in (3, 9, 27):
        assert len(only_stretches(call.plan, call.inputs, share)) >= share
        assert_same([formulas.prepare(call.plan)(*call.inputs)], whole(call.plan, call.inputs))


@pytest.mark.parametrize(("places", "is_refused"), [([0], False), ([0, 63], True)])
@pytest.mark.parametrize("op", [ops.fully_connected, ops.batch_matmul])
def test_a_fault_is_met_across_stretches(op, places, is_refused, only_stretches):
    codes = np.ones((1, 64), np.int8)
    codes[0, places] = -128
    x, lowest = QTensor(codes, QParams(1.0)), QTensor(np.full((64, 64), -128), QParams(1.0))
    bias = [None] if op is ops.fully_connected else []
    call = spec_of(op).call(x, lowest, *bias, QParams(256.0), runtime="litert_xnnpack_arm64")
    assert len(only_stretches(call.plan, call.inputs, 8)) > 1
    with pytest.raises(UnsupportedError, match="twice") if is_refused else nullcontext():
        output = formulas.prepare(call.plan)(*call.inputs)
        assert_same([output], whole(call.plan, call.inputs))


@pytest.mark.parametrize(
    ("runtime", "dtype", "code", "weight"),
    [("litert_xnnpack_arm64", "int8", -128, -128), ("tflm_cmsis_nn", "int16", -32768, -128)],
)
def test_a_fault_of_the_last_unit_alone_is_met_in_its_slab(runtime, dtype, code, weight, monkeypatch):
    weights = np.zeros((4, 600), np.int8)
    weights[-1] = weight
    x, bias = QTensor(np.full((1, 600), code), QParams(1, 0, dtype)), np.zeros(4, np.int64 if dtype == "int16" else "i")
    arguments = x, QTensor(weights, QParams(1)), bias, QParams(2**20, 0, dtype)
    call = spec_of(ops.fully_connected).call(*arguments, runtime=runtime)
    monkeypatch.setattr(formulas, "SLAB_SIZE", 100)
    assert slab_shape(call.plan, call.inputs, 100)[1] < 4
    with pytest.raises(UnsupportedError, match="no one result"):
        call.run("reference")


def test_a_running_sum_rounds_after_every_term_of_every_stretch():
    def part(terms, fold):
        return running_sum(Stages(fold=fold), np.array(terms))

    # Each 1 is lost beside 2**24, but not if the ones are added first.
    stretches = [partial(part, [2.0**24]), partial(part, [1.0, 1.0])]
    assert [total.item() for total in over_stretches(stretches)] == [2**24] * 2


def test_a_product_of_integers_wraps_across_stretches(only_stretches):
    call = spec_of(ops.reduce_prod).call(np.full(64, 3, np.int32), 0, runtime="litert_ref")
    assert len(only_stretches(call.plan, call.inputs, 4)) > 1
    assert int(formulas.prepare(call.plan)(*call.inputs)) % 2**32 == 3**64 % 2**32


def test_a_sum_that_saturates_and_comes_back_is_counted():
    x, weights = QTensor([[127, 1]], QParams(1.0)), QTensor([[127, -1]], QParams(1.0))
    narrow = runtimes.get("tflm").replace(accumulator_bits=12, accumulator_overflow="saturate_each")
    trace = ops.trace(ops.fully_connected, x, weights, None, QParams(256.0), runtime=narrow)
    assert (trace["acc"].item(), trace.saturated["acc"]) == (2046, 1)


def test_the_uncertainty_of_a_float_sum_counts_every_stretch(only_stretches):
    x = np.ones((1, 4096), np.float32)
    for call in (spec_of(ops.fully_connected).call(x, x, None), spec_of(ops.sum).call(x, 1)):
        expected = Disturbance(0, 1).run(call.plan, *call.inputs)
        assert len(only_stretches(call.plan, call.inputs, 8)) > 1
        assert expected != 4096
        assert formulas.in_slabs(Disturbance(0, 1).run, call.plan, *call.inputs) == expected


def test_a_trace_is_the_same_from_slabs_and_stretches(monkeypatch):
    for plan, (inputs, *_) in (each for kind in ARITHMETIC for each in calls_of(kind, SEEDS[0])):
        expected = formulas.trace_of(plan, *inputs)
        with monkeypatch.context() as patch:
            patch.setattr(formulas, "SLAB_SIZE", size_of(plan, inputs) // 9)
            trace = formulas.trace_of(plan, *inputs)
        assert (list(trace), trace.saturated, trace.wrapped) == (list(expected), expected.saturated, expected.wrapped)
        assert_same(trace.values(), expected.values())


@pytest.mark.parametrize(
    ("op", "shapes"), [(ops.conv_2d, [(1, 2, 1, 8), (4, 1, 1, 2)]), (ops.batch_matmul, [(4, 1, 2), (4, 2, 2)])]
)
def test_each_group_and_each_matrix_counts_toward_a_trace(op, shapes):
    x, weights = (QTensor(np.full(shape, 127), QParams(1.0)) for shape in shapes)
    narrow = runtimes.get("tflm").replace(accumulator_bits=12, accumulator_overflow="saturate")
    bias = [None] if op is ops.conv_2d else []
    assert ops.trace(op, x, weights, *bias, QParams(256.0), runtime=narrow).saturated["acc"] == 8


def test_a_slab_of_a_slab_knows_its_place_in_a_vector_body(monkeypatch):
    x, weights = QTensor(np.full((1, 1), -1), QParams(1.0)), QTensor(np.full((37, 1), 2), QParams(1.0))
    plan = spec_of(ops.fully_connected).call(x, weights, None, QParams(4.0), runtime="tflm").plan
    rescale = replace(plan.output.rescale, vector=VectorBody("double_up", 8, 37))
    plan = replace(plan, output=replace(plan.output, rescale=rescale))
    slab = slab_of(plan, (x.data,), Box.at((0, 20), (1, 17), (1, 37)))
    monkeypatch.setattr(formulas, "SLAB_SIZE", 4)
    assert formulas.trace_of(slab.plan, *slab.inputs)["output"].tolist() == [[0] * 12 + [-1] * 5]


@pytest.mark.parametrize(("op", "weights"), [(ops.conv_2d, (8, 3, 3, 2)), (ops.depthwise_conv_2d, (1, 3, 3, 16))])
def test_the_units_of_groups_are_cut_between_groups(op, weights, monkeypatch):
    rng = np.random.default_rng(0)
    x, weights = (QTensor(rng.integers(-127, 128, shape), QParams(1.0)) for shape in ((1, 3, 3, 8), weights))
    call = spec_of(op).call(x, weights, None, QParams(512.0), padding="valid", runtime="litert_ref")
    monkeypatch.setattr(formulas, "SLAB_SIZE", 1)
    assert slab_shape(call.plan, call.inputs, 1) == (1, 1, 1, 2)
    assert_same([formulas.prepare(call.plan)(*call.inputs)], whole(call.plan, call.inputs))


def test_a_sequence_that_starts_from_rest_is_cut_in_time_and_gives_its_states_back(monkeypatch):
    layer = random_layer("int8")
    call = spec_of(ops.lstm).call(random_input(layer, 2, 12), layer, runtime="tflm_cmsis_nn")
    plan, (x, *states) = call.plan, call.inputs
    inputs = x, *(np.full_like(state, 99) for state in states)
    expected = whole(plan, inputs)
    monkeypatch.setattr(formulas, "SLAB_SIZE", 1)
    assert slab_shape(plan, inputs, 1)[1] < 6
    assert_same(formulas.prepare(plan)(*inputs), [expected[0], *inputs[1:]])
    late = Box.at((0, 7, 0), expected[0].shape, expected[0].shape)
    slab = slab_of(plan, (x, *formulas.states_before(plan, inputs, late)), late)
    assert_same(whole(*slab)[:1], [expected[0][:, 7:]])


def test_constants_that_go_by_channel_are_cut_too(monkeypatch):
    rng = np.random.default_rng(0)
    acc = rng.integers(-(2**12), 2**12, (3, 37))
    call = spec_of(ops.requantize).call(acc, rng.uniform(0.01, 0.05, 37))
    monkeypatch.setattr(formulas, "SLAB_SIZE", 5)
    assert_same([formulas.prepare(call.plan)(*call.inputs)], whole(call.plan, call.inputs))


@pytest.mark.parametrize(("pixel", "is_refused"), [(4, False), (8, True)])
def test_only_the_last_slab_has_the_last_pixel(pixel, is_refused, monkeypatch):
    """CMSIS-NN sums the last pixel of an int16 convolution in 32 bits."""
    codes = np.zeros((1, 1, 9, 601), np.int16)
    codes[0, 0, pixel] = 32767
    x, weights = QTensor(codes, QParams(1.0, 0, "int16")), QTensor(np.full((4, 1, 1, 601), 127), QParams(1.0))
    output = QParams(2.0**20, 0, "int16")
    call = spec_of(ops.conv_2d).call(x, weights, np.zeros(4, np.int64), output, runtime="tflm_cmsis_nn")
    monkeypatch.setattr(formulas, "SLAB_SIZE", 1)
    if is_refused:
        with pytest.raises(UnsupportedError, match="32 bits"):
            call.run("reference")
    else:
        assert_same([call.run("reference").data], whole(call.plan, call.inputs))
