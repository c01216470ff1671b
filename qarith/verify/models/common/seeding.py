"""Seeded inputs for a model, which reach ties, rails and ordinary values."""

from contextlib import suppress
from math import prod

import numpy as np

from qarith._support.arguments import Array, integer, type_range
from qarith.errors import DomainError, QarithError
from qarith.graph.structure import Graph, Node
from qarith.graph.values import ValueNotYetKnown
from qarith.limits import MAX_TENSOR_ELEMENTS
from qarith.tensor import QParams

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


def _codes(rng: np.random.Generator, qparams: QParams, count: int, size: int) -> Array:
    low, high = type_range(qparams.dtype)
    zero = np.mean(qparams.zero_point)
    spread = (high - low) * 2.0 ** -rng.uniform(2, 4 * qparams.dtype.itemsize, (count, 1))
    kinds = rng.normal(zero, spread, (count, size)), rng.uniform(low - 0.5, high + 0.5, (count, size)), low, high, zero
    chosen = [rng.choice(len(kinds), size, p=_MIXES[turn % len(_MIXES)]) for turn in range(count)]
    return np.clip(np.rint(np.choose(chosen, np.broadcast_arrays(*kinds))), low, high)


def _around_codes(rng: np.random.Generator, qparams: QParams, count: int, size: int) -> Array:
    """Floats for a QUANTIZE: halfway between two codes, next to that, and anywhere. Those at the rails pass them."""
    steps = _codes(rng, qparams, count, size) - qparams.zero_point
    ties = ((steps + rng.choice((-0.5, 0.5), steps.shape)) * qparams.scale).astype(np.float32)
    beside = np.nextafter(ties, rng.choice((-np.inf, np.inf), steps.shape).astype(np.float32))
    anywhere = (steps + rng.uniform(-2, 2, steps.shape)) * qparams.scale
    return np.choose(rng.choice(3, steps.shape, p=(0.3, 0.2, 0.5)), (ties, beside, anywhere))


def _is_data(graph: Graph, node: Node, index: int) -> bool:
    """Whether the node takes the tensor for values, and not for a shape or for indices."""
    try:
        binding = node.bind(graph.as_declared(), None)
    except ValueNotYetKnown:
        return False
    except QarithError:  # That refusal is told when the model is planned.
        return True
    names = [name for name, tensor in binding.tensors.items() if tensor == index]
    with suppress(QarithError):
        operands = node.spec.call(**binding.arguments).plan.operands() if node.spec else ()
        return not any(operand.role == "index" and operand.name in names for operand in operands)
    return True


def _values(rng: np.random.Generator, graph: Graph, index: int, count: int) -> Array:
    tensor, readers = graph.tensors[index], [node for node in graph.nodes if index in node.inputs]
    size = prod(tensor.shape)
    if tensor.qparams is not None:
        return _codes(rng, tensor.qparams, count, size)
    if tensor.dtype.kind != "f":
        if not all(_is_data(graph, node, index) for node in readers):
            raise DomainError(f"{graph.label(index)} is a shape or an index, which cannot be made up: give the inputs")
        return rng.integers(0, 2 if tensor.dtype == bool else 100, (count, size))
    targets = [qparams for node in readers for i in node.outputs if (qparams := graph.tensors[i].qparams)]
    if targets and targets[0].axis is None:
        return _around_codes(rng, targets[0], count, size)
    return _codes(rng, QParams(2.0**-14, 0, "int16"), count, size) * 2.0**-14


def _within_domains(graph: Graph, index: int, values: Array) -> Array:
    """For an input that a root or a division reads."""
    tensor = graph.tensors[index]
    zero = tensor.qparams.zero_point if tensor.qparams else 0
    highest = np.inf if tensor.dtype.kind == "f" else np.iinfo(tensor.dtype).max if tensor.dtype.kind in "iu" else 1
    for node in graph.nodes:
        if index not in node.inputs or node.spec is None or not node.spec.domains:
            continue
        with suppress(QarithError, ValueNotYetKnown):
            tensors = node.bind(graph.as_declared(), None).tensors
            domains = {domain for name, domain in node.spec.domains.items() if tensors[name] == index}
            if "non_negative" in domains:
                values = np.minimum(zero + np.abs(values - zero), highest)
            if "non_zero" in domains:
                values = np.where(values == zero, zero + 1 if zero < highest else zero - 1, values)
    return values


def seeded_inputs(graph: Graph, seed: int = 0, invocations: int | None = None) -> tuple[Array, ...]:
    """One array for each input, with a leading axis of invocations: by default 8, or up to 256 for a small input."""
    rng, tensors = np.random.default_rng(integer(seed, "seed", 0)), [graph.tensors[index] for index in graph.inputs]
    size = max(1, sum(prod(tensor.shape) for tensor in tensors))
    if invocations is None:
        invocations = min(max(8, 1024 // size), 256)
    count = integer(invocations, "the number of invocations", 1, max(1, min(10**6, MAX_TENSOR_ELEMENTS // 8 // size)))
    return tuple(
        _within_domains(graph, index, _values(rng, graph, index, count))
        .astype(tensor.dtype)
        .reshape(count, *tensor.shape)
        for index, tensor in zip(graph.inputs, tensors, strict=True)
    )
