"""How qarith's functions reach Numba: lazily, and through a disk cache that cannot serve stale code."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import types
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# A scalar, or the vector of `kernels.lane_type`: most bodies serve both.
Word = Any

# Private parts of Numba are used only with the versions on which they have run. With any other, kernels compile more
# slowly and in every process, and a model is not one compiled call.
_VERSION = numba.version_info.short
_CAN_CACHE, KNOWS_INTERNALS = (0, 61) <= _VERSION <= (0, 68), _VERSION == (0, 68)

_EVERYWHERE = {"error_model": "numpy", "no_cfunc_wrapper": True}
_FRAGMENT: dict[str, Any] = {**_EVERYWHERE, "no_cpython_wrapper": True}
_KERNEL: dict[str, Any] = {**_EVERYWHERE, "nogil": True, "_nrt": False}
if KNOWS_INTERNALS:
    from qarith.fixedpoint.fragments import FragmentCompiler, KernelCompiler

    _FRAGMENT["pipeline_class"], _KERNEL["pipeline_class"] = FragmentCompiler, KernelCompiler
if _CAN_CACHE:
    from qarith.fixedpoint.disk_cache import attach


def compiled_form(function: Callable[..., Any], **options: Any) -> Callable[[Function], Function]:
    """Decorates what chooses, from Numba's types of the arguments, the code to inline for a call of `function`."""
    return overload(function, strict=False, jit_options={**_FRAGMENT, "forceinline": True}, **options)


def body(function: Function) -> Function:
    """Mark arithmetic that runs as it stands in Python, and is inlined into any CPU or CUDA kernel that calls it."""
    return register_jitable(**_FRAGMENT, forceinline=True)(function)


def routine(function: Function) -> Function:
    """Like `body`, for code too large to copy into each caller."""
    return register_jitable(**_FRAGMENT, forceinline=False)(function)


def scalar_body(function: Function, compiled: Callable[..., Any] | None = None) -> Function:
    """Like `body`, but for scalars only, so that `kernels.lane_type` can supply the form for vectors.

    Compiled code runs `compiled` if there is one: Python and LLVM are each quick at other ways to say one thing.
    """

    @compiled_form(function)
    def choose(*arguments: types.Type) -> Callable[..., Any] | None:
        scalar_types = (types.Number, types.Boolean, types.NumberClass)
        return (compiled or function) if all(isinstance(argument, scalar_types) for argument in arguments) else None

    return function


def kernel(function: Function) -> Function:
    """Compile on first use. A kernel allocates nothing, so it needs no reference counts, and it frees the GIL."""
    dispatcher = numba.njit(function, **_KERNEL)
    if _CAN_CACHE:
        attach(dispatcher, function, kernel)
    return dispatcher
