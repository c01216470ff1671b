"""Runs a model with a named runtime's arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, flag, integer
from qarith._support.device import cuda_arrays
from qarith.errors import DomainError
from qarith.graph.executor import Executor
from qarith.graph.inputs import input_array, is_open_to
from qarith.graph.invocation import Series
from qarith.graph.program import Program
from qarith.graph.runner import Runner
from qarith.limits import check_shape
from qarith.ops.calls import Backend
from qarith.plans.movement import integer_list
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QTensor
from qarith.tflite.details import SignatureRunner, signature_named, tensor_details
from qarith.tflite.model import Model, ModelLike, as_model, graph_of


class Interpreter:
    """Gives the bits that `runtime` would. A model that the runtime refuses raises UnsupportedError here and now.

    Besides `run` and `reset`, it answers LiteRT's everyday calls, and keeps every tensor for `get_tensor`. No bit
    depends on `num_threads`, which is only checked: `qarith.set_num_threads` sets the number of threads.
    """

    def __init__(
        self,
        model_or_path: ModelLike | None = None,
        runtime: RuntimeLike | None = None,
        backend: Backend = "cpu",
        *,
        model_path: ModelLike | None = None,
        model_content: bytes | None = None,
        num_threads: int | None = None,
    ) -> None:
        given = [model for model in (model_or_path, model_path, model_content) if model is not None]
        if len(given) != 1:
            raise DomainError("give one model: a Model, a path or bytes")
        if num_threads is not None:
            integer(num_threads, "num_threads", 1)
        self.model, self.runtime, self.backend = as_model(given[0]), get(runtime), backend
        self._graph = graph_of(self.model)
        self._on_gpu, self._downloads = isinstance(backend, str) and backend == "cuda", False
        # The shapes that have been asked for, and the arrays that `tensor` has handed out.
        self._shapes: dict[int, Shape] = {}
        self._lent: dict[int, Array] = {}
        self._values: Sequence[Any] = [None] * len(self._graph.tensors)
        self._plan({})

    def run(self, *inputs: QTensor | ArrayLike) -> tuple[Array, ...]:
        """One invocation. State carries over to the next until `reset`.

        An input may have any size along an axis that the file leaves open.
        """
        if len(inputs) != len(self._inputs):
            raise DomainError(f"the model takes {len(self._inputs)} inputs, not {len(inputs)}")
        arrays: Any = inputs
        for position, shape, dtype in self._inputs:
            value = inputs[position]
            if type(value) is not np.ndarray or value.dtype is not dtype or value.shape != shape:
                arrays = self._fitted(inputs, leading_axes=0)
                break
        if self._on_gpu:
            self._downloads = all(isinstance(value, np.ndarray) for value in arrays)
        values = self._values = self._runner.invoke(arrays, self._values)
        if self._downloads:
            return tuple([np.array(values[index]) for index in self._graph.outputs])
        outputs = self._graph.outputs
        if len(outputs) == 1:  # On a small model, the comprehension would take a tenth of the time.
            return (values[outputs[0]].copy(),)
        return tuple([values[index].copy() for index in outputs])

    def run_many(self, *inputs: QTensor | ArrayLike, reset: bool = False) -> tuple[Array, ...]:
        """An invocation for each index of the inputs' leading axis, which the outputs have too.

        State carries from one to the next, unless `reset` starts each afresh. Those that do not depend on each other
        run on every core.
        """
        if len(inputs) != len(self._inputs) or not inputs:
            raise DomainError(
                f"the model takes {len(self._inputs)} inputs, not {len(inputs)}; run_many needs at least one"
            )
        arrays = self._fitted(inputs, leading_axes=1)
        if len(counts := {len(array) for array in arrays}) > 1 or 0 in counts:
            raise DomainError(
                f"each input needs the same number of invocations, and one at least, not {sorted(counts)}"
            )
        state = self._executor.program.initial_state if flag(reset, "reset") else self._values
        outputs, self._values = self._runner.invoke_often(
            Series(arrays, counts.pop(), reset, self._graph.outputs), state
        )
        return tuple(outputs)

    def reset(self) -> None:
        """Put every state back to where it starts: a variable, to what the model's initializer gives it."""
        self._set(self._executor.program.initial_state)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {index: self._values[index] for index in (*self._variables, *self._graph.inputs)}
        return Interpreter, (self.model, self.runtime, self.backend), kept

    def __setstate__(self, kept: dict[int, Array]) -> None:
        self._shapes = {index: value.shape for index, value in kept.items() if value is not None}
        self.allocate_tensors()
        self._set(kept)

    def reset_all_variables(self) -> None:
        """LiteRT's name for `reset`."""
        self.reset()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Give an input or a state another shape. With `strict`, only the axes that the file leaves open may change."""
        index, shape = self._settable(input_index), tuple(integer_list(tensor_size, "tensor_size"))
        check_shape(shape, self._graph.label(index))
        if flag(strict, "strict") and not is_open_to(self._graph.tensors[index], shape):
            raise DomainError(f"{self._graph.label(index)} is not open to the shape {shape}")
        self._shapes[index] = shape

    def allocate_tensors(self) -> None:
        """Plan the model again if `resize_tensor_input` has changed a shape. That clears the states that it changes."""
        self._plan_for(self._shapes)

    def set_tensor(self, tensor_index: int, value: QTensor | ArrayLike) -> None:
        """Set an input for `invoke`, or a state."""
        index = self._settable(tensor_index)
        name, shape = self._graph.label(index), self._shape(index)
        array = input_array(value, self._graph.tensors[index], name, self.backend)
        if array.shape != shape:
            raise DomainError(f"{name} must have shape {shape}, not {array.shape}")
        self._set({index: array.copy()})

    def invoke(self) -> None:
        """Run on the inputs that `set_tensor` gave."""
        self.allocate_tensors()
        self.run(*map(self._value, self._graph.inputs))

    def get_tensor(self, tensor_index: int) -> Array:
        """A copy of any tensor as the last invocation left it."""
        return self._copy(self._value(self._checked_index(tensor_index)))

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor's current array. Writing to that of an input or a state sets it."""
        index = self._checked_index(tensor_index)

        def current() -> Array:
            if index not in self._graph.inputs and index not in self._variables:
                return np.array(self._value(index))
            self.allocate_tensors()
            value = self._values[index]
            if value is None:
                value = np.zeros(self._shape(index), self._graph.tensors[index].dtype)
            if value is not self._lent.get(index):  # It may be the caller's own array, or the initial state.
                self._lent[index] = np.array(value)
                self._set({index: self._lent[index]})
            return self._lent[index]

        return current

    def get_input_details(self) -> list[dict[str, Any]]:
        """For each input, a dict as LiteRT gives it: `name`, `index`, `shape`, `dtype`, `quantization` and more."""
        return list(map(self._details, self._graph.inputs))

    def get_output_details(self) -> list[dict[str, Any]]:
        """As `get_input_details`, for each output."""
        return list(map(self._details, self._graph.outputs))

    def get_tensor_details(self) -> list[dict[str, Any]]:
        """As `get_input_details`, for every tensor."""
        return list(map(self._details, range(len(self._graph.tensors))))

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """For each signature's key, the names of its inputs and of its outputs."""
        return {
            s.key: {"inputs": sorted(dict(s.inputs)), "outputs": sorted(dict(s.outputs))} for s in self.model.signatures
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """A function from inputs by name to outputs by name. A model with one signature needs no key."""
        signature = signature_named(self.model, signature_key)
        if signature.subgraph == 0:
            return SignatureRunner(self, signature)
        return SignatureRunner(
            Interpreter(Model.of(self.model.subgraphs[signature.subgraph]), self.runtime, self.backend), signature
        )

    def _plan(self, shapes: dict[int, Shape]) -> None:
        """A state or an input keeps its value if it keeps its shape."""
        graph = self._graph
        program = Program(graph, self.runtime, shapes)
        self._executor = Executor(program, self.backend)
        if self._on_gpu:  # What this machine or this back end lacks is told now.
            cuda_arrays()
            self._executor.instructions()
        self._runner, self._variables = Runner(self._executor), graph.variables
        self._inputs = [(at, program.shapes[i], graph.tensors[i].dtype) for at, i in enumerate(graph.inputs)]
        before, self._values = self._values, program.constants.copy()
        self.reset()
        for index in (*graph.inputs, *graph.variables):
            if before[index] is not None and before[index].shape == program.shapes[index]:
                self._set({index: before[index]})

    def _fitted(self, inputs: tuple[Any, ...], leading_axes: int) -> tuple[Any, ...]:
        """The inputs as arrays. If one has another size along an open axis, the model is planned for that."""
        arrays, shapes = [], dict(self._shapes)
        for index, value in zip(self._graph.inputs, inputs, strict=True):
            tensor = self._graph.tensors[index]
            name, wanted = f"input {tensor.name!r:.60}", self._shape(index)
            arrays.append(input_array(value, tensor, name, self.backend))
            shapes[index] = shape = arrays[-1].shape[leading_axes:]
            if arrays[-1].ndim < leading_axes or (shape != wanted and not is_open_to(tensor, shape)):
                after = " after its axis of invocations" if leading_axes else ""
                raise DomainError(f"{name} must have shape {wanted}{after}, not {arrays[-1].shape}")
        self._plan_for(shapes)
        self._shapes = shapes
        return tuple(arrays)

    def _plan_for(self, shapes: dict[int, Shape]) -> None:
        if any(self._executor.program.shapes[index] != shape for index, shape in shapes.items()):
            self._plan(shapes)

    def _shape(self, index: int) -> Shape:
        if index in self._shapes:
            return self._shapes[index]
        if self._values[index] is not None:
            return self._values[index].shape
        return self._executor.program.shapes.get(index, self._graph.tensors[index].shape)

    def _set(self, arrays: Mapping[int, Array]) -> None:
        values = list(self._values)
        for index, array in arrays.items():
            values[index] = array
        self._values = values

    def _copy(self, array: Array) -> Array:
        return np.array(array) if self._downloads else array.copy()

    def _checked_index(self, index: int) -> int:
        return integer(index, "the tensor index", 0, len(self._values) - 1)

    def _settable(self, tensor_index: int) -> int:
        index = self._checked_index(tensor_index)
        if index not in self._graph.inputs and index not in self._variables:
            raise DomainError(f"{self._graph.label(index)} is neither an input nor a variable")
        return index

    def _value(self, index: int) -> Array:
        if self._values[index] is None:
            advice = "call set_tensor first" if index in self._graph.inputs else "it is not computed, or not yet"
            raise DomainError(f"{self._graph.label(index)} has no value: {advice}")
        return self._values[index]

    def _details(self, index: int) -> dict[str, Any]:
        return tensor_details(index, self._graph.tensors[index], self._shape(index))
