import json

import pytest

from qarith import DomainError, QParams, QTensor, ops, runtimes
from scripts.update_runtime_table import PAGE, updated


def test_the_manual_has_the_current_table():
    page = PAGE.read_text(encoding="utf-8")
    assert page == updated(page), "run scripts/update_runtime_table.py"


@pytest.mark.parametrize("name", runtimes.names())
def test_a_record_survives_json(name):
    record = runtimes.get(name)
    assert runtimes.Runtime.from_dict(json.loads(json.dumps(record.to_dict()))) == record


@pytest.mark.parametrize("change", [{"ratios": {"add": [1]}}, {"max_rank": "six"}, {"fallback": None}])
def test_a_damaged_delegate_is_refused(change):
    data = runtimes.get("litert_xnnpack").to_dict()
    with pytest.raises(DomainError):
        runtimes.Runtime.from_dict(data | {"delegate": data["delegate"] | change})


@pytest.mark.parametrize(
    ("ratio", "rule"), [(2**-17, "double"), (2**-16, "float32"), (255, "float32"), (256, "double")]
)
def test_the_delegate_declines_beyond_its_ratios_and_an_edit_reaches_its_fallback(ratio, rule):
    def rule_of(runtime):
        operands = QTensor([1], QParams(ratio)), QTensor([1], QParams(1))
        return ops.constants(ops.mul, *operands, QParams(1), runtime=runtime)["output"]["rule"]

    assert rule_of("litert_xnnpack") == rule
    assert rule_of(runtimes.get("litert_xnnpack").replace(rule="single")) == "single"
