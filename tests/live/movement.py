"""Random operators that move data. Each takes a sketch and one of its tensors, and returns the operator's output."""

from math import prod

import numpy as np

from qarith import QTensor
from tests.live.arithmetic import other_qparams


def _moved(s, name, inputs, shape, **options):
    x = s.tensors[inputs[0]]
    if s.odd("stale output shape"):
        shape = s.pick((prod(shape),), (1, *shape), (*shape, 2), shape[::-1])
    return s.operator(name, inputs, s.tensor(shape, x.dtype, other_qparams(s, x)), **options)


def reshape(s, source):
    sizes = [*map(int, s.rng.permutation(s.tensors[source].shape)), *s.pick([], [1])]
    split = s.between(0, len(sizes))
    shape = [*sizes[:split], prod(sizes[split:])]
    wanted = s.pick(shape, [*shape[:-1], -1])
    if s.chance(0.3):
        return _moved(s, "RESHAPE", [source], shape, new_shape=wanted)
    return _moved(s, "RESHAPE", [source, s.index_tensor(wanted)], shape)


def _slice_entry(s, size, offset):
    """Begin, end, stride, the masks that are set, and the same in NumPy's terms."""
    if s.chance(0.15):
        index = s.between(-size, size - 1)
        return index, index + 1, 1, ["shrink_axis_mask"], index
    stride, (low, high) = s.pick(1, 1, 1, 1, 2, 3, -1, -2), sorted(s.rng.choice(size + 1, 2, replace=False).tolist())
    begin, end = (low, high) if stride > 0 else (high - 1, low - 1 - size)
    if s.odd("any bounds"):
        begin, end = (s.between(-size - 2, size + 2) for _ in range(2))
    begin -= size * (0 <= begin < size and s.chance(0.3))
    masks = [name for name in ("begin_mask", "end_mask") if s.chance(0.2)]
    entry = slice(None if "begin_mask" in masks else begin, None if "end_mask" in masks else end, stride)
    first, last, _ = entry.indices(size)
    return begin, last - first if offset else end, stride, masks, entry


def strided_slice(s, source):
    shape, offset = s.tensors[source].shape, s.odd("offset")
    entries = [_slice_entry(s, size, offset) for size in shape]
    if s.odd("ellipsis"):
        first = s.between(0, len(entries))
        entries[first : s.between(first, len(entries))] = [(0, 0, 1, ["ellipsis_mask"], ...)]
    elif s.odd("few entries"):
        del entries[s.between(1, len(entries) + 1) :]
    if s.odd("new axis"):
        entries.insert(s.between(0, len(entries)), (0, 1, 1, ["new_axis_mask"], None))
    options = {"offset": offset}
    for bit, entry in enumerate(entries):
        options |= {name: options.get(name, 0) | 1 << bit for name in entry[3]}
    bounds = [s.index_tensor([entry[part] for entry in entries]) for part in range(3)]
    output = np.empty(shape)[tuple(entry[4] for entry in entries)].shape
    return _moved(s, "STRIDED_SLICE", [source, *bounds], output, **options)


def pad(name, s, source):
    x = s.tensors[source]
    margins = s.rng.choice([0, 0, 1, 2], (len(x.shape), 2))
    if len(x.shape) == 4 and s.chance(0.5):
        margins[[0, 3]] = 0
    inputs = [source, s.index_tensor(margins)]
    if name == "PADV2":
        value = s.values(x).reshape(-1)[:1].reshape(s.pick((), (1,)))
        inputs.append(s.constant("value", QTensor(value, other_qparams(s, x)) if x.qparams else value))
    return _moved(s, name, inputs, tuple(x.shape + margins.sum(axis=1)))


def concatenation(s, source):
    x = s.tensors[source]
    axis = s.between(-len(x.shape), len(x.shape) - 1) if x.shape else 0
    inputs, shape, total = [source], list(x.shape), x.shape[axis] if x.shape else 1
    for _ in range(s.pick(0, 5, 9, 10) if s.odd("few or many inputs") else s.between(1, 3)):
        if shape:
            shape[axis] = s.between(1, 5)
        inputs.append(s.operand(shape, x.dtype, other_qparams(s, x)))
        total += shape[axis] if shape else 1
    shape = shape or [1]
    shape[axis] = total
    return _moved(s, "CONCATENATION", inputs, shape, axis=axis, fused_activation_function=int(s.odd("activation")))


def transpose(s, source):
    shape = s.tensors[source].shape
    axes = s.rng.permutation(len(shape))
    given = axes - len(shape) * s.rng.integers(0, 2, len(shape)) * s.odd("negative axes")
    return _moved(s, "TRANSPOSE", [source, s.index_tensor(given)], [shape[axis] for axis in axes])


def squeeze(s, source):
    shape = s.tensors[source].shape
    axes = [axis - s.pick(0, len(shape)) for axis, size in enumerate(shape) if size == 1 and s.chance(0.5)]
    output = np.empty(shape).squeeze(tuple(axes) or None).shape
    return _moved(s, "SQUEEZE", [source], output, squeeze_dims=axes * (1 + s.odd("repeated axes")))


def expand_dims(s, source):
    shape = s.tensors[source].shape
    axis = s.between(-len(shape) - 1, len(shape))
    output = np.expand_dims(np.empty(shape), axis).shape
    return _moved(s, "EXPAND_DIMS", [source, s.index_tensor(s.pick(axis, [axis]))], output)
