"""The notation of `qarith.runtimes.measured`.

A module's `ROWS` maps an operator, then a runtime, then types, to one of:

- a record;
- a dict of fields that differ from the record so far, which at first is that of the runtime's base;
- None, for types that the base has and this runtime lacks.

"a|b" names several operators, runtimes or types, and entries apply in order. Types that a row does not name are as in
the base. A runtime that has no row was not measured, and refuses the operator. The row of a runtime with a delegate
holds what the delegate takes; the fallback has the rest.

A module's `LIMITS` lists the results of `refuses` and `declines`. A runtime has its base's limits too.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qarith.runtimes.arithmetic import Arithmetic
from qarith.runtimes.limits import Condition, Limit

Row = Mapping[str, Arithmetic | Mapping[str, Any] | None]
Rows = Mapping[str, Mapping[str, Row]]

AS_BASE: Row = {}
ARM64 = "litert_ref_arm64|litert_opt_arm64|litert_xnnpack_arm64"
ARM = f"tflm_cmsis_nn|{ARM64}"
# These were recorded on fewer operators.
ARM_VARIANTS = "tflm_cmsis_nn_single|litert_xnnpack_arm64_a53"
EVERY_ARM = f"{ARM}|{ARM_VARIANTS}"


def each(names: str) -> tuple[str, ...]:
    return tuple(names.split("|")) if names else ()


class LimitRow(NamedTuple):
    """`runtimes`, and those based on them, have the limit. `exempt`, and those based on them, do not."""

    runtimes: tuple[str, ...]
    exempt: tuple[str, ...]
    limit: Limit
    is_declined: bool


def refuses(
    runtimes: str, operators: str, types: str, reason: str, *, advice: str = "", but: str = "", **when: Condition
) -> LimitRow:
    """The runtimes reject such a call, fail on it or get it wrong."""
    return LimitRow(each(runtimes), each(but), Limit(each(operators), each(types), when, reason, advice), False)


def declines(runtimes: str, operators: str, types: str, reason: str, *, but: str = "", **when: Condition) -> LimitRow:
    """The runtimes' delegate leaves such a call to its fallback."""
    return LimitRow(each(runtimes), each(but), Limit(each(operators), each(types), when, reason), True)
