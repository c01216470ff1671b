"""Speed beside a peer, in the same run. `python -m benchmarks --help` tells how to run it."""
