"""Whole processes: with a warm cache beside `import numba`, and from cold beside another checkout."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row

CHECKOUT = Path(__file__).parents[1]
VERIFY = "-m", "qarith", "verify", "--example"
LOAD_AND_RUN = """
import sys, numpy as np
from qarith import tflite
for _ in range(100):
    for path in sys.argv[1:]:
        interpreter = tflite.Interpreter(path, "litert_xnnpack")
        interpreter.run(*(np.zeros(x["shape"], x["dtype"]) for x in interpreter.get_input_details()))
"""


def python(checkout: Path | str, *arguments: str, **settings: str) -> bool:
    environment = {**os.environ, "PYTHONPATH": str(Path(checkout).resolve()), **settings}
    subprocess.run([sys.executable, *arguments], cwd=checkout, env=environment, check=True, capture_output=True)
    return True


def cold_verify(checkout: Path | str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        python(checkout, *VERIFY, NUMBA_CACHE_DIR=cache)


def rows(baseline: str | None, published_folder: str | None) -> Iterator[Row]:
    verify, peer = partial(python, CHECKOUT, *VERIFY), partial(python, CHECKOUT, "-c", "import numba")
    yield Row("`qarith verify --example`, warm cache", verify, {"`import numba`": peer}, 1 / 6, verify)
    if baseline is None:
        print("skipped the cold start and loading: give a checkout as --baseline", file=sys.stderr)
        return
    ours, theirs = (partial(cold_verify, checkout) for checkout in (CHECKOUT, baseline))
    yield Row("`qarith verify --example`, cold cache", ours, {"the baseline": theirs}, 2)
    if published_folder is not None:
        paths = [str(Path(published_folder, f"{name}.tflite").resolve()) for name in ("dtln", "mlperf_resnet8")]
        ours, theirs = (partial(python, checkout, "-c", LOAD_AND_RUN, *paths) for checkout in (CHECKOUT, baseline))
        work = "loading and first running dtln and mlperf_resnet8, 100 times"
        yield Row(work, ours, {"the baseline": theirs}, 3, lambda: ours() and theirs())
