"""A model as a C array."""

import numpy as np
import pytest

from qarith import FormatError, example, tflite
from tests.tflite.models import dense
from tests.tools import run

DATA = dense().to_bytes()
ITEMS = ",".join(map(hex, DATA))
SOURCES = {
    "tflm.cc": f'#include "m.h"\nconst unsigned int g_size = 1;\nalignas(16) const unsigned char g[] = {{{ITEMS}}};\n',
    "attribute.cpp": f"namespace a {{\nstatic const uint8_t m[] MODEL_ATTRIBUTE =\n{{\n/* 0x1, */{ITEMS}, }};\n}}",
    "beside_a_sample.h": f"const int8_t x[] = {{1, -2}};\nconst char m[{len(DATA)}] = {{{ITEMS}}};\nint m_len = 1;",
    "stale_length.h": f"unsigned char m[] = {{{str(list(DATA))[1:-1]}}};\nunsigned int m_len = 99999;",
    "words.c": f"const uint32_t m[] = {{{', '.join(map(hex, np.frombuffer(DATA, '<u4')))}}};",
    "bare.inc": ", ".join(f"0x{byte:02x}" for byte in DATA),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("file", SOURCES)
def test_a_c_array_is_the_model(tmp_path, file, encoding):
    (tmp_path / file).write_text(SOURCES[file], encoding)
    assert tflite.load(tmp_path / file).to_bytes() == DATA
    interpreter = tflite.Interpreter(model_path=str(tmp_path / file), runtime="tflm", backend="reference")
    assert interpreter.run([[3, 4]])[0].tolist() == [[11, -3]]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("extern const unsigned char g_model[];", "only declares one"),
        (f"char a[] = {{{ITEMS}}};\nchar b[] = {{{ITEMS}}};", r"2 models, \['a', 'b'\]"),
        (f"char a[] = {{{ITEMS}", "line 1: a is cut short"),
        (f"char a[] = {{{ITEMS[:500].rpartition(',')[0]}}};", "truncated"),
        ("char a[] = {1, 2};", "no C array with the identifier TFL3"),
    ],
    ids=range(5),
)
def test_a_source_without_one_whole_model(tmp_path, source, cause):
    (tmp_path / "m.h").write_text(source)
    with pytest.raises(FormatError, match=rf"m\.h.*{cause}"):
        tflite.load(tmp_path / "m.h")


def test_commands_take_what_xxd_writes(cli, tmp_path):
    for model, command, *flags in [
        (example.MODEL, "inspect", "--json"),
        (example.MODEL, "run", "--runtime", "tflm", "--backend", "reference", "--invocations", "1"),
        (example.FLOAT_MODEL, "explore"),
    ]:
        (tmp_path / "m.cc").write_bytes(run("xxd", "-i", model, cwd=tmp_path))
        status, out, err = cli(command, tmp_path / "m.cc", *flags)
        assert (status, out, err.replace(str(tmp_path / "m.cc"), str(model))) == cli(command, model, *flags)
