"""Random operators that cut, stack, pick and repeat. Their outputs' shapes come from NumPy."""

from functools import partial
from math import prod

import numpy as np

from tests.live.arithmetic import other_qparams
from tests.live.movement import _moved


def _axis(s, rank):
    return s.between(-rank, rank - 1) if rank else 0


def _ranked(s, source):
    x = s.tensors[source]
    return source if x.shape else s.input((4,), x.dtype, x.qparams)


def _cut(s, name, inputs, x, shapes, **options):
    outputs = [s.tensor(shape, x.dtype, other_qparams(s, x)) for shape in shapes]
    s.operator_with_outputs(name, inputs, outputs, options)
    return s.pick(*outputs)


def slice_(s, source):
    shape = s.tensors[source].shape
    begin = [s.between(0, size - 1) for size in shape]
    sizes = [s.between(1, size - first) for size, first in zip(shape, begin, strict=True)]
    given = [
        -1 if first + size == whole and s.chance(0.5) else size
        for first, size, whole in zip(begin, sizes, shape, strict=True)
    ]
    return _moved(s, "SLICE", [source, s.index_tensor(begin), s.index_tensor(given)], sizes)


def split(s, source):
    x = s.tensors[source := _ranked(s, source)]
    axis = _axis(s, len(x.shape))
    count = s.pick(*(n for n in range(1, 9) if x.shape[axis] % n == 0))
    shapes = [part.shape for part in np.split(np.empty(x.shape), count, axis)]
    return _cut(s, "SPLIT", [s.index_tensor(axis), source], x, shapes, num_splits=count)


def split_v(s, source):
    x = s.tensors[source := _ranked(s, source)]
    axis = _axis(s, len(x.shape))
    cuts = sorted({s.between(1, x.shape[axis]) for _ in range(3)} - {x.shape[axis]})
    shapes = [part.shape for part in np.split(np.empty(x.shape), cuts, axis)]
    sizes = [shape[axis] for shape in shapes]
    if s.chance(0.4):
        sizes[s.between(0, len(sizes) - 1)] = -1
    return _cut(s, "SPLIT_V", [source, s.index_tensor(sizes), s.index_tensor(axis)], x, shapes, num_splits=len(sizes))


def unpack(s, source):
    x = s.tensors[source := _ranked(s, source)]
    axis = _axis(s, len(x.shape))
    shapes = [part.shape for part in np.moveaxis(np.empty(x.shape), axis, 0)]
    return _cut(s, "UNPACK", [source], x, shapes, num=len(shapes), axis=axis)


def pack(s, source):
    x = s.tensors[source]
    inputs = [source, *(s.operand(x.shape, x.dtype, other_qparams(s, x)) for _ in range(s.between(0, 3)))]
    axis = _axis(s, len(x.shape) + 1)
    shape = np.stack([np.empty(x.shape)] * len(inputs), axis).shape
    return _moved(s, "PACK", inputs, shape, values_count=len(inputs), axis=axis)


def gather(s, source):
    shape = s.tensors[source := _ranked(s, source)].shape
    axis = _axis(s, len(shape))
    along = axis % len(shape)
    shared, own = s.pick(0, s.between(0, along)), s.pick((), (3,), (2, 2))
    indices = s.index_tensor(s.rng.integers(0, shape[axis], (*shape[:shared], *own)))
    output = (*shape[:along], *own, *shape[along + 1 :])
    return _moved(s, "GATHER", [source, indices], output, axis=axis, batch_dims=shared)


def gather_nd(s, source):
    shape = s.tensors[source := _ranked(s, source)].shape
    addressed, own = s.between(1, len(shape)), s.pick((), (3,), (2, 2))
    indices = s.index_tensor(s.rng.integers(0, shape[:addressed], (*own, addressed)))
    return _moved(s, "GATHER_ND", [source, indices], (*own, *shape[addressed:]))


def reverse(s, source):
    shape = s.tensors[source := _ranked(s, source)].shape
    axes = s.rng.permutation(len(shape))[: s.between(1, len(shape)) if s.odd("several axes") else 1]
    return _moved(s, "REVERSE_V2", [source, s.index_tensor(axes - len(shape) * s.chance(0.3))], shape)


def mirror_pad(s, source):
    shape, mode = s.tensors[source].shape, s.pick(0, 1)
    margins = np.array([[s.between(0, min(size - 1 + mode, 3)) for _ in range(2)] for size in shape], int).reshape(
        -1, 2
    )
    return _moved(s, "MIRROR_PAD", [source, s.index_tensor(margins)], tuple(shape + margins.sum(axis=1)), mode=mode)


def tile(s, source):
    shape = s.tensors[source].shape
    multiples = s.rng.choice([1, 1, 2, 3], len(shape))
    return _moved(s, "TILE", [source, s.index_tensor(multiples)], tuple(shape * multiples))


def broadcast_to(s, source):
    shape = [*s.pick([], [2]), *(s.pick(1, 3) if size == 1 else size for size in s.tensors[source].shape)]
    return _moved(s, "BROADCAST_TO", [source, s.index_tensor(shape)], shape)


def fill(s, source):
    x = s.tensors[source]
    value = s.operand((), x.dtype, x.qparams)
    output = s.tensor(x.shape, x.dtype, other_qparams(s, x))
    return s.operator("FILL", [s.index_tensor(x.shape), value], output)


def shape(s, source):
    dtype, code = s.pick(("int32", 2), ("int32", 2), ("int64", 4))
    return s.operator("SHAPE", [source], s.tensor((len(s.tensors[source].shape),), dtype, None), out_type=code)


def _like(s, source, shape):
    x = s.tensors[source]
    return s.input(shape, x.dtype, x.qparams)


def depth_and_space(name, s, source):
    block, (batch, rows, columns, channels) = s.between(1, 3), (s.between(1, 3) for _ in range(4))
    shapes = [(batch, rows * block, columns * block, channels), (batch, rows, columns, channels * block**2)]
    before, after = shapes if name == "SPACE_TO_DEPTH" else shapes[::-1]
    return _moved(s, name, [_like(s, source, before)], after, block_size=block)


def batch_and_space(name, s, source):
    rank, batch, channels = s.between(1, 2), s.between(1, 2), s.between(1, 5)
    blocks, counts = s.rng.integers(1, 4, rank), s.rng.integers(3, 6, rank)
    margins = s.rng.integers(0, 2, (rank, 2)) * s.chance(0.6)
    shapes = [(batch, *(blocks * counts - margins.sum(axis=1)), channels), (batch * prod(blocks), *counts, channels)]
    before, after = shapes if name == "SPACE_TO_BATCH_ND" else shapes[::-1]
    return _moved(s, name, [_like(s, source, before), s.index_tensor(blocks), s.index_tensor(margins)], after)


MAKERS = {
    "SLICE": slice_,
    "SPLIT": split,
    "SPLIT_V": split_v,
    "UNPACK": unpack,
    "PACK": pack,
    "GATHER": gather,
    "GATHER_ND": gather_nd,
    "REVERSE_V2": reverse,
    "MIRROR_PAD": mirror_pad,
    "TILE": tile,
    "BROADCAST_TO": broadcast_to,
    "FILL": fill,
    "SHAPE": shape,
    **{name: partial(depth_and_space, name) for name in ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")},
    **{name: partial(batch_and_space, name) for name in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")},
}
