"""Saved records: those of the first release, snapshots, and a base with overrides."""

import json
import lzma
import pickle
import re
from zlib import crc32

import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops, runtimes, tflite
from qarith.runtimes import Runtime
from tests.runtimes import recorded

RELEASED = json.loads(lzma.decompress((recorded.DATA / "first_release_records.json.xz").read_bytes()))
EDITED = [name for name in RELEASED if name not in runtimes.names()]
X = QTensor([[1, 2]], QParams(0.5))


def holds(ours, released):
    if isinstance(released, dict):
        return all(key in ours and holds(ours[key], value) for key, value in released.items())
    return ours == released


@pytest.mark.parametrize("name", [name for name in RELEASED if name not in EDITED])
def test_a_released_snapshot_is_the_built_in_runtime_and_keeps_every_key_and_value(name):
    assert Runtime.from_dict(RELEASED[name]["record"]) == runtimes.get(name)
    assert holds(runtimes.get(name).to_dict(), RELEASED[name]["record"])


@pytest.mark.parametrize("name", EDITED)
def test_an_edited_snapshot_gives_what_it_gave_in_the_release(name):
    runtime, wanted = Runtime.from_dict(RELEASED[name]["record"]), RELEASED[name]["outputs"]

    def digest(case):
        try:
            interpreter = tflite.Interpreter(case.model, runtime, "reference")
            return crc32(interpreter.run(*(x[0, ...] for x in case.inputs))[0].tobytes())
        except UnsupportedError:
            return None

    assert {case.name: digest(case) for case in recorded.cases() if case.name in wanted} == wanted


def test_an_edited_snapshot_refuses_a_later_operator_until_it_names_a_base():
    saved = RELEASED["tflm, rounding once"]["record"]
    with pytest.raises(UnsupportedError, match=r'my DSP .* MEAN .*"base"'):
        ops.mean(X, [1], X.qparams, runtime=Runtime.from_dict(saved))
    extended = Runtime.from_dict(saved | {"base": "tflm"})
    assert (extended.name, extended.operators["mean"]) == ("my DSP", runtimes.get("tflm").operators["mean"])
    assert extended.operators["add"]["int8"].rule == "single"


@pytest.mark.parametrize("name", runtimes.names())
def test_a_record_survives_json_and_pickling(name):
    record = runtimes.get(name)
    assert Runtime.from_dict(json.loads(json.dumps(record.to_dict()))) == record == pickle.loads(pickle.dumps(record))


def test_a_base_takes_the_arguments_of_replace():
    changes = {"name": "mine", "rule": "single", "lstm": {"keeps_state": False}, "accumulator_bits": 24}
    assert Runtime.from_dict({"base": "litert_xnnpack", **changes}) == runtimes.get("litert_xnnpack").replace(**changes)
    assert Runtime.from_dict({"base": "tflm"}) == runtimes.get("tflm")


def test_an_override_of_one_type_reaches_the_fallback_and_loses_the_built_in_name():
    mine = Runtime.from_dict({"base": "litert_xnnpack", "operators": {"mul": {"int8": {"rule": "single"}}}})
    assert mine.name == "litert_xnnpack (edited)"
    for runtime, untouched in ((mine, "float32"), (mine.delegate.fallback, "double")):
        assert [runtime.operators["mul"][types].rule for types in ("int8", "uint8")] == ["single", untouched]


@pytest.mark.parametrize("with_base", [False, True])
@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"kind": "Pooling"}, "operators.conv_2d.int8.kind must be Weighted, not 'Pooling'"),
        ({"kind": "Rescaling"}, "operators.conv_2d.int8.kind"),
        ({"kind": "os"}, "operators.conv_2d.int8.kind"),
        ({"kind": "Weighted", "rule": "dubble"}, "operators.conv_2d.int8.rule must be one of"),
        ({"kind": "Weighted", "lanes": 0}, "operators.conv_2d.int8.lanes"),
        ({"kind": "Weighted", "rounding": "up"}, "a field of operators.conv_2d.int8"),
    ],
)
def test_a_wrong_record_is_refused_on_loading_with_its_place(record, named, with_base):
    data = {"base": "tflm", "operators": {"conv_2d": {}}} if with_base else runtimes.get("tflm").to_dict()
    data["operators"]["conv_2d"]["int8"] = record
    with pytest.raises(DomainError, match=re.escape(named)):
        Runtime.from_dict(data)


_LIMIT = {"operators": ["add"], "types": ["*"], "when": {"rank": 3}, "reason": "mine"}


@pytest.mark.parametrize(
    "data",
    [
        None,
        [],
        "base",
        {},
        {"base": "cmsis"},
        {"base": ["tflm"]},
        {"base": "tflm", "rules": "single"},
        {"base": "tflm", "operators": {"conv": {}}},
        {"base": "tflm", "operators": {"add": {"int9": {"rule": "single"}}}},
        {"base": "tflm", "delegate": {"max_rank": 3}},
        {"base": "tflm", "refuses": _LIMIT},
        *({"base": "tflm", "refuses": [_LIMIT | bad]} for bad in ({"types": "*"}, {"when": {}}, {"reason": None})),
        *({"base": "tflm", "refuses": [_LIMIT | {"when": {"rank": bad}}]} for bad in ([1, 2], {"outside": [1, "x"]})),
        *({"base": "litert_xnnpack", "delegate": bad} for bad in ({"ratios": {"add": [1]}}, {"max_rank": "six"})),
        *({"base": "litert_xnnpack", "delegate": bad} for bad in ({"fallback": None}, {"takes": {"add": "int8"}})),
    ],
)
def test_damaged_data_is_refused(data):
    with pytest.raises(DomainError):
        Runtime.from_dict(data)


@pytest.mark.parametrize("change", [{"ratios": {"add": [1]}}, {"max_rank": "six"}, {"fallback": None}])
def test_a_damaged_delegate_is_refused(change):
    data = runtimes.get("litert_xnnpack").to_dict()
    with pytest.raises(DomainError):
        Runtime.from_dict(data | {"delegate": data["delegate"] | change})
