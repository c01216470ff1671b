"""Finds a runtime by name, and its arithmetic for an operator, or says who would do instead."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

from qarith._support.arguments import choice
from qarith.errors import DomainError, UnsupportedError
from qarith.runtimes.builtin import BUILTIN
from qarith.runtimes.record import Runtime

RuntimeLike = str | Runtime


def names() -> tuple[str, ...]:
    """The names that `runtime=` takes."""
    return tuple(BUILTIN)


def get(runtime: RuntimeLike | None) -> Runtime:
    """The record of a named runtime. A record is returned as it is."""
    if isinstance(runtime, Runtime):
        return runtime
    if runtime is None:
        raise DomainError(f"integer arithmetic needs a runtime, as they give different bits: {', '.join(BUILTIN)}")
    if isinstance(runtime, str) and runtime.lower() in ("litert", "tflite"):
        raise DomainError(
            f"{runtime!r} has three kernel sets with different bits. Look at experimental_op_resolver_type where you "
            "make the Interpreter: litert_xnnpack if it is not given (the log names the XNNPACK delegate), "
            "litert_opt for BUILTIN_WITHOUT_DEFAULT_DELEGATES, litert_ref for BUILTIN_REF"
        )
    return BUILTIN[choice(runtime, "runtime", BUILTIN)]


def declined(runtime: RuntimeLike | None) -> Runtime:
    """What runs an operator that the runtime's delegate, if it has one, declines. It keeps the runtime's name."""
    chosen = get(runtime)
    return replace(chosen.delegate.fallback, name=chosen.name) if chosen.delegate else chosen


def at_ratios(runtime: RuntimeLike | None, operator: str, *ratios: Any) -> Runtime:
    """What runs an operator whose input scales stand in these ratios to its output scale."""
    chosen = get(runtime)
    low, high = (chosen.delegate.ratios if chosen.delegate else {}).get(operator, (0, inf))
    return chosen if all(low <= ratio <= high for ratio in ratios) else declined(chosen)


def arithmetic_for(
    runtime: RuntimeLike | None,
    operator: str,
    types: str,
    detail: str = "",
    allows: Callable[[Any], object] = lambda record: True,
) -> Any:
    """The runtime's record for an operator and its types. `allows` asks it about a further `detail` of the call."""

    def accepted(candidate: Runtime) -> Any:
        record = candidate.operators.get(operator, {}).get(types)
        return record if record is not None and allows(record) else None

    chosen = get(runtime)
    if record := accepted(chosen):
        return record
    others = ", ".join(name for name, candidate in BUILTIN.items() if accepted(candidate))
    subject = f"a {types} model" if operator == "model" else f"{operator.upper()} on {types}"
    call = f"{subject} {detail}".rstrip()
    advice = f"runtimes that would do: {others}" if others else "none of the built-in runtimes would do"
    raise UnsupportedError(f"{chosen.name} refuses or does not define {call}; {advice}")
