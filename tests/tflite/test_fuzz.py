"""Kernels check no bounds, so a damaged model must give a result or a QarithError, and nothing else.

QARITH_FUZZ_TRIALS sets the number of trials, and QARITH_FUZZ_SEED the first seed.
"""

import os
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from functools import cache
from math import prod

import numpy as np
import pytest

from qarith import QarithError, QParams, runtimes, tflite, verify
from qarith.runtimes.catalogue import DESKTOP
from tests.live.random_models import KINDS, MOVING, random_case
from tests.live.sketch import Sketch
from tests.tflite.damage import damaged_bytes, damaged_field

TRIALS = int(os.environ.get("QARITH_FUZZ_TRIALS", "600"))
FIRST_SEED = int(os.environ.get("QARITH_FUZZ_SEED", "0"))
# A model within qarith's limits may still take long, and is then planned but not run.
LARGEST_RUN = 10**6
SOURCES = [kind for kind in KINDS if kind.partition("-")[0] not in MOVING or kind.endswith(("int8", "float32"))]
# Variables and their initializing subgraph are in few kinds, and have much to go wrong.
SOURCES += 4 * [kind for kind in KINDS if kind.startswith("streaming")]
ARM = [name for name in runtimes.names() if "arm64" in name or "cmsis" in name]


@cache
def source(kind, seed):
    case = random_case(kind, seed)
    return case.model, case.model.to_bytes(), case.invocations[0]


def trial(seed, damages_bytes):
    s = Sketch(np.random.default_rng([damages_bytes, seed]))
    model, data, inputs = source(s.pick(*SOURCES), s.between(0, 7))
    if damages_bytes:
        model = tflite.load(damaged_bytes(s, data))
    else:
        for _ in range(s.pick(1, 1, 2, 3)):
            model = damaged_field(s, model)
        model = tflite.load(model.to_bytes()) if s.chance(0.3) else model
    runtime = s.pick(*DESKTOP, s.pick(*ARM))
    if s.chance(0.1):
        str(verify.models.inspect_model(model))
    if s.chance(0.1):
        tflite.load(model.to_bytes())
    interpreter = tflite.Interpreter(model, runtime)
    if sum(prod(details["shape"].tolist()) for details in interpreter.get_tensor_details()) > LARGEST_RUN:
        return "planned"
    tensors, kept = [model.tensors[index] for index in model.inputs], {(x.shape, x.dtype): x for x in inputs}
    given = [kept.get((t.shape, t.dtype), s.rng.integers(-9, 99, t.shape).astype(t.dtype)) for t in tensors]
    # The second invocation is recorded, and the third is one compiled call.
    for _ in range(3):
        interpreter.run(*given)
    return "ran"


@pytest.mark.parametrize("damages_bytes", [True, False], ids=["bytes", "fields"])
def test_a_damaged_model_runs_or_is_refused(damages_bytes):
    outcomes, faults = Counter(), {}
    for seed in range(FIRST_SEED, FIRST_SEED + TRIALS // 2):
        try:
            with warnings.catch_warnings(action="error"):
                outcomes[trial(seed, damages_bytes)] += 1
        except QarithError:
            outcomes["refused"] += 1
        except Exception as error:
            where = "".join(traceback.format_tb(error.__traceback__)[-2:])
            faults.setdefault(where, f"seed {seed}: {error!r:.200}\n{where}")
    print(dict(outcomes))
    assert not faults, "\n".join(faults.values())
    assert min(outcomes["ran"], outcomes["refused"]) > TRIALS // 40


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["SVDF-int8", "FULLY_CONNECTED-int8"])
def test_hazards_are_sought_in_an_operator_whose_tensors_no_runtime_takes(kind, seed):
    """They are asked of arguments that no plan has checked."""
    model = source(kind, seed)[0]
    for index, tensor in enumerate(model.tensors):
        floats = None if tensor.data is None else tensor.data.astype(np.float32)
        in_floats = replace(tensor, dtype=np.dtype(np.float32), qparams=None, data=floats)
        scalar = None if tensor.data is None else np.zeros((), tensor.dtype)
        one_scale = tensor.qparams and QParams(1, 0, tensor.dtype)
        for odd in (in_floats, replace(tensor, shape=(), shape_signature=None, qparams=one_scale, data=scalar)):
            tensors = (*model.tensors[:index], odd, *model.tensors[index + 1 :])
            assert str(verify.models.inspect_model(replace(model, tensors=tensors)))
