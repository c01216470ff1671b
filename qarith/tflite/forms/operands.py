"""An operator of a file, seen through what is known of its tensors, by one runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from qarith._support.arguments import Array
from qarith.errors import FormatError, UnsupportedError
from qarith.graph.values import Known
from qarith.runtimes.lookup import arithmetic_for, route
from qarith.runtimes.measured.loading import Loading
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor, adopt
from qarith.tflite import schema
from qarith.tflite.contents import ABSENT, Operator, Tensor


@dataclass
class Operands:
    """Slots are positions among the operator's inputs. With no `runtime`, nothing is asked of one."""

    tensors: Sequence[Tensor]
    operator: Operator
    known: Known
    runtime: Runtime | None = None
    # The operator's name in `ops` and its input's type, by which the runtime's limits know it.
    spec_name: str = ""
    input_type: str = ""
    # The tensor behind each argument that has been read.
    named: dict[str, int] = field(default_factory=dict)

    def has(self, slot: int) -> bool:
        return self.operator.input(slot) != ABSENT

    def tensor(self, slot: int) -> Tensor:
        if (index := self.operator.input(slot)) == ABSENT:
            raise FormatError(f"input {slot} is missing")
        return self.tensors[index]

    def is_constant(self, slot: int) -> bool:
        """In the file. What qarith folds, the runtimes compute."""
        return self.tensor(slot).data is not None

    def array(self, slot: int) -> Array:
        """Good for its shape and type alone."""
        tensor, value = self.tensor(slot), self.known.array(self.operator.input(slot))
        if value is None:
            raise FormatError(f"input {slot} ({tensor.name!r:.60}) has no data, and no earlier operator writes it")
        return value

    def signal(self, slot: int, name: str) -> Any:
        """The plan's operand of this name: a QTensor if it has a scale."""
        data, qparams = self.array(slot), self.tensor(slot).qparams
        self.named[name] = self.operator.input(slot)
        return data if qparams is None else adopt(data.view(), qparams)

    def parameter(self, slot: int) -> Array:
        """The raw values of an input that goes into the plan."""
        value = self.array(slot)
        if value.size:
            self.known.consult(self.operator.input(slot))
        return value

    def weights(self, slot: int) -> Any:
        """Like `parameter`, as a QTensor if it is quantized. None if it is absent."""
        if not self.has(slot):
            return None
        data, qparams = self.parameter(slot), self.tensor(slot).qparams
        return data if qparams is None else QTensor(data, qparams)

    @property
    def output(self) -> Tensor:
        if not self.operator.outputs:
            raise FormatError("it has no output")
        return self.tensors[self.operator.outputs[0]]

    @property
    def all_tensors(self) -> list[Tensor]:
        return [self.tensors[index] for index in (*self.operator.inputs, *self.operator.outputs) if index != ABSENT]

    @staticmethod
    def qparams(tensor: Tensor) -> QParams | None:
        """The parameters of a tensor that is computed with. Codes must have them; floats and wide integers need not."""
        if tensor.qparams is None and tensor.dtype.kind in "iu" and tensor.dtype.itemsize <= 2:
            raise UnsupportedError(f"tensor {tensor.name!r:.60} is {tensor.dtype} without a scale")
        return tensor.qparams

    @cached_property
    def options(self) -> dict[str, Any]:
        return self.operator.settings

    def named_option(self, key: str, names: Sequence[str]) -> str:
        number = self.options.get(key, 0)
        if number not in range(len(names)):
            raise FormatError(f"its option {key} has the unknown value {number}")
        return names[number]

    @property
    def activation(self) -> str:
        return self.named_option("fused_activation_function", schema.ACTIVATIONS)

    def route(self, **traits: Any) -> None:
        """States how the operator is written. The runtime may refuse that, or its delegate decline it."""
        if self.runtime is not None:
            self.runtime = route(self.runtime, self.spec_name, self.input_type, **traits)

    def require(self, detail: str = "", allows: Callable[[Any], object] = lambda record: True) -> Any:
        """The runtime's record of the operator, which must allow the `detail`."""
        if self.runtime is None:
            return None
        return arithmetic_for(self.runtime, self.spec_name, self.input_type, detail, allows)

    def require_of_loader(self, detail: str, allows: Callable[[Loading], object]) -> None:
        if self.runtime is not None:
            arithmetic_for(self.runtime, "model", ".tflite", detail, allows)

    @property
    def loading(self) -> Loading:
        record = Loading() if self.runtime is None else arithmetic_for(self.runtime, "model", ".tflite")
        # A resized model stands for the file that declares those shapes.
        return replace(record, uses_declared_shapes=False) if self.known.is_resized else record
