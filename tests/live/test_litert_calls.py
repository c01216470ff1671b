"""A script written for LiteRT gets the same answers from our Interpreter."""

from dataclasses import replace

import numpy as np
import pytest

from qarith import tflite
from qarith.tflite.contents import Signature
from tests.live.litert_script import resize_and_sign
from tests.live.random_models import random_case


def assert_same(got, wanted):
    assert type(got) is type(wanted)
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys()
        got, wanted = [got[key] for key in wanted], list(wanted.values())
    if isinstance(wanted, list | tuple):
        for ours, theirs in zip(got, wanted, strict=True):
            assert_same(ours, theirs)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("kind", ["classifier-int8", "DEPTHWISE_CONV_2D-int8", "DEQUANTIZE-uint8", "ADD-int8"])
@pytest.mark.parametrize("seed", [0, 2, 4])
def test_everyday_calls(real, kind, seed):
    model, invocations, _ = random_case(kind, seed)
    calls = [("allocate_tensors",), ("get_input_details",), ("get_output_details",)]
    for number, inputs in enumerate(invocations):
        calls += [("set_tensor", *pair) for pair in zip(model.inputs, inputs, strict=True)]
        calls += [("invoke",), *(("get_tensor", index) for index in model.outputs)]
        calls += [("reset_all_variables",)] * (number == 1)
    verdict, theirs = real.ask("call", "litert_ref", model.to_bytes(), [*calls, ("get_tensor_details",)])
    assert verdict == "ran", theirs
    interpreter = tflite.Interpreter(model_content=model.to_bytes(), runtime="litert_ref", backend="reference")
    for (name, *arguments), wanted in zip(calls, theirs, strict=False):
        # LiteRT passes on a status from some of the calls that have no result.
        got = getattr(interpreter, name)(*arguments)
        if name.startswith("get"):
            assert_same(got, wanted)
    # LiteRT lists its kernels' scratch tensors after those of the file.
    assert_same(interpreter.get_tensor_details(), theirs[-1][: len(model.tensors)])


def test_resizing_views_and_signatures(real):
    model, ((x,), *_), _ = random_case("open_batch-int8", 0)
    signature = Signature("serving_default", (("features", *model.inputs),), (("flat", *model.outputs),))
    data, batches = replace(model, signatures=(signature,)).to_bytes(), (np.tile(x, (4, 1, 1)), x[:1])
    verdict, theirs = real.ask("script", "litert_ref", data, *batches)
    assert verdict == "ran", theirs
    interpreter = tflite.Interpreter(model_content=data, runtime="litert_ref", backend="reference", num_threads=2)
    assert_same(resize_and_sign(interpreter, *batches), theirs)
