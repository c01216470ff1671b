"""Float models of every operator, quantized, in the real runtimes; and the choice of ranges."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from qarith import DomainError, QParams, explore, tflite
from qarith.explore.measures import real_range
from qarith.tflite.builder import GraphBuilder
from tests.explore.helpers import outputs_as_predicted, run_each, sqnr
from tests.live import elementwise
from tests.live.random_models import KINDS, random_case
from tests.live.sketch import Sketch
from tests.tools import RECORDED, needs_recorded

# Outputs that are constants, or already codes; and LSTMs, which have tests of their own.
_LEFT_OUT = ("FILL", "SHAPE", "QUANTIZE", "CAST", "LSTM", "classifier")
_ELEMENTWISE = {
    name: maker for name, (maker, types) in (elementwise.CHAINED | elementwise.ALONE).items() if "float32" in types
}
FLOAT_KINDS = [
    kind
    for kind in (*(kind for kind in KINDS if kind.endswith("-float32")), *_ELEMENTWISE)
    if kind.partition("-")[0] not in _LEFT_OUT
]
NOISE = np.random.default_rng(0).normal(size=(50, 1, 40))


def float_case(kind):
    if kind in KINDS:
        return random_case(kind, 0)[:2]
    s = Sketch(np.random.default_rng(0))
    return s.finish(_ELEMENTWISE[kind](s, s.input(s.shape(), "float32")))


def as_codes(model, invocation):
    qparams = [model.tensors[index].qparams for index in model.inputs]
    return [q.quantize(x).data if q else x for q, x in zip(qparams, invocation, strict=True)]


def assert_near_and_as_predicted(real, model, invocations, dtype, runtime, least_db):
    """Both sides of the comparison come from the real runtime."""
    samples = list(map(np.array, zip(*invocations, strict=True)))
    quantized = explore.quantize_model(model, samples if len(samples) > 1 else samples[0], dtype, runtime)
    got = outputs_as_predicted(real, runtime, quantized, [as_codes(quantized, each) for each in invocations])
    wanted = real.run("litert_ref", model, invocations)[1]
    for at, index in enumerate(quantized.outputs):
        if qparams := quantized.tensors[index].qparams:
            codes, ideal = (np.array([outputs[at] for outputs in each], float) for each in (got, wanted))
            error = (codes - qparams.zero_point) * qparams.scale - ideal
            assert np.square(error).sum() <= np.square(ideal).sum() * 10 ** (-least_db / 10)
    return quantized


@pytest.mark.filterwarnings("ignore:no int8 form suits")
@pytest.mark.parametrize("kind", FLOAT_KINDS)
def test_each_operator(real, kind):
    assert_near_and_as_predicted(real, *float_case(kind), "int8", "litert_ref", 20)


@needs_recorded
@pytest.mark.parametrize(("name", "dtype"), [("cnn", "int8"), ("lstm", "int8"), ("gru", "int16")])
def test_what_a_converter_wrote(real, name, dtype):
    model = tflite.load(RECORDED.with_name("converted") / f"torch_{name}_float.tflite")
    samples = np.random.default_rng(0).uniform(-1, 1, (3, 1, *model.tensors[model.inputs[0]].shape)).astype("f")
    assert_near_and_as_predicted(real, model, list(map(list, samples)), dtype, "tflm", 25)


class Chain(GraphBuilder):
    """Each tensor is named for its operator, and has the shape of one sample of NOISE unless told."""

    def __init__(self):
        super().__init__()
        self.x = self.signal("x", (1, 40), None)

    def then(self, name, *inputs, shape=(1, 40), **options):
        return self.operator(name, inputs, self.signal(name.lower(), shape, None), **options)

    def number(self, value):
        return self.constant("number", np.float32([value]))

    def model(self, *outputs):
        return tflite.Model.of(self.graph([self.x], outputs))


def doubled_and_joined():
    c = Chain()
    doubled = c.then("MUL", c.x, c.number(2))
    joined = c.then("CONCATENATION", doubled, c.then("RELU", c.x), shape=(1, 80), axis=1)
    return c.model(joined, c.then("LOGISTIC", c.x))


def range_of(model, name):
    (qparams,) = (tensor.qparams for tensor in model.tensors if tensor.name == name)
    return real_range(qparams)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_zeros_and_sums_that_cancel_keep_scales_that_the_runtimes_take(real, dtype):
    c = Chain()
    axis = c.indices("axis", [1])
    centred = c.then("SUB", c.x, c.then("MEAN", c.x, axis, shape=(1, 1), keep_dims=True))
    nothing = c.then("MEAN", centred, axis, shape=(1, 1), keep_dims=True)
    zeros = c.then("MUL", c.then("MUL", c.x, c.number(0)), c.number(0))
    model = c.model(c.then("ADD", c.then("ADD", c.then("SUB", c.number(0), c.x), nothing), zeros))
    invocations = [[x.astype("f") / 100] for x in NOISE[:4]]
    assert_near_and_as_predicted(real, model, invocations, dtype, "tflm", {"int8": 33, "int16": 75}[dtype])


def test_the_methods_treat_an_outlier_differently():
    samples, c = NOISE.copy(), Chain()
    samples[3, 0, 5] = 60
    model = c.model(c.then("RELU", c.x))

    def input_range(**options):
        return range_of(explore.quantize_model(model, samples, **options), "x")

    assert input_range() == pytest.approx((samples.min(), 60), abs=0.2)
    assert input_range(method="percentile", percentile=99) == pytest.approx(np.percentile(samples, [1, 99]), abs=0.05)
    heavy = np.random.default_rng(0).laplace(size=(5000, 1, 40))
    errors = {}
    for method in ("minmax", "mse"):
        qparams = explore.quantize_model(model, heavy, method=method).tensors[0].qparams
        errors[method] = np.square(qparams.quantize(heavy).dequantize() - heavy).mean()
    assert errors["mse"] < 0.9 * errors["minmax"]


def test_tied_tensors_share_a_range_that_covers_each_and_follow_one_that_is_given():
    model = doubled_and_joined()
    usual, given = (explore.quantize_model(model, NOISE, ranges=ranges) for ranges in (None, {"relu": (-1, 3)}))
    for name in ("mul", "relu", "concatenation"):
        assert range_of(usual, name) == pytest.approx((2 * NOISE.min(), 2 * NOISE.max()), abs=0.05)
        assert range_of(given, name) == real_range(QParams.from_range(-1, 3))
    assert range_of(given, "x") == range_of(usual, "x")
    ideal = np.concatenate([2 * NOISE, NOISE.clip(0)], -1).clip(-1, 3)
    assert sqnr(ideal, run_each(given, NOISE, "tflm")[0]) > 30


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ranges": {"logistic": (0, 2)}}, "fixed by the runtimes"),
        ({"ranges": {"number": (0, 2)}}, "no float activation"),
        ({"ranges": {"mul": (0, 2), "relu": (0, 3)}}, "tied to another"),
        ({"ranges": {"x": (2, 1)}}, "low below high"),
        ({"ranges": {99: (0, 1)}}, "not the index or the name"),
        ({"method": "best"}, "method"),
        ({"method": "percentile", "percentile": 101}, "percentile"),
    ],
)
def test_bad_choices(options, cause):
    with pytest.raises(DomainError, match=cause):
        explore.quantize_model(doubled_and_joined(), NOISE, **options)


def test_what_the_result_cannot_do_gives_a_warning():
    c = Chain()
    with pytest.warns(UserWarning, match="no int8 form suits SQUARE"):
        explore.quantize_model(c.model(c.then("SQUARE", c.x)), NOISE)
    c = Chain()
    image = c.then("RESHAPE", c.x, c.indices("shape", [1, 2, 2, 10]), shape=(1, 2, 2, 10))
    with pytest.warns(UserWarning, match="no built-in runtime takes the result"):
        explore.quantize_model(
            c.model(c.then("SPACE_TO_DEPTH", image, shape=(1, 1, 1, 40), block_size=2)), NOISE, "int16"
        )


def test_metadata_is_kept_unless_it_was_about_the_float_graph():
    model = replace(doubled_and_joined(), metadata=(("note", b"kept"), ("reduced_precision_support", b"fp16accfp32")))
    assert tflite.load(explore.quantize_model(model, NOISE).to_bytes()).metadata == (("note", b"kept"),)


def test_memory_does_not_grow_with_the_samples(monkeypatch):
    monkeypatch.setattr("qarith.explore.ideal_model._VALUES_A_PIECE", 5000)

    def peak(count):
        tracemalloc.start()
        explore.quantize_model(doubled_and_joined(), np.broadcast_to(NOISE[:1], (count, 1, 40)))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(2)
    # Keeping one sample's tensors would take 2 kB.
    assert peak(540) - peak(40) < 500 * 200
