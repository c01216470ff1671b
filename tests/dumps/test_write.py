import csv
from functools import partial

import numpy as np
import pytest

from qarith import DomainError, dumps
from qarith.dumps import encoders, names
from tests.tools import peak_of, run

TYPES = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
NAMES = ["*/ x /*", "a\n#error\\", "??/", "int", "INT8_MAX", "tanh", "../../up", "=1+1", "", "1", "é", "a.b", "A:b"]


def extremes(dtype):
    if np.dtype(dtype).kind == "f":
        limits = np.finfo(dtype)
        return np.array([limits.min, limits.max, limits.smallest_subnormal, -0.0, 1 / 3, -np.inf], dtype)
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 10, 99], dtype)


@pytest.mark.parametrize("suffix", ["npy", "npz", "bin", "h", "hex", "memb", "coe", "mif", "csv", "txt"])
@pytest.mark.parametrize("dtype", TYPES)
def test_round_trip(tmp_path, suffix, dtype):
    array = extremes(dtype).reshape(2, 3).T
    dumps.write(tmp_path / f"y.{suffix}", array.astype(array.dtype.newbyteorder(">")))
    assert dumps.read(tmp_path / f"y.{suffix}", dtype, (3, 2)).tobytes() == array.tobytes()


def test_hex_words_have_no_sign_and_no_prefix():
    assert b"".join(encoders.hex_words(np.int8([-1, 5, -128]))) == b"ff\n05\n80\n"


@pytest.mark.parametrize("suffix", ["h", "csv", "hex", "memb", "coe", "mif"])
def test_a_large_array_is_written_within_its_own_bytes(suffix, tmp_path):
    array, path = np.random.default_rng(0).integers(-(2**15), 2**15, 2**18 + 1, np.int16), tmp_path / f"y.{suffix}"
    dumps.write(path, array)
    np.testing.assert_array_equal(dumps.read(path, "int16"), array)
    peaks = [peak_of(partial(dumps.write, path, array[:size]))[1] for size in (2**17, None)]
    assert peaks[1] - peaks[0] < array.nbytes


def test_packed_words_do_not_break_where_a_run_ends(tmp_path):
    array = np.random.default_rng(0).integers(-16, 16, 100_001, np.int8)
    dumps.write(tmp_path / "y.hex", array, bits=5, per_word=7)
    np.testing.assert_array_equal(dumps.read(tmp_path / "y.hex", "int8"), array)


def test_headers_of_other_values_have_other_guards():
    one, other = (b"".join(encoders.c_header({"y": np.int8([value])})) for value in (1, 2))
    assert one.splitlines()[0].startswith(b"#ifndef ")
    assert one.splitlines()[0] != other.splitlines()[0]


def test_gcc_reads_the_same_bits(tmp_path):
    arrays = {f"{dtype}_values": extremes(dtype) for dtype in TYPES if dtype != "float16"}
    awkward = {name: np.int8([1]) for name in NAMES}
    header = encoders.c_header(arrays | awkward, {"shift": -7, "scale": 0.1, "a.b": 1, "null": 0}, "".join(NAMES))
    (tmp_path / "v.h").write_bytes(b"".join(header))
    writes = "".join(f"fwrite({name}, sizeof {name}, 1, stdout);" for name in arrays)
    main = f"int main(void) {{ {writes} return 1-SHIFT != 8 || SCALE != 0.1; }}\n"
    (tmp_path / "m.c").write_text(f'#include <stdio.h>\n#include "v.h"\n#include "v.h"\n{main}')
    run("gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "m.c", "-o", "m", cwd=tmp_path)
    assert run(tmp_path / "m", cwd=tmp_path) == b"".join(array.tobytes() for array in arrays.values())
    loaded = dumps.read_all(tmp_path / "v.h")
    assert [array.tobytes() for array in loaded.values()] == [array.tobytes() for array in (arrays | awkward).values()]


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_icarus_reads_our_words_and_we_read_its(tmp_path, bits):
    array = extremes(f"int{bits}")
    (tmp_path / "in.hex").write_bytes(b"".join(encoders.hex_words(array, "".join(NAMES))))
    (tmp_path / "t.v").write_text(
        f'module t; reg signed [{bits - 1}:0] m [0:5]; integer i; initial begin $readmemh("in.hex", m);'
        'for (i = 0; i < 6; i = i + 1) $display("y[%d] = %d", i, m[i]); $writememh("out.hex", m); end endmodule'
    )
    run("iverilog", "-o", "t", "t.v", cwd=tmp_path)
    (tmp_path / "out.log").write_bytes(printed := run("vvp", "t", cwd=tmp_path))
    assert [int(line.split()[-1]) for line in printed.splitlines()] == array.tolist()
    for file in ("out.hex", "out.log"):
        assert dumps.read(tmp_path / file, array.dtype).tolist() == array.tolist()


@pytest.mark.parametrize("compiler", [["gcc", "-std=c99"], ["g++", "-x", "c++"]], ids=["C", "C++"])
def test_a_nan_brings_in_no_names(tmp_path, compiler):
    arrays = {"exp2": np.float32([np.nan, np.inf]), "free": np.float64([-np.inf]), "op0_shift": np.int8([3])}
    (tmp_path / "v.h").write_bytes(b"".join(encoders.c_header(arrays, {"op0_shift": 4}, notes={"op0_shift": "a */ b"})))
    check = "exp2[0] == exp2[0] || exp2[1] < 1e38 || free[0] > -1e308 || op0_shift[0] + OP0_SHIFT != 7"
    (tmp_path / "m.c").write_text(f'#include "v.h"\nint main(void) {{ return {check}; }}\n')
    run(*compiler, "-Wall", "-pedantic", "-Werror", "m.c", "-o", "m", cwd=tmp_path)
    run(tmp_path / "m", cwd=tmp_path)
    assert np.array_equal(dumps.read_all(tmp_path / "v.h")["exp2"], arrays["exp2"], equal_nan=True)


def test_an_npz_keeps_every_array_and_constant(tmp_path):
    arrays = {name: np.int16([index]) for index, name in enumerate(NAMES)}
    (tmp_path / "v.npz").write_bytes(encoders.npz(arrays, {"shift": -7}))
    with np.load(tmp_path / "v.npz") as loaded:
        assert [loaded[key].item() for key in loaded] == [*range(len(NAMES)), -7]
        assert list(dumps.read_all(tmp_path / "v.npz")) == list(loaded)
    assert dumps.read(tmp_path / "v.npz", "int16", name="../../up").tolist() == [NAMES.index("../../up")]


@pytest.mark.parametrize("name", [*NAMES, '@a",1', "..", "x" * 999])
def test_a_name_stays_in_its_cell_and_its_folder(tmp_path, name):
    path = tmp_path / f"{names.file_name(name)}.csv"
    assert path.resolve().parent == tmp_path.resolve()
    path.write_bytes(b"".join(encoders.csv(np.int8([-1, 2]), name or "y")))
    (heading,), *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    assert heading[0] not in "=+-@"
    assert rows == [["-1"], ["2"]]
    assert dumps.read(path, "int8").tolist() == [-1, 2]


@pytest.mark.parametrize(("file", "array"), [("y.h", np.int8([])), ("y.csv", ["a"]), ("y.doc", [1]), ("y.xxd", [1])])
def test_a_refused_write_keeps_the_earlier_file(tmp_path, file, array):
    (tmp_path / file).write_text("earlier")
    with pytest.raises(DomainError):
        dumps.write(tmp_path / file, array)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
