import pytest

from qarith import dumps


@pytest.fixture
def read(tmp_path):
    def read(file, content, dtype="int8", *args, **options):
        (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return dumps.read(tmp_path / file, dtype, *args, **options)

    return read
