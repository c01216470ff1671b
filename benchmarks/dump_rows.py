"""Reading a board's log."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from qarith import dumps

_MOST_BYTES = 360e6


def rows():
    codes = np.random.default_rng(0).integers(-128, 128, (1_220_000, 16), np.int8)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "uart.log")
        with path.open("w") as log:
            for time, row in enumerate(codes):
                log.write(f"I ({time}) nn: output: {' '.join(map(str, row.tolist()))}\n")

        def read():
            return dumps.read(path, "int8")

        def is_right_in_little_memory():
            tracemalloc.start()
            values, peak = read(), tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return np.array_equal(values, codes.ravel()) and peak < _MOST_BYTES

        work = f"read a {path.stat().st_size / 1e6:.0f} MB log, 16 values a line"
        yield Row(f"{work}, within {_MOST_BYTES / 1e6:.0f} MB", read, goal=7.9, confirm=is_right_in_little_memory)
        peer = {"`np.loadtxt`, told the columns": lambda: np.loadtxt(path, np.int8, usecols=range(4, 20))}
        yield Row(work, read, peer)
