"""A damaged dump gives a result or a QarithError. QARITH_FUZZ_TRIALS asks for more trials."""

import os
import random

import numpy as np
import pytest

from qarith import QarithError, dumps
from qarith.dumps import encoders
from tests.dumps.samples import DATA, SAMPLES, VALUES

TRIALS = int(os.environ.get("QARITH_FUZZ_TRIALS", "1500"))
FRAGMENTS = [bytes([byte]) for byte in b"[]{}(),;:=-+.*/\\\"'#@ \t\n\0xe09"] + [
    fragment.encode() for fragment in ("...", "0x", "nan", "e999", "9" * 30, "\u0663", "\u00b2", "\u0131nf", "\u2028")
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(data))
        end = rng.choice([start, start, start + 1, start + 1, start + rng.randint(2, 12), len(data)])
        data[start:end] = rng.choice([b"", rng.randbytes(1), rng.choice(FRAGMENTS), data[start:end] * 2])
    return data


@pytest.mark.filterwarnings("ignore:.*unsigned bit patterns")
def test_damaged_dumps(tmp_path):
    array = np.int16(VALUES)
    binary = {"a.npy": encoders.npy(array), "a.npz": encoders.npz({"y": array}), "a.bin": encoders.raw(array)}
    seeds = [(file, text.encode()) for file, text in SAMPLES.items()] + 4 * list(binary.items())
    seeds += [(path.name, path.read_bytes()) for path in sorted(DATA.iterdir()) if path.stat().st_size < 1000]
    rng, results = random.Random(0), 0
    for _ in range(TRIALS):
        file, data = rng.choice(seeds)
        (tmp_path / file).write_bytes(mutated(data, rng))
        dtype, shape = rng.choice(["int8", "int16", "uint64", "float32"]), rng.choice([None, (2, 3), (-1, 2)])
        try:
            packing = rng.choice([{}, {}, {}, {"bits": 6}, {"bits": 4, "per_word": 2}])
            values = dumps.read(tmp_path / file, dtype, shape, prefix=rng.random() < 0.3, **packing)
            assert values.dtype == dtype
            results += 1
            dumps.read_all(tmp_path / file)
        except QarithError as error:
            message = str(error)
        else:
            continue
        assert message.isprintable()
    assert TRIALS / 20 < results < TRIALS
