"""Runs a model with a named runtime's arithmetic."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, as_array, choice, integer, integers, reals
from qarith._support.device import cuda_arrays, on_device
from qarith.errors import DomainError, FormatError
from qarith.limits import check_total_size
from qarith.ops.calls import BACKENDS, Backend, Step
from qarith.ops.recurrent import initial_value
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QTensor
from qarith.tflite.contents import Tensor
from qarith.tflite.model import ModelLike, as_model
from qarith.tflite.nodes import Node, constant_values, plan_graph, plan_node

# Computes an operator's outputs in the list of every tensor's value.
Instruction = Callable[[list[Any]], None]


def _instruction(step: Step, sources: tuple[int, ...], targets: tuple[int, ...]) -> Instruction:
    """On a small model, passing arrays on costs as much as a kernel, so the usual forms are written out."""
    source, target = sources[0], targets[0]

    def one_to_one(values: list[Any]) -> None:
        values[target] = step(values[source])

    def with_state(values: list[Any]) -> None:
        results = step(values[source], values[sources[1]], values[sources[2]])
        values[target], values[targets[1]], values[targets[2]] = results

    def any_form(values: list[Any]) -> None:
        result = step(*map(values.__getitem__, sources))
        for index, array in zip(targets, result if len(targets) > 1 else (result,), strict=True):
            values[index] = array

    return {(1, 1): one_to_one, (3, 3): with_state}.get((len(sources), len(targets)), any_form)


def _with_host_copies(values: list[Any], wanted: tuple[int, ...]) -> list[Any]:
    """An operator that is planned as the model runs reads its operands on the host."""
    return [np.asarray(value) if index in wanted and value is not None else value for index, value in enumerate(values)]


def _input_array(value: Any, tensor: Tensor, name: str, backend: Backend) -> Array:
    """As in the runtimes, codes of another type are refused rather than cast. Lists and float64 are converted."""
    if isinstance(value, QTensor) and value.qparams != tensor.qparams:
        raise DomainError(f"{name} is quantized as {value.qparams}, but the model takes {tensor.qparams or 'floats'}")
    array = on_device(value.data if isinstance(value, QTensor) else value, name, backend) or as_array(value, name)
    if array.dtype != tensor.dtype:
        if not isinstance(array, np.ndarray):
            raise DomainError(f"on the device, {name} must be {tensor.dtype}, not {array.dtype}")
        if tensor.dtype.kind == "f" and (array.dtype.kind == "f" or not hasattr(value, "dtype")):
            array = reals(array, name, tensor.dtype, finite=False)
        elif tensor.dtype.kind in "iu" and not hasattr(value, "dtype"):
            array = integers(value, name, tensor.dtype)
        else:
            raise DomainError(f"{name} must be {tensor.dtype}, not {array.dtype}")
    if array.shape != tensor.shape:
        raise DomainError(f"{name} must have shape {tensor.shape}, not {array.shape}")
    return array


class Interpreter:
    """Gives the bits that `runtime` would. A model that the runtime refuses raises UnsupportedError here and now.

    Besides `run` and `reset`, it answers LiteRT's everyday calls, and keeps every tensor for `get_tensor`.
    """

    def __init__(
        self,
        model_or_path: ModelLike | None = None,
        runtime: RuntimeLike | None = None,
        backend: Backend = "cpu",
        *,
        model_path: ModelLike | None = None,
        model_content: bytes | None = None,
    ) -> None:
        given = [model for model in (model_or_path, model_path, model_content) if model is not None]
        if len(given) != 1:
            raise DomainError("give one model: a Model, a path or bytes")
        self.model, self.runtime = as_model(given[0]), get(runtime)
        self.backend = backend if callable(backend) else choice(backend, "backend", BACKENDS)
        self._nodes = plan_graph(self.model, self.runtime)
        self._program: list[Instruction] | None = None
        self._variables = [index for index, tensor in enumerate(self.model.tensors) if tensor.variable]
        self._inputs = [(position, i, self.model.tensors[i]) for position, i in enumerate(self.model.inputs)]
        self._constants: list[Any] = constant_values(self.model)
        self._values: list[Any] = self._constants.copy()
        self._on_gpu, self._downloads = backend == "cuda", False
        if self._on_gpu:  # What this machine or this back end lacks is told now.
            cuda_arrays()
            self._prepare()
        self.reset()

    def run(self, *inputs: QTensor | ArrayLike) -> tuple[Array, ...]:
        """One invocation. State carries over to the next until `reset`."""
        if len(inputs) != len(self._inputs):
            raise DomainError(f"the model takes {len(self._inputs)} inputs, not {len(inputs)}")
        values = self._constants.copy()
        for index in self._variables:
            values[index] = self._values[index]
        for position, index, tensor in self._inputs:
            value = inputs[position]
            if type(value) is not np.ndarray or value.dtype != tensor.dtype or value.shape != tensor.shape:
                value = _input_array(value, tensor, f"input {tensor.name!r:.60}", self.backend)
            values[index] = value
        if self._on_gpu:
            self._downloads = all(isinstance(values[index], np.ndarray) for index in self.model.inputs)
        for instruction in self._program or self._prepare():
            instruction(values)
        if len(self._nodes) < len(self.model.operators):
            self._plan_and_execute_rest(values)
        outputs = []
        for index in self.model.outputs:
            if values[index] is None:
                raise FormatError(f"the model's output, {self.model.label(index)}, is never computed")
            outputs.append(self._copy(values[index]))
        self._values = values
        return tuple(outputs)

    def reset(self) -> None:
        """Put every state back to where it starts."""
        for index in self._variables:
            tensor = self.model.tensors[index]
            self._values[index] = initial_value(tensor.shape, tensor.dtype, tensor.qparams)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {index: self._values[index] for index in (*self._variables, *self.model.inputs)}
        return Interpreter, (self.model, self.runtime, self.backend), kept

    def __setstate__(self, kept: dict[int, Array]) -> None:
        for index, value in kept.items():
            self._values[index] = value

    def reset_all_variables(self) -> None:
        """LiteRT's name for `reset`."""
        self.reset()

    def allocate_tensors(self) -> None:
        """Nothing is left to do: the constructor has planned the model."""

    def set_tensor(self, tensor_index: int, value: QTensor | ArrayLike) -> None:
        """Set an input for `invoke`, or a state."""
        index = self._checked_index(tensor_index)
        if index not in self.model.inputs and index not in self._variables:
            raise DomainError(f"{self.model.label(index)} is neither an input nor a variable")
        array = _input_array(value, self.model.tensors[index], self.model.label(index), self.backend)
        self._values[index] = array.copy()

    def invoke(self) -> None:
        """Run on the inputs that `set_tensor` gave."""
        self.run(*map(self._value, self.model.inputs))

    def get_tensor(self, tensor_index: int) -> Array:
        """A copy of any tensor as the last invocation left it."""
        return self._copy(self._value(self._checked_index(tensor_index)))

    def get_input_details(self) -> list[dict[str, Any]]:
        return list(map(self._details, self.model.inputs))

    def get_output_details(self) -> list[dict[str, Any]]:
        return list(map(self._details, self.model.outputs))

    def get_tensor_details(self) -> list[dict[str, Any]]:
        return list(map(self._details, range(len(self.model.tensors))))

    def _prepare(self) -> list[Instruction]:
        self._program = list(map(self._instruction, self._nodes))
        return self._program

    def _plan_and_execute_rest(self, values: list[Any]) -> None:
        """The operators from the first whose plan needs values that the model computes."""
        elements = 0
        for position in range(len(self._nodes), len(self.model.operators)):
            known = _with_host_copies(values, self.model.operators[position].inputs) if self._on_gpu else values
            node = plan_node(self.model, position, known, self.runtime)
            elements += sum(map(prod, node.shapes))
            check_total_size(elements)
            self._instruction(node)(values)

    def _instruction(self, node: Node) -> Instruction:
        step = node.make_step(self.backend)
        return _instruction(cuda_arrays().uploading(step) if self._on_gpu else step, node.sources, node.targets)

    def _copy(self, array: Array) -> Array:
        return np.array(array) if self._downloads else array.copy()

    def _checked_index(self, index: int) -> int:
        return integer(index, "the tensor index", 0, len(self._values) - 1)

    def _value(self, index: int) -> Array:
        if self._values[index] is None:
            advice = "call set_tensor first" if index in self.model.inputs else "it is not computed, or not yet"
            raise DomainError(f"{self.model.label(index)} has no value: {advice}")
        return self._values[index]

    def _details(self, index: int) -> dict[str, Any]:
        tensor, qparams = self.model.tensors[index], self.model.tensors[index].qparams
        planned = (node.shapes[node.targets.index(index)] for node in self._nodes if index in node.targets)
        shape = next(planned, tensor.shape) if self._values[index] is None else self._values[index].shape
        is_per_tensor = qparams is not None and qparams.axis is None
        return {
            "name": tensor.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(tensor.shape_signature or shape, np.int32),
            "dtype": tensor.dtype.type,
            "quantization": (float(qparams.scale), qparams.zero_point) if qparams and is_per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(qparams.scale if qparams else [], np.float32).reshape(-1),
                "zero_points": np.array(qparams.zero_point if qparams else [], np.int32).reshape(-1),
                "quantized_dimension": tensor.declared_axis or 0
                if qparams is None or qparams.axis is None
                else qparams.axis,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }
