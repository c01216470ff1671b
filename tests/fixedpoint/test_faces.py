"""What the primitives accept, and their use inside a user's compiled function."""

import ast
import inspect
from pathlib import Path

import numba
import numpy as np
import pytest

from qarith import DomainError, fixedpoint, reference
from qarith.fixedpoint import rounding_divide_by_pot


@pytest.mark.parametrize("name", fixedpoint.__all__)
def test_each_has_a_twin_and_an_example(name):
    assert inspect.signature(getattr(reference, name)) == inspect.signature(getattr(fixedpoint, name))
    assert ">>>" in getattr(fixedpoint, name).__doc__


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("saturate", (1.0, 8), "integers"),
        ("saturate", (2**70, 8), "beyond 64 bits"),
        ("saturate", (1, 64), "bits must lie"),
        ("saturate", (1, 8.0), "bits must be an integer"),
        ("wrap", (1, 1), "bits must lie"),
        ("wrap", (1, [8]), "bits must be an integer"),
        ("saturating_add", (1, 1, 33), "bits must lie"),
        ("saturating_add", (np.int32(2**17), 1, 18), "holds 131072"),
        ("quantize_multiplier", (0.5, 33), "bits must lie"),
        ("quantize_multiplier", (float("inf"),), "finite"),
        ("tanh", (1, 5, 8), "integer_bits"),
        ("logistic", (1, 0, 3), "bits must lie"),
        ("saturating_add", (32768, 0, 16), "holds 32768"),
        ("saturating_add", ([1, 2], [1, 2, 3]), "broadcast"),
        ("saturating_sub", (True, 1), "integers"),
        ("saturating_sub", ([[1], [1, 2]], 1), "rectangular"),
        ("saturating_left_shift", (1, 16, 16), "exponent"),
        ("rounding_divide_by_pot", (1, -1), "exponent"),
        ("rounding_divide_by_pot", (1, 1, "nearest"), "half_away"),
        ("quantize_multiplier", (float("nan"),), "finite"),
        ("multiply_by_quantized_multiplier", (2**31, 1, 0), "x must lie"),
        ("multiply_by_quantized_multiplier", (1, -1, 0), "multiplier"),
        ("multiply_by_quantized_multiplier", (1, 1, 31), "shift"),
        ("multiply_by_quantized_multiplier", (1, 1, 8, "reduced"), "shift"),
        ("multiply_by_quantized_multiplier", (1, 1, 0, "float32"), "rule"),
        ("inverse_sqrt_multiplier", (-1,), "x must lie"),
        ("reciprocal", (0, 12), "x must lie"),
        ("exp_on_negative_values", (1, 5), "x must lie"),
        ("tanh", (1, 7, 16), "integer_bits"),
        ("table_tanh", (1, 0.0), "scale"),
        ("table_logistic", (1, 3.0), "scale"),
    ],
)
def test_outside_the_domain(face, name, arguments, message):
    with pytest.raises(DomainError, match=message):
        getattr(face, name)(*arguments)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "u4", "u8"])
def test_any_integer_type(face, dtype):
    assert face.saturating_sub(np.array([1, 100], dtype), np.array(2, dtype)).tolist() == [-1, 98]
    assert face.saturating_sub(np.dtype(dtype).type(1), np.dtype(dtype).type(2)) == -1


@pytest.mark.parametrize("number", [int, np.int32, np.array])
def test_scalars_give_python_ints(face, number):
    assert {type(result) for result in every_primitive(face)(number(-20), number(201))} == {int}


def test_the_stub_declares_each_signature():
    stub = ast.parse(Path(fixedpoint.__file__).with_suffix(".pyi").read_text())
    declared = [node for node in stub.body if isinstance(node, ast.FunctionDef)]
    assert {node.name for node in declared} == set(fixedpoint.__all__)
    for node in declared:
        function = getattr(fixedpoint, node.name)
        assert [argument.arg for argument in node.args.args] == list(inspect.signature(function).parameters)
        assert tuple(map(ast.literal_eval, node.args.defaults)) == (function.__defaults__ or ())


def test_long_strided_and_empty_arrays(face):
    x = np.arange(60000).reshape(3, -1).T[::-1]
    assert (face.saturating_add(x, [1, 2, 3]) == np.add(x, [1, 2, 3])).all()
    assert face.saturating_add([], 1).shape == (0,)


def every_primitive(fp):
    def calls(x, small):
        return (
            fp.saturate(x, 8),
            fp.saturate(x, bits=18),
            fp.wrap(x, 24),
            fp.wrap(small, 8),
            *fp.quantize_multiplier(x / 7, bits=18),
            fp.saturating_add(x, x),
            fp.saturating_sub(small, x, bits=32),
            fp.saturating_left_shift(small, 9, 16),
            fp.saturating_rounding_doubling_high_mul(x, x),
            fp.saturating_doubling_high_mul(x, small),
            fp.rounding_divide_by_pot(x, 3),
            fp.rounding_divide_by_pot(x, 3, "half_even"),
            fp.rounding_divide_by_pot(x, exponent=3, rounding="trunc"),
            fp.rounding_half_sum(x, small, rounding="half_up"),
            *fp.quantize_multiplier(x / 7),
            fp.reduce_multiplier(small),
            fp.multiply_by_quantized_multiplier(x, 2**30, -2),
            fp.multiply_by_quantized_multiplier(x, 2**30, shift=-2, rule="double_up"),
            fp.multiply_by_quantized_multiplier(x, 2**31 - 1, 2, "reduced"),
            *fp.inverse_sqrt_multiplier(small),
            *fp.reciprocal(small, 12),
            fp.exp_on_negative_values(min(x, 0), 5),
            fp.tanh(x, 4),
            fp.logistic(small, 3, bits=16),
            fp.table_tanh(small, 0.001),
            fp.table_logistic(small, 2.0**-12),
        )

    return calls


def test_inside_compiled_code():
    compiled, twin = numba.njit(every_primitive(fixedpoint)), every_primitive(reference)
    for x in (-(2**31), -20, -4, 0, 12, 2**31 - 1):
        assert compiled(np.int32(x), np.uint8(201)) == twin(x, 201)
    assert set(compiled.nopython_signatures[0].return_type) == {numba.int64}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: rounding_divide_by_pot(x, 1, "up"), "literal"),
        (lambda x: rounding_divide_by_pot(x / 2, 1), "integer"),
    ],
)
def test_compiled_misuse_does_not_compile(function, message):
    with pytest.raises(numba.TypingError, match=message):
        numba.njit(function)(1)
