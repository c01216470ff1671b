"""The int8, 16x8 and basic uint8 LSTMs. They are one sequence of stages with different constants."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import UnsupportedError
from qarith.layers import GATE_NAMES, LSTM, LSTMQuantization
from qarith.plans.activation import Activation16, activation_at_power_of_two
from qarith.plans.layer_norm import LayerNorm, plan_layer_norm
from qarith.plans.lstm import Recurrent, lstm_record
from qarith.plans.protocol import Constants, Operand
from qarith.plans.rescale import Requantize, Rescale, power_of_two_exponent, scale_ratio, vector_body
from qarith.plans.spans import Span, StageSpan
from qarith.plans.weighted import Product
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QParams, QTensor

GATE_EXPONENT = -12
# The scale of a product of two Q0.15 values.
PRODUCT_SCALE = 2.0**-30
BASIC_SIGNAL, BASIC_CELL_EXPONENT = QParams(2.0**-7, 128, "uint8"), -11


@dataclass(frozen=True, eq=False)
class Peephole:
    """The runtime takes the output width for the length of its vectors, so `weights` holds just that many.

    They repeat along the flat cells of the rows that are processed together, once for each row: over the whole
    batch if it is time-major, else row by row. The remaining cells get no term.
    """

    weights: Array
    rescale: Rescale


@dataclass(frozen=True, eq=False)
class GatePlan:
    input: Product
    input_rescale: Rescale
    recurrent: Product
    recurrent_rescale: Rescale
    peephole: Peephole | None
    layer_norm: LayerNorm | None
    activation: Activation16

    def spans(self, dtype: np.dtype[Any], joint_accumulator: bool) -> Iterator[StageSpan]:
        if joint_accumulator:
            both = self.input.span(dtype).plus(self.recurrent.span(dtype))
            yield StageSpan("acc", both, self.input.bits, self.input_rescale)
            return
        yield self.input.stage_span("input_acc", dtype, self.input_rescale)
        yield self.recurrent.stage_span("recurrent_acc", dtype, self.recurrent_rescale)
        if self.peephole is not None:
            products = Span.of_codes(np.dtype(np.int16)).scaled(self.peephole.weights.astype(np.float64))
            yield StageSpan("peephole_acc", products, rescale=self.peephole.rescale)
        if self.layer_norm is not None:
            yield from (part._replace(stage="layer_norm_acc") for part in self.layer_norm.spans())

    def constants(self, name: str) -> dict[str, Constants]:
        stages = {
            "input": {**self.input_rescale.constants(), "input_zero_point": self.input.input_zero_point},
            "recurrent": {**self.recurrent_rescale.constants(), "input_zero_point": self.recurrent.input_zero_point},
            "peephole": self.peephole.rescale.constants() if self.peephole else None,
            "layer_norm": self.layer_norm.stage() if self.layer_norm else None,
            "activation": self.activation.stage(),
        }
        return {f"{name}.{stage}": values for stage, values in stages.items() if values}


@dataclass(frozen=True, eq=False)
class IntegerLstm(Recurrent):
    """With `joint_accumulator`, a gate's two products are added before one rescaling, that of the input."""

    gates: dict[str, GatePlan]
    joint_accumulator: bool
    saturates_recurrent_term: bool
    forget_rescale: Rescale
    update_rescale: Rescale
    cell_range: tuple[int, int]
    cell_activation: Activation16
    hidden: Requantize
    projection: Product | None
    projection_output: Requantize | None

    def operands(self) -> tuple[Operand, ...]:
        (x, output, cell), gate = super().operands(), self.gates["forget_gate"]
        x = x._replace(zero_point=gate.input.input_zero_point)
        return x, output._replace(zero_point=gate.recurrent.input_zero_point), cell

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        dtype = inputs[0].dtype
        for name, gate in self.gates.items():
            for part in gate.spans(dtype, self.joint_accumulator):
                yield part._replace(stage=f"{name}.{part.stage}")
        yield StageSpan("hidden_acc", Span(-(2.0**30), 2.0**30 - 1), rescale=self.hidden.rescale)
        if self.projection is not None and self.projection_output is not None:
            yield self.projection.stage_span("projection_acc", dtype, self.projection_output.rescale)

    def constants(self) -> dict[str, Constants]:
        stages = {key: value for name, gate in self.gates.items() for key, value in gate.constants(name).items()}
        return stages | {
            "cell.forget": self.forget_rescale.constants(),
            "cell.update": self.update_rescale.constants(),
            "cell": dict(zip(("low", "high"), self.cell_range, strict=True)),
            "cell.activation": self.cell_activation.stage(),
            "hidden": self.hidden.stage(),
            **({"output": self.projection_output.stage()} if self.projection_output else {}),
        }


def _gate_activation(name: str, method: str, skipped: bool = False) -> Activation16:
    function = "logistic"
    if name == "cell_gate":
        function = "identity" if skipped else "tanh"
    return activation_at_power_of_two(function, method, GATE_EXPONENT)


def _clip_steps(clip: float | None, scale: float, highest: int, arithmetic: str) -> int | None:
    return None if clip is None else int(min(float(scale_ratio(clip, 1, scale, arithmetic)), highest))


@dataclass
class _FullKernel:
    """Plans the int8 and 16x8 layers."""

    layer: LSTM
    signals: LSTMQuantization
    runtime: RuntimeLike | None
    record: Any

    def rescale(self, rule: str, a: float, b: float, divisor: float) -> Rescale:
        return Rescale.by(rule, scale_ratio(a, b, divisor, self.record.scale_arithmetic))

    def product(self, weights: QTensor, input_zero_point: int, bias: Any) -> Product:
        weight_zero_point = weights.qparams.zero_point if self.record.subtracts_weight_zero_points else 0
        bits = 64 if self.layer.dtype == np.int16 else 32
        return Product.of(weights.data, weight_zero_point, input_zero_point, bias, bits)

    def cell_exponent(self) -> int:
        scale = self.signals.cell.scale
        exponent = round(np.log2(np.float64(scale)))
        if power_of_two_exponent(scale) is None or not -15 <= exponent <= -9:
            arithmetic_for(
                self.runtime,
                "lstm",
                self.layer.dtype.name,
                f"with a cell scale of {scale:g}, which is no power of two from 2**-15 to 2**-9",
                lambda record: record.cell_products == "rescale" and record.activations == "table",
            )
        if not -30 <= exponent <= 2:
            raise UnsupportedError(f"a cell scale of {scale:g} overflows the runtimes' tanh: use 2**-30 to 2**2")
        return exponent

    def peephole(self, weights: QTensor, gate_scale: float) -> Peephole:
        width = self.layer.outputs
        if width > self.layer.cells:
            raise UnsupportedError("LiteRT's peephole overruns its buffers with more outputs than cells")
        rescale = self.rescale(self.record.rule, 2.0 ** self.cell_exponent(), weights.qparams.scale, gate_scale)
        vector = vector_body(self.record.peephole_vector_rule, self.record.peephole_lanes, width)
        return Peephole(weights.data[:width], replace(rescale, vector=vector))

    def gate(self, name: str) -> GatePlan:
        gate, x, state, rule = self.layer.gates[name], self.signals.input, self.signals.output, self.record.gate_rule
        gate_scale: Any = 2.0**GATE_EXPONENT
        norm = None
        if gate.layer_norm is not None and self.signals.gate_scales:
            gate_scale = self.signals.gate_scales[GATE_NAMES.index(name)]
            norm = plan_layer_norm(gate.layer_norm, np.asarray(gate.bias), None, self.runtime)
        skipped = self.record.activation_option == "cell_gate_only" and self.layer.activation != "tanh"
        return GatePlan(
            self.product(gate.input_weights, x.zero_point, None if norm else gate.bias),
            self.rescale(rule, gate.input_weights.qparams.scale, x.scale, gate_scale),
            self.product(gate.recurrent_weights, state.zero_point, None),
            self.rescale(rule, gate.recurrent_weights.qparams.scale, state.scale, gate_scale),
            None if gate.peephole is None else self.peephole(gate.peephole, gate_scale),
            norm,
            _gate_activation(name, self.record.activations, skipped),
        )

    def cell_rescales(self) -> tuple[Rescale, Rescale]:
        if self.record.cell_products == "shift":
            return Rescale.by("single_away", 2.0**-15), Rescale.by("single_away", 2.0 ** (-30 - self.cell_exponent()))
        rule = self.record.rule
        return Rescale.by(rule, 2.0**-15), self.rescale(rule, PRODUCT_SCALE, 1, self.signals.cell.scale)

    def cell_range(self) -> tuple[int, int]:
        steps = _clip_steps(self.layer.cell_clip, self.signals.cell.scale, 32767, self.record.scale_arithmetic)
        if steps is not None and (steps > 0 or self.record.clips_below_one_step):
            return -steps, steps
        return -32768, 32767

    def output_stages(self) -> tuple[Requantize, Product | None, Requantize | None]:
        state, projection = self.signals.output, self.layer.projection
        middle = self.signals.hidden if self.record.reads_hidden_quantization and self.signals.hidden else state
        hidden = Requantize.to(middle, self.rescale(self.record.rule, PRODUCT_SCALE, 1, middle.scale))
        if projection is None:
            return hidden, None, None
        rescale = self.rescale(self.record.gate_rule, projection.weights.qparams.scale, middle.scale, state.scale)
        output = Requantize.to(state, rescale)
        clip_scale, highest = (self.signals.output_tensor or state).scale, type_range(state.dtype)[1]
        if steps := _clip_steps(projection.clip, clip_scale, highest, self.record.scale_arithmetic):
            output = replace(output, low=-steps, high=steps)
        # Before a projection the runtime gives the hidden zero point the opposite sign, in both of its uses.
        product = self.product(projection.weights, -middle.zero_point, projection.bias)
        return replace(hidden, zero_point=-middle.zero_point), product, output

    def plan(self, time_major: bool) -> IntegerLstm:
        cell_activation = activation_at_power_of_two("tanh", self.record.activations, self.cell_exponent())
        hidden, projection, projection_output = self.output_stages()
        gates = {name: self.gate(name) for name in self.layer.gates}
        forget_rescale, update_rescale = self.cell_rescales()
        return IntegerLstm(
            gates,
            joint_accumulator=False,
            saturates_recurrent_term=self.record.saturates_recurrent_term,
            forget_rescale=forget_rescale,
            update_rescale=update_rescale,
            cell_range=self.cell_range(),
            cell_activation=cell_activation,
            hidden=hidden,
            projection=projection,
            projection_output=projection_output,
            time_major=time_major,
        )


def basic_bias_scale(layer: LSTM) -> float:
    """The one scale of the basic kernel's accumulator: the bias's own, if it has one."""
    weights, scales = layer.forget_gate.input_weights.qparams, set()
    for gate in layer.gates.values():
        if not gate.input_weights.qparams == gate.recurrent_weights.qparams == weights:
            raise UnsupportedError("the basic uint8 LSTM has one weight matrix, so all weights need the same QParams")
        quantized = isinstance(gate.bias, QTensor)
        scales.update(np.ravel(gate.bias.qparams.scale if quantized else weights.scale * BASIC_SIGNAL.scale).tolist())
    if len(scales) > 1:
        raise UnsupportedError("the basic uint8 LSTM has one bias vector, so all biases need the same scale")
    return scales.pop()


def _plan_basic(layer: LSTM, signals: LSTMQuantization, record: Any, time_major: bool) -> IntegerLstm:
    if power_of_two_exponent(signals.cell.scale) != BASIC_CELL_EXPONENT:
        raise UnsupportedError(f"the basic uint8 LSTM needs a cell scale of 2**-11, not {signals.cell.scale:g}")
    if layer.cell_clip or layer.activation != "tanh":
        raise UnsupportedError("the basic uint8 LSTM has no cell clip, and no activation but tanh")
    rescale = Rescale.by(record.gate_rule, basic_bias_scale(layer) / 2.0**GATE_EXPONENT)

    def product(weights: QTensor, bias: Any) -> Product:
        return Product.of(weights.data, weights.qparams.zero_point, BASIC_SIGNAL.zero_point, bias, 32)

    gates = {
        name: GatePlan(
            product(gate.input_weights, gate.bias),
            rescale,
            product(gate.recurrent_weights, None),
            rescale,
            None,
            None,
            _gate_activation(name, record.activations),
        )
        for name, gate in layer.gates.items()
    }
    # With this multiplier the 32-bit high multiply is the kernel's 16-bit one.
    high_mul_16 = 2**16
    return IntegerLstm(
        gates,
        joint_accumulator=True,
        saturates_recurrent_term=False,
        forget_rescale=Rescale.fixed("double", high_mul_16, 0),
        update_rescale=Rescale.fixed("double", high_mul_16, -4),
        cell_range=(-32768, 32767),
        cell_activation=activation_at_power_of_two("tanh", record.activations, BASIC_CELL_EXPONENT),
        hidden=Requantize.to(BASIC_SIGNAL, Rescale.fixed("double", high_mul_16, -8)),
        projection=None,
        projection_output=None,
        time_major=time_major,
    )


def plan_integer_lstm(
    layer: LSTM, signals: LSTMQuantization, time_major: bool, runtime: RuntimeLike | None
) -> IntegerLstm:
    record = lstm_record(layer, runtime)
    if layer.dtype == np.uint8:
        return _plan_basic(layer, signals, record, time_major)
    return _FullKernel(layer, signals, runtime, record).plan(time_major)
