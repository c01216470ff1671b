"""What goes into the accumulator: padding, layouts, the bias, and sums that are too narrow."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.plans.binary import Add, Mul
from qarith.plans.convolution import Convolution
from qarith.plans.integer_lstm import IntegerLstm
from qarith.plans.pooling import Pool
from qarith.plans.weighted import FullyConnected, Product
from qarith.plans.window import Window
from qarith.reference import weighted
from qarith.reference.exact import Real, away, real, saturate, wrap
from qarith.reference.stages import Stages
from qarith.verify.mistakes.entry import Edit, Mistake, Part, each, setting, stage, where, with_input
from qarith.verify.replay import original
from qarith.verify.trial import Trial, changed

_WEIGHTED, _WINDOWED = (FullyConnected, Convolution), (Convolution, Pool)
_NARROWINGS = {"wrap": wrap, "saturate": saturate}


def _is_padded(trial: Trial) -> bool:
    return trial.plan.window.padded != trial.inputs[0].shape[1:3]


def _padded_with(code: Callable[[Trial], int]) -> Edit:
    def edit(trial: Trial) -> Trial:
        return stage("windows", lambda s, x, window, _: original(weighted.windows)(s, x, window, code(trial)))(trial)

    return where(lambda trial: _is_padded(trial) and not getattr(trial.plan, "averages", False), edit)


def _zero_point(trial: Trial) -> int:
    return trial.arguments["x"].qparams.zero_point


def _padding_counted(code: Callable[[Trial], int]) -> Edit:
    def edit(trial: Trial) -> Trial:
        size = np.prod(trial.plan.window.size)
        return stage("average", lambda _, total, cells: away((total + code(trial) * (size - cells)) / size))(trial)

    return where(lambda trial: _is_padded(trial) and trial.plan.averages, edit)


def _centred_average(trial: Trial) -> Trial:
    zero = _zero_point(trial)
    return stage("average", lambda _, total, cells: away(total / cells - zero) + zero)(trial)


def _margins(explanation: str, before: Callable[[Window, Array], Array]) -> Mistake:
    """`before` takes the window and the total padding of each axis."""

    def edit(trial: Trial) -> Trial:
        old, image = trial.plan.window, trial.inputs[0].shape[1:3]
        leading = tuple(before(old, np.subtract(old.padded, image)))
        padded = tuple(np.maximum(old.padded, np.add(leading, image)))
        return trial if leading == old.leading else setting(Window, leading=leading, padded=padded)(trial)

    return Mistake("padding_side", Part.INPUT, explanation, edit, _WINDOWED)


def _weights(arrange: Callable[[Array], Array]) -> Edit:
    """`arrange` takes the weights as [units, height, width, channels]."""

    def edit(trial: Trial) -> Trial:
        size = trial.plan.window.size if isinstance(trial.plan, Convolution) else (1, 1)

        def fields(old: Product) -> dict[str, Any]:
            return {"weights": arrange(old.weights.reshape(len(old.weights), *size, -1)).reshape(old.weights.shape)}

        return each(Product, fields)(trial)

    return edit


def _read_as(values: Array, *axes: int) -> Array:
    """What a kernel sees that takes the memory of `values` to be laid out in the order `axes`."""
    return values.reshape([values.shape[axis] for axis in axes]).transpose(np.argsort(axes))


def _first_batch(trial: Trial) -> Trial:
    x = trial.inputs[0]
    first = x[:, :1] if getattr(trial.plan, "time_major", False) else x[:1] if x.ndim > 1 else x
    return trial if first.size == x.size else with_input(trial, 0, np.broadcast_to(first, x.shape))


def _depth_cut(lanes: int, old: Product) -> dict[str, Any]:
    depth = old.weights.shape[1]
    return {"weights": np.where(np.arange(depth) < depth - depth % lanes, old.weights, old.weight_zero_point)}


def _pair_sums(narrow: Any, origin: int | None, stages: Stages, x: Real, product: Product, depthwise: bool) -> Real:
    """Neighbouring products of x - origin are added in 16 bits; the rest of the zero point is added exactly."""
    total = original(weighted.accumulate)(stages, x, product, depthwise)
    operand = (x if depthwise else x[..., None, :]) - (product.input_zero_point if origin is None else origin)
    weights = real(product.weights) - product.weight_zero_point
    for start in range(0, weights.shape[1], 2):
        pair = np.einsum("...d,...d", operand[..., start : start + 2], weights[:, start : start + 2])
        total = total + narrow(pair, 16) - pair
    return total


def _rounded_apart(trial: Trial) -> Trial:
    plan, identity = trial.plan, {"rule": "float64", "scale": np.ones(())}
    gain = plan.output.rescale.scale
    operands = tuple(changed(old, rule="float64", scale=old.scale * gain, vector=None) for old in plan.rescales)
    output = changed(plan.output, rescale=changed(plan.output.rescale, **identity))
    return changed(trial, plan=changed(plan, rescales=operands, output=output))


def _padding(id: str, explanation: str, edit: Edit, only: Any = _WINDOWED) -> Mistake:
    return Mistake(id, Part.PADDING, explanation, edit, only)


def _layout(explanation: str, *axes: int, only: Any = _WEIGHTED) -> Mistake:
    return Mistake("weight_layout", Part.SUM, explanation, _weights(lambda w: _read_as(w, *axes)), only)


LAYOUTS = [
    _padding("padding_raw_zero", "The padding is code 0, not a real zero", _padded_with(lambda trial: 0)),
    _padding("padding_counted", "The padding takes part as real zeros", _padded_with(_zero_point), Pool),
    _padding("padding_counted", "The sum is divided by the whole window's size", _padding_counted(lambda _: 0), Pool),
    _padding("padding_counted", "The padding is averaged in as real zeros", _padding_counted(_zero_point), Pool),
    _padding(
        "zero_point_negated",
        "The padding is the input's offset, which is its zero point negated",
        _padded_with(lambda trial: -_zero_point(trial)),
        Convolution,
    ),
    _margins("An odd cell of padding goes before the image, not after it", lambda old, total: total - old.leading),
    _margins(
        "Half the window is padded before the image at any stride, as with PyTorch's padding=k // 2",
        lambda old, total: np.subtract(old.size, 1) * old.dilation // 2 * total.any(),
    ),
    Mistake("average_centred", Part.ROUNDING, "The mean is rounded about the zero point", _centred_average, Pool),
    Mistake("kernel_flipped", Part.SUM, "The kernel is flipped", _weights(lambda w: w[:, ::-1, ::-1]), Convolution),
    _layout(
        "The weights are read with the units last, as [depth, units] or HWIO",
        1,
        2,
        3,
        0,
        only=(*_WEIGHTED, IntegerLstm),
    ),
    _layout("The weights are read as OIHW", 0, 3, 1, 2),
    _layout("The kernel's rows and columns are exchanged", 0, 2, 1, 3),
    Mistake(
        "input_layout",
        Part.INPUT,
        "The input is read as NCHW, not NHWC",
        lambda trial: with_input(trial, 0, _read_as(trial.inputs[0], 0, 3, 1, 2)),
        _WINDOWED,
    ),
    Mistake("batch_stride", Part.INPUT, "Every batch reads the first batch's input", _first_batch),
    Mistake("bias_dropped", Part.SUM, "The bias is left out", each(Product, lambda old: {"bias": 0 * old.bias})),
    Mistake("operands_rounded_apart", Part.SUM, "Each operand is rounded to the output's scale", _rounded_apart, Add),
]


def narrow_sums() -> Iterator[Mistake]:
    for lanes in (4, 8, 16):
        explanation = f"The sum leaves out the products after the last whole vector of {lanes}"
        yield Mistake("vector_tail", Part.SUM, explanation, each(Product, partial(_depth_cut, lanes)), _WEIGHTED)
    for verb, narrow in _NARROWINGS.items():
        edit = stage("acc", lambda stages, acc, narrow=narrow: narrow(acc, 16))
        explanation = f"The accumulator {verb}s at 16 bits"
        applies = where(lambda trial: trial.output_stage or isinstance(trial.plan, Pool), edit)
        yield Mistake("accumulator_16_bits", Part.ACCUMULATOR, explanation, applies)
        for origin, operand in ((None, "x less its zero point"), (-128, "x + 128"), (0, "the raw codes")):
            explanation = f"Sums of two products of the weights and {operand} {verb} at 16 bits"
            edit = stage("accumulate", partial(_pair_sums, narrow, origin))
            yield Mistake("pair_sums_16_bits", Part.SUM, explanation, edit, _WEIGHTED)
    explanation = "An operand less its zero point is kept in 8 bits, and wraps, as NumPy's int8 does"
    yield Mistake("difference_8_bits", Part.INPUT, explanation, _wrapped_differences, (*_WEIGHTED, Add, Mul))


def _wrapped_differences(trial: Trial) -> Trial:
    plan = trial.plan
    zeros = plan.zero_points if isinstance(plan, Add | Mul) else [plan.product.input_zero_point]
    inputs = tuple(wrap(real(x) - zero, 8) + zero for x, zero in zip(trial.inputs, zeros, strict=True))
    return changed(trial, inputs=inputs) if trial.call.dtype == np.int8 else trial
