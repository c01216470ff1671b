"""How one operator of the schema stands for an operator of `qarith.ops`. The same form reads it and writes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qarith._support.arguments import name_of
from qarith.errors import FormatError, UnsupportedError
from qarith.graph.structure import Binding, InnerScales
from qarith.ops.calls import Call
from qarith.ops.spec import Arguments, Finding, OperatorSpec, spec_of
from qarith.tflite.builder import GraphBuilder, scaled_bias
from qarith.tflite.contents import Tensor
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import Option


@dataclass(frozen=True)
class Writing:
    """A call to be written: the tensors that hold its signals already, its outputs, and names for its constants."""

    builder: GraphBuilder
    arguments: Arguments
    fed: Mapping[str, int]
    outputs: Sequence[Tensor]
    names: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Form:
    """`inputs` names the argument in each slot. It is a signal or a parameter as the spec says, and else holds indices.

    "*tensors" stands for a list in all slots. An operator that is out of the ordinary overrides a method.
    """

    name: str
    op: Callable[..., Any]
    inputs: tuple[str, ...] = ("x",)
    options: Mapping[str, Option] = field(default_factory=dict)
    # Whether 8-bit and 16-bit signals may lack a scale.
    takes_raw_codes: bool = False
    # The parameters that may be stored in four bits.
    int4: tuple[str, ...] = ()

    @cached_property
    def spec(self) -> OperatorSpec:
        return spec_of(self.op)

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {name.lstrip("*"): slot for slot, name in enumerate(self.inputs)}

    def slot(self, name: str) -> int:
        return self._slots[name]

    def traits(self, operands: Operands) -> dict[str, Any]:
        """What a runtime's limits may ask about the way in which it is written."""
        tensors = operands.all_tensors
        indices = [name for name in self.inputs if name.lstrip("*") not in (*self.spec.signals, *self.spec.parameters)]
        slots = [slot for slot in map(self.slot, indices) if operands.has(slot)]
        return {
            "rank": max(len(tensor.shape) for tensor in tensors),
            "declared_axis": any(tensor.declared_axis is not None for tensor in tensors),
            "computed_indices": not all(map(operands.is_constant, slots)),
            "int64_indices": any(operands.tensor(slot).dtype == np.int64 for slot in slots),
        }

    def read_input(self, operands: Operands, slot: int, name: str) -> Any:
        if name.startswith("*"):
            slots = range(slot, len(operands.operator.inputs))
            return [self._signal(operands, at, f"{name[1:]}[{at - slot}]") for at in slots]
        if name in self.spec.signals:
            return self._signal(operands, slot, name)
        if operands.has(slot):
            operands.named[name] = operands.operator.input(slot)
        if name == "bias":
            return operands.weights(slot)
        if not operands.has(slot):
            raise FormatError(f"it has no {name}")
        return operands.weights(slot) if name in self.spec.parameters else operands.parameter(slot)

    def read(self, operands: Operands) -> dict[str, Any]:
        """The operator's arguments."""
        arguments = {name: option.read(operands) for name, option in self.options.items()}
        for slot, name in enumerate(self.inputs):
            arguments[name.lstrip("*")] = self.read_input(operands, slot, name)
        if "output_qparams" in self.spec.signature.parameters:
            output = operands.output
            arguments["output_qparams"] = output.qparams if self.takes_raw_codes else operands.qparams(output)
        return arguments

    def bind(self, operands: Operands) -> Binding:
        if not operands.operator.outputs:
            raise FormatError("it has no output")
        may_be_packed = [operands.tensor(slot) for slot in map(self.slot, self.int4) if operands.has(slot)]
        for tensor in operands.all_tensors:
            if tensor.declared_type and tensor not in may_be_packed:
                raise UnsupportedError(f"tensor {tensor.name!r:.60} is of type {tensor.type_name}")
        operands.spec_name = self.spec.name
        operands.input_type = name_of(operands.tensor(self.slot(self.spec.signals[0])).dtype)
        operands.route(**self.traits(operands))
        arguments = self.read(operands)
        return Binding(arguments, operands.named, operands.operator.outputs, operands.runtime)

    def check(self, operands: Operands, call: Call[Any]) -> None:
        """Refuses what shows only once the call is planned."""

    def hazards(self, operands: Operands) -> Iterable[Finding]:
        return ()

    def inner_scales(self, operands: Operands) -> InnerScales:
        if self.spec.bias_scale is None:
            return InnerScales()
        arguments, index = self.bind(operands).arguments, operands.named.get("bias")
        if index is None or operands.tensors[index].dtype.kind == "f":
            return InnerScales()
        return InnerScales({index: self.spec.bias_scale(arguments)})

    def writes(self, arguments: Arguments) -> bool:
        """Whether this form, of those of its operator, can hold the call."""
        return True

    def written_options(self, writing: Writing) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, option in self.options.items():
            fields |= option.write(writing.arguments[name])
        return fields

    def written_input(self, writing: Writing, name: str) -> list[int]:
        builder, value = writing.builder, writing.arguments[name.lstrip("*")]
        if name.startswith("*"):
            parts = {f"{name[1:]}[{at}]": part for at, part in enumerate(value)}
            return [writing.fed[key] if key in writing.fed else builder.constant(key, parts[key]) for key in parts]
        if name in writing.fed:
            return [writing.fed[name]]
        label = writing.names.get(name, name)
        if name not in (*self.spec.signals, *self.spec.parameters):
            return [builder.indices(label, value)]
        if np.asarray(value).dtype.kind == "f":
            value = np.asarray(value, np.float32)
        elif name == "bias" and value is not None and self.spec.bias_scale:
            value = scaled_bias(value, self.spec.bias_scale(writing.arguments))
        return [builder.constant(label, value)]

    def write(self, writing: Writing) -> list[int]:
        """Adds the operator, with its constants, and gives its outputs."""
        inputs = [index for name in self.inputs for index in self.written_input(writing, name)]
        outputs = list(map(writing.builder.add, writing.outputs))
        writing.builder.operator_with_outputs(self.name, inputs, outputs, self.written_options(writing))
        return outputs

    def _signal(self, operands: Operands, slot: int, name: str) -> Any:
        if not self.takes_raw_codes:
            operands.qparams(operands.tensor(slot))
        return operands.signal(slot, name)
