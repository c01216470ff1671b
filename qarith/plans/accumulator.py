"""The register in which a user's hardware adds products."""

from typing import NamedTuple

from qarith.plans.protocol import Constants
from qarith.runtimes.record import Overflow


class Accumulator(NamedTuple):
    """It begins at the bias. With no `bits`, it is as wide as the word that the rescaling reads."""

    bits: int | None = None
    overflow: Overflow = "wrap"

    def width(self, word_bits: int) -> int:
        return word_bits if self.bits is None else self.bits

    def narrowest(self, word_bits: int) -> int:
        """The width within which a sum reaches the rescaling unharmed."""
        return min(self.width(word_bits), word_bits)

    def constants(self, word_bits: int) -> Constants:
        return {"bits": self.width(word_bits), **({} if self == USUAL else {"overflow": self.overflow})}


USUAL = Accumulator()
