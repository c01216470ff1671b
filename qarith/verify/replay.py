"""Runs a plan's formula with some of its steps and words edited, and records which it has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.errors import DomainError, QarithError
from qarith.plans.window import Window
from qarith.reference.backend import evaluate
from qarith.reference.exact import Real, real
from qarith.reference.stages import Stages
from qarith.verify.cuts import Cut, window_cells
from qarith.verify.trial import Trial

# What a formula raises when an edit does not suit it, as when a word gets a shape that the next step cannot take.
UNSUITABLE = (QarithError, ArithmeticError, ValueError, IndexError)
WORD = "word"
_FEW_VALUES = 2**12
_WEIGHTS_A_MICROSECOND = 1000


class Address(NamedTuple):
    """A step or a word: the stage that it leads to, and its name after those of the steps that it lies within."""

    stage: str
    path: tuple[str, ...]
    is_word: bool = False


# The output on its way to the user. A sequence does not feed this back.
DUMP = Address("dump", ("dump",), is_word=True)
ACC = Address("acc", ("acc",), is_word=True)
TIME = Address("time", ("over_time",))


@cache
def word_address(name: str) -> Address:
    return Address(name, (name.rpartition(".")[2],), True)


class Step(NamedTuple):
    """What a hook gets before the operands. Calling it takes the step as it would be taken without this hook."""

    replay: "Replay"
    address: Address
    kind: str
    take: Callable[..., Any]

    def __call__(self, *operands: Any) -> Any:
        return self.take(*operands)


Hook = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Variant:
    """What a kernel is supposed to have done in the place of `trial`."""

    trial: Trial
    plan: Any
    inputs: tuple[Real, ...]
    hooks: Mapping[Address, tuple[Hook, ...]] = field(default_factory=dict)
    # Whether the words that the runtime holds in 32 bits are no wider.
    wraps: bool = True

    @classmethod
    def of(cls, trial: Trial) -> Self:
        return cls(trial, trial.call.plan, trial.inputs)

    def hooked(self, addresses: frozenset[Address], hook: Hook) -> Self:
        return replace(self, hooks={**self.hooks, **{at: (*self.hooks.get(at, ()), hook) for at in addresses}})


class Visit(NamedTuple):
    kind: str
    operands: tuple[Any, ...]
    result: Any


# Each address in the order of the formula, with its visits: one, or one for each time step.
Sites = dict[Address, list[Visit]]
# Takes the cells of windows and the image's shape to flat pixels, and to whether each is read or is padding.
Border = Callable[[Array, Array, Array, Shape], tuple[Array, Array]]


def padded(batch: Array, row: Array, column: Array, shape: Shape) -> tuple[Array, Array]:
    height, width = shape[1:3]
    return (batch * height + row) * width + column, (row >= 0) & (row < height) & (column >= 0) & (column < width)


def windows(replay: "Replay", image: Real, window: Window, fill: float, border: Border = padded) -> Real:
    """The reference's windows, but only those of the cut, and with any border."""
    pixels, is_read = border(
        *window_cells(window, len(image), replay.cut.pixels() if replay.cut else None), image.shape
    )
    cells = image.reshape(-1, image.shape[-1]).take(pixels, axis=0, mode="clip")
    return np.moveaxis(np.where(is_read[..., None], cells, fill), -1, -3)


def cells_inside(replay: "Replay", window: Window, fill: float = 0, border: Border = padded) -> Real:
    return windows(replay, np.ones((1, *window.image, 1)), window, fill, border).sum(axis=(-2, -1))


_ON_A_CUT: dict[str, Callable[..., Any]] = {"windows": windows, "cells_inside": cells_inside}


def is_same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is type(b) is np.ndarray:
        # For the few values of a sample, bytes compare many times faster than numbers do.
        return a.shape == b.shape and (a.tobytes() == b.tobytes() if a.size < _FEW_VALUES else bool((a == b).all()))
    return isinstance(a, int | float | str) and isinstance(b, type(a)) and a == b


class _Departed(Exception):
    """A sequence has left the user's values, so that its later steps need not run."""


class Replay(Stages):
    """One run, whole or of a `cut`.

    `memo` holds what the outermost steps gave in earlier runs of this cut, and `words` gives those of a whole run.
    A sequence stops, and gives NaN, once it departs from what is `wanted`.
    """

    def __init__(
        self,
        variant: Variant,
        cut: Cut | None = None,
        memo: dict[Any, Visit] | None = None,
        words: Callable[[Address], Real] | None = None,
        wanted: Real = None,
    ) -> None:
        super().__init__()
        self.variant, self.cut, self.memo, self.words, self.wanted = variant, cut, memo, words, wanted
        self.sites: Sites | None = None
        # The last visit of each outermost step and word, and what hooks carry across rows or time steps.
        self.latest: dict[Address, Visit] = {}
        self.memory: dict[Any, Any] = {}
        # Roughly the microseconds that the run has taken, counted so that they are the same on any machine.
        self.work = 0.0
        self.has_wrapped = False
        self._edited = {(address.stage, address.path[0]) for address in variant.hooks}
        self._within: Address | None = None
        # Within a step that is neither edited nor surveyed, nothing needs an address.
        self._is_plain = False
        self._taken, self._time = dict[str, int](), 0
        self._unplaced: list[tuple[str, int]] = []

    def run(self) -> Real:
        """The flat output."""
        outputs = self.evaluate()[: len(self.variant.trial.outputs)]
        return self.dumped(outputs[0] if len(outputs) == 1 else np.concatenate([np.ravel(part) for part in outputs]))

    def dumped(self, output: Real) -> Real:
        shape = self.cut.positions.shape if self.cut else self.variant.trial.layout
        return np.ravel(self.tap(DUMP.stage, np.reshape(output, shape)))

    def survey(self) -> Sites:
        self.sites = {}
        self.run()
        return self.sites

    def evaluate(self) -> tuple[Real, ...]:
        """The outputs, and then the new states."""
        variant, cut = self.variant, self.cut
        if not variant.trial.stage_of and (variant.hooks or self.sites is not None):
            Replay(Variant.of(variant.trial), cut).run()
        inputs = [
            self.tap(f"operand {operand.name}".replace(".", " "), cut.operand(values) if cut else values)
            for operand, values in zip(variant.plan.operands(), variant.inputs, strict=True)
        ]
        result = evaluate(self, cut.plan(variant.plan) if cut else variant.plan, *inputs)
        return result if isinstance(result, tuple) else (result,)

    def positions(self, shape: Shape) -> Array:
        if self.cut and shape == self.cut.positions.shape:
            return self.cut.positions
        return super().positions(shape)

    def rearranged(self, address: Address, values: Real, change: Callable[[Real], Real], less: Real = 0) -> Real:
        """`change(values)`, where the change moves values about, and so has to see more than the cut holds.

        The values are `less` than what the site at this address gives.
        """
        self.memory[address] = change
        if self.cut is None or self.words is None or np.shape(whole := self.words(address)) == np.shape(values):
            return change(values)
        return self.cut.within(change(whole - less if np.any(less) else whole), np.shape(values))

    def last_taken(self, kind: str, name: str | None = None) -> tuple[Any, ...]:
        """The operands of the latest outermost step of this kind."""
        for address, visit in reversed(self.latest.items()):
            if visit.kind == kind and name in (None, address.path[0]):
                return visit.operands
        raise DomainError(f"the formula has taken no {kind}")

    def note(self, event: str, where: Real) -> None:
        self.has_wrapped = self.has_wrapped or (event == "wrapped" and bool(np.count_nonzero(where)))

    def wrap(self, values: Real, where: Real = True) -> Real:
        return super().wrap(values, where) if self.variant.wraps else values

    def part(self, name: str, function: Callable[..., Real], *operands: Any) -> Real:
        if self.memo is None or not self.variant.wraps or any(stage.startswith(name) for stage, _ in self._edited):
            return function(*operands)
        known = self.memo.get((name, self._time)) if self.sites is None else None
        if known is not None and all(map(is_same, known.operands, operands)):
            result, taken, latest = known.result
            self._taken = dict(taken)
            self.latest |= latest
            return result
        result = function(*operands)
        if self.sites is not None:
            latest = {address: visit for address, visit in self.latest.items() if address.stage.startswith(name)}
            self.memo[name, self._time] = Visit(name, operands, (result, dict(self._taken), latest))
        return result

    def keep(self, name: str, values: Real) -> Real:
        return self.tap(name, values)

    def tap(self, name: str, values: Real) -> Real:
        if self._is_plain:
            return values
        address, within = word_address(name), self._within
        if within is not None:
            return self._visit(Address(within.stage, within.path + address.path, True), WORD, real, (values,))
        while self._unplaced:
            self.variant.trial.stage_of.setdefault(self._unplaced.pop(), name)
        is_watched = self.sites is not None or address in self.variant.hooks
        values = self._visit(address, WORD, real, (values,)) if is_watched else real(values)
        self.latest[address] = Visit(WORD, (), values)
        return values

    def take(self, formula: Callable[..., Any], *operands: Any) -> Any:
        kind, outer = formula.__name__, self._within
        if kind == "dot":
            self.work += operands[2].size / _WEIGHTS_A_MICROSECOND
        if self._is_plain:
            return _ON_A_CUT.get(kind, formula)(self, *operands)
        if kind == TIME.path[0]:
            step, *others = operands
            return self._visit(TIME, kind, partial(self._over_time, formula), (partial(self._step, step), *others))
        name = operands[0] if isinstance(operands[0], str) else kind
        if outer is None:
            return self._outermost(name, formula, operands)
        return self._enter(Address(outer.stage, (*outer.path, name)), formula, operands)

    def _outermost(self, name: str, formula: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        count = self._taken[name] = self._taken.get(name, 0) + 1
        if (stage := self.variant.trial.stage_of.get((name, count))) is None:
            self._unplaced.append((name, count))
        address, key = Address(stage or "output", (name,)), (name, count, self._time)
        is_edited = (address.stage, name) in self._edited
        is_plain = self.sites is None and not is_edited
        known = self.memo.get(key) if self.memo and is_plain and self.variant.wraps else None
        if known is None or not all(map(is_same, known.operands, operands)):
            self._is_plain = is_plain
            known = Visit(formula.__name__, operands, self._enter(address, formula, operands))
            self._is_plain = False
            if self.memo is not None and self.sites is not None and not is_edited:
                self.memo[key] = known
        self.latest[address] = known
        self.work += 6
        return known.result

    def _enter(self, address: Address, formula: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        kind, outer, self._within = formula.__name__, self._within, address
        result = self._visit(address, kind, partial(_ON_A_CUT.get(kind, formula), self), operands)
        self._within = outer
        self.work += 30 + (result.size / 20 if isinstance(result, np.ndarray) else 0)
        return result

    def _visit(self, address: Address, kind: str, take: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        for hook in self.variant.hooks.get(address, ()):
            take = partial(hook, Step(self, address, kind, take))
        if self.sites is None:
            return take(*operands)
        visits = self.sites.setdefault(address, [])
        visits.append(Visit(kind, operands, take(*operands)))
        return visits[-1].result

    def _step(self, step: Callable[..., Any], x: Real, *states: Real) -> tuple[Real, ...]:
        self._taken.clear()
        names = [operand.name.rpartition(".")[2] for operand in self.variant.plan.operands() if operand.role == "state"]
        return step(x, *(self.tap(f"previous {name}", state) for name, state in zip(names, states, strict=True)))

    def _over_time(self, loop: Any, step: Callable[..., Any], time_major: bool, x: Real, *states: Real) -> Any:
        outputs = np.full((*x.shape[:2], states[0].shape[1]), np.nan)
        wanted = None if self.wanted is None or DUMP in self.variant.hooks else self.wanted.reshape(outputs.shape)
        differ = self.variant.trial.first.differ

        def watched(*operands: Real) -> tuple[Real, ...]:
            now, new = np.s_[self._time] if time_major else np.s_[:, self._time], step(*operands)
            outputs[now], self._time = new[0], self._time + 1
            if wanted is not None and (differ(new[0], wanted[now]) & ~np.isnan(wanted[now])).any():
                raise _Departed
            return new

        try:
            return loop(self, watched, time_major, x, *states)
        except _Departed:
            return outputs, *states
