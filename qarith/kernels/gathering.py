"""GATHER and GATHER_ND within a compiled invocation. On their own, NumPy does them as well."""

from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.tape import copy_run
from qarith.plans.gathering import OUT_OF_RANGE, Gathering


class _Layout(NamedTuple):
    batches: int
    outer: int
    sizes: Array
    slice_bytes: int


@kernel
def _gather(layout: _Layout, x: Array, indices: Array, out: Array) -> bool:
    """`x` and `out` are bytes, and `indices` is [batch, slice, coordinate]."""
    source, target = np.int64(x.ctypes.data), np.int64(out.ctypes.data)
    for block in range(layout.batches * layout.outer):
        batch = block // layout.outer
        for wanted in range(indices.shape[1]):
            place = block
            for axis in range(layout.sizes.size):
                index = np.int64(indices[batch, wanted, axis])
                if not 0 <= index < layout.sizes[axis]:
                    return False
                place = place * layout.sizes[axis] + index
            copy_run(target, source + place * layout.slice_bytes, layout.slice_bytes)
            target += layout.slice_bytes
    return True


def gathering_step(plan: Gathering) -> Step:
    def run(x: Array, indices: Array) -> Array:
        out = np.empty(plan.shapes[0], x.dtype)
        layout = _Layout(plan.batches, plan.outer, np.array(plan.sizes, np.int64), plan.inner * x.itemsize)
        loop = FixedTypes(_gather, layout, refusal=f"an index is {OUT_OF_RANGE}")
        coordinates = indices.reshape(plan.batches, -1, len(plan.sizes))
        loop.call(x.reshape(-1).view(np.uint8), coordinates, out.reshape(-1).view(np.uint8))
        return out

    return run
