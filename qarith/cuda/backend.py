"""Executes a plan on the GPU."""

from qarith._support.registry import Registry
from qarith.cuda.arrays import for_either_side
from qarith.cuda.launching import require_device
from qarith.errors import UnsupportedError
from qarith.kernels.buffers import Step
from qarith.plans.protocol import Plan

# Decorates `prepare(plan)`, which gives a function from device arrays to a device array.
cuda_kernel = Registry(__name__)


def prepare(plan: Plan) -> Step:
    prepare_step = cuda_kernel.find(type(plan))
    if prepare_step is None:
        raise UnsupportedError(f'the cuda back end has no {type(plan).__name__} operator: use backend="cpu"')
    require_device()
    return for_either_side(prepare_step(plan))
