"""The float LSTM, and what every kind of LSTM must pass to be accepted."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.layers import LSTM
from qarith.plans.protocol import Locality, Operand, Plan, TensorType
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for


@dataclass(frozen=True, eq=False)
class Recurrent(Plan):
    """Takes a sequence, the output state and the cell, and gives the same three."""

    time_major: bool = field(kw_only=True)

    locality: ClassVar[Locality] = "sequence"

    @property
    def time_axis(self) -> int:
        return 0 if self.time_major else 1

    def operands(self) -> tuple[Operand, ...]:
        leading = ("time", "batch") if self.time_major else ("batch", "time")
        states = (Operand(f"state.{name}", role="state", axes=("batch", "channel")) for name in ("output", "cell"))
        return Operand("x", axes=(*leading, "depth")), *states

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        x, output, cell = (TensorType(array.shape, array.dtype) for array in inputs)
        return TensorType((*x.shape[:2], output.shape[1]), x.dtype), output, cell


@dataclass(frozen=True, eq=False)
class FloatLstm(Recurrent):
    layer: LSTM
    gate_activation: str
    cell_activation: str
    norm_epsilon: float = 1e-8


def lstm_record(layer: LSTM, runtime: RuntimeLike | None) -> Any:
    variants = {
        "CIFG": layer.input_gate is None,
        "peephole": layer.forget_gate.peephole is not None,
        "projection": layer.projection is not None,
        "layer norm": layer.forget_gate.layer_norm is not None,
    }
    used = ", ".join(name for name, present in variants.items() if present)
    detail = f"with {used}" if used else ""
    return arithmetic_for(
        runtime, "lstm", layer.dtype.name, detail, lambda r: not used or getattr(r, "variants", False)
    )


def plan_float_lstm(layer: LSTM, time_major: bool, runtime: RuntimeLike | None) -> FloatLstm:
    if runtime is not None:
        if lstm_record(layer, runtime).activation_option == "cell_gate_only":
            return FloatLstm(layer, "tanh" if layer.activation == "tanh" else "none", "tanh", time_major=time_major)
        if layer.activation == "none":
            raise UnsupportedError("LiteRT's float LSTM reads stale memory with activation none; tflm would do")
        if layer.outputs > layer.cells:
            raise UnsupportedError("LiteRT's float LSTM overruns its buffers with more outputs than cells")
    return FloatLstm(layer, layer.activation, layer.activation, time_major=time_major)
