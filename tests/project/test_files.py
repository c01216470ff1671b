from pathlib import Path

import pytest

from qarith import FormatError, tflite
from tests.random_layers import random_layer


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(28, "No space left on device"), FormatError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch, failure, raised):
    target, write = tmp_path / "model.tflite", Path.write_bytes
    target.write_bytes(b"earlier")

    def write_half(path, data):
        write(path, data[: len(data) // 2])
        raise failure

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(raised):
        tflite.Model.from_lstm(random_layer()).save(target)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {target: b"earlier"}
