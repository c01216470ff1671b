"""Zero points, clamps, and faults of the dump itself."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import type_range
from qarith.plans.activation import FixedPointActivation8
from qarith.plans.binary import Add, Mul
from qarith.plans.conversion import Convert, Dequantize
from qarith.plans.integer_lstm import IntegerLstm
from qarith.plans.layer_norm import LayerNorm
from qarith.plans.pooling import Pool
from qarith.plans.rescale import Requantize
from qarith.plans.sampled import Sampled
from qarith.plans.weighted import Product
from qarith.reference.exact import Real, wrap
from qarith.tensor import QParams
from qarith.verify.mistakes.entry import Edit, Mistake, Part, both, each, setting, stage, where
from qarith.verify.trial import Trial, changed

_ZERO_POINTS: list[tuple[str, str, Callable[[int], int]]] = [
    ("zero_point_dropped", "is left out", lambda z: 0),
    ("zero_point_negated", "has the wrong sign", lambda z: -z),
    ("zero_point_doubled", "is applied twice", lambda z: 2 * z),
    ("zero_point_off_by_one", "is one too high, as when a tie in choosing it goes the other way", lambda z: z + 1),
    ("zero_point_off_by_one", "is one too low, as when a tie in choosing it goes the other way", lambda z: z - 1),
]


def _zero_point_entries(id: str, effect: str, change: Callable[[int], int]) -> Iterator[Mistake]:
    def edit(kind: Any, name: str = "zero_point", within: tuple[str, ...] = ()) -> Edit:
        return each(kind, lambda old: {name: change(getattr(old, name))}, within)

    def operands(*chosen: int) -> Edit:
        def fields(old: Any) -> dict[str, Any]:
            return {"zero_points": tuple(change(z) if i in chosen else z for i, z in enumerate(old.zero_points))}

        return each((Add, Mul), fields)

    def gates(name: str) -> Edit:
        return lambda trial: changed(trial, plan=changed(trial.plan, gates=_gate_zero_points(trial, name, change)))

    def entry(part: Part, whose: str, edit: Edit, only: Any = object) -> Mistake:
        return Mistake(id, part, f"{whose} zero point {effect}", edit, only)

    yield entry(Part.ZERO_POINT, "The output's", edit(Requantize))
    yield entry(Part.ZERO_POINT, "The output's", edit(QParams, within=("output",)), Sampled)
    inputs = partial(entry, Part.INPUT_ZERO_POINT)
    yield inputs("The input's", edit((Product, Convert), "input_zero_point"))
    yield inputs("The input's", edit(FixedPointActivation8))
    yield inputs("The input's", edit(QParams, within=("input",)), (Sampled, Dequantize))
    if id == "zero_point_off_by_one":
        return
    for whose, chosen in (("Each operand's", (0, 1)), ("The first operand's", (0,)), ("The second operand's", (1,))):
        yield inputs(whose, operands(*chosen))
    yield inputs("In the input products alone, the", gates("input"), IntegerLstm)
    yield inputs("In the recurrent products, the state's", gates("recurrent"), IntegerLstm)
    everywhere = both(gates("recurrent"), edit(Requantize))
    yield entry(Part.ZERO_POINT, "Both where it is written and where it is read, the state's", everywhere, IntegerLstm)
    yield entry(Part.WEIGHT_ZERO_POINT, "The weights'", edit(Product, "weight_zero_point"))


def _gate_zero_points(trial: Trial, name: str, change: Callable[[int], int]) -> dict[str, Any]:
    def edit(product: Product) -> Product:
        return changed(product, input_zero_point=change(product.input_zero_point))

    return {key: changed(gate, **{name: edit(getattr(gate, name))}) for key, gate in trial.plan.gates.items()}


def _before_scaling(trial: Trial) -> Trial:
    offset = trial.output_stage.zero_point if trial.output_stage else 0
    moved = both(stage("acc", lambda stages, acc: acc + offset), setting(Requantize, zero_point=0))
    return moved(trial) if offset else trial


def zero_points() -> Iterator[Mistake]:
    for entry in _ZERO_POINTS:
        yield from _zero_point_entries(*entry)
    explanation = "The output's zero point is added to the accumulator, and so is scaled with it"
    yield Mistake("zero_point_before_scaling", Part.ZERO_POINT, explanation, _before_scaling)


def _cast(values: Real, dtype: np.dtype[Any]) -> Real:
    return np.mod(values, 256) if dtype == np.uint8 else wrap(values, 8 * dtype.itemsize)


def _clamp(id: str, explanation: str, formula: Callable[[Real, int, Requantize], Real]) -> Mistake:
    edit = stage("offset_and_clamp", lambda stages, rescaled, plan: formula(rescaled, plan.zero_point, plan))
    applies = where(lambda trial: trial.output_stage or isinstance(trial.plan, IntegerLstm), edit)
    return Mistake(id, Part.CLAMP, explanation, applies)


def _activation_only(codes: Real, plan: Requantize) -> Real:
    lowest, highest = type_range(plan.dtype)
    return np.clip(codes, plan.low if plan.low > lowest else None, plan.high if plan.high < highest else np.inf)


def _bounds(id: str, explanation: str, bounds: Callable[[Any, int, int], tuple[int, int]]) -> Mistake:
    """`bounds` takes the stage and the limits of the output's type."""

    def edit(trial: Trial) -> Trial:
        def fields(old: Any) -> dict[str, Any]:
            return dict(zip(("low", "high"), bounds(old, *type_range(trial.call.dtype)), strict=True))

        return each((Requantize, Pool), fields)(trial)

    return Mistake(id, Part.BOUNDS, explanation, edit)


def _has_relu(stage: Any, lowest: int) -> bool:
    return stage.low > lowest or stage.low == getattr(stage, "zero_point", None)


_WRAPS, _EARLY = "wrap_instead_of_clamp", "clamp_before_zero_point"
_IS_EARLY = "The clamp comes before the zero point is added"
CLAMPS = [
    _clamp(_WRAPS, "The result is cast without a clamp, and wraps", lambda y, z, p: _cast(y + z, p.dtype)),
    _clamp(
        _WRAPS,
        "The activation is applied, but beyond the type's range the result wraps",
        lambda y, z, p: _cast(_activation_only(y + z, p), p.dtype),
    ),
    _clamp(
        _WRAPS,
        "Only the upper bound is applied, and low values wrap",
        lambda y, z, p: _cast(np.minimum(y + z, p.high), p.dtype),
    ),
    _clamp(
        _WRAPS,
        "Only the lower bound is applied, and high values wrap",
        lambda y, z, p: _cast(np.maximum(y + z, p.low), p.dtype),
    ),
    Mistake(
        _WRAPS,
        Part.CLAMP,
        "Values are cast to 16 bits without saturation, and wrap",
        stage("saturate", lambda stages, values, bits: wrap(values, bits)),
        (LayerNorm, IntegerLstm),
    ),
    _clamp(_EARLY, f"{_IS_EARLY}, and the sum wraps", lambda y, z, p: _cast(np.clip(y, p.low, p.high) + z, p.dtype)),
    _clamp(_EARLY, _IS_EARLY, lambda y, z, p: np.clip(y, p.low, p.high) + z),
    _clamp(
        _EARLY,
        f"{_IS_EARLY}, and the sum saturates",
        lambda y, z, p: np.clip(np.clip(y, p.low, p.high) + z, *type_range(p.dtype)),
    ),
    _clamp(
        _EARLY,
        "The result saturates to its type before the zero point is added, and is clamped after",
        lambda y, z, p: np.clip(np.clip(y, *type_range(p.dtype)) + z, p.low, p.high),
    ),
    _clamp("clamp_dropped", "The result is not clamped at all", lambda y, z, p: y + z),
    _bounds(
        "narrow_range",
        "The clamp leaves out the lowest code, as in [-127, 127]",
        lambda old, lowest, highest: (max(old.low, lowest + 1), old.high),
    ),
    _bounds(
        "relu_at_zero",
        "The ReLU stops at code 0, not at the zero point",
        lambda old, lowest, highest: (0 if _has_relu(old, lowest) else old.low, old.high),
    ),
    _bounds("activation_dropped", "The fused activation is not applied", lambda old, *limits: limits),
]


def _dump(id: str, explanation: str, types: tuple[str, ...], formula: Callable[[Real], Real]) -> Mistake:
    edit = where(lambda trial: trial.call.dtype.name in types, lambda trial: changed(trial, dumped=formula))
    return Mistake(id, Part.DUMP, explanation, edit)


def _layout(explanation: str, *axes: int) -> Mistake:
    def applies(trial: Trial) -> bool:
        moved = [axis for axis in axes if len(trial.shape) == len(axes) and trial.shape[axis] > 1]
        return moved != sorted(moved)

    return Mistake("output_layout", Part.DUMP, explanation, where(applies, lambda trial: changed(trial, axes=axes)))


_SIGN, _OFFSET = "sign_extension_lost", "offset_128"
DUMPS = [
    _dump(_SIGN, "The dump shows int8 values as unsigned bytes", ("int8",), lambda y: np.mod(y, 2**8)),
    _dump(_SIGN, "The dump shows int16 values as unsigned words", ("int16",), lambda y: np.mod(y, 2**16)),
    _dump(_SIGN, "The dump shows int32 values as unsigned words", ("int32",), lambda y: np.mod(y, 2**32)),
    _dump("read_as_signed", "The dump shows uint8 values as signed bytes", ("uint8",), lambda y: wrap(y, 8)),
    _dump(_OFFSET, "The values are uint8 codes, 128 above the int8 ones", ("int8",), lambda y: y + 128),
    _dump(_OFFSET, "The values are int8 codes, 128 below the uint8 ones", ("uint8",), lambda y: y - 128),
    _dump(
        _OFFSET,
        "The values are uint8 codes read as int8: the top bit is flipped",
        ("int8",),
        lambda y: wrap(y + 128, 8),
    ),
    _dump(
        "bytes_swapped", "The dump has the other byte order", ("int16",), lambda y: wrap(y * 256 + y // 256 % 256, 16)
    ),
    _dump(
        "unwritten", "The output is never written, and stays 0", ("int8", "uint8", "int16", "int32"), lambda y: 0 * y
    ),
    _layout("The output is transposed", 1, 0),
    _layout("The output's first two axes are exchanged, as batch and time may be", 1, 0, 2),
    _layout("The output has its channels first", 0, 2, 1),
    _layout("The output is NCHW, not NHWC", 0, 3, 1, 2),
]
