import os

import pytest

from qarith import FormatError, dumps, tflite
from tests.random_layers import random_layer


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(28, "No space left on device"), FormatError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch, failure, raised):
    target = tmp_path / "model.tflite"
    target.write_bytes(b"earlier")

    def write_half(path, data):
        path.write_bytes(data[: len(data) // 2])
        raise failure

    monkeypatch.setattr("qarith._support.files.fill", write_half)
    with pytest.raises(raised):
        tflite.Model.from_lstm(random_layer()).save(target)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {target: b"earlier"}


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link.txt").symlink_to("real.txt")
    dumps.write(tmp_path / "link.txt", [7])
    assert (tmp_path / "real.txt").read_text() == "7\n"


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.txt")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        dumps.write(pipe, [7])
        assert reader.read() == "7\n"
