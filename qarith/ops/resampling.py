"""Resizing images of shape [batch, height, width, channels]. Nothing is rescaled, whatever `output_qparams` say."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import type_range
from qarith.errors import DomainError
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.draw import OUTPUT, Draw, Positional
from qarith.ops.operands import signal_values, tied_output
from qarith.ops.spec import Arguments, Finding, operator
from qarith.plans import resampling as plans
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.runtimes.measured.resampling import Blending
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor

# From and to. Doubling gives ties, and tenths give ties that float32 misses.
# The middle output of 14 to 46 lies on the border of two pixels.
_SIZES = (((3, 5), (7, 13)), ((3, 4), (6, 8)), ((9, 11), (4, 7)), ((2, 14), (3, 46)), ((3, 3), (10, 6)))
_HARMLESS_CODES = 8


def _resize_case(draw: Draw) -> Positional:
    source, target = _SIZES[draw.turn % len(_SIZES)]
    x = draw.tensor(draw.shape("x", (2, *source, draw.width)), draw.log_uniform(-6, -3))
    return x, draw.shape(OUTPUT, (2, *target, draw.width))[1:3], x.qparams


@operator(cases=_resize_case, output_qparams="tied")
def resize_nearest_neighbor(
    x: QTensor | ArrayLike,
    size: ArrayLike,
    output_qparams: QParams | None = None,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    runtime: RuntimeLike | None = None,
) -> Call[Signal]:
    """Each output is a copy of one pixel. `size` is the output's (height, width).

    Codes need a runtime, as the runtimes choose differently where an output lies on the border of two pixels.
    """
    values, output = signal_values(x, "cpu"), tied_output("resize_nearest_neighbor", x, output_qparams)
    resizing = plans.plan_resizing(values.shape, size, align_corners, half_pixel_centers)
    has_fixed_point_step = False
    if runtime is not None or output is not None:
        has_fixed_point_step = select(runtime, "resize_nearest_neighbor", values.dtype.name).record.has_fixed_point_step
    return Call(plans.plan_nearest(resizing, has_fixed_point_step), (values,), output)


def _drifting_positions(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    x = arguments["x"]
    record = runtime.operators.get("resize_bilinear", {}).get(x.dtype.name)
    if not isinstance(record, Blending):
        return
    options = (arguments.get(name, False) for name in ("align_corners", "half_pixel_centers"))
    resizing, (lowest, highest) = plans.plan_resizing(x.shape, arguments["size"], *options), type_range(x.dtype)
    axes = [stretch for stretch in (resizing.rows, resizing.columns) if stretch.source > 1]
    drift = max((np.abs(plans.positions(axis, record) - axis.exact_positions()).max() for axis in axes), default=0)
    if (codes := min(drift, 1) * (highest - lowest)) > _HARMLESS_CODES:
        problem = (
            f"The step between outputs is rounded, so they lie up to {drift:.2g} pixels off, worth {codes:.0f} codes"
        )
        advice = "Resize by a power of two. With align_corners, that is the ratio of the sides less one."
        yield Finding("resize_drifts", problem, advice)


@operator(cases=_resize_case, output_qparams="tied", hazards=_drifting_positions)
def resize_bilinear(
    x: QTensor | ArrayLike,
    size: ArrayLike,
    output_qparams: QParams | None = None,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """Each output is a blend of the four pixels around it. `size` is the output's (height, width).

    >>> x = QTensor(np.reshape([-1, -2], (1, 1, 2, 1)), QParams(0.5, 0))
    >>> resize_bilinear(x, (1, 3), align_corners=True, runtime="tflm").data.ravel()
    array([-1, -2, -2], dtype=int8)
    >>> resize_bilinear(x, (1, 3), align_corners=True, runtime="litert_xnnpack").data.ravel()
    array([-1, -1, -2], dtype=int8)
    """
    values, output = signal_values(x, backend), tied_output("resize_bilinear", x, output_qparams)
    resizing, record = plans.plan_resizing(values.shape, size, align_corners, half_pixel_centers), None
    if runtime is not None or values.dtype != np.float32:
        requantizes = isinstance(x, QTensor) and output != x.qparams
        record = plans.bilinear_record(resizing, values.dtype, requantizes, runtime)
    elif align_corners and half_pixel_centers:
        raise DomainError("align_corners and half_pixel_centers exclude each other")
    return Call(plans.plan_bilinear(resizing, values.dtype, record), (values,), output)
