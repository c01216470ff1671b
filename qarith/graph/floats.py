"""The float model that a quantized one stands for, with the same nodes and the same indices."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Array
from qarith.graph.scales import inner_scales
from qarith.graph.structure import Binding, Graph, Node
from qarith.graph.tensors import Tensor
from qarith.graph.values import Known
from qarith.ops.calls import Call
from qarith.ops.spec import Finding, spec_of
from qarith.runtimes.record import Runtime
from qarith.tensor import QTensor, real_form

_FLOAT = np.dtype(np.float32)


@dataclass(frozen=True, eq=False)
class _Identity(Node):
    def bind(self, known: Known, runtime: Runtime | None) -> Binding:
        x: Any = known.array(self.inputs[0])
        return Binding({"x": x, "shape": x.shape}, {"x": self.inputs[0]}, self.outputs, runtime)

    def check(self, known: Known, runtime: Runtime | None, binding: Binding, call: Call[Any]) -> None:
        pass

    def hazards(self, known: Known, runtime: Runtime) -> Iterable[Finding]:
        return ()


def is_conversion(node: Node) -> bool:
    """Between floats and codes, or two kinds of codes."""
    return node.spec is not None and node.spec.function in (ops.quantize, ops.dequantize)


def _real_constants(graph: Graph) -> Iterator[tuple[int, Array]]:
    """A bias counts at the scale that the runtimes take it for. Other wide integers are indices."""
    for index, tensor in enumerate(graph.tensors):
        if tensor.data is not None and tensor.qparams is not None and tensor.dtype.itemsize <= 2:
            yield index, real_form(QTensor(tensor.data, tensor.qparams), _FLOAT)
    for inner in inner_scales(graph).values():
        for index, scale in inner.biases.items():
            yield index, np.multiply(np.asarray(graph.tensors[index].data), scale, dtype=np.float64)


def _as_floats(tensor: Tensor, data: Array | None) -> Tensor:
    return replace(tensor, dtype=_FLOAT, qparams=None, data=None if data is None else np.asarray(data, _FLOAT))


def dequantized(graph: Graph, reals: Mapping[int, Array] | None = None) -> Graph:
    """`reals` gives some constants other values than those that their codes stand for. Floats are shared."""
    constants = chain(_real_constants(graph), (reals or {}).items())
    changed = {index: _as_floats(graph.tensors[index], data) for index, data in constants}
    for index, tensor in enumerate(graph.tensors):
        if tensor.qparams is not None and tensor.data is None:
            changed[index] = _as_floats(tensor, None)
    floats = graph.with_tensors(changed, dequantized(graph.initializer) if graph.initializer else None)
    nodes = [
        _Identity(node.name, node.inputs, node.outputs, spec_of(ops.reshape), None) if is_conversion(node) else node
        for node in floats.nodes
    ]
    return replace(floats, nodes=tuple(nodes))
