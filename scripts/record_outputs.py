"""Rewrites the recorded outputs under tests/data.

python -m scripts.record_outputs directed FOLDER   from a folder of recorded files
python -m scripts.record_outputs random            makes aimed and seeded models, and runs them on the real runtimes
python -m scripts.record_outputs add               runs new models, and runtimes new to a model; keeps all the rest

QARITH_LIVE_RUNTIMES names the runtimes.
"""

import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np

from qarith.runtimes.catalogue import DESKTOP
from qarith.runtimes.rows import ARM, ARM_VARIANTS, each
from scripts.aimed_models import ODD_MODELS, aimed
from tests.live.random_models import KINDS, random_case
from tests.live.real import RUNTIMES, RealRuntimes, predict
from tests.runtimes import recorded
from tests.runtimes.recorded import Case, numbered

# Each folder of files, and the runtimes that its counterpart under arm/ has.
GROUPS = {"ops": f"{ARM}|{ARM_VARIANTS}", "lstm": f"{ARM}|{ARM_VARIANTS}", "more_ops": ARM, "files": ""}
INVOCATIONS_OF_AN_LSTM, SEEDS, MOST_BYTES = 3, 400, 6000


def _outputs(folder, name, runtimes, invocations):
    listing = folder / "dropped.json"
    dropped = json.loads(listing.read_text()).get(name, ()) if listing.exists() else ()
    arrays = np.load(folder / f"{name}.npz") if runtimes else {}
    kept = (runtime for runtime in runtimes if runtime not in dropped)
    return {runtime: [y[:invocations] for y in numbered(arrays, f"{runtime}/output")] for runtime in kept}


def directed(root):
    for group, arm in GROUPS.items():
        count = INVOCATIONS_OF_AN_LSTM if group == "lstm" else None
        for path in sorted((root / group).glob("*.tflite")):
            inputs = [x[:count] for x in numbered(np.load(path.with_suffix(".npz")), "input")]
            outputs = _outputs(root / group, path.stem, DESKTOP, count)
            outputs |= _outputs(root / "arm" / group, path.stem, each(arm), count)
            yield Case(f"{group}/{path.stem}", path.read_bytes(), inputs, outputs)


def _stacked(invocations):
    return [np.stack(arrays) for arrays in zip(*invocations, strict=True)]


def _case(name, model, invocations):
    return Case(name, model.to_bytes(), _stacked(invocations), {})


def _small_cases(kind, seeds, oddities):
    for seed in seeds:
        model, invocations, found = random_case(kind, seed)
        if found == oddities:
            case = _case(f"{kind}/{seed}", model, invocations)
            if len(case.file) + sum(x.nbytes for x in case.inputs) < MOST_BYTES:
                yield case


def chosen():
    """The aimed models, and a random one of each kind that no directed case has. Odd seeds may bend the schema."""
    picked = [_case(name, *made) for name, made in aimed()]
    for kind, oddity in ODD_MODELS:
        picked += islice(_small_cases(kind, range(1, SEEDS, 2), [oddity]), 3)
    known = recorded.read(recorded.DIRECTED)
    for kind in KINDS:
        for case in islice(_small_cases(kind, range(0, SEEDS, 2), []), 1):
            if not any(case.operators <= other.operators and case.types <= other.types for other in known):
                picked.append(case)
    return picked


def kept_and_new():
    kept = recorded.read(recorded.RANDOM)
    names = {case.name for case in kept}
    return kept + [case for case in chosen() if case.name not in names]


def record(cases, real, runtimes):
    """What a runtime runs but qarith refuses as undefined is left out."""
    for case in cases:
        invocations = list(zip(*case.inputs, strict=True))
        for runtime in (runtime for runtime in runtimes if runtime not in case.outputs):
            verdict, runs = real.run(runtime, case.model, invocations)
            if verdict != "ran":
                case.outputs[runtime] = []
            elif predict(runtime, case.model, invocations, "reference")[0] == "ran":
                case.outputs[runtime] = _stacked(runs)
    recorded.write(recorded.RANDOM, cases)


if __name__ == "__main__":
    if sys.argv[1] == "directed":
        recorded.write(recorded.DIRECTED, directed(Path(sys.argv[2])))
    else:
        record(chosen() if sys.argv[1] == "random" else kept_and_new(), RealRuntimes(), RUNTIMES)
