"""Random models on both back ends and on the real runtimes: the same bits, and no result where they give none.

QARITH_LIVE_MODELS sets about how many models are made. With `pytest -s`, the counts are printed at the end.
"""

import os
import re
from collections import Counter, defaultdict
from itertools import product
from math import ceil

import pytest

from qarith.tflite.forms import forms
from tests.live.random_models import KINDS, MOVING, random_case
from tests.live.real import RUNTIMES, difference, predict

MODELS = int(os.environ.get("QARITH_LIVE_MODELS", "300"))
# Any other refusal of a model that the runtime runs is a failure, unless the model has one of the oddities below.
DELIBERATE_REFUSALS = (
    "it pads with whatever its arena held",
    "litert_xnnpack(_arm64)? refuses or does not define (SPLIT|DEPTH_TO_SPACE|SPACE_TO_DEPTH) on float16",
    "tflm refuses or does not define DEPTHWISE_CONV_2D on int16;",  # It reads an int32 bias as int64.
    "and so gives garbage",
    "an int8 state for int16",
    "which its vectors wrap at 16 bits",
    "reads beyond the image",
    "-128 meets -128 twice in one sum",  # Arm cores differ there.
    # In graphs, where an operator gets the output of another, whatever its scale and zero point.
    "needs (a )?zero points? of 0, not -32768",
    "int16 SOFTMAX overflows",
    "is not defined for an input scale",
    "rule double ends at",
    "is beyond int32 at scale",
)
# With these a runtime may run and give garbage, or do what no converter asks of it. Where we run, we must still agree.
UNDEFINED_ODDITIES = {
    "activation",
    "any bounds",
    "any cell scale",
    "any rank",
    "bias of the other width",
    "both resizing options",
    "ellipsis",
    "extreme scale",
    "few entries",
    "huge bias",
    "int64 indices",
    "new axis",
    "no axes or many",
    "no bias",
    "no initializer",
    "offset",
    "per-channel zero point",
    "stale output shape",
    "unequal quantization",
    "unusual output",
    "weight zero point",
    "wide alpha",
    "wide projection",
    "wide zero point",
    "wrong depth multiplier",
}


def weight(kind):
    name = kind.partition("-")[0]
    return 30 if name == "graph" else 1 if name in MOVING else 2 if name == "LSTM" else 4


@pytest.fixture(scope="module")
def tally():
    counts = defaultdict(Counter)
    yield counts
    for runtime, counted in counts.items():
        print(f"\n{runtime}: {', '.join(f'{count:,} {what}' for what, count in counted.items())}", end="")


def fault(real, case, runtime, counted):
    their_verdict, theirs = real.run(runtime, case.model, case.invocations)
    counted["models"] += 1
    for backend in ("reference", "cpu"):
        verdict, ours = predict(runtime, case.model, case.invocations, backend)
        if verdict == "refused":
            counted["refused by qarith alone" if their_verdict == "ran" else "refused by both"] += 1
            is_deliberate = UNDEFINED_ODDITIES & set(case.oddities) or re.search("|".join(DELIBERATE_REFUSALS), ours)
            return None if their_verdict != "ran" or is_deliberate else f"only we refuse: {ours}"
        if their_verdict != "ran":
            return f"we run, but it {their_verdict}: {theirs}"
        if found := difference(case.model, ours, theirs, case.invocations):
            return f"on {backend}, {found}"
    counted["run by both"] += 1
    counted["values"] += sum(output.size for outputs in theirs for output in outputs)
    return None


@pytest.mark.parametrize("kind", KINDS)
def test_random_models(real, tally, kind):
    faults = []
    for seed in range(ceil(MODELS * weight(kind) / sum(map(weight, KINDS)))):
        case = random_case(kind, seed)
        for runtime in RUNTIMES:
            if found := fault(real, case, runtime, tally[runtime]):
                faults.append(f"seed {seed} {case.oddities} on {runtime}: {found}")
    assert not faults, "\n".join(faults)


def test_every_operator_of_a_file_is_run_by_both(real):
    """A few seeds of a kind can all draw types that are refused, and a new operator can lack a kind."""
    waiting = set(forms())
    for seed, kind in product(range(0, 20, 2), KINDS):
        case, counted = random_case(kind, seed), Counter()
        if names := waiting & {operator.name for operator in case.model.operators}:
            assert fault(real, case, RUNTIMES[-1], counted) is None, (kind, seed)
            if counted["run by both"]:
                waiting -= names
        if not waiting:
            break
    assert not waiting
