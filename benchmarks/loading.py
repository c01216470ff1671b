"""Load and first run every .tflite file of a folder, here and in another checkout, with the kernels cached."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from benchmarks.startup_rows import CHECKOUT, python

# It runs in either checkout, and so keeps to the first release's names.
TIMER = """
import json, sys, time, numpy as np, qarith
qarith.set_num_threads(1)
def seconds(path):
    start = time.thread_time()
    interpreter = qarith.tflite.Interpreter(path, "litert_xnnpack")
    interpreter.run(*(np.zeros(x["shape"], x["dtype"]) for x in interpreter.get_input_details()))
    return time.thread_time() - start
best = {}
for path in sys.argv[1:]:
    try:
        best[path] = min(seconds(path) for _ in range(4))
    except qarith.QarithError:
        pass
print(json.dumps(best))
"""
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.loading", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("baseline", type=Path, help="another checkout of qarith")
    arguments = parser.parse_args()
    paths = [str(path.resolve()) for path in sorted(arguments.folder.glob("*.tflite"))]
    ours, theirs, ratios = [], [], []
    for _ in range(ROUNDS):
        theirs.append(json.loads(python(arguments.baseline, "-c", TIMER, *paths)))
        ours.append(json.loads(python(CHECKOUT, "-c", TIMER, *theirs[0])))
    for path in ours[0]:
        our_time, their_time = (min(times[path] for times in side) for side in (ours, theirs))
        ratios.append(their_time / our_time)
        print(f"{our_time * 1e3:7.1f} ms {their_time * 1e3:7.1f} ms {ratios[-1]:5.2f} {Path(path).name}")
    print(f"{len(ratios)} models, geometric mean {geometric_mean(ratios):.2f}, the worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
