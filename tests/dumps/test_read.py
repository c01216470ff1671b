import io
import zipfile

import numpy as np
import pytest

from qarith import DomainError, FormatError
from tests.dumps.samples import SAMPLES, VALUES
from tests.tools import run


def saved(save, *args, **arrays):
    stream = io.BytesIO()
    save(stream, *args, **arrays)
    return stream.getvalue()


@pytest.mark.parametrize("file", SAMPLES)
def test_every_form_gives_the_same_values(read, file):
    values = read(file, SAMPLES[file])
    assert (values.tolist(), values.dtype, values.flags.writeable) == (VALUES, np.int8, True)
    assert read(file, SAMPLES[file].encode("utf-16"), "int8", 6).tolist() == VALUES


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.txt", "", "no numbers"),
        ("a.txt", "[1 2 3 ... 7 8 9]", r"line 1: \.\.\. marks values that were left out"),
        ("a.txt", "1, 2, 3...", "left out"),
        ("a.txt", "y\n[1, 2,\n3, 4", "line 3: the list is cut short"),
        ("a.txt", "2\n[3, 4]", "line 1: '2' is ambiguous"),
        ("a.txt", "3, 4]", "start of the list is missing"),
        ("a.txt", "\n0.5 0.25", "line 2: 0.5 is not an integer: dequantized"),
        ("a.txt", "in: 1 2\nout: 3 4", r"ambiguous.*'in' \(line 1\), 'out' \(line 2\)"),
        ("a.txt", "conv1: 1 2\nconv2: 3 4", "ambiguous"),
        ("a.txt", "got=1 want=2\ngot=3 want=4", "ambiguous"),
        ("a.txt", "y[0] = 1\ny[2] = 3", r"line 2: index \[2\].*\[1\] was due"),
        ("a.txt", "y[0] = 1\ny[1] = x", "line 2: 'x' is unknown"),
        ("a.txt", "0: 5\n1: 6\n3: 7", r"line 3: index \[3\]"),
        ("a.txt", "1 - 2", "is not a number"),
        ("a.txt", "y: 4 5 ... (10 more)", "left out"),
        ("a.csv", "1 234;5", "'1 234' is not a number"),
        ("a.csv", "index,y\n0,\n1,", "no numbers"),
        ("a.txt", "5\n6k\n7", "line 2: '6k' is not a number"),
        ("a.txt", "1 2 ? 4", "is not a number"),
        ("a.txt", "1 ? 3 4", "is not a number"),
        ("a.txt", "1, 2,, 4", "missing"),
        ("a.txt", "out: 1, 2, -1\n28, 5", "line 1: .*broken inside a number"),
        ("a.txt", "05\n80\n", "05 is ambiguous, decimal or hex"),
        ("a.txt", "10\n25\n7\n9\n100\ndead\n", 'line 6: dead .*format "hex"'),
        ("a.txt", "0 7\n1 9\n2 4", "ambiguous, an index or values"),
        ("a.txt", "1 300", "300 does not fit int8"),
        ("a.txt", "-1 200", "other values are negative"),
        ("a.txt", "9" * 5000, "too many digits"),
        ("a.dat", bytes(range(128, 256)), 'format "raw"'),
        ("a.csv", "0,7\n1,9\n2,4", "ambiguous, an index or values"),
        ("a.csv", "0,1,2\n9,9,9", "ambiguous, a header or values"),
        ("a.csv", "index,y\n0,7\n2,9", "line 3: the index column does not count on"),
        ("a.csv", "1,,3\n4,5,6", "line 1: a cell is empty"),
        ("a.csv", "7,2\n4,5,6", "line 1: a cell is empty"),
        ("a.csv", "#N/A\n5\n", "line 1: '#N/A' is not a number"),
        ("a.csv", "?7\n5\n", "line 1: '.7' is not a number"),
        ("a.csv", "value\n\ufffd-7\n5\n", "line 2: '.-7' is not a number"),
        ("a.txt", "5\n\xff6\n7", "line 2: '.6' is not a number"),
        ("a.csv", "ff\n15\n", 'format "hex"'),
        ("a.csv", "1,234;5", "thousands"),
        ("a.csv", "1.000;5", "thousands"),
        ("a.csv", "1.07E+09", "lost its last digits"),
        ("a.hex", "01\n1x\n", r"line 2: '1x' has unknown \(x or z\)"),
        ("a.hex", "-1", "two's complement"),
        ("a.hex", "01\n@5 02", "line 2: address @5.*@1 was due"),
        ("a.hex", "0102", "0x0102 does not fit int8"),
        ("a.hex", ":10010000214601360121470136007EFE09D2190140", "lacks the last record of Intel HEX"),
        ("a.hex", ":0100000005FB\n:00000001FF", "not sound Intel HEX.*crc"),
        ("a.hex", ":0100000005FA\n:0100020005F8\n:00000001FF", "gap in its addresses, before 0x2"),
        ("a.coe", "radix=16;\ncoefdata=01, 02;\n03;", "line 3: .*outside the vector"),
        ("a.mif", "WIDTH=8; DEPTH=1; CONTENT BEGIN\n1 : 05;\nEND;", "line 2: .*within the DEPTH"),
        ("a.mif", "WIDTH=8; DEPTH=2; CONTENT BEGIN\n0 : 05;\n1 : 0", "line 3: .*neither an entry nor END"),
        ("a.h", "int x[] = {-1u / 2};", "settles exactly"),
        ("a.h", "int x[] = {2147483647 + 1};", "settles exactly"),
        ("a.h", "int x[] = {(char)200};", "settles exactly"),
        ("a.h", "int8_t x[N] = {1, 2};", "C fills x up to a size"),
        ("a.xxd", "00000000: 0102  ..\n00000010: 0304  ..", "line 2: offset 10"),
        ("a.xxd", "00000000: 0000  ..\n*\n", "left out"),
        ("a.xxd", "00000000: 04030201  ....", "without -e"),
        ("a.h", "#define N 2\nint8_t x[N] = {1, 2, 3};", "line 2: x is declared with 2"),
        ("a.h", "unsigned char x[] = {0x01};\nunsigned int x_len = 2;", "declared with 2"),
        ("a.h", "int8_t x[][N] = {{1}, {2, 3}};", "rows of x differ"),
        ("a.h", "int8_t x[] = {1,\n K2};", "line 2: 'K2' is not a number"),
        ("a.h", "int8_t x[] = {1,\n#if A\n2,\n#endif\n};", "line 2"),
        ("a.h", "#define A A A A\nint8_t x[] = {A};", "'A' is not a number"),
        ("a.h", "int8_t x[] = {1, 2", "never closed"),
        ("a.h", "int8_t x[] = {1}; int8_t y[] = {2};", "name one of 'x', 'y'"),
        ("a.npy", saved(np.save, np.uint8([200])), "uint8 values, and 200 does not fit int8"),
        ("a.npy", saved(np.save, np.float32([0.5])), "dequantized"),
        ("a.npy", saved(np.save, np.array([{}])), "pickle"),
        ("a.npy", saved(np.save, np.int8([1, 2]))[:-1], "cut short"),
        ("a.npz", b"PK\x03\x04", "not a sound npz"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_dump_gets_its_cause(read, file, content, message):
    with pytest.raises(FormatError, match=f"{file}: .*{message}"):
        read(file, content)


@pytest.mark.parametrize("stamp", ["", "I (1234) nn2: ", "12:34:56.789 -> ", "[00:00:01.234,567] <inf> app: "])
@pytest.mark.parametrize("dtype", ["int8", "int32", "float32"])
def test_whatever_numpy_and_python_print(read, stamp, dtype):
    rng = np.random.default_rng(0)
    for shape in [(1,), (2,), (70,), (5, 1), (1, 1, 9), (3, 2, 31)]:
        array = (rng.integers(-512, 512, shape) / 4).astype(dtype)
        for printed in (str(array), repr(array), str(array.tolist()), " ".join(map(str, array.flat))):
            log = "".join(f"{stamp}{line}\r\n" for line in printed.splitlines())
            assert read("y.log", log, dtype).tolist() == array.ravel().tolist(), log


def test_hex_is_twos_complement_at_the_width_of_the_type(read):
    assert read("a.hex", "ff 05 80", "int16").tolist() == [255, 5, 128]
    assert read("a.hex", "ff 05 80", "uint8").tolist() == [255, 5, 128]
    assert read("a.hex", "ffff 8000", "int16").tolist() == [-1, -32768]
    assert read("a.h", "int8_t x[] = {0xff};", "int16").tolist() == [-1]
    assert read("a.hex", "bfc00000", "float32").tolist() == [-1.5]


def test_unsigned_bit_patterns_are_read_with_a_warning_or_as_written(read):
    with pytest.warns(UserWarning, match="line 1: 255 .* unsigned bit patterns"):
        assert read("a.csv", "255,5,128").tolist() == [-1, 5, -128]
    assert read("a.csv", "255,-5,300", as_written=True).tolist() == [255, -5, 300]
    assert read("a.npy", saved(np.save, np.uint8([200])), as_written=True).tolist() == [200]
    assert read("a.bin", b"\xff\x05", as_written=True).tolist() == [-1, 5]


def test_floats(read):
    assert read("a.csv", "0,5;-1,25\n3;1,5E-1", "float64").tolist() == [0.5, -1.25, 3, 0.15]
    assert read("a.h", "float x[] = {1.f, -.5F, 0x1.8p1f, 2e-1};", "float32").tolist() == [1, -0.5, 3, np.float32(0.2)]
    assert read("a.txt", "tensor([1., -2.5e-01, inf], grad_fn=<Add0>)", "float32").tolist() == [1, -0.25, np.inf]
    assert read("a.txt", "[[0.5]\n [1.5]\n [2.5]]", "float32").tolist() == [0.5, 1.5, 2.5]
    with pytest.raises(FormatError, match="decimal commas"):
        read("a.csv", "3,5\n-1,25", "float32")
    with pytest.raises(FormatError, match="does not fit float32"):
        read("a.csv", "1e39", "float32")


def test_shapes(read):
    assert read("a.txt", "1 2 3 4 5 6", "int8", (-1, 1, 3)).shape == (2, 1, 3)
    assert read("a.txt", "7", "int8", ()).shape == ()
    for shape, message in [(7, "too short: it holds 6"), ((2, 2), "too long"), ((-1, 4), "a multiple of 4")]:
        with pytest.raises(FormatError, match=message):
            read("a.txt", "1 2 3 4 5 6", "int8", shape)
    stored = saved(np.save, np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    assert read("a.bin", stored, "int8", (1, 6)).tolist() == [[0, 1, 2, 3, 4, 5]]
    with pytest.raises(FormatError, match=r"shape \[2, 3\], not \[3, 2\]"):
        read("a.npy", stored, "int8", (3, 2))


def test_the_shape_settles_an_index_column(read):
    assert read("a.csv", "0,7\n1,9\n2,4", "int8", 3).tolist() == [7, 9, 4]
    assert read("a.csv", "0,7\n1,9\n2,4", "int8", 6).tolist() == [0, 7, 1, 9, 2, 4]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.txt", "1 2"),
        ("a.txt", "[[1 2 ... 8]\n [9 9 ... 9]]"),
        ("a.txt", "[1, 2, 3"),
        ("a.csv", "1,2,...,8"),
        ("a.h", "int16_t x[6] = {1, 2, 3"),
        ("a.txt", "$1 = {1, 2...}"),
        ("a.bin", b"\1\0\2\0\3"),
    ],
)
def test_a_prefix_only_on_request(read, file, content):
    assert read(file, content, "int16", (2, 3), prefix=True).tolist() == [1, 2]
    with pytest.raises(FormatError):
        read(file, content, "int16", (2, 3))


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.npz", saved(np.savez, x=[1, 2], y=[3, 4])),
        ("a.h", "int x[] = {UNKNOWN};\nint y[] = {3, 4};"),
        ("a.csv", "x,y\n1,3\n2,4"),
        ("a.log", "I (1) nn: x: 1 2\nI (2) nn: y: 3 4"),
        ("a.log", "x=1 y=3\nx=2 y=4"),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_a_name_picks_one_of_several(read, file, content):
    assert read(file, content, name="y").tolist() == [3, 4]
    with pytest.raises(FormatError, match="called 'z', only"):
        read(file, content, name="z")


def test_raw_bytes_follow_the_byte_order_of_the_type(read):
    assert read("a.raw", b"\xfe\xff", "int16").tolist() == [-2]
    assert read("a.dump", b"\xfe\xff", ">i2", format="raw").tolist() == [-257]


@pytest.mark.parametrize("options", ["", "-g1", "-u -c8", "-g4", "-i", "-e", "-a", "-b", "-p"])
def test_the_real_xxd(read, tmp_path, options):
    values = np.frombuffer(b"12 34 ab  cd ef 56" + bytes(64) + np.random.default_rng(0).bytes(200), "<i2")
    values.tofile(tmp_path / "y.bin")
    printed = run("xxd", *options.split(), "y.bin", cwd=tmp_path)
    assert read("y.txt", printed, "int16").tolist() == values.tolist()


@pytest.mark.parametrize(("shape", "message"), [((2**40,), "over the limit"), ((2**28,), "cut short")])
def test_a_small_file_cannot_declare_a_huge_array(read, shape, message):
    header = saved(np.lib.format.write_array_header_1_0, {"descr": "<i8", "fortran_order": False, "shape": shape})
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("x.npy", header)
    for file, content in (("a.npy", header), ("a.npz", stream.getvalue())):
        with pytest.raises(FormatError, match=message):
            read(file, content)


@pytest.mark.parametrize("options", [{"dtype": "U3"}, {"shape": (2, -1)}, {"shape": [1.5]}, {"format": "xls"}])
def test_bad_arguments(read, options):
    with pytest.raises(DomainError, match=next(iter(options))):
        read("a.txt", "1 2", **options)


@pytest.mark.parametrize("command", ["xxd", "xxd -c 8", "od -Ax -tx1z"])
@pytest.mark.parametrize("shown", [b"a/*b", b"a >b", b"1 |2", b'{"a>', b"{'a|"])
def test_the_text_beside_the_bytes_may_show_anything(read, tmp_path, command, shown):
    data = bytes(range(160)) + shown + b"\x80" * 15 + shown
    (tmp_path / "y.bin").write_bytes(data)
    assert read("a.txt", run(*command.split(), "y.bin", cwd=tmp_path), "uint8").tobytes() == data


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.hex", "/* address 0x20000000: weights\n 11\n 12\n*/\n01\n02\n03\n04\n"),
        ("a.txt", "/* built 2024: 12 layers\n9 9 9 9\n*/\n1 2 3 4\n"),
        ("a.txt", "00000000: 01 02 03 04  /* was\n9 9 9 9\n*/\n"),
        ("a.txt", '0x20001000: {"y": [1, 2, 3, 4]}'),
    ],
)
def test_markup_beside_an_address_is_still_markup(read, file, text):
    assert read(file, text).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["d1z", "u1z"])
def test_decimal_bytes_of_two_digits_are_not_taken_for_hex(read, tmp_path, kind):
    data = b"ABCDEFGHIJKLMNOP" + b"/*abc"
    (tmp_path / "y.bin").write_bytes(data)
    assert read("a.txt", run("od", "-Ad", f"-t{kind}", "y.bin", cwd=tmp_path), "uint8").tobytes() == data
