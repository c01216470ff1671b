"""A real scale as the integers that a kernel takes, and an accumulator under each rounding rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import Any, get_args

from qarith import ops, reference
from qarith._support.arguments import integer, real, signed_range
from qarith._support.domains import RULES, Rule
from qarith.errors import DomainError
from qarith.plans.rescale import scale_ratio
from qarith.report import Block, Document, Showable, Table, Text
from qarith.runtimes.arithmetic import ScaleArithmetic
from qarith.tensor import QParams


def _decomposed(arithmetic: str, scale: float, bits: int) -> dict[str, Any]:
    multiplier, shift = reference.quantize_multiplier(scale, bits)
    reduced = reference.reduce_multiplier(multiplier << (32 - bits))

    def error(value: int, fraction_bits: int) -> float:
        return float(value * Fraction(2) ** (shift - fraction_bits) / Fraction(scale) - 1)

    return {
        "arithmetic": arithmetic,
        "scale": scale,
        "multiplier": multiplier,
        "shift": shift,
        "relative_error": error(multiplier, bits - 1),
        "reduced_multiplier": reduced,
        "reduced_relative_error": error(reduced, 15),
    }


def _under_rule(acc: int, scale: float, rule: Rule, bits: int) -> int | None:
    if bits < 32:  # The narrow pair's value, which 32 bits hold exactly.
        multiplier, shift = reference.quantize_multiplier(scale, bits)
        scale = multiplier * 2.0 ** (shift - (bits - 1))
    try:
        return int(ops.requantize([acc], scale, dtype="int32", rule=rule, backend="reference")[0])
    except DomainError:  # The rule does not reach this accumulator or this scale.
        return None


@dataclass(frozen=True)
class Multiplier(Showable):
    """`forms` has the scale in float64 first, and then as other arithmetic derives it from any `scales`."""

    scales: list[float]
    forms: list[dict[str, Any]]
    accumulators: list[dict[str, Any]]
    bits: int

    def _blocks(self) -> Iterator[Block]:
        if self.scales:
            yield Text("As float32: input {!r} * weight {!r} / output {!r}".format(*self.scales))
        columns = "derived in", "scale", "multiplier", "hex", "shift", "error", "reduced", "its error"
        in_hex = f"#0{len('0x') + ceil(self.bits / 4)}x"
        rows = [
            [how, repr(scale), multiplier, f"{multiplier:{in_hex}}", shift, f"{error:.2g}", reduced, f"{coarse:.2g}"]
            for how, scale, multiplier, shift, error, reduced, coarse in (form.values() for form in self.forms)
        ]
        yield Table("", columns, rows)
        yield Text(
            f"scale = multiplier * 2**(shift - {self.bits - 1}) = reduced * 2**(shift - 15), "
            "up to the relative error.\n"
            "A positive shift is to the left."
        )
        if not self.forms[0]["multiplier"]:
            yield Text("The runtimes flush a scale below 2**-32 to zero.", "bad")
        if self.accumulators:
            results = [
                [
                    row["acc"],
                    f"{row['exact']:.6f}",
                    *("-" if value is None else value for value in row["rules"].values()),
                ]
                for row in self.accumulators
            ]
            yield Table("Rescaled, before the zero point and the clamp", ("acc", "exact", *RULES), results)

    def document(self) -> Document:
        return Document("Multiplier and shift", list(self._blocks()))

    def to_dict(self) -> dict[str, Any]:
        first, *others = self.forms
        given = {"bits": self.bits, "scales": self.scales}
        return {**first, **given, "alternatives": others, "accumulators": self.accumulators}


def describe_multiplier(scales: Sequence[float], accumulators: Sequence[int] = (), bits: int = 32) -> Multiplier:
    """`scales` is one real multiplier, or the scales of the input, weights and output, taken as float32."""
    if len(scales) not in (1, 3):
        raise DomainError(f"give one scale, or three for the input, the weights and the output, not {len(scales)}")
    if len(scales) == 1:
        stored, derived = [], {"float64": real(scales[0], "scale")}
    else:
        stored = a, b, divisor = [float(QParams(scale).scale) for scale in scales]
        derived = {how: float(scale_ratio(a, b, divisor, how)) for how in get_args(ScaleArithmetic)}
    scale = derived["float64"]
    if not 0 < scale < 2**31:
        raise DomainError(f"the scale must be positive and below 2**31, but is {scale:g}")
    rows = [
        {"acc": acc, "exact": acc * scale, "rules": {rule: _under_rule(acc, scale, rule, bits) for rule in RULES}}
        for acc in (integer(value, "an accumulator", *signed_range(48)) for value in accumulators)
    ]
    forms = [_decomposed(how, value, bits) for how, value in derived.items() if 0 < value < 2**32]
    return Multiplier(stored, forms, rows, bits)
