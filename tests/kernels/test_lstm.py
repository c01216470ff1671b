from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from qarith import QParams, QTensor, ops, runtimes
from tests.kernels.both import assert_same
from tests.random_layers import OPTIONS, random_input, random_layer

OPTION_SETS = [dict(zip(OPTIONS, chosen, strict=True)) for chosen in product((False, True), repeat=4)]


def on_both(layer, *leading, **options):
    x = random_input(layer, *leading)
    got, want = (ops.lstm(x, layer, **options, backend=backend) for backend in ("cpu", "reference"))
    assert_same(got.output, want.output)
    assert_same(got.state.output, want.state.output)
    assert_same(got.state.cell, want.state.cell)
    return np.asarray(got.output)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("options", OPTION_SETS, ids=lambda options: "-".join(filter(options.get, options)))
def test_every_option_set(dtype, options):
    seed = OPTION_SETS.index(options)
    clips = {"cell_clip": 0.9, "projection_clip": 0.6} if seed % 3 == 0 else {}
    outputs = 21 if options["projection"] else None
    layer = random_layer(dtype, 7, 37, outputs, **options, **clips, cell_exponent=-15 + seed % 7, seed=seed)
    for leading, time_major in (((3, 5), False), ((5, 6), True), ((2,), False)):
        assert len(np.unique(on_both(layer, *leading, time_major=time_major, runtime="litert_opt"))) > 15


@pytest.mark.parametrize(
    ("dtype", "runtime"), [("int8", "tflm"), ("int8", "litert_ref"), ("int16", "tflm"), ("uint8", "litert_ref")]
)
@pytest.mark.parametrize(("gain", "inputs", "cells"), [(1, 1, 1), (1, 300, 16), (8, 9, 33), (400, 3, 20)])
def test_each_kernel_up_to_saturation(dtype, runtime, gain, inputs, cells):
    on_both(random_layer(dtype, inputs, cells, gain=gain), 2, 12, runtime=runtime)


@pytest.mark.parametrize(("batch", "steps"), [(1, 70), (33, 3), (5, 14), (0, 2)])
@pytest.mark.parametrize("time_major", [False, True])
def test_blocks_of_rows_and_steps(batch, steps, time_major):
    layer = random_layer("int8", 5, 20, 18, peephole=True, projection=True)
    on_both(layer, *((steps, batch) if time_major else (batch, steps)), time_major=time_major, runtime="litert_ref")


@pytest.mark.parametrize("options", OPTION_SETS[::3], ids=lambda options: "-".join(filter(options.get, options)))
def test_layers_large_enough_to_multiply_bytes(options):
    layer = random_layer("int8", 35, 101, 83 if options["projection"] else None, **options, gain=3)
    for leading in ((1, 35), (34, 3)):
        assert len(np.unique(on_both(layer, *leading, runtime="litert_ref"))) > 50


@pytest.mark.parametrize("activation", ["relu", "relu6", "relu_n1_to_1", "sign_bit", "none"])
def test_activation_option(activation):
    on_both(random_layer("float32", activation=activation), 2, 4)
    on_both(random_layer("float32", activation=activation), 2, 4, runtime="tflm")
    on_both(random_layer("int8", activation=activation), 2, 4, runtime="tflm")


def test_a_users_own_rule():
    layer, mine = (
        random_layer("int8", peephole=True, layer_norm=True),
        runtimes.get("litert_ref").replace(rule="single"),
    )
    assert (on_both(layer, 4, 30, runtime=mine) != on_both(layer, 4, 30, runtime="litert_ref")).any()


def test_peephole_ties_differ_between_the_vector_body_and_the_tail():
    layer = random_layer("int8", 5, 37, peephole=True)
    coarse = QTensor(np.arange(37) % 7 - 3, QParams(0.25, 0, "int16"))
    gates = {name: replace(gate, peephole=coarse) for name, gate in layer.gates.items() if name != "cell_gate"}
    layer, all_tail = replace(layer, **gates), runtimes.get("litert_ref").replace(lstm={"peephole_vector_rule": None})
    assert (on_both(layer, 4, 30, runtime="litert_ref") != on_both(layer, 4, 30, runtime=all_tail)).any()
