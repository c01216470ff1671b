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


def python(checkout: Path | str, *arguments: str, **settings: str) -> bytes:
    """What it prints. Python keeps its bytecode, as it does for an installed package."""
    environment = {**os.environ, "PYTHONPATH": str(Path(checkout).resolve()), "PYTHONDONTWRITEBYTECODE": "", **settings}
    return subprocess.check_output([sys.executable, *arguments], cwd=checkout, env=environment, stderr=subprocess.PIPE)


def cold_verify(checkout: Path | str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        python(checkout, *VERIFY, NUMBA_CACHE_DIR=cache)


def rows(baseline: str | None) -> Iterator[Row]:
    verify, peer = partial(python, CHECKOUT, *VERIFY), partial(python, CHECKOUT, "-c", "import numba")
    yield Row("`qarith verify --example`, warm cache", verify, {"`import numba`": peer}, 1 / 6, verify)
    if baseline is None:
        print("skipped two rows of start-up: give a checkout as --baseline", file=sys.stderr)
        return
    released = partial(python, baseline, *VERIFY)
    yield Row("the same", verify, {"the baseline": released}, 1 / 1.1, released)
    ours, theirs = (partial(cold_verify, checkout) for checkout in (CHECKOUT, baseline))
    yield Row("`qarith verify --example`, cold cache", ours, {"the baseline": theirs}, 2)
