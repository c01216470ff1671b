"""Tensors and signatures, in the forms that LiteRT's Python interface gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, choice
from qarith.errors import DomainError, FormatError, UnsupportedError
from qarith.graph.inputs import input_array
from qarith.tflite.contents import Graph, Signature, Tensor
from qarith.tflite.variables import HANDLE

if TYPE_CHECKING:
    from qarith.tflite.interpreter import Interpreter


def tensor_details(index: int, tensor: Tensor, shape: Shape) -> dict[str, Any]:
    qparams = tensor.qparams
    axis = None if qparams is None else qparams.axis
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(tensor.shape_signature or shape, np.int32),
        "dtype": tensor.dtype.type,
        "quantization": (float(qparams.scale), qparams.zero_point) if qparams and axis is None else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(qparams.scale if qparams else [], np.float32).reshape(-1),
            "zero_points": np.array(qparams.zero_point if qparams else [], np.int32).reshape(-1),
            "quantized_dimension": (tensor.declared_axis or 0) if axis is None else axis,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }


def signature_named(model: Graph, key: str | None) -> Signature:
    signatures = {signature.key: signature for signature in model.signatures}
    if not signatures:
        raise DomainError("the model has no signature: use run, or set_tensor and invoke")
    if key is None and len(signatures) == 1:
        key = next(iter(signatures))
    signature = signatures[choice(key, "signature_key", signatures)]  # type: ignore[index]
    if signature.subgraph not in range(len(model.subgraphs)):
        raise FormatError(f"the signature {key!r:.60} names a subgraph that does not exist")
    if signature.subgraph and any(op.name == HANDLE for op in model.subgraphs[signature.subgraph].operators):
        raise UnsupportedError("qarith has variables in the main subgraph only, and this signature is of another")
    return signature


@dataclass(frozen=True, eq=False)
class SignatureRunner:
    """Called with the inputs by name, it gives the outputs by name. Each input is resized to the shape that it has."""

    _interpreter: Interpreter
    _signature: Signature

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        interpreter, indices = self._interpreter, dict(self._signature.inputs)
        if inputs.keys() != indices.keys():
            raise DomainError(f"the signature takes the inputs {sorted(indices)}, not {sorted(inputs)}")
        details = self.get_input_details()
        for name, value in inputs.items():
            tensor = interpreter.model.tensors[details[name]["index"]]
            array = input_array(value, tensor, f"input {name!r:.60}", interpreter.backend)
            interpreter.resize_tensor_input(indices[name], array.shape)
            interpreter.set_tensor(indices[name], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in sorted(self._signature.outputs)}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return self._details(self._signature.inputs)

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return self._details(self._signature.outputs)

    def _details(self, named: tuple[tuple[str, int], ...]) -> dict[str, dict[str, Any]]:
        interpreter = self._interpreter
        return {name: interpreter._details(interpreter._checked_index(index)) for name, index in sorted(named)}
