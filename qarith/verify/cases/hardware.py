"""Keeps a directed case to the shapes and the word widths that the user's hardware has."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qarith import runtimes
from qarith._support.arguments import Array, Shape, choice, instance, integer, integers_within, signed_range, type_range
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import check_shape
from qarith.ops.cases.draw import OUTPUT
from qarith.reference.stages import Trace
from qarith.tensor import QTensor

Arguments = dict[str, Any]
# Its width is that of its significant bits: it stays left-aligned in 32.
MULTIPLIER = "multiplier"


def stage_key(name: str) -> str:
    """A stage of a trace, as files and options spell it."""
    return name.replace(".", "_")


def _shape(value: Any, name: str) -> Shape:
    shape = tuple(np.ravel(integers_within(value, f"the shape of {name}", 1, 2**31)).tolist())
    check_shape(shape, name)
    return shape


def _is_array(value: Any) -> bool:
    return isinstance(value, QTensor | np.ndarray)


def _like(value: Any, values: Array) -> Any:
    return QTensor(values, value.qparams) if isinstance(value, QTensor) else values


def word_range(dtype: np.dtype[Any], bits: int) -> tuple[int, int]:
    return (0, 2**bits - 1) if dtype.kind == "u" else signed_range(bits)


def _narrowed(values: Array, bits: int, name: str) -> Array:
    """The type's rails become the word's, and any other value beyond it wraps into it."""
    if values.dtype.kind == "f":
        raise DomainError(f"{name} holds floats, which have no width to choose")
    if bits >= 8 * values.itemsize:
        return values
    (low, high), (lowest, highest) = word_range(values.dtype, bits), type_range(values.dtype)
    wrapped = (values.astype(np.int64) - low) % 2**bits + low
    return np.select([values == lowest, values == highest], [low, high], wrapped).astype(values.dtype)


def _centred(value: Any) -> Array:
    zero_point = np.max(value.qparams.zero_point) if isinstance(value, QTensor) else 0
    return np.asarray(value).astype(np.int64) - zero_point


def _halved(value: Any) -> Any:
    """Half as far from the zero point."""
    codes, centred = np.asarray(value), _centred(value)
    return _like(value, (codes - centred + np.sign(centred) * (np.abs(centred) >> 1)).astype(codes.dtype))


@dataclass(frozen=True)
class Hardware:
    """`shapes` goes by argument, or "output". `widths` gives the bits of an argument, a stage or the multiplier."""

    shapes: Mapping[str, Shape]
    widths: Mapping[str, int]

    @classmethod
    def of(cls, shapes: Any, widths: Any) -> Self:
        shapes = {} if shapes is None else instance(shapes, "shapes", dict)
        widths = {} if widths is None else instance(widths, "widths", dict)
        return cls(
            {name: _shape(value, name) for name, value in shapes.items()},
            {stage_key(str(name)): integer(bits, f"the width of {name}", 2, 64) for name, bits in widths.items()},
        )

    def options(self, options: Mapping[str, Any]) -> Arguments:
        """A runtime's multipliers come from its record."""
        if MULTIPLIER not in self.widths or options.get("runtime") is None:
            return dict(options)
        return {**options, "runtime": runtimes.get(options["runtime"]).replace(multiplier_bits=self.widths[MULTIPLIER])}

    def fitted(self, drawn: Arguments, turn: int) -> Arguments:
        """The drawn arguments in the stated shapes and widths. One that had the same shape as another still has."""
        if not self.shapes and not self.widths:
            return drawn
        arrays = {name: value for name, value in drawn.items() if _is_array(value)}
        resized = {arrays[name].shape: shape for name, shape in self.shapes.items() if name in arrays}
        for name, value in arrays.items():
            values, shape = np.asarray(value), self.shapes.get(name, resized.get(value.shape, value.shape))
            if shape != value.shape:
                # Each turn starts at another row, so that a few rows still see every kind of value.
                values = np.resize(np.roll(np.atleast_1d(values), -turn, 0), shape)
            if name in self.widths and name != MULTIPLIER:
                values = _narrowed(values, self.widths[name], name)
            arrays[name] = _like(value, values)
        return drawn | arrays | self._multipliers(drawn)

    def _multipliers(self, drawn: Arguments) -> Arguments:
        """The requantizers are given their multiplier, or the scale that it stands for."""
        dropped = 32 - min(self.widths.get(MULTIPLIER, 32), 32)
        if dropped and MULTIPLIER in drawn:
            return {MULTIPLIER: drawn[MULTIPLIER] >> dropped << dropped}
        if dropped and "scale" in drawn:
            fraction, exponent = np.frexp(drawn["scale"])
            return {"scale": np.ldexp(np.floor(np.ldexp(fraction, 31 - dropped)), exponent - 31 + dropped)}
        return {}

    def check(self, arguments: Arguments, trace: Trace) -> None:
        """A name that the operator lacks, or a shape that it cannot have, is an error."""
        shapes = {name: value.shape for name, value in arguments.items() if _is_array(value)}
        known = dict.fromkeys([*shapes, MULTIPLIER, *map(stage_key, trace)])
        for name in self.widths:
            choice(name.removeprefix("stage_"), "the name of a width", known)
        shapes |= {OUTPUT: trace[OUTPUT].shape} if OUTPUT in trace else {}
        for name, shape in self.shapes.items():
            if shapes[choice(name, "the name of a shape", shapes)] != shape:
                found = list(shapes[name])
                raise DomainError(f"{name} has the shape {found}, not {list(shape)}: state the other shapes to suit")

    def of_stage(self, stage: str, arguments: Collection[str]) -> int | None:
        """A stage that shares its name with an argument is told from it by the prefix stage_."""
        key = stage_key(stage)
        return self.widths.get(f"stage_{key}") or (None if key in arguments else self.widths.get(key))

    def too_wide(self, arguments: Arguments, trace: Trace) -> str | None:
        """The first stage that leaves its word."""
        for stage, values in trace.items():
            if (bits := self.of_stage(stage, arguments)) and values.size:
                low, high = signed_range(bits)
                if values.min() < low or values.max() > high:
                    return stage
        return None

    def smaller(self, arguments: Arguments, fixed: Collection[str], stage: str) -> Arguments:
        """With the largest argument that is not `fixed` halved, to bring `stage` within its word."""
        free = {
            name: value for name, value in arguments.items() if name not in (*fixed, MULTIPLIER) and _is_array(value)
        }
        sizes = {
            name: np.abs(_centred(value)).max(initial=0) for name, value in free.items() if value.dtype.kind != "f"
        }
        if not any(sizes.values()):
            bits = self.of_stage(stage, arguments)
            raise UnsupportedError(f"no case of these shapes and fixed arguments keeps {stage} within {bits} bits")
        largest = max(sizes, key=sizes.__getitem__)
        return arguments | {largest: _halved(arguments[largest])}
