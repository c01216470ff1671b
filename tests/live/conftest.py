import os
from importlib.util import find_spec

import pytest

from tests.live.real import RealRuntimes


@pytest.fixture(scope="session")
def real():
    if missing := [name for name in ("ai_edge_litert", "tflite_micro") if find_spec(name) is None]:
        message = f"the real runtimes are not installed: {', '.join(missing)}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    runtimes = RealRuntimes()
    yield runtimes
    runtimes.close()
