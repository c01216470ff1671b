"""Gives a scalar body its three faces: on Python's numbers, over arrays, and inside a user's compiled function."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numba.core import errors, types

from qarith._support.arguments import Array, Shape
from qarith._support.domains import Accepted, Domain
from qarith.fixedpoint.compiler import Function, compiled_form, kernel

Body = Callable[..., Any]


def _element(operand: Any, at: int) -> Any:
    """Of an array. A scalar stays one, so that whatever depends on scalars alone moves out of the loop."""
    raise NotImplementedError("for compiled callers only")


@compiled_form(_element)
def _choose_element(operand: Any, at: Any) -> Body:
    if isinstance(operand, types.Array):
        return lambda operand, at: operand[at]
    return lambda operand, at: operand


@cache
def _loop(body: Body, operands: int, results: int, codes: tuple[int, ...]) -> Callable[..., None]:
    """`body` over flat arrays. Numba cannot gather arguments in a loop, so each arity is written out.

    The code of a rule is compiled in, which takes its branches out of the loop. There are too many widths for that.
    """

    def over_arrays(given: Any, widths: tuple[int, ...], outputs: tuple[Array, ...]) -> None:
        options = widths + codes
        for at in range(outputs[0].size):
            if operands == 1:
                value = body(_element(given[0], at), *options)
            elif operands == 2:
                value = body(_element(given[0], at), _element(given[1], at), *options)
            else:
                value = body(_element(given[0], at), _element(given[1], at), _element(given[2], at), *options)
            if results == 1:
                outputs[0][at] = value
            else:
                outputs[0][at], outputs[1][at] = value

    return kernel(over_arrays)


def _loop_operand(array: Array, accepted: Accepted, shape: Shape) -> Any:
    """One form for all types and layouts, since Numba compiles a loop for each."""
    dtype = np.float64 if accepted.number is float else np.int32 if accepted.high < 2**31 else np.int64
    if not array.ndim:
        return dtype(array)
    spread = array if array.shape == shape else np.broadcast_to(array, shape)
    flat = (spread if spread.dtype == dtype and spread.flags.aligned else spread.astype(dtype)).ravel()
    flat.setflags(write=False)
    return flat


def checked(body: Body, domain: Domain, *widths: int, codes: tuple[int, ...] = (), results: int = 1) -> Body:
    """`body(*operands, *widths, *codes)` for each element of any operands that lie in the domain.

    Scalars run in Python, and so wait for no compiler. Those of the exact type skip NumPy as well.
    """
    options = widths + codes

    def on_anything(*values: Any) -> Any:
        if all(isinstance(value, np.integer) or type(value) is int for value in values):
            numbers = [int(value) for value in values]
            if all(a.number is int and a.low <= n <= a.high for a, n in zip(domain.accepted, numbers, strict=True)):
                return body(*numbers, *options)
        operands = domain.check(*values)
        if not operands.shape:
            return body(*(array.item() for array in operands.arrays), *options)
        given = [_loop_operand(*pair, operands.shape) for pair in zip(operands.arrays, domain.accepted, strict=True)]
        outputs = tuple(np.empty(operands.shape, operands.result_type) for _ in range(results))
        _loop(body, len(given), results, codes)(tuple(given), widths, tuple(output.reshape(-1) for output in outputs))
        return outputs[0] if results == 1 else outputs

    # A loop over the operands would take longer than most bodies do.
    first, second, third = (*domain.accepted, *domain.accepted, *domain.accepted)[:3]
    (type_a, low_a, high_a, _), (type_b, low_b, high_b, _), (type_c, low_c, high_c, _) = first, second, third

    def on_one(a: Any) -> Any:
        return body(a, *options) if type(a) is type_a and low_a <= a <= high_a else on_anything(a)

    def on_two(a: Any, b: Any) -> Any:
        if type(a) is type_a and type(b) is type_b and low_a <= a <= high_a and low_b <= b <= high_b:
            return body(a, b, *options)
        return on_anything(a, b)

    def on_three(a: Any, b: Any, c: Any) -> Any:
        has_types = type(a) is type_a and type(b) is type_b and type(c) is type_c
        if has_types and low_a <= a <= high_a and low_b <= b <= high_b and low_c <= c <= high_c:
            return body(a, b, c, *options)
        return on_anything(a, b, c)

    faces: dict[int, Body] = {1: on_one, 2: on_two, 3: on_three}
    return faces[len(domain.accepted)]


def by_option(
    body: Body, domain_for: Callable[[Any], Domain], codes: Mapping[str, int] | None = None, results: int = 1
) -> Callable[[Any], Body]:
    """A function from a width, or from a string that `codes` numbers, to the `checked` body under that option."""
    known: dict[Any, Body] = {}
    usual_type = int if codes is None else str

    def under(option: Any) -> Body:
        if type(option) is not usual_type or option not in known:
            domain = domain_for(option)
            option = usual_type(option)
            if codes is None:
                known[option] = checked(body, domain, option, results=results)
            else:
                known[option] = checked(body, domain, codes=(codes[option],), results=results)
        return known[option]

    return under


def compiles_to(body: Body, codes: Mapping[str, int] | None = None) -> Callable[[Function], Function]:
    """Make compiled callers of a public function run `body`, unchecked. `codes` numbers its one string option."""

    def register(public: Function) -> Function:
        signature = inspect.signature(public)

        @compiled_form(public, prefer_literal=codes is not None)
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
