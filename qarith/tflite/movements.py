"""Each operator of a file that only moves data, as a function of raw arrays."""

from collections.abc import Callable
from math import prod

from qarith._arguments import Array
from qarith.plans.movement import SliceMasks, resolve_shape, slice_index
from qarith.runtimes.lookup import arithmetic_for
from qarith.runtimes.record import Runtime
from qarith.tflite.operands import Operands

Move = Callable[..., Array]


def _reshape(operands: Operands, runtime: Runtime) -> Move:
    x = operands.feed(0)
    detail = "" if x.size else "with no elements"
    arithmetic_for(runtime, "reshape", x.dtype.name, detail, lambda record: x.size or record.accepts_empty)
    if arithmetic_for(runtime, "model", ".tflite").uses_declared_shapes:
        wanted = list(operands.output.shape)
    elif operands.has(1) and operands.array(1).ndim == 1 and operands.array(1).dtype == "int32":
        wanted = operands.parameter(1).tolist()
    else:
        wanted = list(operands.options.get("new_shape", ()))
    # Old converters wrote [0] for a scalar.
    shape = resolve_shape(x.shape, [] if wanted == [0] and x.size == 1 else wanted)
    return lambda array: array.reshape(shape)


def _strided_slice(operands: Operands, runtime: Runtime) -> Move:
    x, bounds = operands.feed(0), [operands.parameter(slot) for slot in (1, 2, 3)]

    def require(detail: str, allows: Callable[..., object]) -> None:
        arithmetic_for(runtime, "strided_slice", x.dtype.name, detail, allows)

    record = arithmetic_for(runtime, "strided_slice", x.dtype.name)
    require(f"of rank {x.ndim}", lambda record: x.ndim <= record.max_rank)
    masks = SliceMasks(*(operands.options.get(name, 0) for name in SliceMasks._fields))
    if not record.full_indexing:
        masks = masks._replace(ellipsis_mask=0, new_axis_mask=0, offset=False)
        if bounds[0].size != x.ndim:
            require("without one entry for each axis", lambda record: record.full_indexing)
    index = slice_index(x.shape, bounds[0], bounds[1], bounds[2], masks, record.clamps_offset)
    if not record.full_indexing and x[index].shape != operands.output.shape:
        require("with an ellipsis, a new axis or an offset", lambda record: record.full_indexing)
    if prod(x[index].shape) == 0:
        require("with an empty result", lambda record: record.accepts_empty)
    return lambda array: array[index]


MOVEMENTS: dict[str, Callable[[Operands, Runtime], Move]] = {"RESHAPE": _reshape, "STRIDED_SLICE": _strided_slice}
