"""Executes a plan on the compiled kernels."""

from qarith._support.registry import Registry
from qarith.errors import UnsupportedError
from qarith.kernels.buffers import Step
from qarith.plans.protocol import Plan

# Decorates `prepare(plan)`, which gives a function from the input arrays to the output.
cpu_kernel = Registry(__name__)


def prepare(plan: Plan) -> Step:
    prepare_step = cpu_kernel.find(type(plan))
    if prepare_step is None:
        raise UnsupportedError(f'the cpu back end has no {type(plan).__name__} operator: use backend="reference"')
    return prepare_step(plan)
