"""Operators on rows, with a thread for each: the bits of a float32 method depend on the order of its sum."""

from functools import cache
from typing import Any

import numpy as np

from qarith.cuda import memory
from qarith.cuda.arrays import DeviceArray
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.launching import for_each, parallel
from qarith.errors import UnsupportedError
from qarith.fixedpoint.compiler import body
from qarith.kernels import normalization, softmax
from qarith.kernels.buffers import Step
from qarith.kernels.rows import Method
from qarith.plans.normalization import FixedPointLogSoftmax, FloatL2Normalization, FloatLogSoftmax, L2Normalization
from qarith.plans.softmax import FixedPointSoftmax, Float32Softmax, FloatSoftmax, IntegerSumSoftmax, TableSoftmax


@cache
def _over_rows(row_body: Step) -> Any:
    @body
    def one_row(row: int, arguments: Any) -> None:
        x, out, width, constants, undefined = arguments
        if not row_body(x, out, row * width, (row + 1) * width, constants):
            undefined[0] = 1

    return parallel(one_row)


def _prepare_rows(method: Method) -> Step:
    kernel, on_device = _over_rows(method.row), memory.send(method.constants)

    def run(x: DeviceArray) -> DeviceArray:
        out, undefined = DeviceArray.empty(x.shape, method.dtype), memory.send(np.zeros(1, np.int32))
        for_each(kernel, x.size // x.shape[-1], (x.buffer, out.buffer, x.shape[-1], on_device, undefined))
        if memory.receive(undefined)[0]:
            raise UnsupportedError(method.refusal)
        return out

    return run


@cuda_kernel(FixedPointSoftmax, Float32Softmax, IntegerSumSoftmax, TableSoftmax, FloatSoftmax)
def prepare_softmax(plan: Any) -> Step:
    return _prepare_rows(softmax.method_of(plan))


@cuda_kernel(FixedPointLogSoftmax, FloatLogSoftmax, L2Normalization, FloatL2Normalization)
def prepare_normalization(plan: Any) -> Step:
    return _prepare_rows(normalization.method_of(plan))
