"""What a catalogue entry is, and the few ways in which one edits a trial."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from qarith.errors import QarithError
from qarith.verify.trial import Trial, changed, edited

Edit = Callable[[Trial], Trial]


class Part(IntEnum):
    """What a mistake edits. A pair edits two different parts, and in this order."""

    RUNTIME, INPUT, INPUT_ZERO_POINT, WEIGHT_ZERO_POINT, SUM, PADDING, GATES, STATE, ACTIVATION, STATISTICS = range(10)
    ACCUMULATOR, RULE, ROUNDING, MULTIPLIER, SHIFT, PRODUCT, HIGH_HALF, ZERO_POINT, BOUNDS, CLAMP, DUMP = range(10, 21)


@dataclass(frozen=True, eq=False)
class Mistake:
    """Entries that share an id are ways of writing one mistake. `only` lists the plan types, if not all will do.

    One that comes `with_rule` is written in another rule as well, and so counts as two edits.
    """

    id: str
    part: Part
    explanation: str
    edit: Edit
    only: Any = object
    with_rule: str | None = None

    def made_in(self, trial: Trial) -> Trial:
        """The edited trial, or the same one if the mistake cannot be made in it."""
        try:
            return self.edit(trial) if isinstance(trial.call.plan, self.only) else trial
        except QarithError:
            return trial


def each(kind: Any, fields: Callable[[Any], dict[str, Any]], within: tuple[str, ...] = ()) -> Edit:
    """Give new fields to every `kind` of thing in the plan, or just to those `within` some of the plan's fields."""

    def edit(trial: Trial) -> Trial:
        def change(value: Any) -> Any:
            return edited(value, kind, lambda part: changed(part, **fields(part)))

        parts = {name: change(value) for name, value in vars(trial.plan).items() if name in within}
        return changed(trial, plan=changed(trial.plan, **parts) if within else change(trial.plan))

    return edit


def setting(kind: Any, **fields: Any) -> Edit:
    return each(kind, lambda _: fields)


def stage(name: str, formula: Callable[..., Any]) -> Edit:
    """Put `formula` in the place of one of the reference's."""
    return lambda trial: changed(trial, replacements={**trial.replacements, name: formula})


def both(first: Edit, second: Edit) -> Edit:
    return lambda trial: second(first(trial))


def where(applies: Callable[[Trial], object], edit: Edit) -> Edit:
    return lambda trial: edit(trial) if applies(trial) else trial


def with_input(trial: Trial, position: int, values: Any) -> Trial:
    return changed(trial, inputs=(*trial.inputs[:position], values, *trial.inputs[position + 1 :]))
