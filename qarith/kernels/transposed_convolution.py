"""TRANSPOSE_CONV without the zeros between its pixels.

Outputs that lie `spacing` apart meet pixels at the same taps of the kernel. Each such phase is a small convolution of
the input as it is.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.convolution import prepare_ungrouped
from qarith.kernels.dense import Filters
from qarith.kernels.recording import rearranged, recordable
from qarith.plans.convolution import FloatTransposedConvolution, TransposedConvolution, first_taps
from qarith.plans.window import Window

Transposed = TransposedConvolution | FloatTransposedConvolution
_ONE_PIXEL = Window((1, 1), (1, 1), (1, 1), (1, 1), (0, 0), (1, 1), (1, 1))


class _Phase(NamedTuple):
    """Along one axis: the geometry of the small convolution, the outputs of it to keep, and where they go."""

    pixels: int
    taps: int
    leading: int
    padded: int
    outputs: int
    kept: slice
    places: slice


def _phase(plan: Transposed, axis: int, first_tap: int) -> _Phase:
    window, step = plan.window, plan.spacing[axis]
    pixels, taps = len(range(0, window.image[axis], step)), len(range(first_tap, window.size[axis], step))
    # The phase's first output has its first tap this many pixels before the image. It is -1 at the least.
    before, first_place = divmod(window.leading[axis] - first_tap, step)
    leading, skipped = max(before, 0), max(-before, 0)
    kept = slice(skipped, skipped + len(range(first_place, window.output[axis], step)))
    outputs = max(kept.stop, 1)
    padded = max(leading + pixels, outputs + taps - 1)
    return _Phase(pixels, taps, leading, padded, outputs, kept, slice(first_place, None, step))


def _window(rows: _Phase, columns: _Phase) -> Window:
    return Window(
        image=(rows.pixels, columns.pixels),
        size=(rows.taps, columns.taps),
        stride=(1, 1),
        dilation=(1, 1),
        leading=(rows.leading, columns.leading),
        padded=(rows.padded, columns.padded),
        output=(rows.outputs, columns.outputs),
    )


def _with_taps(filters: Filters, taps: Array) -> Filters:
    """The bias takes the input's zero point off for all the weights, so the share of the others goes back."""
    weights, bias = taps.reshape(len(taps), -1), filters.bias
    if filters.fill:
        others = filters.weights.sum(axis=1, dtype=np.int64) - weights.sum(axis=1, dtype=np.int64)
        bias = (bias + filters.fill * others).astype(bias.dtype)
    return filters._replace(weights=weights, bias=bias)


def _prepare_phases(plan: Transposed) -> Step:
    filters, channels, shape, (down, across) = Filters.of(plan), plan.input_channels, plan.output_shape, plan.spacing
    kernels, steps, phases = filters.weights.reshape(shape[3], *plan.window.size, channels), [], []
    for row, column in first_taps(plan.window, plan.spacing):
        down_rows, along_columns = _phase(plan, 0, row), _phase(plan, 1, column)
        own = _with_taps(filters, kernels[:, row::down, column::across])
        steps.append(prepare_ungrouped(own, _window(down_rows, along_columns), channels, shape[0]))
        phases.append((down_rows, along_columns))
    background = None
    if len(phases) < down * across:  # Some outputs meet no pixel, and come of the bias alone.
        bias_alone = prepare_ungrouped(_with_taps(filters, np.zeros_like(kernels[:, 0, 0, :1])), _ONE_PIXEL, 1, 1)
        background = bias_alone(np.zeros(1, filters.dtype))

    def interleave(*parts: Array) -> Array:
        dtype = parts[0].dtype
        out = np.empty(shape, dtype) if background is None else np.full(shape, background, dtype)
        for part, (rows, columns) in zip(parts, phases, strict=True):
            out[:, rows.places, columns.places] = part[:, rows.kept, columns.kept]
        return out

    return recordable(lambda x: rearranged(interleave, *(step(x) for step in steps)), *steps)


@cpu_kernel(TransposedConvolution, FloatTransposedConvolution)
def prepare_transposed_convolution(plan: Transposed) -> Step:
    if isinstance(plan, FloatTransposedConvolution):
        return _prepare_phases(plan)
    rescale, vector = plan.output.rescale, plan.output.rescale.vector
    if vector is None or vector.run == plan.output_shape[3]:
        return _prepare_phases(plan)

    # The vectors run over the whole output, so its last few values come from a second pass under the tail's rule.
    def under(rule: str) -> Step:
        return _prepare_phases(replace(plan, output=replace(plan.output, rescale=rescale.throughout(rule))))

    in_body = under(vector.rule)
    if vector.length == vector.run:
        return in_body
    in_tail = under(rescale.rule)

    def join(body: Array, tail: Array) -> Array:
        return np.concatenate([body.ravel()[: vector.length], tail.ravel()[vector.length :]]).reshape(body.shape)

    return recordable(lambda x: rearranged(join, in_body(x), in_tail(x)), in_body, in_tail)
