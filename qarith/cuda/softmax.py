"""SOFTMAX, with a thread for each row: the float32 method's bits depend on the order of its sum."""

from functools import cache
from typing import Any

import numpy as np

from qarith.cuda import memory
from qarith.cuda.arrays import DeviceArray
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.launching import for_each, parallel
from qarith.errors import UnsupportedError
from qarith.fixedpoint.compiler import body
from qarith.kernels.buffers import Step
from qarith.kernels.softmax import method_of
from qarith.plans.softmax import FixedPointSoftmax, Float32Softmax, FloatSoftmax, IntegerSumSoftmax, TableSoftmax


@cache
def _over_rows(row_body: Step) -> Any:
    @body
    def softmax(row: int, arguments: Any) -> None:
        x, out, width, constants, undefined = arguments
        if not row_body(x, out, row * width, (row + 1) * width, constants):
            undefined[0] = 1

    return parallel(softmax)


@cuda_kernel(FixedPointSoftmax, Float32Softmax, IntegerSumSoftmax, TableSoftmax, FloatSoftmax)
def prepare_softmax(plan: Any) -> Step:
    row_body, constants, dtype = method_of(plan)
    kernel, on_device = _over_rows(row_body), memory.send(constants)

    def run(x: DeviceArray) -> DeviceArray:
        out, width, undefined = DeviceArray.empty(x.shape, dtype), x.shape[-1], memory.send(np.zeros(1, np.int32))
        for_each(kernel, x.size // width, (x.buffer, out.buffer, width, on_device, undefined))
        if memory.receive(undefined)[0]:
            raise UnsupportedError(plan.refusal)
        return out

    return run
