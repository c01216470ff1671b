"""Gives a scalar body its two faces: over arrays, and inside a user's compiled function."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numba.core import errors, types
from numba.extending import overload

from qarith._support.arguments import Array
from qarith._support.domains import Operands
from qarith.fixedpoint.compiler import Function, kernel

Body = Callable[..., Any]
_BLOCK = 8192


@cache
def _loop(body: Body, operands: int, results: int) -> Callable[..., None]:
    """`body` over blocks. Numba cannot gather arguments in a loop, so each arity is written out."""

    def over_block(a: Array, b: Array, c: Array, options: tuple[int, ...], first: Array, second: Array) -> None:
        for i in range(a.size):
            if operands == 1:
                value = body(a[i], *options)
            elif operands == 2:
                value = body(a[i], b[i], *options)
            else:
                value = body(a[i], b[i], c[i], *options)
            if results == 1:
                first[i] = value
            else:
                first[i], second[i] = value

    return kernel(over_block)


def evaluate(body: Body, operands: Operands, *options: int, results: int = 1) -> Any:
    """`body(*operands, *options)` for each element. Scalars run in Python, and so wait for no compiler."""
    options = tuple(map(int, options))
    if not operands.shape:
        values = body(*(array.item() for array in operands.arrays), *options)
        return int(values) if results == 1 else tuple(map(int, values))
    count = len(operands.arrays)
    outputs = [np.empty(operands.shape, f"int{operands.result_bits}") for _ in range(results)]
    # Widening a block at a time keeps to one compiled loop for all types and layouts, in constant memory.
    blocks = [np.empty(_BLOCK, np.float64 if array.dtype.kind == "f" else np.int64) for array in operands.arrays]
    sources: Any = np.nditer(
        operands.arrays, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_BLOCK
    )
    loop, done = _loop(body, count, results), 0
    for pieces in sources:
        size = len(pieces if count == 1 else pieces[0])
        for block, piece in zip(blocks, [pieces] if count == 1 else pieces, strict=True):
            block[:size] = piece
        a, b, c = (blocks[min(index, count - 1)][:size] for index in range(3))
        loop(a, b, c, options, outputs[0].reshape(-1)[done:], outputs[-1].reshape(-1)[done:])
        done += size
    return outputs[0] if results == 1 else tuple(outputs)


def compiles_to(body: Body, codes: Mapping[str, int] | None = None) -> Callable[[Function], Function]:
    """Make compiled callers of a public function run `body`, unchecked. `codes` numbers its one string option."""

    def register(public: Function) -> Function:
        signature = inspect.signature(public)

        @overload(public, strict=False, prefer_literal=codes is not None, jit_options={"forceinline": True})
        def choose(*arguments: Any, **keywords: Any) -> Body:
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            for name, kind in bound.arguments.items():
                if name != "scale" and isinstance(kind, types.Float | types.Array):
                    raise errors.TypingError(f"{public.__name__}: compiled code must give {name} as one integer")
            if codes is None:
                return body
            name, option = bound.arguments.popitem()
            text = getattr(option, "literal_value", getattr(option, "value", option))
            if text not in codes:
                raise errors.TypingError(f"{public.__name__}: {name} must be a literal, one of {', '.join(codes)}")
            return _with_option(body, codes[text], signature)

        return public

    return register


def _with_option(body: Body, code: int, signature: inspect.Signature) -> Body:
    """A function with the public signature that calls `body` with `code` in place of the string option."""

    def two_operands(a: Any, b: Any, option: Any = None) -> Any:
        return body(a, b, code)

    def three_operands(a: Any, b: Any, c: Any, option: Any = None) -> Any:
        return body(a, b, c, code)

    names = tuple(signature.parameters)
    function = two_operands if len(names) == 3 else three_operands
    function.__code__ = function.__code__.replace(co_varnames=names)  # Callers may use keywords.
    return function
