"""A large text file is read a part at a time: with the same values and lines, and within ten times its own size."""

import json

import numpy as np
import pytest

from qarith import FormatError, dumps
from tests.dumps.samples import SAMPLES
from tests.tools import peak_of

CODES = np.random.default_rng(0).integers(-128, 128, 2**15, np.int8)
VALUES, ROWS = CODES.tolist(), CODES.reshape(-1, 16).tolist()
WORDS = [f"{value:02x}" for value in CODES.view(np.uint8)]
NEW_LINE = "\n"


def joined(values, separator=", "):
    return separator.join(map(str, values))


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


FILES = {
    "one_line.h": f"const int8_t y[] = {{{joined(VALUES)}}};",
    "column.h": f"const int8_t y[] = {{{joined(VALUES, ',' + NEW_LINE)}}};",
    "rows.h": f"const int8_t y[][16] = {{{lines(f'{{{joined(row)}}},' for row in ROWS)}}};",
    "column.hex": lines(WORDS),
    "one_line.hex": " ".join(WORDS),
    "addressed.hex": lines(f"@{address:x} {word}" for address, word in enumerate(WORDS)),
    "y.coe": f"memory_initialization_radix=16;\nmemory_initialization_vector=\n{joined(WORDS, ',' + NEW_LINE)};\n",
    "y.mif": f"WIDTH=8;DEPTH={len(WORDS)};CONTENT BEGIN\n{lines(f'{at:x} : {w};' for at, w in enumerate(WORDS))}END;",
    "rows.csv": lines(joined(row, ",") for row in ROWS),
    "indexed.csv": "index,y\n" + lines(f"{index},{value}" for index, value in enumerate(VALUES)),
    "list.txt": json.dumps(VALUES),
    "gdb.txt": f"$1 = {{{joined(VALUES)}}}\n",
}


@pytest.fixture
def in_parts_of(monkeypatch):
    def shrink(characters):
        monkeypatch.setattr("qarith.dumps._words._CHARACTERS_AT_ONCE", characters)
        monkeypatch.setattr("qarith.dumps._text._PIECE_BYTES", 2**12)

    return shrink


@pytest.mark.parametrize("file", FILES)
def test_memory_keeps_within_ten_times_the_file(file, tmp_path, in_parts_of):
    in_parts_of(2**10)
    (tmp_path / file).write_text(FILES[file])
    dumps.read(tmp_path / file, "int8", CODES.size)  # Compiles the patterns.
    values, peak = peak_of(lambda: dumps.read(tmp_path / file, "int8", CODES.size))
    np.testing.assert_array_equal(values, CODES)
    assert peak < 10 * len(FILES[file])


@pytest.mark.parametrize("file", SAMPLES)
def test_a_file_reads_alike_wherever_it_is_parted(file, read, in_parts_of):
    expected = read(file, SAMPLES[file], "int8", (2, 3))
    in_parts_of(1)
    np.testing.assert_array_equal(read(file, SAMPLES[file], "int8", (2, 3)), expected)


@pytest.mark.parametrize(
    ("file", "head", "row", "wrong", "tail"),
    [
        ("y.h", "int y[] = {", "1,", "999,", "};"),
        ("y.hex", "// y", "01", "1ff", ""),
        ("y.hex", "// y", "01", "0g", ""),
        ("y.csv", "y", "1", "999", ""),
        ("y.coe", "radix=10; coefdata=", "1,", "999,", "1;"),
    ],
)
def test_a_late_fault_names_its_line(file, head, row, wrong, tail, read, in_parts_of):
    in_parts_of(2**10)
    with pytest.raises(FormatError, match="line 30002:"):
        read(file, lines([head, *[row] * 30_000, wrong, row, tail]))


def test_a_missing_value_is_noticed_wherever_a_c_list_is_parted(read):
    for length in range(32765, 32770):
        with pytest.raises(FormatError, match="not a number"):
            read("y.h", f"int y[] = {{{'1,' * length},2}};")


def test_a_control_character_in_a_word_is_named(read):
    with pytest.raises(FormatError, match="line 3:"):
        read("y.coe", "radix=16;\ncoefdata=1,\n2,\x08;")


@pytest.mark.parametrize(("title", "label", "separator"), [("", "", ","), ("My outputs\n", "y;", ";")])
def test_very_long_rows_of_a_table_are_read_in_order(title, label, separator, read):
    values = np.tile(CODES, 8).reshape(2, -1)
    table = title + lines(label + joined(row, separator) for row in values.tolist())
    got, peak = peak_of(lambda: read("y.csv", table, "int8", (-1, values.shape[1])))
    np.testing.assert_array_equal(got, values)
    assert peak < 10 * len(table) + 2**21


def test_an_empty_cell_of_a_very_long_row_is_noticed(read):
    with pytest.raises(FormatError, match="line 3: a cell is empty"):
        read("y.csv", lines(["Outputs", joined(VALUES, ","), "," + joined(VALUES[1:], ",")]))


def test_a_comment_may_go_on_beyond_the_first_piece(read, in_parts_of):
    in_parts_of(2**10)
    assert read("y.hex", lines(["01", "/*", *["note"] * 5000, "*/", "02"])).tolist() == [1, 2]
