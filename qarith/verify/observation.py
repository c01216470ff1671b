"""What a kernel gave for one call, beside what it should have given."""

from collections.abc import Mapping
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, as_array, flag
from qarith.errors import DomainError
from qarith.ops.recurrent import LSTMResult
from qarith.reference.exact import Real, real
from qarith.reference.stages import Trace
from qarith.verify.cuts import Elements, cuts_around
from qarith.verify.edits.edit import Edits, Survey, applied
from qarith.verify.parts import walk
from qarith.verify.replay import DUMP, WORD, Address, Replay, Sites, Variant, Visit, word_address
from qarith.verify.sample import VALUES_OF_A_RUN, Sample
from qarith.verify.trial import Trial

# An output of so few values costs no more to replay whole.
_FEW_VALUES = 1024
_MOST_REFUTATIONS = 12
_FEWEST_VARIANTS, _WEIGHTS_KEPT = 4, 2**23


def flat_values(value: Any, name: str, shape: Shape, holds_codes: bool, prefix: bool) -> Real:
    """A user's array, list, QTensor or LSTM result as flat float64, once it is known to fit `shape`."""
    array, size = as_array(value.output if isinstance(value, LSTMResult) else value, name), prod(shape)
    if array.dtype.kind not in "iufb":
        raise DomainError(f"{name} must hold numbers, not {type(value).__name__} with {array.dtype.name} values")
    if holds_codes and array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.floor(array))).all():
        raise DomainError(f"{name} holds fractions, but the operator gives integer codes: quantize real values first")
    given, wanted = ([length for length in sizes if length != 1] for sizes in (array.shape, shape))
    # Axes may be merged, but [2, 3] given for [3, 2] is another layout.
    is_merged = len(given) < 2 or given == wanted or (len(given) != len(wanted) and given[-1:] == wanted[-1:])
    is_start = prefix and 0 < array.size < size and (len(given) < 2 or given[-1:] == wanted[-1:])
    if not (array.size == size and is_merged) and not is_start:
        is_short = 0 < array.size < size and not prefix
        advice = "; to check only the values that are there, ask for a prefix" if is_short else ""
        raise DomainError(f"{name} has shape {list(array.shape)}, but the operator gives {list(shape)}{advice}")
    return np.array(array, np.float64).ravel()


def _joined(got: Any, trial: Trial) -> Any:
    """Several outputs, end to end."""
    if len(trial.outputs) == 1:
        return got
    parts = got if isinstance(got, tuple | list) and len(got) == len(trial.outputs) else [got]
    return np.concatenate([as_array(part, "got").ravel() for part in parts])


def _without_states(got: Any, trial: Trial) -> tuple[Any, dict[str, Any]]:
    """A tuple of the output and the next states, as SVDF gives it, is taken apart. Each state is a stage."""
    names = [operand.name for operand in trial.call.plan.operands() if operand.role == "state"]
    has_states = isinstance(got, tuple) and len(got) == 1 + len(names) > 1 and np.ndim(got[0]) > 0
    if has_states and set(names) <= set(trial.trace):
        return got[0], dict(zip(names, got[1:], strict=True))
    return got, {}


def spread(positions: Array, count: int) -> Array:
    return positions[:: -(-positions.size // count) or 1]


class Observation:
    """`got` and `expected` are flat, and `wrong` lists where they differ."""

    def __init__(self, trial: Trial, got: Any, prefix: bool = False, intermediates: Any = None) -> None:
        self.trial, holds_codes = trial, trial.dtype.kind != "f"
        got, self.states = _without_states(got, trial)
        self.got = flat_values(_joined(got, trial), "got", trial.shape, holds_codes, flag(prefix, "prefix"))
        self.expected = trial.expected[: self.got.size]
        self.wrong = np.flatnonzero(trial.differ(self.got, self.expected))
        if not isinstance(intermediates, Mapping | None):
            raise DomainError("intermediates must map the names of stages to their values")
        given = {**(intermediates or {}), **self.states}
        self.intermediates = {name: self._stage(name, values, prefix) for name, values in given.items()}
        in_order = [name for name in self.trace if name in given and name != "output"] if given else []
        stages = {name: self._wrong_in(name) for name in in_order}
        self.wrong_stages = {name: wrong for name, wrong in stages.items() if wrong.size}
        self.work = 0.0
        self._refuting: list[int] = []
        self._variants: dict[Edits, Variant] = {}

    @property
    def trace(self) -> Trace:
        """The expected stages."""
        return self.trial.trace

    def _stage(self, name: str, values: Any, prefix: bool) -> Real:
        if name not in self.trace:
            raise DomainError(f"there is no stage {name!r:.60}, only {', '.join(self.trace)}")
        return flat_values(values, f"stage {name}", self.trace[name].shape, self.trace[name].dtype.kind != "f", prefix)

    def _wrong_in(self, stage: str) -> Array:
        got = self.intermediates[stage]
        return np.flatnonzero(self.trial.differ(got, self.trace[stage].ravel()[: got.size]))

    @cached_property
    def _most_variants(self) -> int:
        """Each may hold weights of its own, and those of a slab are the whole call's."""
        weights = sum(part.size for _, part in walk(self.trial.call.plan) if isinstance(part, np.ndarray))
        return _FEWEST_VARIANTS if self.trial.is_part else max(_WEIGHTS_KEPT // (weights + 1), _FEWEST_VARIANTS)

    def variant(self, edits: Edits) -> Variant:
        """Planning again is slow, so its outcome is kept."""
        replanning = tuple(edit for edit in edits if edit.replans)
        if replanning not in self._variants:
            if len(self._variants) == self._most_variants:
                del self._variants[next(iter(self._variants))]
            self._variants[replanning] = applied(replanning, Variant.of(self.trial))
        return applied(tuple(edit for edit in edits if not edit.replans), self._variants[replanning])

    @cached_property
    def sites(self) -> Sites:
        """Those of the whole call. Of a long one that goes by element, only the words that are at hand already."""
        if not self.is_taken_in_runs:
            return Replay(Variant.of(self.trial)).survey()
        operands = zip(self.trial.call.plan.operands(), self.trial.inputs, strict=True)
        words = {f"operand {operand.name}": values for operand, values in operands}
        words |= {**self.trace, DUMP.stage: self.trial.expected.reshape(self.trial.shape)}
        return {word_address(name): [Visit(WORD, (), values)] for name, values in words.items()}

    def word(self, address: Address) -> Real:
        return real(self.sites[address][0].result) if address in self.sites else None

    @cached_property
    def whole(self) -> Sample:
        return Sample(self, None)

    @cached_property
    def sample(self) -> Sample:
        """Around a few telling positions: wrong ones, right ones, the extremes and the tail."""
        if self.trial.call.plan.time_axis is not None:
            return self._around(self._early_positions(), 0)
        if prod(self.trial.shape) <= _FEW_VALUES:
            return self.whole
        extremes = [pick(values) for pick in (np.argmin, np.argmax) for values in (self.got, self.expected)]
        wrong, everywhere = spread(self.wrong, 96), self.whole.positions[: self.got.size]
        # Where only a few rows are taken, each kind of position is among the first.
        first = [*self._refuting, *spread(wrong, 6), everywhere[-1], *spread(everywhere, 3), *extremes]
        positions = np.concatenate([first, wrong, spread(everywhere, 96), everywhere[-32:], self.wrong[-8:]])
        return self._around(positions, len(self._refuting) + max(4, _FEW_VALUES // 2 // self.trial.shape[-1]))

    @property
    def is_by_element(self) -> bool:
        """Whether each output depends on the operands at its place alone, and not on its channel."""
        return isinstance(self.sample.cut, Elements) and self.sample.cut.positions.ndim == 1

    @cached_property
    def is_taken_in_runs(self) -> bool:
        """Whether it is long, and any run of its outputs follows from the same run of each operand."""
        size = prod(self.trial.shape)
        return size > VALUES_OF_A_RUN and self.is_by_element and all(x.size == size for x in self.trial.inputs)

    @cached_property
    def depends_on_the_place(self) -> bool:
        """Whether operands that are wrong in one place are right in others, where the right output heeds no place."""
        if not self.is_by_element or any(x.size != self.got.size for x in self.trial.inputs):
            return False
        operands = [x.ravel() for x in self.trial.call.inputs]
        for position in spread(self.wrong, 4):
            twins = np.flatnonzero(reduce(np.logical_and, (x == x[position] for x in operands)))
            if 2 * np.count_nonzero(self.got[twins] == self.expected[position]) <= twins.size:
                return False
        return True

    def _early_positions(self) -> Array:
        """A sequence is followed to its first bad step."""
        bad = self.wrong if self.wrong.size else np.zeros(1, np.intp)
        return np.array([bad[self.trial.steps_at(bad).argmin()], *self._refuting])

    def _around(self, positions: Array, most_rows: int) -> Sample:
        """A cut serves if it gives the reference's values."""
        for cut in cuts_around(self.trial, positions, most_rows):
            sample = Sample(self, cut)
            if not self.trial.differ(sample.predicted((), stops=False), self.trial.expected[sample.positions]).any():
                sample.survey(())
                return sample
        return self.whole

    def survey(self, base: Edits = ()) -> Survey:
        """Of the sample, with these edits made."""
        is_wrong, sites = np.zeros(prod(self.trial.shape), bool), self.sample.survey(base)
        is_wrong[self.wrong] = True
        whole = sites if self.sample is self.whole else None if base else self.sites
        return Survey(self.variant(base), sites, whole, is_wrong.reshape(self.trial.layout))

    def take_in(self, refuting: Array) -> None:
        """Positions outside the sample that have refuted one edit may well refute the next."""
        if len(self._refuting) < _MOST_REFUTATIONS and self.sample is not self.whole:
            is_sequence = self.trial.call.plan.time_axis is not None
            chosen = [refuting[self.trial.steps_at(refuting).argmin()]] if is_sequence else spread(refuting, 2)
            self._refuting += map(int, chosen)
            del self.sample
