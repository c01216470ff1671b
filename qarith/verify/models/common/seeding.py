"""Seeded inputs for a model, which reach ties, rails and ordinary values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array, integer, type_range
from qarith.errors import DomainError, QarithError
from qarith.graph.program import Program
from qarith.graph.structure import Graph, Node
from qarith.graph.values import ValueNotYetKnown
from qarith.limits import MAX_TENSOR_ELEMENTS, TooLargeError
from qarith.runtimes.catalogue import DESKTOP
from qarith.runtimes.lookup import get
from qarith.tensor import QParams

_PIECE = 2**16
# Invocations take these in turn: the shares of ordinary, uniform, lowest, highest and zero values.
_MIXES = (
    (0.6, 0.1, 0.1, 0.1, 0.1),
    (1, 0, 0, 0, 0),
    (0, 1, 0, 0, 0),
    (0, 0, 0.5, 0.5, 0),
    (0.2, 0, 0, 0, 0.8),
    (0, 0, 0, 1, 0),
    (0, 1, 0, 0, 0),
    (0, 0, 1, 0, 0),
)


def _piecewise(dtype: DTypeLike, function: Callable[..., Array], *operands: ArrayLike) -> Array:
    """A function of broadcast operands, a piece at a time and in order, so that no temporary array is large."""
    arrays = np.broadcast_arrays(*operands)
    result = np.empty(arrays[0].shape, dtype)
    for start in range(0, result.size, _PIECE):
        piece = slice(start, start + _PIECE)
        result.reshape(-1)[piece] = function(*(array.flat[piece] for array in arrays))
    return result


def _codes(rng: np.random.Generator, qparams: QParams, count: int, size: int) -> Array:
    """The order of the draws is kept from release to release, and with it the inputs of each seed."""
    dtype, (low, high), zero = qparams.dtype, type_range(qparams.dtype), np.mean(qparams.zero_point)

    def nearest(values: ArrayLike) -> Array:
        return np.clip(np.rint(values), low, high)

    def mixed(shares: Sequence[float], ordinary: Array, uniform: Array) -> Array:
        kinds = np.broadcast_arrays(ordinary, uniform, low, high, int(np.rint(zero)))
        return np.choose(rng.choice(len(kinds), ordinary.size, p=shares), kinds)

    spreads = np.broadcast_to((high - low) * 2.0 ** -rng.uniform(2, 4 * dtype.itemsize, (count, 1)), (count, size))
    codes = _piecewise(dtype, lambda spread: nearest(rng.normal(zero, spread)), spreads)
    uniform = _piecewise(dtype, lambda like: nearest(rng.uniform(low - 0.5, high + 0.5, like.size)), codes)
    for turn in range(count):
        codes[turn] = _piecewise(dtype, partial(mixed, _MIXES[turn % len(_MIXES)]), codes[turn], uniform[turn])
    return codes


def _around_codes(rng: np.random.Generator, qparams: QParams, count: int, size: int) -> Array:
    """Floats for a QUANTIZE: halfway between two codes, next to that, and anywhere. Those at the rails pass them."""

    def moved(codes: Array, by: Array) -> Array:
        return (codes.astype(np.float64) - qparams.zero_point + by) * qparams.scale

    def toward_infinity(values: Array) -> Array:
        return np.nextafter(values, rng.choice((-np.inf, np.inf), values.size).astype(np.float32))

    def one_of(*kinds: Array) -> Array:
        return np.choose(rng.choice(3, kinds[0].size, p=(0.3, 0.2, 0.5)), kinds)

    codes = _codes(rng, qparams, count, size)
    ties = _piecewise(np.float32, lambda part: moved(part, rng.choice((-0.5, 0.5), part.size)), codes)
    beside = _piecewise(np.float32, toward_infinity, ties)
    anywhere = _piecewise(np.float32, lambda part: moved(part, rng.uniform(-2, 2, part.size)), codes)
    return _piecewise(np.float32, one_of, ties, beside, anywhere)


def _is_data(graph: Graph, node: Node, index: int) -> bool:
    """Whether the node takes the tensor for values, and not for a shape or for indices."""
    try:
        binding = node.bind(graph.as_declared(), None)
    except ValueNotYetKnown:
        return False
    except QarithError:  # That refusal is told when the model is planned.
        return True
    roles = [name for name, tensor in binding.tensors.items() if tensor == index]
    with suppress(QarithError):
        operands = node.spec.call(**binding.arguments).plan.operands() if node.spec else ()
        return not any(operand.role == "index" and operand.name in roles for operand in operands)
    return True


def _values(rng: np.random.Generator, graph: Graph, index: int, count: int) -> Array:
    tensor, readers = graph.tensors[index], [node for node in graph.nodes if index in node.inputs]
    size = prod(tensor.shape)
    if tensor.qparams is not None:
        return _codes(rng, tensor.qparams, count, size)
    if tensor.dtype.kind != "f":
        if not all(_is_data(graph, node, index) for node in readers):
            raise DomainError(f"{graph.label(index)} is a shape or an index, which cannot be made up: give the inputs")
        end = np.broadcast_to(2 if tensor.dtype == bool else 100, (count, size))
        return _piecewise(tensor.dtype, lambda part: rng.integers(0, part[0], part.size), end)
    targets = [qparams for node in readers for i in node.outputs if (qparams := graph.tensors[i].qparams)]
    if targets and targets[0].axis is None:
        return _around_codes(rng, targets[0], count, size)
    return _codes(rng, QParams(2.0**-14, 0, "int16"), count, size) * np.float32(2.0**-14)


def _within_domains(graph: Graph, index: int, values: Array) -> Array:
    """For an input that a root or a division reads."""
    tensor = graph.tensors[index]
    zero = tensor.qparams.zero_point if tensor.qparams else 0
    highest = np.inf if tensor.dtype.kind == "f" else np.iinfo(tensor.dtype).max if tensor.dtype.kind in "iu" else 1

    def mirrored(part: Array) -> Array:
        return np.minimum(zero + np.abs(part.astype(np.float64) - zero), highest)

    for node in graph.nodes:
        if index not in node.inputs or node.spec is None or not node.spec.domains:
            continue
        with suppress(QarithError, ValueNotYetKnown):
            tensors = node.bind(graph.as_declared(), None).tensors
            domains = {domain for name, domain in node.spec.domains.items() if tensors[name] == index}
            if "non_negative" in domains:
                values = _piecewise(values.dtype, mirrored, values)
            if "non_zero" in domains:
                values = np.where(values == zero, zero + 1 if zero < highest else zero - 1, values)
    return values


def _check_limits(graph: Graph) -> None:
    """Before memory is spent on its inputs."""
    too_large = []
    for name in DESKTOP:
        try:
            Program(graph, get(name))
            return
        except QarithError as refusal:
            if isinstance(refusal, TooLargeError) or isinstance(refusal.__cause__, TooLargeError):
                too_large.append(refusal)
    if too_large:
        raise too_large[0]


def seeded_inputs(graph: Graph, seed: int = 0, invocations: int | None = None) -> tuple[Array, ...]:
    """One array for each input, with a leading axis of invocations: by default 8, or 1 to 256 as its size suits."""
    rng, tensors = np.random.default_rng(integer(seed, "seed", 0)), [graph.tensors[index] for index in graph.inputs]
    size = max(1, sum(prod(tensor.shape) for tensor in tensors))
    most = max(1, min(10**6, MAX_TENSOR_ELEMENTS // 8 // size))
    usual = min(max(8, 1024 // size), 256, most)
    count = integer(usual if invocations is None else invocations, "the number of invocations", 1, most)
    if size > _PIECE:
        _check_limits(graph)
    return tuple(
        _within_domains(graph, index, _values(rng, graph, index, count))
        .astype(tensor.dtype, copy=False)
        .reshape(count, *tensor.shape)
        for index, tensor in zip(graph.inputs, tensors, strict=True)
    )
