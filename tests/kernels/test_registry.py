import pytest

from qarith import UnsupportedError
from qarith._support.registry import Registry
from qarith.cuda import backend as cuda
from qarith.kernels import backend as cpu
from qarith.ops import formulas
from qarith.reference import backend as reference


class Unheard:
    pass


@pytest.mark.parametrize("take", [cpu.prepare, cuda.prepare, formulas.unrounded])
def test_a_plan_without_a_function_is_refused_by_name(take):
    with pytest.raises(UnsupportedError, match="no Unheard operator"):
        take(Unheard())


def test_whatever_is_compiled_has_a_formula():
    assert "Requantize" in cuda.cuda_kernel.names() <= cpu.cpu_kernel.names() <= reference.formula.names()


def test_two_functions_cannot_claim_one_plan():
    register = Registry(__name__)
    register(Unheard)(min)
    with pytest.raises(TypeError, match="Unheard has two functions"):
        register("Unheard")(max)
