"""Threads, growth and start-up. The peer is qarith itself, on one thread or on smaller work, or Numba's import."""

from collections.abc import Callable, Iterator

import numpy as np

import qarith
from benchmarks.harness import Row, Work
from qarith import QParams, QTensor, ops
from qarith._support.arguments import Array
from tests.random_layers import codes, random_input, random_layer

# Ten times the work may take this much longer than ten times as long, for noise and for outgrowing a cache.
GROWTH_GOAL = 0.8


def lstm(batch: int, steps: int, inputs: int = 64, cells: int = 128) -> Callable[[], Array]:
    layer = random_layer("int8", inputs, cells)
    x = random_input(layer, batch, steps)
    return lambda: ops.lstm(x, layer, runtime="tflm").output.data


def threads_row(work: str, run: Callable[[], Array]) -> Row:
    def same_bits() -> bool:
        on_two = run()
        qarith.set_num_threads(1)
        return np.array_equal(on_two, run())

    return Row(f"{work}, two threads", run, {"one thread": run}, 1.7, same_bits, threads=2)


def growth_row(work: str, large: Work, small: Work, times: int) -> Row:
    return Row(work, large, {f"the smaller, {times} times": lambda: [small() for _ in range(times)]}, GROWTH_GOAL)


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    x, weights = (QTensor(codes(rng, shape, "int8"), QParams(0.02)) for shape in ((1024, 512), (2048, 512)))
    yield threads_row("int8 LSTM, 256 inputs, 512 cells, 32 steps, batch 64", lstm(64, 32, 256, 512))
    yield threads_row(
        "int8 FULLY_CONNECTED, 512 to 2048, batch 1024",
        lambda: ops.fully_connected(x, weights, None, QParams(1), runtime="tflm").data,
    )
    yield growth_row("LSTM, 1,000 steps against 100", lstm(1, 1000), lstm(1, 100), 10)
    yield growth_row("LSTM, batch 320 against 32", lstm(320, 10), lstm(32, 10), 10)
    yield growth_row("LSTM, ten times as wide", lstm(4, 10, 640, 1280), lstm(4, 10), 100)
