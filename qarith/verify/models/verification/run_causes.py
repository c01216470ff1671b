"""Causes that concern a whole run. Each is replayed, and is named only if it gives every value of the user's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith._support.domains import RULES
from qarith.errors import QarithError
from qarith.runtimes.record import Runtime
from qarith.verify.models.common.lineup import Lineup, Program, Recording, Stimulus
from qarith.verify.models.common.runtime_difference import RuntimeDifference, borrowing, differing_fields
from qarith.verify.models.common.wording import has_state
from qarith.verify.models.comparison import compare_runtimes
from qarith.verify.models.verification.user_tensors import UserTensors
from qarith.verify.trial import same_plan


@dataclass(frozen=True)
class RunCause:
    """With this edit, each of `runtimes` gives the user's values."""

    ids: tuple[str, ...]
    explanation: str
    runtimes: tuple[str, ...]
    parting: RuntimeDifference | None = None

    def to_dict(self) -> dict[str, Any]:
        parting = self.parting.to_dict() if self.parting else None
        return {
            "ids": list(self.ids),
            "explanation": self.explanation,
            "runtimes": list(self.runtimes),
            "first_departure": parting,
        }


def _top_bit_flipped(codes: Array) -> Array:
    return (codes.view(np.uint8) ^ 0x80).view(codes.dtype) if codes.itemsize == 1 else codes


def _other_signedness(codes: Array) -> Array:
    return (
        codes.view(f"{'u' if codes.dtype.kind == 'i' else 'i'}{codes.itemsize}") if codes.dtype.kind != "f" else codes
    )


# Each takes a tensor's values, with a leading axis of invocations, to what a faulty dump of it would hold.
_OTHER_TYPE = "The dump is offset by 128: it holds the uint8 form of int8 codes, or the reverse."
_DUMP_FAULTS: tuple[tuple[str, str, Callable[[Array], Array]], ...] = (
    (
        "sign_extension_lost",
        "The bits are right, but the dump reads them with the other signedness.",
        _other_signedness,
    ),
    ("offset_128", _OTHER_TYPE, lambda codes: _other_signedness(_top_bit_flipped(codes))),
    ("offset_128", _OTHER_TYPE, _top_bit_flipped),
    ("bytes_swapped", "The dump has the other byte order.", lambda codes: codes.byteswap()),
    (
        "output_layout",
        "The dump has its channels first (NCHW), and the model has them last.",
        lambda codes: np.moveaxis(codes, -1, 2) if codes.ndim > 3 else codes,
    ),
    (
        "buffer_reused",
        "Every invocation of the dump holds the last one's values: copy the tensor before the next invocation.",
        lambda codes: np.broadcast_to(codes[-1], codes.shape),
    ),
)


@dataclass(frozen=True, eq=False)
class CauseSearch:
    """`recordings` has each runtime's values of the observed tensors. `named` is the runtime that the user expects."""

    lineup: Lineup
    stimulus: Stimulus
    observed: UserTensors
    recordings: Mapping[str, Recording]
    named: str | None

    def _gives(self, program: Program, stimulus: Stimulus) -> bool:
        last = len(program.model.operators) - 1
        with suppress(QarithError):
            for moment in program.walk(stimulus, self.lineup.backend):
                self.observed.adopt_close_floats(moment)
                indices = self.observed.arrays if moment.position == last else ()
                if any(self.observed.apart(i, moment.invocation, moment.after(i)).any() for i in indices):
                    return False
            return True
        return False

    def _cause(self, id: str, explanation: str, fits: Callable[[str], bool]) -> Iterator[RunCause]:
        names = tuple(filter(fits, self.lineup.programs))
        if names and (self.named is None or self.named in names):
            yield RunCause((id,), f"{explanation} Given that, the values are those of {', '.join(names)}.", names)
        elif names:
            also = f"Given that, the values are those of {', '.join(names)}, not of {self.named}."
            yield RunCause((f"runtime:{names[0]}", id), f"{explanation} {also}", names)

    def other_runtimes(self, matching: Sequence[str]) -> Iterator[RunCause]:
        ours, inputs, reset = self.lineup.programs[str(self.named)], self.stimulus.inputs, self.stimulus.reset
        for name in matching:
            pair = ours.runtime, self.lineup.programs[name].runtime
            model: Any = ours.model
            comparison = compare_runtimes(model, inputs, runtimes=pair, reset=reset, backend=self.lineup.backend)
            parting = comparison.pairs[0].parting
            yield RunCause(
                (f"runtime:{name}",), f"These are the values of {name}. {parting or ''}".strip(), (name,), parting
            )

    def _replayed(self, id: str, explanation: str, stimulus: Stimulus) -> Iterator[RunCause]:
        return self._cause(id, explanation, lambda name: self._gives(self.lineup.programs[name], stimulus))

    def handling(self) -> Iterator[RunCause]:
        """Mistakes in how the model was driven, or its tensors dumped."""
        if has_state(self.lineup.model) and len(self.stimulus) > 1:
            if self.stimulus.reset:
                id, explanation = "state_not_cleared", "Your state carries over between invocations: drop --reset."
            else:
                id, explanation = (
                    "state_cleared",
                    "Your state is cleared before each invocation: if so meant, use --reset.",
                )
            yield from self._replayed(id, explanation, replace(self.stimulus, reset=not self.stimulus.reset))
        if any(array.itemsize == 1 for array in self.stimulus.inputs):
            flipped = replace(self.stimulus, inputs=tuple(map(_top_bit_flipped, self.stimulus.inputs)))
            explanation = "Your input was offset by 128: uint8 values went into an int8 tensor, or the reverse."
            yield from self._replayed("input_offset_128", explanation, flipped)
        for id, explanation, fault in _DUMP_FAULTS:
            yield from self._cause(id, explanation, lambda name, fault=fault: self._dumps_as(name, fault))  # type: ignore[misc]

    def _dumps_as(self, name: str, fault: Callable[[Array], Array]) -> bool:
        """The fault may spare some tensors."""

        def fits(index: int, arrays: Sequence[Array]) -> bool:
            return not self.observed.differences(index, arrays).any()

        return all(
            fits(index, arrays) or (len({a.shape for a in arrays}) == 1 and fits(index, list(fault(np.stack(arrays)))))
            for index, arrays in self.recordings[name].arrays.items()
        )

    def _edits(self, base: Program) -> Iterator[tuple[str, str, Runtime]]:
        ours = base.runtime
        for rule in RULES:
            yield f"rule:{rule}", f"the rule {rule} in every operator", ours.replace(rule=rule)
        used = dict.fromkeys(node.public_call.function.__name__ for node in base.nodes if node.public_call)
        for operator in used:
            for theirs in (program.runtime for program in self.lineup.programs.values()):
                fields = [field for field in differing_fields(ours, theirs) if field.operator == operator]
                yield f"runtime:{theirs.name}", f"{theirs.name}'s {operator.upper()}", borrowing(ours, theirs, fields)
                for name in dict.fromkeys(field.name for field in fields):
                    one = borrowing(ours, theirs, [field for field in fields if field.name == name])
                    yield f"runtime:{theirs.name}", f"{theirs.name}'s {operator}.{name}", one
            for rule in RULES:
                records = {types: record.with_rule(rule) for types, record in ours.operators.get(operator, {}).items()}
                edited = replace(ours, operators={**ours.operators, operator: records})
                yield f"rule:{rule}", f"the rule {rule} in {operator.upper()}", edited

    def edited_arithmetic(self, name: str) -> Iterator[RunCause]:
        """Another rule, throughout or in one kind of operator; or another runtime's kernel, or one trait of it."""
        tried = [self.lineup.programs[name]]
        for id, change, runtime in self._edits(tried[0]):
            with suppress(QarithError):
                program = Program(self.lineup.model, runtime, tried)
                if not any(same_plan(_plans(program), _plans(other)) for other in tried):
                    tried.append(program)
                    if self._gives(program, self.stimulus):
                        yield RunCause((id,), f"These are the values of {name} with {change}.", (name,))


def _plans(program: Program) -> tuple[Any, ...]:
    return tuple(node.call.plan if node.call else None for node in program.nodes)
