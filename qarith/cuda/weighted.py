"""FULLY_CONNECTED."""

from typing import Any

import numpy as np

from qarith.cuda.arrays import DeviceArray
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.product import Matrix
from qarith.cuda.requantize import output_stage
from qarith.fixedpoint.compiler import Word, body
from qarith.kernels.buffers import Step
from qarith.kernels.product import centred_weights
from qarith.plans.weighted import FloatFullyConnected, FullyConnected


@body
def _bounded(x: Word, at: int, constants: Any) -> Word:
    """NaN stays NaN."""
    low, high = constants
    return low if x < low else high if x > high else x


def _sums(matrix: Matrix, x: DeviceArray, plan: FullyConnected | FloatFullyConnected) -> DeviceArray:
    sums = DeviceArray.empty(plan.output_shape, matrix.bias.dtype)
    matrix.multiply(x.buffer, sums.buffer)
    return sums


@cuda_kernel(FullyConnected)
def prepare_fully_connected(plan: FullyConnected) -> Step:
    matrix = Matrix.pack(centred_weights(plan.product))
    finish = output_stage(plan.output, matrix.units)

    def run(x: DeviceArray) -> DeviceArray:
        out = DeviceArray.empty(plan.output_shape, plan.output.dtype)
        finish(_sums(matrix, x, plan).buffer, out.buffer)
        return out

    return run


@cuda_kernel(FloatFullyConnected)
def prepare_float_fully_connected(plan: FloatFullyConnected) -> Step:
    matrix = Matrix.pack((plan.weights, plan.bias))
    return lambda x: _sums(matrix, x, plan).mapped(_bounded, np.float32, np.float32(plan.low), np.float32(plan.high))
