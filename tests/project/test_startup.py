"""Imports and the disk cache, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import qarith
from qarith.kernels import tape

PROBE = """
import logging
logging.basicConfig(level=logging.INFO, format="%(message)s")
from qarith import fixedpoint
print(fixedpoint.saturating_add([3], 4)[0])
"""
GAIN_KERNEL = """
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.near import GAIN
gain = kernel(lambda x: GAIN * x)
"""
KERNEL_FACTORY = """
from qarith.fixedpoint.compiler import kernel
def scaling(gain):
    def scale(x, out):
        out[0] = gain * x[0]
    return kernel(scale)
"""
ON_A_TAPE = """
import numpy as np
from qarith.kernels.buffers import mapped
from qarith.kernels.gains import scaling
from qarith.kernels.tape import Tape
tape, x, steps = Tape(is_serial=True), np.int32([5]), [mapped(scaling(gain), np.int32) for gain in {gains}]
first = [step(x) for step in steps]
second = [tape.record(step, x) for step in steps]
tape.finish().play()
print([output.item() for output in first + second])
"""


def python(code, folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", code]
    done = subprocess.run(command, cwd=folder, env=inherited | environment, capture_output=True, text=True, check=True)
    return done.stdout.strip(), "compiling" in done.stderr


@pytest.fixture
def install(tmp_path):
    shutil.copytree(Path(qarith.__file__).parent, tmp_path / "qarith", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@pytest.mark.parametrize(
    "code",
    [
        "import qarith; qarith.reference.tanh(1, 3); qarith.runtimes.get('tflm'); qarith.dumps",
        "from qarith.cli import main; main(['--help'])",
    ],
)
def test_numba_stays_unloaded(code, install):
    assert python(f"{code}; import sys; print('numba' in sys.modules)", install)[0].endswith("False")


def test_the_cache_serves_neither_stale_nor_damaged_code(install):
    assert python(PROBE, install) == ("7", True)
    assert python(PROBE, install) == ("7", False)
    (entry,) = install.rglob("*.qarith")
    entry.write_bytes(entry.read_bytes()[:-9] + bytes(9))
    assert python(PROBE, install) == ("7", True)
    callee = install / "qarith" / "fixedpoint" / "words.py"
    callee.write_text(callee.read_text().replace("lambda x: np.int64(x)", "lambda x: np.int64(x) & -2"))
    assert python(PROBE, install) == ("6", True)
    assert len(list(install.rglob("*.qarith"))) == 1


def test_a_kernel_is_compiled_anew_only_for_what_it_imports(install):
    kernels = install / "qarith" / "kernels"
    (kernels / "far.py").write_text("GAIN = 2")
    (kernels / "near.py").write_text("from qarith.kernels.far import GAIN")
    (kernels / "gain.py").write_text(GAIN_KERNEL)
    probe = "import logging; logging.basicConfig(level='INFO'); from qarith.kernels.gain import gain; print(gain(5))"
    assert python(probe, install) == ("10", True)
    (kernels / "pooling.py").write_text("")
    assert python(probe, install) == ("10", False)
    (kernels / "far.py").write_text("GAIN = 3")
    assert python(probe, install) == ("15", True)


@pytest.mark.skipif(not tape.IS_AVAILABLE, reason="this Numba makes no compiled calls")
def test_kernels_of_one_factory_stay_apart_when_different_processes_have_cached_them(install):
    (install / "qarith" / "kernels" / "gains.py").write_text(KERNEL_FACTORY)
    for gain in (2, 3):
        python(ON_A_TAPE.format(gains=[gain]), install)
    assert python(ON_A_TAPE.format(gains=[2, 3]), install) == ("[10, 15, 10, 15]", False)


def test_an_install_with_nowhere_to_write(install):
    # A file where each folder would go stops even root.
    blocked = install / "qarith" / "fixedpoint" / "__pycache__"
    blocked.touch()
    assert python(PROBE, install, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ("7", True)


def test_an_unknown_numba_runs_without_its_private_parts(install):
    code = """
import sys, numba
numba.version_info = numba.version_info._replace(short=(9, 0))
from qarith import QParams, QTensor, formats, ops, tflite
from qarith.ops.spec import spec_of
call = {"x": QTensor([[3, -4]], QParams(1)), "weights": QTensor([[1, 2]], QParams(1)), "output_qparams": QParams(1)}
graph, (x,) = formats.one_operator(spec_of(ops.fully_connected), call | {"runtime": "tflm"})
interpreter = tflite.Interpreter(formats.to_bytes(graph), "tflm")
private = [name for name in sys.modules if name.endswith(("point.fragments", "point.disk_cache"))]
print([interpreter.run(x)[0].item() for _ in range(3)], private)
"""
    assert python(code, install)[0] == "[-5, -5, -5] []"
    assert not list(install.rglob("*.qarith"))
