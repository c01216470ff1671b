"""A window falls elsewhere on the image, or finds something else beyond its border."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.errors import DomainError
from qarith.plans.window import Window
from qarith.reference.exact import Real
from qarith.verify.cuts import Pixels, window_cells
from qarith.verify.edits.constant_words import in_plan, spelled
from qarith.verify.edits.edit import Edit, Make, Survey, Unknown, giving, hooking, together
from qarith.verify.edits.mixups import lone_constants, with_constant
from qarith.verify.edits.word import Word
from qarith.verify.parts import changed, walk
from qarith.verify.replay import Border, Replay, Step, Variant, padded
from qarith.verify.trial import Trial

# Each takes indices along an axis, and its length.
_FOLDS: dict[str, Callable[[Array, int], Array]] = {
    "repeats the nearest cell": lambda at, size: np.clip(at, 0, size - 1),
    "mirrors the image about its last cell": lambda at, size: size - 1 - np.abs(size - 1 - np.abs(at)),
    "mirrors the image, with its last cell twice": lambda at, size: np.where(
        at < 0, -1 - at, np.minimum(at, 2 * size - 1 - at)
    ),
    "wraps round to the other side": lambda at, size: at % size,
    "repeats the nearest cell after the image": lambda at, size: np.minimum(at, size - 1),
    "repeats the nearest cell before the image": lambda at, size: np.maximum(at, 0),
}
_LINES: dict[str, Any] = {"first row": np.s_[..., 0, :], "last row": np.s_[..., -1, :]}
_LINES |= {"first column": np.s_[..., :, 0], "last column": np.s_[..., :, -1]}
_WAYS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_MOST_PIXELS = 2**11
_AXES = {"": (0, 1), " of the rows": (0,), " of the columns": (1,)}
# How far beyond the top, bottom, left and right a test of the bounds lets a window read.
_ANY = 2**20
_MARGINS = {
    "Columns are not checked, so that the border wraps into the next row": (0, 0, _ANY, _ANY),
    "The right edge is not checked, so that it wraps into the next row": (0, 0, 0, _ANY),
    "The test of the right edge is <=, so that it reads the next row": (0, 0, 0, 1),
    "The left edge is not checked, so that it reads the row before": (0, 0, _ANY, 0),
    "Rows are not checked, so that the border reads the neighbouring image": (_ANY, _ANY, 0, 0),
    "The test of the bottom edge is <=, so that it reads the next image": (0, 1, 0, 0),
    "No edge is checked": (_ANY, _ANY, _ANY, _ANY),
    "The first row and column count as padding": (-1, 0, -1, 0),
    "The last row and column count as padding": (0, -1, 0, -1),
    "The first row counts as padding": (-1, 0, 0, 0),
    "The last row counts as padding": (0, -1, 0, 0),
    "The first column counts as padding": (0, 0, -1, 0),
    "The last column counts as padding": (0, 0, 0, -1),
}


def _total_padding(window: Window, dilation: Any) -> Array:
    reach = np.subtract(window.output, 1) * window.stride + np.subtract(window.size, 1) * dilation + 1
    return np.maximum(reach - window.image, 0)


def _geometries() -> Iterator[tuple[str, str, str, Callable[[Window], Any]]]:
    """An id, a sentence, a field of the window and its wrong value."""
    side = partial(tuple_of, "padding_side")
    yield side(
        "An odd cell of padding goes before the image, not after it",
        lambda w: _total_padding(w, w.dilation) - w.leading,
    )
    yield side(
        "Half the window is padded before the image at any stride, as with PyTorch's padding=k // 2",
        lambda w: np.subtract(w.size, 1) * w.dilation // 2 * _total_padding(w, w.dilation).any(),
    )
    other = partial(tuple_of, "wrong_index")
    yield other("Each window is centred on its cell", lambda w: np.array(w.size) // 2 * w.dilation)
    yield other("All the padding goes after the image", lambda w: (0, 0))
    yield other("All the padding goes before the image", lambda w: _total_padding(w, w.dilation))
    yield other("The padding is worked out without the dilation", lambda w: _total_padding(w, 1) // 2)
    yield other("The padding is added to the index, not taken off", lambda w: np.negative(w.leading))
    for name in ("leading", "stride", "dilation", "size"):
        title = "padding before the image" if name == "leading" else name
        values: dict[str, Callable[[Any], Any]] = {
            "has its height and width exchanged": lambda pair: pair[::-1],
            "is that of the rows for both axes": lambda pair: pair[:1] * 2,
            "is that of the columns for both axes": lambda pair: pair[1:] * 2,
        }
        for (which, axes), change in product(_AXES.items(), ("is 1", "is one too large", "is one too small")):
            values[f"{which} {change}".strip()] = partial(_moved, axes, change)
        for effect, value in values.items():
            yield "wrong_index", f"The {title} {effect}", name, lambda w, n=name, v=value: v(vars(w)[n])  # type: ignore[misc]
    for name, source in (("stride", "size"), ("stride", "dilation"), ("dilation", "stride"), ("size", "stride")):
        yield "wrong_index", f"The {name} is the {source}", name, lambda w, source=source: vars(w)[source]  # type: ignore[misc]


def tuple_of(
    id: str, explanation: str, leading: Callable[[Window], Any]
) -> tuple[str, str, str, Callable[[Window], Any]]:
    return id, explanation, "leading", leading


def _moved(axes: Sequence[int], change: str, pair: tuple[int, int]) -> list[int]:
    values = {"is 1": (1, 1), "is one too large": np.add(pair, 1), "is one too small": np.subtract(pair, 1)}[change]
    return [values[axis] if axis in axes else pair[axis] for axis in (0, 1)]


def _with_field(name: str, value: Callable[[Window], Any], window: Window) -> Window:
    return changed(window, **{name: tuple(map(int, value(window)))})


def _folded(fold: Callable[[Array, int], Array], axes: Sequence[int], *cells: Any) -> tuple[Array, Array]:
    batch, row, column, shape = cells
    return padded(
        batch, fold(row, shape[1]) if 0 in axes else row, fold(column, shape[2]) if 1 in axes else column, shape
    )


def _unchecked(
    margins: Sequence[int], ends: str, batch: Array, row: Array, column: Array, shape: Shape
) -> tuple[Array, Array]:
    (top, bottom, left, right), (batches, height, width, _) = margins, shape
    pixel, _ = padded(batch, row, column, shape)
    is_read = (row >= -top) & (row < height + bottom) & (column >= -left) & (column < width + right)
    if ends == "image":
        return pixel, is_read & (pixel // (height * width) == batch)
    if ends == "tensor":
        return pixel, is_read & (pixel >= 0) & (pixel < batches * height * width)
    first = batch * height * width
    return pixel % (batches * height * width) if ends == "ring" else np.clip(
        pixel, first, first + height * width - 1
    ), is_read


def _crosswise(sides: Sequence[int], batch: Array, row: Array, column: Array, shape: Shape) -> tuple[Array, Array]:
    pixel, _ = padded(batch, row, column, shape)
    is_inside = (row >= 0) & (row < shape[sides[0]]) & (column >= 0) & (column < shape[sides[1]])
    return pixel, is_inside & (pixel < prod(shape[:3]))


def _packed(*cells: Any) -> tuple[Array, Array]:
    pixel, is_read = np.broadcast_arrays(*padded(*cells))
    order = np.argsort(~is_read.reshape(*pixel.shape[:-2], -1), kind="stable")
    pixel, is_read = (
        np.take_along_axis(part.reshape(order.shape), order, -1).reshape(part.shape) for part in (pixel, is_read)
    )
    return pixel, is_read


def _with_line_moved(
    line: Any, by: Sequence[int], batch: Array, row: Array, column: Array, shape: Shape
) -> tuple[Array, Array]:
    row, column = map(np.array, np.broadcast_arrays(row, column))
    row[line], column[line] = row[line] + by[0], column[line] + by[1]
    return padded(batch, row, column, shape)


def _borders() -> Iterator[tuple[str, Border]]:
    yield "A cell of the padding is skipped without moving on in the weights", _packed
    for sides, effect in (((2, 1), "are exchanged"), ((1, 1), "are both the height"), ((2, 2), "are both the width")):
        yield f"In the test of the bounds, the height and the width {effect}", partial(_crosswise, sides)
    for (name, line), (way, by) in product(_LINES.items(), _WAYS.items()):
        yield f"The window's {name} is read one place too far {way}", partial(_with_line_moved, line, by)
    for (effect, fold), (which, axes) in product(_FOLDS.items(), _AXES.items()):
        yield f"The padding{which} {effect}", partial(_folded, fold, axes)
    for (explanation, margins), ends in product(_MARGINS.items(), ("image", "tensor", "ring", "nearest")):
        if max(margins) > 0 or ends == "image":
            yield explanation, partial(_unchecked, margins, ends)


def _filled(survey: Survey, sign: int, value: Real) -> Make:
    return together(
        *(p.hooked(lambda step, x, w, _, *b: step(x, w, sign * value, *b)) for p in survey.places("windows"))
    )


def _zero_point(make: Callable[[Real], Make], variant: Variant) -> Variant:
    qparams = variant.trial.call.qparams
    return make(variant.plan.operands()[0].zero_point or (qparams.zero_point if qparams else 0))(variant)


def _fills(survey: Survey, words: Sequence[Word], counts: Sequence[Any]) -> Iterator[Edit]:
    raw, zeros = _filled(survey, 1, 0), partial(_zero_point, partial(_filled, survey, 1))
    yield Edit("padding_raw_zero", "The padding is code 0, not a real zero", raw)
    if counts:
        whole = hooking(counts, lambda step, window, fill=0, *border: step(window, 1, *border))
        yield Edit("padding_counted", "The sum is divided by the whole window's size", whole)
        yield Edit("padding_counted", "The padding is averaged in as real zeros", together(whole, zeros))
    yield Edit("padding_counted", "The padding takes part as real zeros", zeros)
    explanation = "The padding is the input's offset, which is its zero point negated"
    yield Edit("zero_point_negated", explanation, partial(_zero_point, partial(_filled, survey, -1)))
    for source in lone_constants(words, "zero point"):
        make = with_constant(source, partial(_filled, survey, 1))
        yield Edit("wrong_constant", f"The padding is {spelled(source.paths[0])}", make)
    for code in (-128, 127, -1):
        yield Edit("wrong_constant", f"The padding is code {code}", _filled(survey, 1, code))


def _bordered(border: Border, step: Step, *operands: Any) -> Real:
    if step.kind == "windows":
        return step(*operands[:3], border)
    return step(operands[0], operands[1] if operands[1:] else 0, border)


def _left_over(step: Step, image: Real, window: Window, fill: float, *_: Any) -> Real:
    """A buffer of one window is not written where the window meets the padding."""
    pixel, is_read = np.broadcast_arrays(*padded(*window_cells(window, len(image), None), image.shape))
    pixel, is_read = (cells.reshape(-1, prod(window.size)) for cells in (pixel, is_read))
    latest = np.maximum.accumulate(np.where(is_read, np.arange(len(pixel))[:, None], -1))
    pixel, cut = np.take_along_axis(pixel, latest, 0), step.replay.cut
    chosen = cut.pixels() if cut else None
    chosen = np.arange(len(pixel)).reshape(len(image), *window.output) if chosen is None else chosen
    cells = [values[chosen].reshape(*np.shape(chosen), *window.size) for values in (pixel, latest >= 0)]
    return step(image, window, fill, lambda *_: cells)


def _in_place(trial: Trial) -> Real:
    """The output's pixels are stored in turn, from the start of the input's memory."""
    right, positions = Variant.of(trial), np.arange(prod(trial.shape)).reshape(-1, trial.shape[-1])
    image = right.inputs[0].copy()
    if positions.size > image.size or len(positions) > _MOST_PIXELS:
        raise DomainError("the output does not fit in the input, or has too many pixels to take in turn")
    for pixel in positions:
        image.flat[pixel] = Replay(replace(right, inputs=(image,)), Pixels(trial, pixel[None, None, None])).run()
    return image.flat[: positions.size]


def edits(survey: Survey, words: Sequence[Word]) -> Iterator[Edit]:
    reads, counts = (
        [at for at, visits in survey.sites.items() if visits[0].kind == kind] for kind in ("windows", "cells_inside")
    )
    if not reads:
        return
    yield from _fills(survey, words, counts)
    stale = hooking(reads, _left_over)
    explanation = "The padding is not written, and keeps the values of an earlier window"
    yield from (Edit("stale_value", explanation, make) for make in (stale, together(stale, _filled(survey, 1, 0))))
    paths = [path for path, part in walk(survey.variant.plan, (Window,)) if isinstance(part, Window)]
    for id, explanation, name, value in _geometries():
        yield Edit(id, explanation, in_plan(paths, partial(_with_field, name, value)))
        if counts:
            moved = hooking(reads, lambda step, x, w, *rest, n=name, v=value: step(x, _with_field(n, v, w), *rest))
            yield Edit("wrong_index", f"{explanation}, though the sum is divided as it should be", moved)
    for explanation, border in _borders():
        yield Edit("wrong_index", explanation, hooking([*reads, *counts], partial(_bordered, border)))
        if counts:
            explanation = f"{explanation}, though only the cells in the image are counted"
            yield Edit("wrong_index", explanation, hooking(reads, partial(_bordered, border)))
    for sides in product((0, _ANY), repeat=4) if counts else ():
        if names := [name for name, margin in zip(("top", "bottom", "left", "right"), sides, strict=True) if margin]:
            explanation = f"The count of the cells takes in the padding at the {' and the '.join(names)}"
            yield Edit(
                "wrong_sum", explanation, hooking(counts, partial(_bordered, partial(_unchecked, sides, "ring")))
            )
    if survey.wrong_share > 0.25 and not survey.variant.hooks:
        yield Edit("stale_value", "The output overwrites inputs that later windows still need", giving(_in_place))


def unknowns(survey: Survey) -> Iterator[Unknown]:
    for place in survey.places("windows"):
        if np.isfinite(right := place.visits[0].operands[2]):
            yield Unknown(partial(_padding_acts_as, survey, int(right)), 2**16, int(right))


def _padding_acts_as(survey: Survey, right: int, offset: int) -> Edit:
    return Edit(
        "wrong_constant", f"The padding acts as code {right + offset}, not {right}", _filled(survey, 1, right + offset)
    )
