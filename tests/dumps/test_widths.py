"""Words of any width, and packed ones."""

import numpy as np
import pytest

from qarith import DomainError, FormatError, dumps
from qarith.dumps import encoders
from tests.tools import run


def rails(bits, dtype):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if dtype.startswith("i") else (0, 2**bits - 1)
    return np.array([low, high, 0, 1, low + 1, high - 1, low // 3], dtype)


@pytest.mark.parametrize("suffix", ["hex", "memb", "coe", "mif"])
@pytest.mark.parametrize(
    ("dtype", "bits", "per_word"),
    [("int8", 4, 2), ("int8", 8, 4), ("uint8", 3, 1), ("int32", 18, 1), ("int32", 18, 5), ("int64", 48, 3)],
)
def test_round_trip(tmp_path, suffix, dtype, bits, per_word):
    path, values = tmp_path / f"y.{suffix}", rails(bits, dtype)
    dumps.write(path, values, bits=bits, per_word=per_word)
    assert dumps.read(path, dtype).tolist() == values.tolist()
    path.write_text(path.read_text().partition("\n")[2])  # As another tool writes it, without the comment.
    for shape in (7, (-1, 7)):
        assert dumps.read(path, dtype, shape, bits=bits, per_word=per_word).ravel().tolist() == values.tolist()


@pytest.mark.parametrize("task", ["h", "b"])
def test_icarus_unpacks_our_words_and_we_read_its(tmp_path, task):
    values = rails(18, "int32")
    dumps.write(tmp_path / "in.txt", values, "hex" if task == "h" else "memb", bits=18, per_word=3)
    (tmp_path / "t.v").write_text(
        "module t; reg [53:0] m [0:2]; reg signed [17:0] y [0:6]; integer i; initial begin"
        f' $readmem{task}("in.txt", m); for (i = 0; i < 7; i = i + 1) begin y[i] = m[i / 3] >> 18 * (i % 3);'
        f' $display("y[%0d] = %d, u[%0d] = %{task}", i, y[i], i, y[i]); end'
        f' $writemem{task}("out.mem", y); end endmodule'
    )
    run("iverilog", "-o", "t", "t.v", cwd=tmp_path)
    (tmp_path / "out.log").write_bytes(run("vvp", "t", cwd=tmp_path))
    for file, name in (("out.log", "y"), ("out.log", "u"), ("out.mem", None), ("in.txt", None)):
        bits = None if file == "in.txt" else 18
        assert dumps.read(tmp_path / file, "int32", name=name, bits=bits).tolist() == values.tolist()


def test_a_narrow_word_that_may_be_negative_needs_its_width(read):
    assert read("a.hex", "3fffb\n00011\n", "int32", bits=18).tolist() == [-5, 17]
    assert read("a.hex", "fffffffb\n11\n", "int32", bits=18).tolist() == [-5, 17]
    with pytest.warns(UserWarning, match="beyond 18 bits"):
        assert read("a.txt", "262139 17", "int32", bits=18).tolist() == [-5, 17]
    with pytest.raises(FormatError, match="state bits"):
        read("a.hex", "3fffb\n00011\n", "int32")
    with pytest.raises(FormatError, match="line 2: 0x40000 does not fit 18 bits"):
        read("a.hex", "00011\n40000\n", "int32", bits=18)


def test_padding_must_be_zero(read):
    assert read("a.hex", "0080ff05", "int8", 3, per_word=4).tolist() == [5, -1, -128]
    with pytest.raises(FormatError, match="too long"):
        read("a.hex", "0180ff05", "int8", 3, per_word=4)


def test_a_lost_word_of_our_own_file_is_noticed(read):
    with pytest.raises(FormatError, match="holds 3 values, but has 2"):
        read("a.hex", b"".join(encoders.hex_words(np.int8([1, 2, 3]), bits=6))[:-3])


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ("y.hex", {"bits": 7}, "64 does not fit 7 bits"),
        ("y.hex", {"bits": 9}, "bits"),
        ("y.csv", {"bits": 8}, "go with"),
    ],
)
def test_a_width_that_cannot_be_written(tmp_path, file, options, cause):
    with pytest.raises(DomainError, match=cause):
        dumps.write(tmp_path / file, np.int8([-64, 64]), **options)
    assert not list(tmp_path.iterdir())
