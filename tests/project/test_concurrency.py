import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import qarith
from qarith import QParams, QTensor, ops, tflite
from qarith._support.threads import in_shares
from tests.random_layers import codes, random_input, random_layer

LAYER = random_layer(inputs=32, cells=64, outputs=48, peephole=True, projection=True, layer_norm=True)


def large_results():
    rng = np.random.default_rng(0)
    weights, images = (QTensor(codes(rng, shape, "int8"), QParams(0.02)) for shape in ((16, 3, 3, 8), (45, 32, 32, 8)))
    gain = QTensor(codes(rng, 1000, "int16"), QParams(2**-15, 0, "int16"))
    return [
        ops.requantize(rng.integers(-9999, 9999, (1_000_003, 3), np.int32), [0.01, 0.02, 0.03]),
        ops.qlstm_layer_norm(codes(rng, (1001, 1000), "int16"), gain, [0] * 1000, runtime="tflm").data,
        ops.conv_2d(images, weights, None, QParams(0.5), runtime="tflm").data,
        ops.fully_connected(
            images, QTensor(codes(rng, (200, 64), "int8"), QParams(0.02)), None, QParams(0.5), runtime="tflm"
        ).data,
        ops.lstm(random_input(LAYER, 30, 50), LAYER, runtime="litert_ref", time_major=True).output.data,
    ]


def test_the_bits_do_not_depend_on_the_thread_count(threads):
    threads(1)
    alone = large_results()
    threads(3)
    for got, want in zip(large_results(), alone, strict=True):
        assert_array_equal(got, want)


def test_shares_cover_the_work_once_even_when_nested(threads):
    threads(3)
    assert in_shares(lambda *bounds: bounds, 45, 1e9, grain=4)[-3:] == [(36, 40), (40, 44), (44, 45)]
    for items in (0, 1, 2, 10, 1001):
        assert [item for share in in_shares(range, items, 1e9) for item in share] == list(range(items))
    assert in_shares(lambda *_: sum(in_shares(lambda start, stop: stop - start, 7, 1e9)), 3, 1e9) == [7, 7, 7]


def test_a_held_up_thread_leaves_its_shares_to_the_other(threads):
    def work(start, stop):
        if stop == 8:
            last_is_done.set()
        return start > 0 or last_is_done.wait(60), threading.get_ident()

    threads(2)
    last_is_done = threading.Event()
    (released, held_up), *rest = in_shares(work, 8, 1e9)
    assert released
    assert len(rest) > 3
    assert held_up not in {thread for _, thread in rest}


@pytest.mark.parametrize("in_worker", [False, True])
def test_an_error_in_any_thread_reaches_the_caller(in_worker, threads):
    def work(start, stop):
        both_began.wait(60)
        if (threading.get_ident() != caller) == in_worker:
            raise ZeroDivisionError

    threads(2)
    caller, both_began = threading.get_ident(), threading.Barrier(2)
    with pytest.raises(ZeroDivisionError):
        in_shares(work, 2, 1e9)


def test_the_thread_count_is_checked(monkeypatch):
    monkeypatch.setenv("QARITH_NUM_THREADS", "5")
    assert qarith.get_num_threads() == 5
    with pytest.raises(qarith.DomainError, match="positive"):
        qarith.set_num_threads(0)


def run_layer(layer, seed):
    return ops.lstm(random_input(layer, 40, 30, seed=seed), layer, runtime="litert_ref").output.data


def test_one_layer_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(run_layer, [LAYER] * 8, range(8))), [run_layer(LAYER, s) for s in range(8)])


@pytest.mark.parametrize("method", sorted({"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods())))
def test_layers_and_interpreters_in_a_process_pool(method, threads):
    threads(2)
    interpreter, x = tflite.Interpreter(tflite.Model.from_lstm(LAYER, 1, 3), "litert_ref"), random_input(LAYER, 1, 3)
    want, _ = run_layer(LAYER, 0), interpreter.run(x)  # The parent now has threads, and the interpreter a state.
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert_array_equal(pool.submit(run_layer, LAYER, 0).result(timeout=300), want)
        assert_array_equal(pool.submit(interpreter.run, x).result(timeout=300), interpreter.run(x))


def test_working_memory_does_not_grow_with_the_steps():
    def beyond_the_output(steps):
        x = random_input(LAYER, 2, steps)
        tracemalloc.start()
        size = ops.lstm(x, LAYER, runtime="litert_ref").output.data.nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - size

    ops.lstm(random_input(LAYER, 2, 1), LAYER, runtime="litert_ref")
    assert beyond_the_output(5000) < beyond_the_output(50) + 4096
