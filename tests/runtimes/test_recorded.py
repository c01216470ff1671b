"""The built-in records against outputs of the real runtimes."""

import pytest

from qarith.runtimes.builtin import BUILTIN
from tests.runtimes import flips, recorded

# The fields that no recorded output can hold, and why.
_GARBAGE = "qarith refuses there because the runtime gives garbage, or its cores differ: see test_arm.py"
_NO_VARIANTS = "the only runtimes with a 16x8 LSTM have no peephole, projection or layer norm"
_NO_VECTORS = "no runtime has a vector body there"
_NO_INDICES = "CONCATENATION has no index tensor"
UNRECORDED = {
    **dict.fromkeys(
        ("WideRescaling.narrow_terms", "WideRescaling.narrow_last_pixel", "WideLstm.narrow_terms"), _GARBAGE
    ),
    **dict.fromkeys(("Weighted.lowest_code_fault", "BasicLstm.lowest_code_fault"), _GARBAGE),
    **dict.fromkeys((f"WideLstm.peephole_{name}" for name in ("vector_rule", "lanes", "width")), _NO_VARIANTS),
    **dict.fromkeys(("WideLstm.projection_vector_rule", "WideLstm.projection_lanes"), _NO_VARIANTS),
    **dict.fromkeys(("WideLstm.negates_hidden_zero_point", "WideLstm.exact_norm_products"), _NO_VARIANTS),
    **dict.fromkeys(("Joining.int64_indices", "Joining.negative_axes"), _NO_INDICES),
    **dict.fromkeys(("Matmul.pairs_in_16_bits", "Multiplication.lanes", "Division.counts_modulo_32"), _GARBAGE),
    **dict.fromkeys(("Matmul.vector_rule", "Matmul.lanes"), _NO_VECTORS),
    "LayerNorm.flushes_tiny_scale": "at such a scale, the recorded results are below half a step either way",
    "LinearSampling.positions": "it is for float32, which is compared within a bound",
    "LinearSampling.fuses_multiply_add": "it is for float32, which is compared within a bound",
    "Slicing.negative_axes": "only TRANSPOSE reads it",
    "Weighted.asserts_shapes": "it gives a hazard, and changes no result",
}


@pytest.mark.parametrize("name", BUILTIN)
def test_every_recorded_output_and_refusal_is_predicted(name):
    cases = [case for case in recorded.cases() if name in case.outputs]
    assert len(cases) > 50
    assert {case.name: found for case in cases if (found := case.departure(name))} == {}


@pytest.mark.parametrize("name", ["litert_opt_arm64", "tflm_cmsis_nn"])
def test_the_kernels_give_what_was_recorded_where_no_live_test_reaches(name):
    cases = [case for case in recorded.cases() if name in case.outputs and "lstm" not in case.operators]
    assert {case.name: found for case in cases if (found := case.departure(name, backend="cpu"))} == {}


def test_each_field_changes_a_recorded_result():
    holders = flips.holders()
    assert set(UNRECORDED) <= set(holders)
    tested = (key for key in holders if key not in UNRECORDED)
    unnoticed = [key for key in tested if not flips.witness(key, holders[key], recorded.cases())]
    assert unnoticed == [], "add a model to scripts/aimed_models.py, and run scripts/record_outputs.py"
