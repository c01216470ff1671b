"""Every number near the data is a value, an index, an address, a factor or a prefix. Anything else is refused."""

import json

import numpy as np
import pytest

from qarith import FormatError, dumps
from tests.dumps.samples import DATA, VALUES
from tests.tools import run

EXPECTED = json.loads((DATA / "expected.json").read_text())
# The others must be read.
REFUSED = {"col_annot.log", "col_interleaved.log", "float_ovf.log", "gdb_print.txt", "od_d1_star.txt", "torch_q.txt"}
REFUSED |= {"xxd_e_int32.txt"}
BY_SIZE = (3, 5, 1, 4, 0, 2)


def lines(form, order=range(6)):
    return "".join(form.format(i=i, n=i + 1, r=i // 3, c=i % 3, v=VALUES[i], u=VALUES[i] & 255) + "\n" for i in order)


@pytest.mark.parametrize("file", EXPECTED)
def test_files_of_ordinary_tools(file):
    case = EXPECTED[file]
    if file in REFUSED:
        assert case["may_refuse"]
        for shape in (case["shape"], None):
            with pytest.raises(FormatError, match=r"line \d"):
                dumps.read(DATA / file, case["dtype"], shape)
        return
    wanted = np.array(case["values"], case["dtype"])
    assert np.array_equal(dumps.read(DATA / file, case["dtype"], case["shape"]).ravel(), wanted)
    if file.startswith("decimal_comma"):
        with pytest.raises(FormatError, match="decimal commas"):
            dumps.read(DATA / file, case["dtype"])
    else:
        assert np.array_equal(dumps.read(DATA / file, case["dtype"]), wanted)


@pytest.mark.parametrize(
    ("file", "form"),
    [
        *(("a.txt", form) for form in ("out[{i}] = {v}", "{i}: {v}", "[{i}] {v}", "{i} {v}", "y({n}) = {v}")),
        *(("a.txt", form) for form in ("i={i} y={v}", "index {i} value {v}", "{v} (class {i})", "| {i} | {v} |")),
        *(("a.txt", form) for form in ("y[{r}][{c}] = {v}", "row {r} col {c}: {v}", "y[{i}] = 8'h{u:02x}")),
        ("a.txt", "y[{i}] = 0x{u:02x} ({v})"),
        ("a.txt", "y[{i}] = {u:08b}"),
        ("a.csv", "{i},{v}"),
        ("a.hex", "@{i:x} {u:02x}"),
        ("a.hex", "y[{i}] = {u:02x}"),
    ],
)
def test_indices_put_values_in_their_places(read, file, form):
    assert read(file, lines(form, BY_SIZE), "int8", 6).tolist() == VALUES
    with pytest.raises(FormatError):
        read(file, lines(form, BY_SIZE[:2] + BY_SIZE[3:]), "int8", 5)


@pytest.mark.parametrize("heading", ["row {}:", "channel {}", "--- block {} ---"])
def test_numbered_headings_keep_their_order(read, heading):
    def log(order):
        return "".join(f"{heading.format(number)}\n{number} 5 -6\n" for number in order).replace("\n0 ", "\n9 ")

    assert read("a.txt", log([0, 3, 0, 3]), "int8", 12).tolist() == [9, 5, -6, 3, 5, -6] * 2
    with pytest.raises(FormatError, match=r"line 3.*out of order"):
        read("a.txt", log([3, 0]), "int8", 6)


def test_a_number_in_brackets_is_the_same_value(read):
    assert read("a.txt", "y: -5 (251)\ny: 17 (17)\ny: 18 (12)\n", "int8", 3).tolist() == [-5, 17, 18]
    with pytest.raises(FormatError, match=r"line 1.*not the same value"):
        read("a.txt", "score 127 (2)\nscore 12 (0)\nscore -5 (1)\n", "int8", 3)


def test_each_invocation_is_sorted_on_its_own(read):
    log = lines("y[{i}] = {v}", BY_SIZE) + lines("y[{i}] = {i}", BY_SIZE[::-1])
    assert read("a.txt", log).tolist() == [*VALUES, *range(6)]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.csv", "row,col,value\n" + lines("{r},{c},{v}", BY_SIZE)),
        ("a.txt", "row 1: 127 0 42\nrow 0: -1 5 -128"),
        ("a.txt", "y[4:6] = 0, 42\ny[0:4] = -1, 5, -128, 127"),
        ("a.txt", "{3: 127, 5: 42, 1: 5, 4: 0, 0: -1, 2: -128}"),
        ("a.txt", " [1] -1 5 -128 127\n [5] 0 42"),
        ("a.txt", "    0  1    2\n0  -1  5 -128\n1 127  0   42"),
        ("a.txt", "2 3\n-1 5 -128\n127 0 42"),
        ("a.txt", "out: -1 (0xff), 5 (0x05), -128 (0x80), 127 (0x7f), 0 (0x00), 42 (0x2a)"),
        ("a.txt", "['0xff', '0x5', '0x80', '0x7f', '0x0', '0x2a']"),
        ("a.txt", "y =\n\n Columns 1 and 2:\n\n -1 5\n 127 0\n\n Column 3:\n\n -128\n 42"),
        ("a.log", "I (310) nn: ff 05 80\nI (311) nn: 7f 00 2a\nI (312) main: done"),
        ("a.log", "I (310) nn: 0x3ffb4280   ff 05 80 7f  00 2a     |.....*|\nI (320) main: heap: 1234"),
        ("a.log", "[ 12.345678] out: 00000000: ff 05 80 7f 00 2a        .....*"),
        ("a.txt", "J-Link>mem8 0x20000000, 6\n20000000 = FF 05 80 7F 00 2A"),
        ("a.txt", "> mdh 0x20000000 3\n0x20000000: 05ff 7f80 2a00"),
        ("a.log", "-1\n5\n-128\nI (312) wifi: connected\n127\nInvoke took 12 ms\n0\n42"),
        ("a.log", lines("INFO:root:{i}: {v}")),
        ("a.mem", lines("{u:08b}")),
        ("a.bin", lines("{u:08b}")),
        ("a.coe", "; y\nmemory_initialization_radix = 10;\nmemory_initialization_vector = -1 5 -128 127 0 42;"),
        (
            "a.mif",
            "DEPTH=6; % a\nb % WIDTH=8; DATA_RADIX=DEC; CONTENT BEGIN\n[1..3]: 5 -128; 3: 127; 5: 42; 0: -1; END;",
        ),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_more_forms(read, file, content):
    assert read(file, content, "int8", 6).tolist() == VALUES


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("5\n6\n77 <-- max", 3),
        ("77 <-- max\n5\n6", 1),
        ("out: 5\n6\n7", 1),
        ("5\n6\nconnecting... 7\n8", 3),
        ("5\n6\nwifi connected7\n8", 4),
        ("out: 5\nout: ovf\nout: 8", 2),
        ("out: 5\nout: 6\no?t: 7\nout: 8", 3),
        ("5\nlast message repeated 2 times\n7", 2),
        ("5 (x3)\n7", 1),
        ("[1 2 3] * 2", 1),
        ("x1e3\n1.5 2.5", 1),
        ("[1 2; 3 4]'", 1),
        ("y[:, 0] = 1 2\ny[:, 1] = 3 4", 1),
        ("0: 1 2\n2: 3 4\n6: 7 8", 3),
        ("class 3: 127\nclass 5: 33", 1),
        ("[(0, 5), (1, -3)]", 1),
        ("-5 0xfb\n17 0x11", 1),
        ("input\n1 2 3\noutput\n4 5 6", 4),
        ("[conv1] 1 2 3\n[conv2] 4 5 6", 2),
        ("t=100 8 -80\nt=107 47 5", 1),
        ("1,234 5,678", 1),
        ("fb:11:80:7f:21", 1),
        ("".join(f"{100 + 10 * i} {value}\n" for i, value in enumerate(VALUES)), 1),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_what_is_not_understood_is_refused_with_its_line(read, content, line):
    with pytest.raises(FormatError, match=f"line {line}:"):
        read("a.log", content, "int16")


def test_the_shape_shows_that_a_stray_line_held_no_value(read):
    assert read("a.log", "5\n6\n3 tests passed", "int8", 2).tolist() == [5, 6]


def test_a_label_may_state_the_radix(read):
    assert read("a.log", "output (hex): 10 25").tolist() == [16, 37]


def test_hex_bytes_of_wider_values(read):
    assert read("a.hex", "ff 05 80 7f", "int16", 2).tolist() == [0x05FF, 0x7F80]
    assert read("a.hex", "ff 05 80 7f", "int16", None, "xxd").tolist() == [0x05FF, 0x7F80]
    assert read("a.hex", "ff 05 80 7f", "int16", 4).tolist() == [255, 5, 128, 127]
    with pytest.raises(FormatError, match="a value or a byte"):
        read("a.hex", "ff 05 80 7f", "int16")


@pytest.mark.parametrize(
    "command",
    [
        "od",
        "od -b",
        "od -td1",
        "od -tu1",
        "od -Ax -tx1z",
        "od -Ad -td2",
        "od -tx4",
        "hexdump",
        "hexdump -C",
        "hexdump -d",
    ],
)
def test_the_real_od_and_hexdump(read, tmp_path, command):
    values = np.frombuffer(b"12 34  |ab" + b"\x80" * 70 + np.random.default_rng(0).bytes(37), np.int8)
    values.tofile(tmp_path / "y.bin")
    assert read("y.txt", run(*command.split(), "y.bin", cwd=tmp_path)).tolist() == values.tolist()


@pytest.mark.parametrize("format", ["ihex", "srec", "verilog"])
def test_the_real_objcopy(tmp_path, format):
    values = np.random.default_rng(0).integers(-128, 128, 70, np.int8)
    values.tofile(tmp_path / "y.bin")
    run("objcopy", "-I", "binary", "-O", format, "--change-addresses", "0x2000ffe0", "y.bin", "y.hex", cwd=tmp_path)
    assert dumps.read(tmp_path / "y.hex", "int8").tolist() == values.tolist()


def test_the_real_gdb(read, tmp_path):
    values = [5, -7, 127, 34, 92, 39, *[0] * 13, 1, 44, 9, 7, 0]
    rows = [[1, -2, *[0] * 10], *[[0] * 12] * 11]
    (tmp_path / "m.c").write_text(f"signed char y[] = {{{str(values)[1:-1]}}}; short m[12][12] = {{{{1, -2}}}};")
    run("gcc", "-g", "-c", "m.c", cwd=tmp_path)
    commands = ["p y", "p/d y", "p/x y", "p/c y", *(f"x/{form} y" for form in ("24xb", "24db", "24cb", "24tb", "6xw"))]
    (tmp_path / "script").write_text("\necho ---\n".join([*commands, "p m"]))
    *outputs, nested = run("gdb", "-batch", "-x", "script", "m.o", cwd=tmp_path).split(b"---")
    assert [read("y.txt", output, "int8", 24).tolist() for output in outputs] == [values] * len(commands)
    assert read("m.txt", nested, "int16", (12, 12)).tolist() == rows


def test_c_arrays_hold_what_gcc_gives_them(tmp_path):
    arrays = {
        "int8_t a[][3]": "{{1, 2}, {3}}",
        "int8_t b[][3]": "{1, 2, 3, 4}",
        "int16_t c[N]": "{[3] = 7, 8, [0] = 1}",
        "int16_t d[2][N]": "{[1] = {5, [2] = 6}}",
        "int16_t e[]": "{(int8_t)0x80, (int8_t)200, (uint8_t)-1, 2 * (int8_t)200, (int)-2.7}",
        "int32_t f[]": "{2 * Z, -7 / 2, -7 % 4, 1 << 3, -9 >> 1, ~5, 6 & 3 | 8, 010, -010, INT32_MIN, 2 * zp}",
        "uint8_t g[]": "{-1, 0xfeu}",
        "float h[]": "{1 / 2, 1.f / 3, 0x10, -.5f, 1e-3, 16777217.f - 1}",
    }
    source = "#include <stdint.h>\n#define Z 3 + 4\nenum { N = 6 };\nstatic const int zp = 3 + 4;\n"
    (tmp_path / "v.h").write_text(source + "".join(f"{head} = {body};\n" for head, body in arrays.items()))
    writes = "".join(f"fwrite({name}, sizeof {name}, 1, stdout);" for name in "abcdefgh")
    (tmp_path / "m.c").write_text(f'#include <stdio.h>\n#include "v.h"\nint main(void) {{ {writes} }}\n')
    run("gcc", "-w", "m.c", "-o", "m", cwd=tmp_path)
    ours = b"".join(array.tobytes() for array in dumps.read_all(tmp_path / "v.h").values())
    assert ours == run(tmp_path / "m", cwd=tmp_path)
