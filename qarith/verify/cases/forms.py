"""Further forms of an operator's arguments, which a kernel may refuse but must not get wrong.

The drawn cases have small, odd lengths. These have whole vectors, single values, long axes, groups and broadcasts.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from qarith._support.arguments import Shape
from qarith.errors import QarithError
from qarith.ops.cases.draw import OUTPUT
from qarith.verify.cases import Case, directed_case
from qarith.verify.trial import Op, Trial

Forms = dict[str, dict[str, Shape]]
# One has large codes and a scale for each channel, and one has ties.
_TURNS = (2, 3)
_ROWS = {"whole vectors": (16, 64), "square": (8, 8), "single values": (3, 1), "one long row": (1, 1100)}
_ROWS |= {"many rows": (261, 10)}
_BROADCASTS = {
    "the left side broadcast": ((13,), (9, 13)),
    "a column on the right": ((9, 13), (9, 1)),
    "a column on the left": ((9, 1), (9, 13)),
    "one value on the right": ((9, 13), (1,)),
    "one value on the left": ((1,), (9, 13)),
    "both sides broadcast": ((9, 1), (1, 13)),
    "a value for each channel of an image": ((2, 3, 5, 16), (16,)),
    "a row for each image": ((2, 3, 5, 7), (2, 1, 1, 7)),
}
_MATRICES = {
    "whole vectors": ((2, 16, 32), (2, 32, 8)),
    "square": ((3, 8, 8), (3, 8, 8)),
    "one long row": ((1, 1100), (1100, 9)),
    "the left side broadcast": ((1, 7, 9), (3, 9, 5)),
    "two axes of batches": ((2, 3, 5, 9), (2, 3, 9, 7)),
}
_SIZES = {"doubled": ((8, 8), (16, 16)), "tripled": ((10, 10), (30, 30)), "much larger": ((11, 37), (47, 300))}
_SIZES |= {"much smaller": ((37, 300), (5, 23)), "the same size": ((5, 7), (5, 7)), "one pixel": ((1, 1), (3, 2))}


def _images(x: Shape) -> dict[str, Shape]:
    """The window has room in `x`. Between them, the sizes leave every remainder of the usual strides."""
    _, rows, columns, _ = x
    side = max(rows, columns) + 7 & ~3
    return {
        "whole vectors": (1, side, side, 32),
        "a wide image": (1, rows + 1, columns + 261, 2),
        "a tall image": (3, rows + 30, columns - 1, 5),
        "one channel": (1, rows + 3, columns + 2, 1),
    }


def _convolutions(name: str, x: Shape) -> Forms:
    forms: Forms = {}
    windows = (3, 3), (1, 3), (3, 1), (2, 2)
    for (form, image), window in zip(_images(x).items(), windows, strict=True):
        channels = image[3]
        weights = (1, *window, channels) if name == "depthwise_conv_2d" else (min(channels, 16), *window, channels)
        forms[form] = {"x": image, "weights": weights}
    image = 1, x[1] + 8, x[2] + 8, 6
    if name == "depthwise_conv_2d":
        forms["a depth multiplier of 3"] = {"x": image, "weights": (1, 5, 5, 18)}
        return forms | {"many channels": {"x": (1, *x[1:3], 261), "weights": (1, 3, 3, 261)}}
    forms["a large window"] = {"x": image, "weights": (4, 7, 7, 6)}
    forms["many channels"] = {"x": (1, *x[1:3], 261), "weights": (5, 3, 3, 261)}
    forms["many filters"] = {"x": (1, *x[1:3], 8), "weights": (261, 1, 1, 8)}
    return forms | ({"groups": {"x": image, "weights": (9, 3, 3, 2)}} if name == "conv_2d" else {})


def _shapes(trial: Trial) -> Forms:
    """They follow from the names of the arguments, and from what an output depends on."""
    names, plan, first = tuple(trial.arguments), trial.call.plan, trial.spec.signals[0]
    x = trial.call.inputs[0].shape
    if "time_weights" in names or ("weights" in names and len(x) == 2):
        rank = trial.arguments.get("rank", 1)
        layers = {form: (shape, (min(shape[1], 32) * rank, shape[1])) for form, shape in _ROWS.items()}
        layers["many units"] = (2, 12), (261 * rank, 12)
        return {form: {"x": rows, "weights": weights} for form, (rows, weights) in layers.items()}
    if "weights" in names:
        return _convolutions(trial.spec.name, x)
    if trial.spec.name == "batch_matmul":
        swaps = [trial.arguments.get(f"transpose_{side}") for side in "ab"]
        return {
            form: {n: (*s[:-2], s[-1], s[-2]) if swap else s for n, s, swap in zip("ab", pair, swaps, strict=True)}
            for form, pair in _MATRICES.items()
        }
    if trial.spec.name.startswith("resize"):
        return {form: {"x": (1, *old, 4), OUTPUT: (1, *new, 4)} for form, (old, new) in _SIZES.items()}
    if plan.time_axis is not None:
        sequences = {"whole vectors": (2, 6, 16), "one long sequence": (1, 70, 3)}
        swap = (1, 0, 2) if plan.time_axis == 0 else (0, 1, 2)
        shapes = {form: tuple(np.take(shape, swap).tolist()) for form, shape in sequences.items()}
        return {form: {"x": shape, OUTPUT: (*shape[:2], 16)} for form, shape in shapes.items()}
    if plan.locality == "window" or (len(x) == 4 and "keep_dims" in trial.spec.signature.parameters):
        return {form: {"x": image} for form, image in _images(x).items()}
    if plan.locality == "element" and len(trial.call.inputs) == 2:
        pairs = {form: (shape, shape) for form, shape in _ROWS.items()} | _BROADCASTS
        return {form: dict(zip(names, pair, strict=False)) for form, pair in pairs.items()}
    if plan.locality == "row":
        return {form: {first: shape} for form, shape in _ROWS.items()}
    return {"whole vectors": {first: (1024,)}, "a long row": {first: (4099,)}} if plan.locality == "element" else {}


def _with(case: Case, name: str, value: Any) -> Case:
    names = list(case.trial.spec.signature.parameters)
    return Case(
        case.op, tuple(value if at == name else old for at, old in zip(names, case.args, strict=False)), case.options
    )


def _other_values(case: Case) -> Iterator[tuple[str, Case]]:
    given, parameters = case.trial.arguments, case.trial.spec.signature.parameters
    if "bias" in given and parameters["bias"].default is None:
        yield "no bias", _with(case, "bias", None)
    if "keep_dims" in parameters:
        for axes in ((-1,), (-3, -2), (2, 1), (0,), (1,), (2,), (1, 3), (0, 1, 2, 3)):
            yield f"the axes {list(axes)}", _with(case, "axes", axes)


def further_forms(op: Op, seed: int, **options: Any) -> Iterator[tuple[str, Case]]:
    """Each with its name. There are none where the user has said which shapes or arguments the kernel takes."""
    first = directed_case(op, seed, 0, **options)
    positional = list(first.trial.spec.signature.parameters)[: len(first.args)]
    if options.get("shapes") or not options.get("per_channel", True) or options.keys() & set(positional):
        return
    for form, shapes in _shapes(first.trial).items():
        for turn in _TURNS:
            # Not every runtime has every form.
            with suppress(QarithError):
                yield form, directed_case(op, seed, turn, **options | {"shapes": shapes})
    for form, case in _other_values(first):
        with suppress(QarithError):
            if not any(case.trial.trace.wrapped.values()):
                yield form, case
