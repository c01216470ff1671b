"""`verify` and `explore` hold no code for MEAN. Its spec, its plan and its form give it all of this."""

import re
from pathlib import Path

import numpy as np
import pytest

import qarith
from qarith import QParams, QTensor, dumps, formats, ops, tflite, verify
from qarith.ops.spec import spec_of
from qarith.verify import vectors
from qarith.verify.models import inspect_model
from tests.random_layers import RUNTIMES, codes


def model_of_mean(x, output):
    spec = spec_of(ops.mean)
    arguments = spec.with_defaults(spec.bind(x, [1], output, runtime="tflm"))
    return formats.model_of(formats.one_operator(spec, arguments)[0])


def test_the_workflows_do_not_name_it():
    root = Path(qarith.__file__).parent
    sources = [path for package in ("verify", "explore") for path in (root / package).rglob("*.py")]
    names = '"MEAN"', "ops.mean", "plans.reduction", "ops.reduction"
    assert sources
    assert [path.name for path in sources if any(name in path.read_text() for name in names)] == []


@pytest.mark.parametrize(("terms", "wraps"), [(65536, False), (65537, True)])
def test_a_sum_that_can_wrap_is_a_hazard(terms, wraps):
    qparams = QParams(0.5, 0, "int16")
    worst = QTensor(np.full((1, terms), -32768), qparams)
    model = model_of_mean(worst, qparams)
    (output,) = tflite.Interpreter(model, "tflm", "reference").run(worst.data)
    found = {hazard.id: set(hazard.runtimes) for hazard in inspect_model(model).hazards}
    assert (output.item() != -32768) == wraps
    assert list(found) == ["accumulator_overflow"] * wraps
    assert all(runtimes >= set(RUNTIMES) for runtimes in found.values())


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_dropped_input_zero_point_is_named(runtime, keep_dims):
    x = QTensor(codes(np.random.default_rng(0), (2, 3, 5, 19), "int8"), QParams(0.05, -11))
    call, options = ((1, 2), QParams(0.03, 4)), {"keep_dims": keep_dims, "runtime": runtime}
    got = ops.mean(QTensor(x.data, QParams(0.05, 0)), *call, **options, backend="reference")
    causes = verify.diagnose(got, ops.mean, x, *call, **options).causes
    assert causes[0].ids == ("zero_point_dropped",)
    assert re.search(r"input|x\.zero_point", causes[0].explanation)


def test_its_vectors_hold_files_that_give_the_expected_values(tmp_path):
    folder, results = tmp_path / "set", tmp_path / "results.txt"
    cases = vectors.operator_vectors(ops.mean, runtime="litert_opt", cases=4, keep_dims=True)
    cases.save(folder, ["c", "tflite"])
    outputs = []
    for path in sorted(folder.glob("*.tflite")):
        model = tflite.load(path)
        assert model.operators[0].options["keep_dims"]
        x = np.load(path.with_name(f"{path.stem}_input0.npy"))
        outputs += [output.ravel() for output in tflite.Interpreter(model, "litert_opt", "reference").run(x)]
    dumps.write(results, np.concatenate(outputs))
    assert len(outputs) == 4
    assert vectors.verify_vector_set(folder, [results]).ok
