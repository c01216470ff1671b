"""Seeded models of every operator and type, and small graphs of them."""

from functools import partial
from math import prod
from typing import NamedTuple
from zlib import crc32

import numpy as np

from tests.live import arithmetic, elementwise, movement, pieces, products, recurrent, reducing, streaming
from tests.live.sketch import Sketch

CODES = ("int8", "uint8", "int16")
MOVED = (*CODES, "float32", "float16", "int32", "int64", "bool")
# Each operator's maker, and the types of its first input.
OPERATORS = {
    "FULLY_CONNECTED": (arithmetic.fully_connected, (*CODES, "float32")),
    "CONV_2D": (arithmetic.conv_2d, (*CODES, "float32")),
    "DEPTHWISE_CONV_2D": (arithmetic.depthwise_conv_2d, (*CODES, "float32")),
    **{name: (partial(arithmetic.pool, name), (*CODES, "float32")) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")},
    **{name: (partial(arithmetic.binary, name), CODES) for name in ("ADD", "MUL")},
    **{name: (partial(arithmetic.activation, name), (*CODES, "float32")) for name in ("LOGISTIC", "TANH")},
    "SOFTMAX": (arithmetic.softmax, (*CODES, "float32")),
    "QUANTIZE": (arithmetic.quantize, (*CODES, "float32", "int32")),
    "DEQUANTIZE": (arithmetic.dequantize, CODES),
    "RESHAPE": (movement.reshape, MOVED),
    "STRIDED_SLICE": (movement.strided_slice, MOVED),
    **{name: (partial(movement.pad, name), MOVED) for name in ("PAD", "PADV2")},
    "CONCATENATION": (movement.concatenation, MOVED),
    "TRANSPOSE": (movement.transpose, MOVED),
    "SQUEEZE": (movement.squeeze, MOVED),
    "EXPAND_DIMS": (movement.expand_dims, MOVED),
    **reducing.OPERATORS,
    **{name: (maker, MOVED) for name, maker in pieces.MAKERS.items()},
}
MOVING = [name for name, (_, types) in OPERATORS.items() if types is MOVED]


class Case(NamedTuple):
    model: object
    invocations: list
    oddities: list


def _image(s):
    return s.pick(1, 1, 2), s.between(1, 9), s.between(1, 9), s.pick(1, 3, 8, s.between(1, 20))


def _takes_image(name):
    return name.endswith("_2D") or name.startswith("RESIZE_")


def _one_operator(name, dtype, s):
    shape = _image(s) if _takes_image(name) else s.shape()
    usual = 1 / 32 if np.dtype(dtype).itemsize == 1 else 2**-12
    return s.finish(OPERATORS[name][0](s, s.input(shape, dtype, s.output_qparams(dtype, usual))))


def _of_any_type(maker, types, s):
    dtype = s.pick(*types, *(t for t in types if t in CODES))
    usual = 1 / 32 if np.dtype(dtype).itemsize == 1 else 2**-12
    return s.finish(maker(s, s.input(s.shape(), dtype, s.output_qparams(dtype, usual))))


def _graph(dtype, s):
    """A chain with a few residual sums, a second output, and perhaps float32 at both ends."""
    has_float_ends = s.chance(0.3)
    x = s.input(_image(s), "float32" if has_float_ends else dtype)
    chain = [arithmetic.quantize(s, x, [dtype]) if has_float_ends else x]
    operators = {name: row for name, row in (OPERATORS | elementwise.CHAINED).items() if name != "DEQUANTIZE"}
    while len(chain) < 6 and prod(s.tensors[chain[-1]].shape) < 5000:
        name, x = s.pick(*operators), s.tensors[chain[-1]]
        twins = [index for index in chain if (s.tensors[index].shape, s.tensors[index].dtype) == (x.shape, x.dtype)]
        shape_is_known = {"stale output shape", "ellipsis", "offset"}.isdisjoint(s.oddities)
        if x.dtype.name not in CODES or not 0 < len(x.shape) < 5 or 0 in x.shape or not shape_is_known:
            break
        if name in ("ADD", "MUL") and s.chance(0.5):
            chain.append(arithmetic.binary(name, s, chain[-1], s.pick(*twins)))
        elif x.dtype.name in operators[name][1] and (len(x.shape) == 4 or not _takes_image(name)):
            chain.append(operators[name][0](s, chain[-1]))
    if has_float_ends and s.tensors[chain[-1]].dtype.name in CODES:
        chain.append(arithmetic.dequantize(s, chain[-1]))
    return s.finish(*{chain[-1], s.pick(*chain[1:], chain[-1])})


KINDS = {
    **{f"{name}-{t}": partial(_one_operator, name, t) for name, (_, types) in OPERATORS.items() for t in types},
    **{f"{name}-any": partial(_of_any_type, *row) for name, row in (elementwise.CHAINED | elementwise.ALONE).items()},
    **{f"LSTM-int8-{options:04b}": partial(recurrent.lstm, dtype="int8", options=options) for options in range(16)},
    **{f"LSTM-{t}": partial(recurrent.lstm, dtype=t, options=0) for t in ("int16", "uint8", "float32")},
    "LSTM-float32-options": lambda s: recurrent.lstm(s, "float32", s.between(1, 15)),
    **{f"classifier-{t}": partial(recurrent.classifier, dtype=t) for t in (*CODES, "float32")},
    **products.KINDS,
    **{f"streaming-{t}": partial(streaming.model, dtype=t) for t in (*CODES, "float32", "int32")},
    **{f"open_batch-{t}": partial(streaming.flatten_by_shape, dtype=t) for t in (*CODES, "float32")},
    **{f"graph-{t}": partial(_graph, t) for t in CODES},
}


def random_case(kind, seed):
    """Odd seeds may give models that bend the schema."""
    s = Sketch(np.random.default_rng([crc32(kind.encode()), seed]), oddness=0.2 * (seed % 2))
    return Case(*KINDS[kind](s), sorted(set(s.oddities)))
