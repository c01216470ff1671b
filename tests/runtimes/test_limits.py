"""Who runs a call, and what is refused."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import qarith
from qarith import QParams, QTensor, UnsupportedError, ops, runtimes
from qarith.runtimes import Runtime
from qarith.runtimes.catalogue import CATALOGUE
from qarith.runtimes.lookup import route, select
from scripts.update_runtime_table import PAGE, updated

SOURCE = Path(qarith.__file__).parent


def every_limit():
    for runtime in map(runtimes.get, runtimes.names()):
        yield from runtime.refuses + (runtime.delegate.declines if runtime.delegate else ())


def test_the_manual_has_the_current_tables():
    page = PAGE.read_text(encoding="utf-8")
    assert page == updated(page), "run scripts/update_runtime_table.py"


def test_every_trait_that_a_limit_asks_about_is_stated_somewhere():
    stating = "".join(path.read_text() for path in SOURCE.rglob("*.py") if "runtimes" not in path.parent.parts[-2:])
    traits = {trait for limit in every_limit() for trait in limit.when}
    assert {trait for trait in traits if not re.search(rf'"{trait}"|\b{trait}=', stating)} == set()


def test_limits_name_operators_that_exist():
    known = {operator for name in runtimes.names() for operator in runtimes.get(name).operators}
    assert {operator for limit in every_limit() for operator in limit.operators} <= {*known, "*"}


def test_a_runtime_has_no_operator_that_its_base_or_its_fallback_lacks():
    for name, entry in CATALOGUE.items():
        for other in filter(None, (entry.base, entry.fallback)):
            assert set(runtimes.get(name).operators) <= set(runtimes.get(other).operators), name


def test_what_was_not_measured_is_refused_though_the_base_has_it():
    assert select("tflm_cmsis_nn", "mean", "int8").record
    with pytest.raises(UnsupportedError, match=r"tflm_cmsis_nn_single .* MEAN on int8; .* would do: tflm, "):
        select("tflm_cmsis_nn_single", "mean", "int8")


@pytest.mark.parametrize(
    ("ratio", "rule"), [(2**-17, "double"), (2**-16, "float32"), (255, "float32"), (256, "double")]
)
def test_the_delegate_declines_beyond_its_ratios_and_an_edit_reaches_its_fallback(ratio, rule):
    def rule_of(runtime):
        operands = QTensor([1], QParams(ratio)), QTensor([1], QParams(1))
        return ops.constants(ops.mul, *operands, QParams(1), runtime=runtime)["output"]["rule"]

    assert rule_of("litert_xnnpack") == rule
    assert rule_of(runtimes.get("litert_xnnpack").replace(rule="single")) == "single"


def test_the_fallbacks_limits_hold_for_what_the_delegate_declines_or_does_not_take():
    delegated = route("litert_xnnpack", "fully_connected", "int8", wrong_bias_scale=True)
    assert delegated is runtimes.get("litert_xnnpack")
    for types, traits in (("int16", {}), ("int8", {"computed_weights": True})):
        with pytest.raises(UnsupportedError, match=r"^litert_xnnpack .*the bias's scale"):
            route("litert_xnnpack", "fully_connected", types, wrong_bias_scale=True, **traits)


def test_a_delegate_is_only_what_its_record_says():
    xnnpack = runtimes.get("litert_xnnpack")
    mine = replace(xnnpack, delegate=replace(xnnpack.delegate, declines=()), refuses=())
    assert route(mine, "fully_connected", "int8", computed_weights=True, input_rank=7) is mine
    assert select(xnnpack, "fully_connected", "int8", computed_weights=True).record.rule == "double_up"


def test_a_users_limit_refuses_only_where_all_of_its_conditions_hold():
    when = {"per_channel": False, "ratio": {"outside": [0, 1]}}
    limit = {"operators": ["add"], "types": ["int8"], "when": when, "reason": "my DSP has no left shift"}
    mine = Runtime.from_dict({"base": "tflm", "refuses": [limit]})
    for types, traits in (("int16", {"per_channel": False, "ratio": 2}), ("int8", {"ratio": 2})):
        assert select(mine, "add", types, **traits).runtime is mine
    assert select(mine, "add", "int8", per_channel=False, ratio=(0, 1)).runtime is mine
    with pytest.raises(UnsupportedError, match="ADD on int8: my DSP has no left shift; runtimes that would do: tflm"):
        select(mine, "add", "int8", per_channel=False, ratio=(1, 1.5))


def test_the_list_names_boards_flags_and_log_lines(cli):
    lines = {line.split()[0]: line for line in reversed(cli("runtimes")[1].splitlines()) if line.strip()}
    assert re.search("Cortex-M .* OPTIMIZED_KERNEL_DIR=cmsis_nn", lines["tflm_cmsis_nn"])
    assert re.search("Raspberry Pi 4.* XNNPACK delegate", lines["litert_xnnpack_arm64"])


def test_a_sheet_begins_with_the_differences_from_its_base(cli):
    differences, rest = cli("runtimes", "tflm_cmsis_nn")[1].split("Every operator")
    assert "keeps_state=False" in differences
    assert "max_rank" not in differences
    assert "Helium" in rest
