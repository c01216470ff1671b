"""An LSTM layer as an immutable value. Arrays are copied in, so later edits to them cannot reach the layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from qarith._support.arguments import Shape, as_array, choice, instance, integers, real, reals, shareable_copy
from qarith.errors import DomainError, UnsupportedError
from qarith.layers.frameworks import StackedWeights, keras_weights, torch_weights
from qarith.tensor import QParams, QTensor, on_host

GATE_NAMES = ("input_gate", "forget_gate", "cell_gate", "output_gate")
LSTM_ACTIVATIONS = ("tanh", "relu", "relu6", "relu_n1_to_1", "sign_bit", "none")

# A QTensor, a plain integer array (a bias), or a float32 array.
Parameter = Any


def _frozen(value: object, name: str) -> Parameter:
    if value is None:
        return None
    if isinstance(value, QTensor):
        return on_host(value)
    array = as_array(value, name)
    return shareable_copy(array if array.dtype.kind in "iu" else reals(array, name, np.float32))


def _clip(value: object, name: str) -> float | None:
    """As in a .tflite file, a clip is a float32, and zero means none."""
    if value is None:
        return None
    if real(value, name) < 0:
        raise DomainError(f"{name} must not be negative, but is {value}")
    return float(reals(value, name, np.float32)) or None


class _Value:
    def _set(self, **values: object) -> None:
        vars(self).update(values)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, because pickle makes arrays writable.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Gate(_Value):
    """One gate of an LSTM.

    input_weights: [cells, inputs].
    recurrent_weights: [cells, outputs].
    bias: [cells].
    peephole, layer_norm: weights [cells], or None.

    In an integer layer the weights are QTensors, int16 for `peephole` and `layer_norm`. The bias is int32 (int64 for
    16x8), at the scale of input times input weights, or with layer norm at that weight's scale over 1024.
    """

    input_weights: Parameter
    recurrent_weights: Parameter
    bias: Parameter
    peephole: Parameter = None
    layer_norm: Parameter = None

    def __post_init__(self) -> None:
        self._set(**{name: _frozen(value, name) for name, value in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Projection(_Value):
    """A dense layer that turns an LSTM's hidden value into its output.

    weights: [outputs, cells].
    bias: [outputs], or None.
    clip: a real bound on the magnitude of the result, or None.
    """

    weights: Parameter
    bias: Parameter = None
    clip: float | None = None

    def __post_init__(self) -> None:
        self._set(weights=_frozen(self.weights, "weights"), bias=_frozen(self.bias, "bias"))
        self._set(clip=_clip(self.clip, "clip"))


@dataclass(frozen=True)
class LSTMQuantization:
    """The QParams of an integer layer's signals.

    input: its type picks the kernel: int8, int16 or uint8.
    output, cell: those of the two parts of the state.
    hidden: that of the value before any projection; by default `output`.
    gate_scales: with layer norm, the scale of each gate's sum in the order input, forget, cell, output. CIFG leaves out
      the first, or gives None for it.
    output_tensor: for a file whose output declares something else than `output`.
    """

    input: QParams
    output: QParams
    cell: QParams
    hidden: QParams | None = None
    gate_scales: Sequence[float | None] | None = None
    output_tensor: QParams | None = None

    def __post_init__(self) -> None:
        kind = choice(instance(self.input, "input", QParams).dtype.name, "the input type", ("int8", "int16", "uint8"))
        for name in ("input", "output", "cell", "hidden", "output_tensor"):
            qparams, wanted = getattr(self, name), "int16" if name == "cell" else kind
            if qparams is None and name in ("hidden", "output_tensor"):
                continue
            if instance(qparams, name, QParams).dtype != wanted or qparams.axis is not None:
                raise DomainError(f"{name} must be per-tensor {wanted} parameters, not {qparams}")
        if self.gate_scales is not None:
            vars(self)["gate_scales"] = _gate_scales(self.gate_scales)


def _gate_scales(given: Any) -> tuple[float | None, ...]:
    if isinstance(given, Mapping):
        given = [given.get(name) for name in GATE_NAMES]
    if not isinstance(given, Sequence | np.ndarray) or as_array(given, "gate_scales").shape not in ((3,), (4,)):
        raise DomainError("gate_scales must list a scale for the input, forget, cell and output gates")
    scales = [None, *given][-4:]
    return tuple(None if scale is None else float(QParams(scale).scale) for scale in scales)


@dataclass(frozen=True, eq=False)
class LSTM(_Value):
    """An LSTM layer: its weights and options, without a state.

    input_gate, forget_gate, cell_gate, output_gate: each a `Gate`. With no input gate the layer is CIFG: it uses 1
      minus the forget gate.
    projection: a `Projection`, or None.
    cell_clip: a real bound on the magnitude of the cell, or None.
    activation: the function of the cell gate and of the cell, as a .tflite file names it.
    quantization: an `LSTMQuantization`, or None for a float layer.
    inputs, cells, outputs: the sizes of an input, of the cell and of an output.
    """

    input_gate: Gate | None
    forget_gate: Gate
    cell_gate: Gate
    output_gate: Gate
    projection: Projection | None = None
    cell_clip: float | None = None
    activation: str = "tanh"
    quantization: LSTMQuantization | None = None

    def __post_init__(self) -> None:
        choice(self.activation, "activation", LSTM_ACTIVATIONS)
        self._set(cell_clip=_clip(self.cell_clip, "cell_clip"))
        for name in GATE_NAMES[self.input_gate is None :]:
            instance(getattr(self, name), name, Gate)
        if self.quantization is not None:
            instance(self.quantization, "quantization", LSTMQuantization)
        for name in ("input_weights", "recurrent_weights"):
            shape = np.shape(getattr(self.forget_gate, name))
            if len(shape) != 2 or 0 in shape:
                raise DomainError(f"forget_gate.{name} must be a matrix that is not empty, but has shape {shape}")
        self._set(**{name: self._checked_gate(name, gate) for name, gate in self.gates.items()})
        self._set(projection=self._checked_projection())

    @classmethod
    def from_torch(cls, *weights: Any, prefix: str | None = None, **named: Any) -> LSTM | Any:
        """The float layer of a torch.nn.LSTM or of an LSTMCell, with any pruning applied.

        Pass a state_dict, with `prefix` if it holds several LSTMs; or the arrays weight_ih, weight_hh, bias_ih, bias_hh
        and weight_hr, in that order or by name, leaving out those that the layer lacks.

        A stacked or bidirectional state_dict gives a list for `Model.from_lstm`, with an LSTM or a pair (forward,
        backward) for each layer.
        """
        layers = [tuple(map(cls._from_stacked, layer)) for layer in torch_weights(weights, named, prefix)]
        if len(layers[0]) == 2:
            return layers
        return [forward for (forward,) in layers] if len(layers) > 1 else layers[0][0]

    @classmethod
    def from_keras(cls, *weights: Any, **named: Any) -> LSTM:
        """The float layer of a keras.layers.LSTM with its default activations, tanh and sigmoid.

        Pass the list from get_weights(), or the arrays kernel, recurrent_kernel and bias, in that order or by name.
        """
        return cls._from_stacked(keras_weights(weights, named))

    @classmethod
    def _from_stacked(cls, weights: StackedWeights) -> LSTM:
        parts = zip(*(np.split(array, 4) for array in weights[:3]), strict=True)
        gates: Any = {name: Gate(*arrays) for name, arrays in zip(GATE_NAMES, parts, strict=True)}
        return cls(**gates, projection=None if weights.projection is None else Projection(weights.projection))

    @property
    def gates(self) -> dict[str, Gate]:
        """The gates that are present, by name."""
        return {name: gate for name in GATE_NAMES if (gate := getattr(self, name)) is not None}

    @property
    def inputs(self) -> int:
        return self.forget_gate.input_weights.shape[1]

    @property
    def cells(self) -> int:
        return self.forget_gate.input_weights.shape[0]

    @property
    def outputs(self) -> int:
        return self.forget_gate.recurrent_weights.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the input and the output."""
        return np.dtype(np.float32) if self.quantization is None else self.quantization.input.dtype

    def _checked_gate(self, name: str, gate: Gate) -> Gate:
        model, vector = self.forget_gate, (self.cells,)
        if (gate.peephole is not None) != (model.peephole is not None and name != "cell_gate"):
            raise DomainError(f"{name}: peepholes go on all gates but the cell gate, or on none")
        if (gate.layer_norm is None) != (model.layer_norm is None):
            raise DomainError(f"{name}: layer norm goes on all gates or on none")
        if gate.layer_norm is not None and self.quantization is not None:
            scales = self.quantization.gate_scales
            if scales is None or scales[GATE_NAMES.index(name)] is None:
                raise DomainError(f"an integer layer with layer norm needs a scale for {name} in gate_scales")
        return Gate(
            self._weights(gate.input_weights, f"{name}.input_weights", (self.cells, self.inputs)),
            self._weights(gate.recurrent_weights, f"{name}.recurrent_weights", (self.cells, self.outputs)),
            self._bias(gate.bias, f"{name}.bias", vector),
            None if gate.peephole is None else self._weights(gate.peephole, f"{name}.peephole", vector),
            None if gate.layer_norm is None else self._weights(gate.layer_norm, f"{name}.layer_norm", vector),
        )

    def _checked_projection(self) -> Projection | None:
        if self.projection is None:
            if self.outputs != self.cells:
                raise DomainError(f"without a projection, recurrent_weights must be {self.cells} by {self.cells}")
            return None
        given = instance(self.projection, "projection", Projection)
        weights = self._weights(given.weights, "projection.weights", (self.outputs, self.cells))
        bias = None if given.bias is None else self._bias(given.bias, "projection.bias", (self.outputs,))
        return Projection(weights, bias, given.clip)

    def _weights(self, value: Parameter, name: str, shape: Shape) -> Parameter:
        _check_shape(value, name, shape)
        if self.quantization is None:
            if isinstance(value, QTensor):
                raise UnsupportedError(f"{name} is quantized but the layer is float: hybrid weights are not supported")
            return reals(value, name, np.float32)
        wanted = "int16" if len(shape) == 1 else "uint8" if self.dtype == np.uint8 else "int8"
        if instance(value, name, QTensor).dtype != wanted:
            raise DomainError(f"{name} must be {wanted}, not {value.dtype}")
        if value.qparams.axis is not None:
            raise UnsupportedError(f"{name} has a scale per channel, on which no runtime's LSTM was measured")
        return value

    def _bias(self, value: Parameter, name: str, shape: Shape) -> Parameter:
        if self.quantization is None:
            return self._weights(value, name, shape)
        _check_shape(value, name, shape)
        codes = integers(value, name, np.int64 if self.dtype == np.int16 else np.int32)
        return value if isinstance(value, QTensor) and value.dtype == codes.dtype else codes


def _check_shape(value: Parameter, name: str, shape: Shape) -> None:
    if value is None or value.shape != shape:
        raise DomainError(f"{name} must have shape {shape}, not {None if value is None else value.shape}")


@dataclass(frozen=True, eq=False)
class LSTMState:
    """What an LSTM carries from one step to the next, as QTensors or plain arrays.

    output: the last output, [batch, outputs].
    cell: [batch, cells].
    """

    output: Any
    cell: Any
