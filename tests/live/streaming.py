"""Random models with resource variables, and with shapes that they compute."""

from dataclasses import replace

import numpy as np

from qarith import QTensor
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.contents import Tensor


def handle(builder, name):
    resource = builder.add(Tensor(name, (), np.int32, unsupported="is of type resource", declared_type="resource"))
    return builder.operator("VAR_HANDLE", [], resource, container="", shared_name=name)


def assign(builder, variable, value):
    builder.operator_with_outputs("ASSIGN_VARIABLE", [variable, value], [], {})


def initializer(**values):
    builder = GraphBuilder()
    for name, value in values.items():
        assign(builder, handle(builder, name), builder.constant(f"{name}/initial", value))
    return builder.graph([], [])


def _ring(s, name, x, kept):
    """The last `kept` frames and x, of which the newest `kept` are stored again."""
    frame, variable = s.tensors[x], handle(s, name)
    _, steps, width = frame.shape

    def frames(count):
        return s.tensor((1, count, width), frame.dtype, frame.qparams)

    past = s.operator("READ_VARIABLE", [variable], frames(kept))
    joined = s.operator("CONCATENATION", [past, x], frames(kept + steps), axis=1)
    bounds = [s.indices("bounds", values) for values in ([0, steps, 0], [1, kept, width])]
    assign(s, handle(s, name) if s.chance(0.3) else variable, s.operator("SLICE", [joined, *bounds], frames(kept)))
    start = s.values(s.tensors[past])
    return joined, QTensor(start, frame.qparams) if frame.qparams else start


def model(s, dtype):
    is_initialized = not s.odd("no initializer")
    if is_initialized:
        s.operator_with_outputs("CALL_ONCE", [], [], {"init_subgraph_index": 1})
    x, starts = s.input((1, s.between(1, 3), s.between(1, 9)), dtype), {}
    for name in ("first", "second")[: s.between(1, 2)]:
        x, starts[name] = _ring(s, name, x, s.between(1, 5))
    built, invocations = s.finish(x)
    return replace(built, further_subgraphs=(initializer(**starts),) if is_initialized else ()), invocations


def flatten_by_shape(s, dtype):
    """What a converter writes for a flattening when the batch size is unknown."""
    shape = (s.between(1, 3), s.between(1, 4), s.between(1, 9))
    x = s.input(shape, dtype)
    sizes = s.operator("SHAPE", [x], s.tensor((3,), "int32", None), out_type=2)
    bounds = [s.indices("bounds", [value]) for value in (0, 1, 1)]
    batch = s.operator("STRIDED_SLICE", [sizes, *bounds], s.tensor((), "int32", None), shrink_axis_mask=1)
    rest = s.indices("rest", shape[1] * shape[2])
    wanted = s.operator("PACK", [batch, rest], s.tensor((2,), "int32", None), values_count=2, axis=0)
    flat = s.tensor((shape[0], shape[1] * shape[2]), dtype, s.tensors[x].qparams)
    s.tensors[x] = replace(s.tensors[x], shape_signature=(-1, *shape[1:]))
    return s.finish(s.operator("RESHAPE", [x, wanted], flat))
