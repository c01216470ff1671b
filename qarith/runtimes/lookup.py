"""Finds a runtime by name, and its arithmetic for a call, or says who would do instead."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qarith._support.arguments import choice
from qarith.errors import DomainError, UnsupportedError
from qarith.runtimes.builtin import BUILTIN
from qarith.runtimes.limits import Limit, Refusal, Traits
from qarith.runtimes.record import Runtime

RuntimeLike = str | Runtime


def names() -> tuple[str, ...]:
    """The names that `runtime=` takes."""
    return tuple(BUILTIN)


def get(runtime: RuntimeLike | None) -> Runtime:
    """The record of a named runtime. A record is returned as it is."""
    if isinstance(runtime, Runtime):
        return runtime
    if isinstance(runtime, str) and runtime in BUILTIN:
        return BUILTIN[runtime]
    if runtime is None:
        raise DomainError(f"integer arithmetic needs a runtime, as they give different bits: {', '.join(names())}")
    if isinstance(runtime, str) and runtime.lower() in ("litert", "tflite"):
        raise DomainError(
            f"{runtime!r} has three kernel sets with different bits. Look at experimental_op_resolver_type where you "
            "make the Interpreter: litert_xnnpack if it is not given (the log names the XNNPACK delegate), "
            "litert_opt for BUILTIN_WITHOUT_DEFAULT_DELEGATES, litert_ref for BUILTIN_REF"
        )
    return BUILTIN[choice(runtime, "runtime", names())]


class Selection(NamedTuple):
    """`runtime` really runs a call: it is the fallback, if a delegate declines. `record` is its arithmetic."""

    runtime: Runtime
    record: Any


def _runner(runtime: Runtime, operator: str, types: str, traits: Traits) -> tuple[Runtime, Limit | None]:
    """Who runs a call, and the limit of theirs that it meets."""
    if not traits:
        return runtime, None
    delegate, kernels = runtime.delegate, runtime
    if delegate is not None:
        if delegate.limits.first_met(operator, types, traits):
            return _runner(runtime.undelegated, operator, types, traits)
        if not any(taken == types or taken.startswith(f"{types}->") for taken in delegate.takes.get(operator, ())):
            kernels = delegate.fallback
    return runtime, kernels.limits.first_met(operator, types, traits)


def _record(runtime: Runtime, operator: str, types: str) -> Any:
    records = runtime.operators.get(operator)
    return None if records is None else records.get(types)


def _would_do(accepts: Callable[[Runtime], object]) -> str:
    others = ", ".join(name for name in names() if accepts(BUILTIN[name]))
    return f"runtimes that would do: {others}" if others else "none of the built-in runtimes would do"


def _subject(operator: str, types: str) -> str:
    return f"a {types} model" if operator == "model" else f"{operator.upper()} on {types}"


def _refusal(runtime: Runtime, operator: str, types: str, traits: Traits, limit: Limit) -> Refusal:
    def accepts(other: Runtime) -> bool:
        has_types = any(key.partition("->")[0] == types or key == types for key in other.operators.get(operator, ()))
        return has_types and _runner(other, operator, types, traits)[1] is None

    subject = _subject(operator, types)
    return Refusal(f"{runtime.name} refuses or does not define {subject}: {limit.reason}; {_would_do(accepts)}", limit)


def route(runtime: RuntimeLike | None, operator: str, input_type: str, **traits: Any) -> Runtime:
    """What runs an operator that a file writes with these traits: the runtime, or its delegate's fallback."""
    runner, limit = _runner(get(runtime), operator, input_type, traits)
    if limit is not None:
        raise _refusal(runner, operator, input_type, traits, limit)
    return runner


def select(runtime: RuntimeLike | None, operator: str, types: str, **traits: Any) -> Selection:
    """Who runs a call with these traits, and by what arithmetic."""
    runner, limit = _runner(get(runtime), operator, types, traits)
    record = arithmetic_for(runner, operator, types)
    if limit is not None:
        raise _refusal(runner, operator, types, traits, limit)
    return Selection(runner, record)


def declined(runtime: RuntimeLike | None) -> Runtime:
    return get(runtime).undelegated


def arithmetic_for(
    runtime: RuntimeLike | None,
    operator: str,
    types: str,
    detail: str = "",
    allows: Callable[[Any], object] = lambda record: True,
) -> Any:
    """The runtime's record for an operator and its types. `allows` asks it about a further `detail` of the call."""

    def accepted(candidate: Runtime) -> Any:
        record = _record(candidate, operator, types)
        return record if record is not None and allows(record) else None

    chosen = get(runtime)
    if record := accepted(chosen):
        return record
    call = f"{_subject(operator, types)} {detail}".rstrip()
    advice = _would_do(accepted)
    if operator not in chosen.operators and chosen is not BUILTIN.get(chosen.name):
        advice += '. A saved record takes the operators that it lacks from the runtime that its key "base" names'
    raise UnsupportedError(f"{chosen.name} refuses or does not define {call}; {advice}")
