"""Puts a graph together, a tensor and an operator at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qarith._support.arguments import Shape
from qarith.tensor import QParams, QTensor
from qarith.tflite.contents import ABSENT, Graph, Operator, Tensor
from qarith.tflite.operator_versions import versions_of


class GraphBuilder:
    """Each method that makes a tensor returns its index."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.operators: list[Operator] = []

    def add(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def signal(self, name: str, shape: Shape, qparams: QParams | None, variable: bool = False) -> int:
        """A tensor without data: quantized, or else float32."""
        return self.add(Tensor(name, shape, np.dtype(qparams.dtype if qparams else "float32"), qparams, None, variable))

    def constant(self, name: str, value: Any) -> int:
        """A QTensor or an array. None is an absent input."""
        if value is None:
            return ABSENT
        data = np.asarray(value)
        return self.add(
            Tensor(name, data.shape, data.dtype, value.qparams if isinstance(value, QTensor) else None, data)
        )

    def indices(self, name: str, values: Any) -> int:
        return self.constant(name, np.array(values, np.int32))

    def operator(self, name: str, inputs: Sequence[int], output: int, **options: Any) -> int:
        self.operator_with_outputs(name, inputs, [output], options)
        return output

    def operator_with_outputs(
        self, name: str, inputs: Sequence[int], outputs: Sequence[int], options: dict[str, Any]
    ) -> None:
        self.operators.append(Operator(name, tuple(inputs), tuple(outputs), options, version=versions_of(name)[0]))

    def graph(self, inputs: Sequence[int], outputs: Sequence[int]) -> Graph:
        return Graph(tuple(self.tensors), tuple(self.operators), tuple(inputs), tuple(outputs))


def scaled_bias(bias: Any, scale: Any) -> Any:
    """An integer bias with the scale that a file should declare for it. Any other is returned as it is."""
    if bias is None or isinstance(bias, QTensor) or bias.dtype.kind == "f":
        return bias
    scales = np.maximum(scale, np.finfo(np.float32).tiny)
    return QTensor(bias, QParams(scales, 0, bias.dtype, 0 if np.ndim(scale) else None))
