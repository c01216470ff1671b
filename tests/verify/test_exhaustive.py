import ctypes

import numba
import pytest

from qarith import DomainError, verify
from qarith.verify import proof
from tests.tools import run

SOURCE = "int halve(int x) { return x / 2; }"


@numba.njit
def floor_half(x):
    return x >> 1


def test_every_int32_is_tried():
    report = verify.exhaustive(lambda x: (x == -(2**31)) | (x == 2**31 - 1) | (x == 2**30), numba.njit(lambda x: False))
    assert (report.total, report.mismatches, report.counterexample) == (2**32, 3, 2**30)


def test_a_c_function(tmp_path):
    (tmp_path / "halve.c").write_text(SOURCE)
    run("gcc", "-shared", "-fPIC", "halve.c", "-o", "halve.so", cwd=tmp_path)
    halve = ctypes.CDLL(str(tmp_path / "halve.so")).halve
    with pytest.raises(DomainError, match="argtypes"):
        verify.exhaustive(halve, floor_half, 16)
    halve.argtypes = [ctypes.c_int32]
    report = verify.exhaustive(halve, floor_half, 16)
    assert (report.mismatches, report.counterexample) == (2**14, -1)
    assert "f gives 0, and g gives -1" in str(report)
    assert verify.exhaustive(halve, lambda x: int(x / 2), 16).ok


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    ("wrong", "smallest"), [({700, -700, 9000}, -700), ({699, -700}, 699), ({-32768}, -32768), ({0}, 0)]
)
def test_the_smallest_counterexample_on_any_thread_count(wrong, smallest, count, threads, monkeypatch):
    threads(count)
    monkeypatch.setattr(proof, "_ROUND", 1000)
    monkeypatch.setattr("qarith._support.threads._NANOSECONDS_WORTH_A_THREAD", 1)
    report = verify.exhaustive(lambda x: x in wrong, lambda x: False, 16)
    assert (report.mismatches, report.counterexample) == (len(wrong), smallest)


def test_an_interrupt_stops_the_sweep(threads, monkeypatch):
    def interrupted(x):
        seen.append(x)
        if x == 5:
            raise KeyboardInterrupt
        return x

    threads(2)
    monkeypatch.setattr(proof, "_ROUND", 100)
    monkeypatch.setattr("qarith._support.threads._NANOSECONDS_WORTH_A_THREAD", 1)
    seen = []
    with pytest.raises(KeyboardInterrupt):
        verify.exhaustive(interrupted, lambda x: x, 16)
    assert max(seen) < 200


@pytest.mark.parametrize(
    ("f", "options", "told"),
    [
        (3, {}, "must be a function"),
        (floor_half, {"bits": 8}, "bits"),
        (lambda x, y: x, {}, "one integer"),
        (floor_half, {"backend": "gpu"}, "backend"),
    ],
)
def test_bad_arguments(f, options, told):
    with pytest.raises(DomainError, match=told):
        verify.exhaustive(f, floor_half, **options)


@pytest.mark.parametrize(
    ("function", "bits", "told"),
    [
        (lambda x: 1 // (x + 3), 16, r"f\(-3\) raised ZeroDivisionError"),
        (lambda x: 1 // (x + 3), 32, "raised ZeroDivisionError"),
        (lambda x: None, 16, "returned nothing"),
        (ctypes.CFUNCTYPE(ctypes.c_int16, ctypes.c_int16)(abs), 32, "takes 16 bits"),
    ],
)
def test_a_function_that_gives_no_answer(function, bits, told):
    with pytest.raises(DomainError, match=told):
        verify.exhaustive(function, function, bits)
