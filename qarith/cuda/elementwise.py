"""The activations, QUANTIZE and DEQUANTIZE."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith.cuda import memory
from qarith.cuda.arrays import DeviceArray
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.mapping import map_into
from qarith.cuda.memory import Buffer
from qarith.cuda.requantize import output_stage
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.words import widen
from qarith.kernels import newton, sampled, slopes  # noqa: F401  They register their tables.
from qarith.kernels.activation import FUNCTION_CODES, real_function
from qarith.kernels.buffers import Step
from qarith.kernels.conversion import dequantize_constants, dequantized, quantize_constants, quantized
from qarith.kernels.lookup import table_of
from qarith.plans.activation import Activation16, FixedPointActivation8, FloatActivation
from qarith.plans.conversion import Convert, Dequantize, Quantize
from qarith.plans.newton import InverseRoot
from qarith.plans.rescale import VectorBody
from qarith.plans.sampled import Sampled
from qarith.plans.slopes import TwoSlopes

Stage = Callable[[Buffer, Buffer], None]


@body
def _looked_up(code: Word, at: int, constants: Any) -> Word:
    (table,) = constants
    return table[widen(code) & (table.size - 1)]


@body
def _activated(x: Word, at: int, constants: Any) -> Word:
    return real_function(x, *constants)


@body
def _quantized(x: Word, at: int, constants: Any) -> Word:
    return quantized(x, *constants)


@body
def _dequantized(code: Word, at: int, constants: Any) -> Word:
    return dequantized(code, *constants)


@body
def _centred(code: Word, at: int, constants: Any) -> Word:
    return widen(code) - constants[0]


@cuda_kernel(Activation16, FixedPointActivation8, TwoSlopes)
def prepare_lookup(plan: Any) -> Step:
    table = table_of(plan)
    on_device = memory.send(table)
    return lambda x: x.mapped(_looked_up, table.dtype, on_device)


@cuda_kernel(Sampled, InverseRoot)
def prepare_checked_lookup(plan: Sampled | InverseRoot) -> Step:
    """A root's input is copied to the host, to be checked."""
    step = prepare_lookup(plan)

    def run(x: DeviceArray) -> DeviceArray:
        if plan.domain:
            plan.domain.check(x.copy_to_host())
        return step(x)

    return run


@cuda_kernel(FloatActivation)
def prepare_float_activation(plan: FloatActivation) -> Step:
    return lambda x: x.mapped(_activated, np.float32, FUNCTION_CODES[plan.function], plan.alpha)


def _with_tail(stage_under: Callable[[str], Stage], rule: str, vector: VectorBody | None, dtype: DTypeLike) -> Step:
    """The vector body's rule everywhere, then the tail again by `rule`. A conversion's run is its whole tensor."""
    in_body, in_tail = stage_under(vector.rule if vector else rule), stage_under(rule)

    def run(x: DeviceArray) -> DeviceArray:
        out = DeviceArray.empty(x.shape, dtype)
        in_body(x.buffer, out.buffer)
        if vector and vector.length < x.size:
            in_tail(x.tail(vector.length), out.tail(vector.length))
        return out

    return run


@cuda_kernel(Quantize)
def prepare_quantize(plan: Quantize) -> Step:
    def under(method: str) -> Stage:
        constants = quantize_constants(plan, method)
        return lambda x, out: map_into(_quantized, x, out, constants)

    return _with_tail(under, plan.method, plan.vector, plan.output.dtype)


@cuda_kernel(Dequantize)
def prepare_dequantize(plan: Dequantize) -> Step:
    def under(method: str) -> Stage:
        constants = dequantize_constants(plan, method)
        return lambda x, out: map_into(_dequantized, x, out, constants)

    return _with_tail(under, plan.method, plan.vector, np.float32)


@cuda_kernel(Convert)
def prepare_convert(plan: Convert) -> Step:
    output, rescale = plan.output, plan.output.rescale

    def under(rule: str) -> Stage:
        return output_stage(replace(output, rescale=rescale.throughout(rule)), 1)

    finish = _with_tail(under, rescale.rule, rescale.vector, output.dtype)
    return lambda x: finish(x.mapped(_centred, np.int32, plan.input_zero_point))
