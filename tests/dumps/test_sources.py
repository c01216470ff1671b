"""One log or one folder as a source of many tensors, and logs of many pieces."""

import numpy as np
import pytest

from qarith import FormatError, dumps
from qarith.dumps import _logs, _text
from qarith.dumps.sources import open_dump
from tests.dumps.samples import DATA, VALUES

LOG = """I (301) main: heap: 281234
I (310) nn: op0_output: 1, 2, 3
I (311) nn: tensor 23: 4 5
I (312) nn: tensor 24: ff 80
I (313) nn: net/dense/MatMul;net/dense/BiasAdd: [6 7]
I (314) nn: StatefulPartitionedCall:0: 8 9
=== logits ===
10 11
[00:00:00.012,000] <inf> main: cell
                               fb 11 80 7f                |....
I (410) nn: op0_output: -1, -2, -3
"""


def test_a_log_names_its_tensors(tmp_path):
    (tmp_path / "uart.log").write_text(LOG)
    dump = open_dump(tmp_path / "uart.log")
    wanted = {
        "op0_output": [1, 2, 3, -1, -2, -3],
        "tensor 23": [4, 5],
        "tensor 24": [-1, -128],
        "net/dense/MatMul;net/dense/BiasAdd": [6, 7],
        "StatefulPartitionedCall:0": [8, 9],
        "logits": [10, 11],
        "cell": [-5, 17, -128, 127],
    }
    assert {name: dump.read("int8", name=name).tolist() for name in wanted} == wanted
    assert set(dump.names) - set(map(dump.find, wanted)) == set(dump.asides) == {"main: heap"}
    assert dump.find("output") is None


def test_a_cocotb_log():
    dump = open_dump(DATA / "cocotb.log")
    assert set(dump.names) - set(dump.asides) == {"y", "bits", "raw", "all"}
    for name in ("y", "bits", "raw", "all"):
        assert dump.read("int8", name=name).tolist() == VALUES


def test_a_folder_names_its_files(tmp_path):
    for file, value in (("cell_gate.input.hex", 1), ("y.npy", 2), ("y.csv", 2), ("z.npy", 3), ("z.h", 4)):
        dumps.write(tmp_path / file, np.int8([value]))
    assert open_dump(tmp_path).names == ("cell_gate.input", "y", "z")
    assert [dumps.read(tmp_path, "int8", name=name).item() for name in ("cell_gate.input", "y")] == [1, 2]
    with pytest.raises(FormatError, match=r"z\.h and .*z\.npy differ"):
        dumps.read(tmp_path, "int8", name="z")


@pytest.mark.parametrize(
    ("width", "form"),
    [(1, "{row}"), (1, "y[{i}] = {row}"), (5, "{row}"), (40, "I ({i}) nn: out: {row}"), (40, "step {i}: [{row}] ok")],
)
@pytest.mark.parametrize("separator", [" ", ", "])
def test_a_log_of_many_pieces(read, monkeypatch, width, form, separator):
    monkeypatch.setattr(_text, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(_logs, "_BULK_CHARACTERS", 500)
    rows = np.random.default_rng(0).integers(-128, 128, (2000 // width, width))
    lines = [form.format(i=i, row=separator.join(map(str, row))) for i, row in enumerate(rows)]
    seen = []
    log = "\r\n".join(lines).encode("utf-16")
    assert np.array_equal(read("a.log", log, progress=lambda *work: seen.append(work)), rows.ravel())
    assert len(seen) > 5
    assert seen == sorted(seen)
    assert seen[-1][0] == seen[-1][1]
    for spoilt in ("300", "1-2", "0.5", "-"):
        words = list(map(str, rows[30]))
        words[width * 3 // 4] = spoilt
        lines[30] = form.format(i=30, row=separator.join(words))
        if (width, spoilt) != (1, "-"):  # Alone in its line, a minus sign belongs to the number below.
            with pytest.raises(FormatError, match="line 31:"):
                read("a.log", "\n".join(lines))
