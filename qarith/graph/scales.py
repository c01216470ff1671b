"""Edits of a graph's scales and zero points. Tied tensors and biases follow."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, instance, integer, type_range
from qarith.errors import DomainError, QarithError, UnsupportedError
from qarith.graph.structure import Graph, InnerScales
from qarith.graph.tensors import Tensor
from qarith.graph.values import ValueNotYetKnown
from qarith.tensor import QParams, QTensor, nearest_ties_away


def inner_scales(graph: Graph) -> dict[int, InnerScales]:
    """By position, for each node that can be read before the model runs."""
    found, known = {}, graph.as_declared()
    for position in graph.working:
        with suppress(QarithError, ValueNotYetKnown):
            found[position] = graph.nodes[position].inner_scales(known)
    return found


def _sharing(graph: Graph) -> Iterator[tuple[int, ...]]:
    """Lists whose first tensor is tied to each of the others that is quantized like it."""
    inner = inner_scales(graph)
    for position in graph.working:
        node = graph.nodes[position]
        if node.spec is not None and node.spec.output_qparams == "tied":
            ends = [index for index in (*node.outputs, *node.inputs) if index >= 0]
            yield tuple(ends)
        elif position in inner:
            # A state or a stage that is quantized like the output holds the same codes.
            yield *node.outputs[:1], *(stage.tensor for stage in inner[position].stages.values())


def tied_groups(graph: Graph) -> dict[int, frozenset[int]]:
    """For each tensor, those that must keep one quantization with it, itself included."""
    groups = {index: frozenset([index]) for index in range(len(graph.tensors))}
    for listed in filter(None, _sharing(graph)):
        qparams = graph.tensors[listed[0]].qparams
        if qparams is not None:
            joined = frozenset().union(*(groups[index] for index in listed if graph.tensors[index].qparams == qparams))
            groups |= dict.fromkeys(joined, joined)
    return groups


def mismatches(graph: Graph) -> dict[int, int]:
    """The stages whose codes become an output that has other parameters, with that output. A converter writes some."""
    found = {}
    for position, inner in inner_scales(graph).items():
        for stage in (stage for stage in inner.stages.values() if stage.is_output):
            output = graph.nodes[position].outputs[0]
            own, wanted = graph.tensors[stage.tensor].qparams, graph.tensors[output].qparams
            if own and wanted and own.dtype == wanted.dtype and own != wanted:
                found[stage.tensor] = output
    return found


def _spread(graph: Graph, changes: Mapping[int, QParams]) -> dict[int, QParams]:
    groups, spread = tied_groups(graph), dict[int, QParams]()
    biases = {index for inner in inner_scales(graph).values() for index in inner.biases}
    for given, qparams in changes.items():
        index = integer(given, "a tensor's index", 0, len(graph.tensors) - 1)
        old, label = graph.tensors[index].qparams, graph.label(index)
        if old is None or old.dtype != instance(qparams, f"the value for {label}", QParams).dtype:
            raise DomainError(f"{label} is quantized as {old or 'nothing'}, and its type cannot become {qparams.dtype}")
        if index in biases:
            raise DomainError(f"{label} is a bias: its scale follows from those of the input and the weights")
        for tied in groups[index]:
            if spread.setdefault(tied, qparams) != qparams:
                raise DomainError(f"{label} is tied to another tensor that is given other parameters")
    return spread


def _requantized(tensor: Tensor, qparams: QParams, real: Array | None) -> Tensor:
    if tensor.data is None or tensor.qparams is None:
        return replace(tensor, qparams=qparams)
    codes = qparams.quantize(QTensor(tensor.data, tensor.qparams).dequantize() if real is None else real).data
    if tensor.dtype == np.int8 and not np.any(qparams.zero_point) and tensor.data.min(initial=0) > -128:
        codes = np.maximum(codes, -127)  # Some kernels are wrong for a weight of -128.
    return replace(tensor, qparams=qparams, data=codes)


def _rescaled_bias(graph: Graph, index: int, old_scale: Any, scale: Any, real: Array | None) -> Tensor:
    tensor: Any = graph.tensors[index]
    values = tensor.data * np.asarray(old_scale, np.float64) if real is None else real
    codes, highest = nearest_ties_away(values / np.asarray(scale, np.float64)), type_range(tensor.dtype)[1]
    if not np.abs(codes).max(initial=0) < highest:
        raise UnsupportedError(f"at these scales the bias, {graph.label(index)}, does not fit {tensor.dtype}")
    qparams = QParams(np.maximum(scale, np.finfo(np.float32).tiny), 0, tensor.dtype, 0 if np.ndim(scale) else None)
    return replace(tensor, qparams=qparams, data=codes.astype(tensor.dtype))


def _with_biases_following(old: Graph, new: Graph, reals: Mapping[int, Array]) -> Graph:
    before, after, due = inner_scales(old), inner_scales(new), dict[int, Any]()
    changed = {}
    for position in before.keys() & after.keys():
        for index, scale in after[position].biases.items():
            if not np.array_equal(due.setdefault(index, scale), scale):
                raise UnsupportedError(f"several operators share the bias {old.label(index)}, and need other scales")
            if not np.array_equal(before[position].biases[index], scale):
                changed[index] = _rescaled_bias(old, index, before[position].biases[index], scale, reals.get(index))
    return new.with_tensors(changed)


def with_qparams(graph: Graph, changes: Mapping[int, QParams], reals: Mapping[int, Array] | None = None) -> Graph:
    """A constant is quantized anew from its values in `reals`, or else from those that its codes stand for."""
    spread, reals = _spread(graph, instance(changes, "changes", Mapping)), reals or {}  # type: ignore[type-abstract]
    changed = {
        index: _requantized(graph.tensors[index], qparams, reals.get(index)) for index, qparams in spread.items()
    }
    initial = {theirs: spread[ours] for ours, theirs in graph.initialized.items() if ours in spread}
    initializer = with_qparams(graph.initializer, initial) if graph.initializer and initial else None
    return _with_biases_following(graph, graph.with_tensors(changed, initializer), reals)
