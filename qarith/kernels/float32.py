"""float32 steps whose roundings decide an integer result."""

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from qarith.fixedpoint.compiler import Word, body


@intrinsic
def _fused_multiply_add(typing: Any, a: types.Float, b: types.Float, c: types.Float) -> Any:
    single = types.float32
    return single(single, single, single), lambda context, builder, signature, values: builder.fma(*values)


@body
def multiply_add(a: Word, b: Word, c: Word, fused: bool) -> Word:
    """a * b + c of float32 values. Where it is `fused`, as on Arm, the product is not rounded first."""
    return _fused_multiply_add(a, b, c) if fused else a * b + c
