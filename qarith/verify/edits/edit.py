"""What an edit is, and where in a call it can be made."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith._support.wording import abridged
from qarith.reference.exact import Real
from qarith.verify.edits.known import KNOWN, RANKS
from qarith.verify.replay import DUMP, Address, Hook, Sites, Step, Variant, Visit
from qarith.verify.trial import Trial

Make = Callable[[Variant], Variant]
_FEW_SITES = 4
# A gain is solved for in steps of one over this.
GAIN_STEPS = 2**24


@dataclass(frozen=True, eq=False)
class Edit:
    """One way in which a kernel may differ from the reference. It can be made in any call of the operator.

    One that `replans` calls the operator with other arguments. `freedom` counts the bits of it that were fitted to the
    data. The rest lets a search pass over hopeless edits: those of one `series` come in order of growing effect; those
    of one `family` differ in a detail, and the first stands for all until it comes close; and a `gauge` is another
    edit that does about as much harm. If none of its `probes` changes an output, its word does not reach any.
    """

    id: str
    explanation: str
    make: Make
    series: object = None
    replans: bool = False
    freedom: float = 0
    family: object = None
    gauge: "Edit | None" = None
    probes: "Edits" = ()

    @property
    def is_arithmetic(self) -> bool:
        """Whether it is some runtime's way, and no mistake."""
        return self.id.startswith(("runtime:", "rule:", "activation:table", "activation:polynomial"))

    @cached_property
    def is_known(self) -> bool:
        return not self.freedom and (self.id in KNOWN or self.is_arithmetic)

    @property
    def rank(self) -> int:
        """Where several fit, the simple and common ones are named first."""
        return RANKS.get(self.id) or RANKS.get(self.id.partition(":")[0], len(RANKS) + 1)


Edits = tuple[Edit, ...]


class Unknown(NamedTuple):
    """An edit with a whole number to solve for. At 0 it changes nothing, and at most it is `reach` either way.

    The kernel's own number is `origin` plus that one. Where the outputs do not move one way with it, each is tried.
    """

    edit: Callable[[int], Edit]
    reach: int
    origin: int = 0
    signs: tuple[int, ...] = (1, -1)
    is_monotonic: bool = True


def applied(edits: Edits, variant: Variant) -> Variant:
    for edit in edits:
        variant = edit.make(variant)
    return variant


def together(*makes: Make) -> Make:
    def make(variant: Variant) -> Variant:
        for one in makes:
            variant = one(variant)
        return variant

    return make


def in_wide_words(edit: Edit) -> Edit:
    """A mistake may drive later words beyond 32 bits, and a kernel that has room for that need not wrap."""
    explanation = f"{edit.explanation}, and the words that this drives beyond 32 bits do not wrap"
    return replace(edit, explanation=explanation, make=together(edit.make, partial(replace, wraps=False)))


def hooking(addresses: Iterable[Address], hook: Hook) -> Make:
    chosen = frozenset(addresses)
    return lambda variant: variant.hooked(chosen, hook)


def giving(output: Callable[[Trial], Real]) -> Make:
    """For a kernel that is no edit of the formula: `output` works all its values out from the call."""
    output = lru_cache(maxsize=2)(output)

    def hook(step: Step, values: Real) -> Real:
        trial, cut = step.replay.variant.trial, step.replay.cut
        whole = np.reshape(output(trial), trial.expected.shape)
        return step(np.reshape(whole[cut.positions] if cut else whole, np.shape(values)))

    return hooking([DUMP], hook)


@dataclass(frozen=True, eq=False)
class Place:
    """Steps or words that a kernel is likely to write once, and so to get wrong alike.

    `where` tells them from the others of their name. One that `is_minor` is a part of many, and gets the
    likeliest edits only.
    """

    addresses: tuple[Address, ...]
    visits: list[Visit] = field(repr=False)
    where: str = ""
    is_minor: bool = False

    @property
    def name(self) -> str:
        return self.addresses[0].path[-1]

    def hooked(self, hook: Hook) -> Make:
        return hooking(self.addresses, hook)


def _subsets(addresses: Sequence[Address], by_gate: bool) -> Iterator[tuple[list[Address], bool]]:
    """Each with whether it is minor. A stage such as input_gate.input has its like in the other gates."""
    repeated = [address for address in addresses if "." in address.stage]
    others = [address for address in addresses if "." not in address.stage]
    alike = defaultdict(list)
    for address in addresses:
        alike[address.stage.rpartition(".")[2], address.path].append(address)
    is_many = len(addresses) > _FEW_SITES
    yield list(addresses), False
    yield from ((subset, is_many) for subset in (repeated, others, others[:-1], *alike.values()))
    yield from (([address], len(repeated) > 2) for address in repeated if by_gate or len(repeated) <= 2)


@dataclass(frozen=True, eq=False)
class Survey:
    """The steps and words that a variant has. `is_wrong` marks, in the output's layout, where the kernel differs.

    `whole` are the sites of the whole call, if edits that move values about can be tried.
    """

    variant: Variant
    sites: Sites
    whole: Sites | None
    is_wrong: Array

    @cached_property
    def wrong_share(self) -> float:
        return float(self.is_wrong.mean())

    def places(self, *kinds: str, name: str | None = None) -> Iterator[Place]:
        """For each name that steps of these kinds have: all of them, and then the natural groups among them."""
        named = defaultdict(list)
        for address, visits in self.sites.items():
            if visits[0].kind in kinds and name in (None, address.path[-1]):
                named[address.path[-1]].append(address)
        for addresses in named.values():
            yield from self.groups(addresses)

    def groups(self, addresses: Sequence[Address]) -> Iterator[Place]:
        subsets: dict[tuple[Address, ...], bool] = {}
        first = addresses[0]
        by_gate = (first.is_word and len(first.path) == 1) or self.sites[first][0].kind == "approximate"
        for subset, is_minor in _subsets(addresses, by_gate):
            subsets.setdefault(tuple(subset), is_minor)
        for chosen, is_minor in subsets.items():
            if chosen:
                stages = abridged([*dict.fromkeys(address.stage for address in chosen)], 4)
                where = "" if len(chosen) == len(addresses) else f" (only for {stages})"
                yield Place(chosen, [visit for address in chosen for visit in self.sites[address]], where, is_minor)
