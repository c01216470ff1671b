"""Published models, against outputs recorded from the real runtimes."""

import json

import pytest

from tests.random_layers import RUNTIMES
from tests.tools import RECORDED, needs_recorded

pytestmark = needs_recorded

# For each pair in turn: percent of outputs that differ, largest difference, first operator, changes of the top class.
RATES = {
    "dtln": [(37.2, 22, 0), (37.1, 22, 0), (37.2, 22, 0), (0.3, 3, 2), (0, 0, None), (0.3, 3, 2)],
    "mlperf_resnet8": [
        (1.77, 6, 14, 0),
        (39, 34, 2, 4),
        (47.6, 73, 0, 8),
        (38.3, 34, 2, 4),
        (47.5, 73, 0, 8),
        (44.3, 68, 0, 6),
    ],
}


def arguments(name):
    return RECORDED / f"{name}.tflite", "--input", RECORDED / f"{name}.npz", "--json"


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ["dtln", "mnist_lstm_int8"])
def test_verify_passes_on_each_recorded_output(cli, name, runtime):
    status, out, _ = cli("verify", *arguments(name), "--runtime", runtime, "--got", RECORDED / f"{name}.npz")
    matching = json.loads(out)["got"]["matching"]
    assert (status, runtime in matching, "tflm" in matching) == (0, True, runtime == "tflm")


@pytest.mark.parametrize("name", RATES)
def test_compare_gives_the_measured_rates(cli, name):
    for pair, expected in zip(json.loads(cli("compare", *arguments(name))[1])["pairs"][:6], RATES[name], strict=True):
        outputs, first = pair["outputs"], pair["first_departure"]
        share = float(f"{100 * outputs['share']:.3g}")
        found = share, outputs["largest"], first and first["operator"], pair["top_class_changes"]
        assert found[: len(expected)] == expected


def test_published_models_raise_no_alarm(cli):
    found = {path.stem: json.loads(cli("inspect", path, "--json")[1])["hazards"] for path in RECORDED.glob("*.tflite")}
    on_desktop = {
        name: [each for each in hazards if set(each["runtimes"]) & set(RUNTIMES)] for name, hazards in found.items()
    }
    assert on_desktop == {name: [] for name in (*found, "dtln")}
