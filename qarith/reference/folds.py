"""A formula takes all that depends on a whole row through a *fold*, so that a long row can come a stretch at a time.

The formula is run on every stretch as far as its first fold, then on every stretch as far as its second, and so on.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol


class Fold(Protocol):
    """`advance` takes what the earlier terms came to, or else `start`, and adds in those at hand.

    The answer is `finish` of what all the terms come to.
    """

    def __call__(self, advance: Callable[[Any], Any], start: Any, finish: Callable[[Any], Any] = ...) -> Any: ...


def _unchanged(value: Any) -> Any:
    return value


def in_one_stretch(advance: Callable[[Any], Any], start: Any, finish: Callable[[Any], Any] = _unchanged) -> Any:
    return finish(advance(start))


class _Unfinished(Exception):
    """The formula has come to a fold whose answer needs the other stretches."""

    def __init__(self, so_far: Any, finish: Callable[[Any], Any]) -> None:
        self.so_far, self.finish = so_far, finish


def _after(answers: Sequence[Any], earlier: _Unfinished | None) -> Fold:
    """For one stretch. The first folds have their `answers`, and the `earlier` stretches have begun the next."""
    known = list(answers)

    def fold(advance: Callable[[Any], Any], start: Any, finish: Callable[[Any], Any] = _unchanged) -> Any:
        if known:
            return known.pop(0)
        raise _Unfinished(advance(start if earlier is None else earlier.so_far), finish)

    return fold


def over_stretches(formulas: Sequence[Callable[..., Any]]) -> Iterator[Any]:
    """The result of each stretch in turn. Each of `formulas` has its own stretch, and takes a `fold`."""
    if len(formulas) == 1:
        yield formulas[0](fold=in_one_stretch)
        return
    answers: list[Any] = []
    while True:
        earlier = None
        for formula in formulas:
            try:
                yield formula(fold=_after(answers, earlier))
            except _Unfinished as unfinished:
                # A traceback would keep the stretch's arrays.
                earlier = unfinished.with_traceback(None)
        if earlier is None:
            return
        answers.append(earlier.finish(earlier.so_far))
