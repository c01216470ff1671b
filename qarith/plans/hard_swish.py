"""HARD_SWISH: x times a gate, which rises from 0 to 1 as x goes from -3 to 3."""

from dataclasses import dataclass

from qarith.errors import UnsupportedError
from qarith.fixedpoint.rescaling import quantize_multiplier, reduce_multiplier
from qarith.plans.protocol import Constants, Operand, Plan
from qarith.plans.rescale import VectorBody, scale_ratio, vector_body
from qarith.runtimes.measured.unary import HardSwishing
from qarith.tensor import QParams, QTensor


@dataclass(frozen=True)
class HardSwish(Plan):
    """All in 16 bits, from the input times 2**7. Each multiplier is worth multiplier * 2**(shift - 15).

    The vector body's `rule` is how its shifts round.
    """

    input: QParams
    gate_multiplier: int
    gate_shift: int
    multiplier: int
    shift: int
    output_zero_point: int
    vector: VectorBody | None

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input.zero_point),)

    def constants(self) -> dict[str, Constants]:
        def scaling(multiplier: int, shift: int) -> Constants:
            return {"multiplier": multiplier << 16, "reduced_multiplier": multiplier, "shift": shift}

        return {
            "input": {"zero_point": self.input.zero_point, "left_shift": 7},
            "gate": scaling(self.gate_multiplier, self.gate_shift),
            "output": {**scaling(self.multiplier, self.shift), "zero_point": self.output_zero_point},
        }


def _in_16_bits(scale: float, shifts: range, name: str) -> tuple[int, int]:
    if not 2.0 ** (shifts.start - 1) <= scale < 2.0 ** (shifts.stop - 1):
        raise UnsupportedError(f"HARD_SWISH is not defined for {name}: its multiplier would be {scale:g}")
    multiplier, shift = quantize_multiplier(scale)
    return int(reduce_multiplier(multiplier)), int(shift)


def plan_hard_swish(x: QTensor, output: QParams, record: HardSwishing) -> HardSwish:
    # The gate's argument is x / 3 in Q0.15.
    to_gate, to_output = scale_ratio(x.qparams.scale, 2**-7, [3 / 2**15, output.scale], record.scale_arithmetic)
    gate = _in_16_bits(to_gate, range(-15, 31), f"an input scale of {x.qparams.scale:g}")
    last = _in_16_bits(to_output, range(-15, 1), "an output scale this far from the input's")
    vector = vector_body(record.vector_rounding, record.lanes, x.data.size)
    return HardSwish(x.qparams, *gate, *last, output.zero_point, vector)
