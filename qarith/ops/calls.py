"""Takes a plan to a back end. Also lets callers see the plan of an operator's call without running it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from qarith._support.arguments import Array, choice
from qarith.errors import DomainError
from qarith.plans.rescale import Constants, Plan
from qarith.reference.backend import evaluate
from qarith.reference.stages import Stages, Trace

Step = Callable[..., Any]
# A name, or within qarith a function like those modules' `prepare(plan, output_type)`.
Backend = str | Callable[[Plan, np.dtype[Any]], Step]

BACKENDS = {"cpu": "qarith.kernels.backend", "reference": "qarith.reference.backend", "cuda": "qarith.cuda.backend"}
_REMEMBERED_STEPS = 8


def prepare(plan: Plan, dtype: Any, backend: Backend) -> Step:
    """A function from the plan's input arrays to its output, which has type `dtype`."""
    if callable(backend):
        return backend(plan, np.dtype(dtype))
    return import_module(BACKENDS[choice(backend, "backend", BACKENDS)]).prepare(plan, np.dtype(dtype))


def remembered(owner: object, key: tuple[Any, ...], backend: Backend, make_step: Callable[[], Step]) -> Step:
    """The step for `key`, kept on an immutable `owner` so that it lives just as long as the weights that it packs."""
    if type(backend) is not str:
        return make_step()
    known = vars(owner).get("_steps", ())
    for known_backend, known_key, step in known:
        if known_backend == backend and known_key == key:
            return step
    step = make_step()
    vars(owner)["_steps"] = ((backend, key, step), *known[: _REMEMBERED_STEPS - 1])
    return step


@dataclass(frozen=True, eq=False)
class Call:
    """What an operator hands to a back end."""

    plan: Plan
    inputs: tuple[Array, ...]
    dtype: np.dtype[Any]

    def trace(self) -> Trace:
        stages = Stages(recording=True)
        evaluate(stages, self.plan, *self.inputs)
        return stages.trace(integers=all(kind.kind != "f" for kind in (self.dtype, self.inputs[0].dtype)))


class _Intercepted(Exception):
    pass


def _intercept(plan: Plan, dtype: np.dtype[Any]) -> Step:
    def stop(*inputs: Array) -> None:
        raise _Intercepted(Call(plan, inputs, dtype))

    return stop


def describe(op: Callable[..., Any], *args: Any, **options: Any) -> Call:
    """The call that `op(*args, **options)` would make, after all of its checks."""
    if getattr(op, "__module__", "").startswith("qarith.ops.") and "backend" in (op.__kwdefaults__ or {}):
        try:
            op(*args, **{**options, "backend": _intercept})
        except _Intercepted as intercepted:
            return intercepted.args[0]
    raise DomainError(f"op must be an arithmetic operator of qarith.ops, not {getattr(op, '__name__', op)!r:.60}")


def constants(op: Callable[..., Any], *args: Any, **options: Any) -> dict[str, Constants]:
    """The multipliers, shifts and clamps of `op(*args, **options)`, by stage, as plain Python values.

    >>> from qarith import ops
    >>> stage = constants(ops.requantize, [1000], 0.1, -5)["output"]
    >>> stage["multiplier"], stage["shift"], stage["low"]
    (1717986918, -3, -128)
    """
    return describe(op, *args, **options).plan.constants()


def trace(op: Callable[..., Any], *args: Any, **options: Any) -> Trace:
    """The stages of `op(*args, **options)`, with how many values saturated or wrapped in each.

    >>> from qarith import ops
    >>> stages = trace(ops.requantize, [1000, 2000], 0.1)
    >>> stages["rescaled"], stages.saturated["output"]
    (array([100, 200]), 1)
    """
    return describe(op, *args, **options).trace()
