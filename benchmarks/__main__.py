"""Print the table of docs/performance.md. Run it from the checkout, with the test extra installed."""

import argparse
import os
import re
from importlib import import_module
from pathlib import Path

# Before NumPy loads: the peers get one thread.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

GROUPS = sorted(path.stem.removesuffix("_rows") for path in Path(__file__).parent.glob("*_rows.py"))


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--match", default="", help="only rows whose name matches this regular expression")
    parser.add_argument("--seconds", type=float, default=2, help="time to spend on each row (default: 2)")
    parser.add_argument("--models", metavar="DIR", help="a folder of the published .tflite models, for their rows")
    parser.add_argument("--baseline", metavar="DIR", help="another checkout of qarith, for the rows of start-up")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")

    from llvmlite.binding import get_host_cpu_name

    from benchmarks.harness import measure

    print(f"CPU: {get_host_cpu_name()}, {os.cpu_count()} cores\n")
    print("| work | beside | qarith | peer | ratio | median | goal |\n|---|---|---|---|---|---|---|")
    missed = False
    for group in arguments.groups or GROUPS:
        rows = import_module(f"benchmarks.{group}_rows").rows
        options = {
            "explore": [arguments.models],
            "model": [arguments.models],
            "startup": [arguments.baseline],
        }.get(group, [])
        for row in rows(*options):
            if not re.search(arguments.match, row.work):
                continue
            timing = measure(row, arguments.seconds)
            beside = ["", "", ""]
            if timing.peer:
                beside = [duration(timing.peer), f"{timing.peer / timing.ours:.2f}", f"{timing.median_ratio:.2f}"]
            goal = "" if row.goal is None else f"{row.goal:.3g}" if timing.peer else duration(row.goal)
            if row.goal is not None and not timing.meets(row.goal):
                goal, missed = f"{goal}, **missed**", True
            cells = [row.work, timing.peer_name or "", duration(timing.ours), *beside, goal]
            print(f"| {' | '.join(cells)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
