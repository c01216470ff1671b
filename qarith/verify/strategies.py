"""Hypothesis strategies for quantized arithmetic. Only this module needs Hypothesis."""

from typing import Any

from qarith._support.arguments import choice, element_type, signed_range, type_range
from qarith._support.domains import LOWEST_SHIFT, RULES, highest_shift
from qarith.errors import UnsupportedError
from qarith.tensor import QParams
from qarith.verify.cases import directed_case
from qarith.verify.trial import Op

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise UnsupportedError("the strategies need Hypothesis: run pip install hypothesis") from error

__all__ = ["arguments", "multipliers", "qparams", "rescalings", "words"]


def words(bits: int = 32) -> st.SearchStrategy[int]:
    """Signed integers, often at or next to a power of two."""
    low, high = signed_range(choice(bits, "bits", (8, 16, 32, 48, 64)))
    edges = {sign * 2**place + step for sign in (1, -1) for place in range(bits) for step in (-1, 0, 1)}
    return st.integers(low, high) | st.sampled_from(sorted((x for x in edges if low <= x <= high), key=abs))


def multipliers() -> st.SearchStrategy[int]:
    """Normalized Q31 multipliers, often one that makes exact ties."""
    return st.sampled_from((2**30, 3 * 2**29, 2**30 + 1, 2**31 - 1)) | st.integers(2**30, 2**31 - 1)


@st.composite
def rescalings(draw: st.DrawFn, rule: str = "double") -> tuple[int, int, int]:
    """(x, multiplier, shift) whose product fits 32 bits and is often on or next to a tie."""
    highest = highest_shift(choice(rule, "rule", RULES))
    multiplier, shift = draw(multipliers()), draw(st.integers(-12, 2) | st.integers(LOWEST_SHIFT, highest))
    tie = ((2 * draw(st.integers(-300, 300)) + 1) << (30 - shift)) // multiplier + draw(st.integers(-1, 1))
    low, high = signed_range(32 - max(shift, 0))
    return min(max(draw(st.just(tie) | words()), low), high), multiplier, shift


def qparams(dtype: Any = "int8") -> st.SearchStrategy[QParams]:
    """Per-tensor parameters. As in the runtimes, int16 has no zero point."""
    kind = element_type(dtype, "dtype", ("int8", "uint8", "int16"))
    scales = st.integers(-16, 2).map(lambda exponent: 2.0**exponent) | st.floats(2.0**-16, 4, width=32)
    return st.builds(
        QParams, scales, st.integers(*type_range(kind)) if kind.itemsize == 1 else st.just(0), st.just(kind)
    )


def arguments(op: Op, **options: Any) -> st.SearchStrategy[tuple[Any, ...]]:
    """Tuples of the positional arguments of `op`: the cases of `check`, with its options."""
    seeds, turns = st.integers(0, 2**32), st.integers(0, 263)
    return st.builds(lambda seed, turn: directed_case(op, seed, turn, **options).args, seeds, turns)
