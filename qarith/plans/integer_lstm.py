"""The int8, 16x8 and basic uint8 LSTMs. They are one sequence of stages with different constants."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import UnsupportedError
from qarith.layers import GATE_NAMES, LSTM, LSTMQuantization
from qarith.plans.activation import Activation16, activation_at_power_of_two
from qarith.plans.faults import Fault, NarrowSum
from qarith.plans.layer_norm import LayerNorm, plan_layer_norm
from qarith.plans.lstm import Recurrent, lstm_record
from qarith.plans.protocol import Constants, Operand
from qarith.plans.rescale import Requantize, Rescale, VectorBody, power_of_two_exponent, scale_ratio, vector_body
from qarith.plans.spans import Span, StageSpan
from qarith.plans.weighted import Product
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QTensor

GATE_EXPONENT = -12
# The scale of a product of two Q0.15 values.
PRODUCT_SCALE = 2.0**-30
# By the record's `activation_option`, what the cell gate gets where the layer asks for anything but tanh.
_OTHER_THAN_TANH = {"ignored": "tanh", "cell_gate_only": "identity", "cell_gate_logistic": "logistic"}


@dataclass(frozen=True, eq=False)
class Peephole:
    """LiteRT takes the output width for the length of its vectors, so `weights` may be fewer than the cells.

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
    # Of the joint accumulator, whose depth runs over the input and then the state.
    fault: Fault | None = None

    def spans(self, dtype: np.dtype[Any], joint_accumulator: bool) -> Iterator[StageSpan]:
        if joint_accumulator:
            both = self.input.span(dtype).plus(self.recurrent.span(dtype))
            yield StageSpan("acc", both, self.input.accumulator.narrowest(self.input.bits), self.input_rescale)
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
    """With `joint_accumulator`, a gate's two products are added before one rescaling, that of the input.

    Without `keeps_state`, each call starts from rest and gives back the states that it was given. The projection's
    vector body runs over the rows that are processed together: the whole batch if it is time-major, else one.
    """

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
    saturates_cell_update: bool = True
    keeps_state: bool = True

    @property
    def keeps_sequences_apart(self) -> bool:
        has_peepholes = any(gate.peephole is not None for gate in self.gates.values())
        has_vector_body = self.projection_output is not None and self.projection_output.rescale.vector is not None
        return not (self.time_major and (has_peepholes or has_vector_body))

    def faults(self) -> tuple[Fault, ...]:
        found = (
            fault for gate in self.gates.values() for fault in (gate.fault, gate.input.fault, gate.recurrent.fault)
        )
        return tuple(fault for fault in found if fault)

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


def gate_activation(name: str, method: str, of_cell_gate: str = "tanh") -> Activation16:
    return activation_at_power_of_two(of_cell_gate if name == "cell_gate" else "logistic", method, GATE_EXPONENT)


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
        if self.layer.dtype != np.int16:
            return Product.of(weights.data, weight_zero_point, input_zero_point, bias, 32)
        product = Product.of(weights.data, weight_zero_point, input_zero_point, bias, 64)
        start = product.bias - input_zero_point * weights.data.sum(axis=1, dtype=np.int64)
        return replace(product, fault=NarrowSum.find(weights.data, self.record.narrow_terms, start))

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
        width = self.layer.outputs if self.record.peephole_width == "outputs" else self.layer.cells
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
            if self.record.exact_norm_products:
                norm = replace(norm, exact_columns=self.layer.cells)
        of_cell_gate = "tanh" if self.layer.activation == "tanh" else _OTHER_THAN_TANH[self.record.activation_option]
        return GatePlan(
            self.product(gate.input_weights, x.zero_point, None if norm else gate.bias),
            self.rescale(rule, gate.input_weights.qparams.scale, x.scale, gate_scale),
            self.product(gate.recurrent_weights, state.zero_point, None),
            self.rescale(rule, gate.recurrent_weights.qparams.scale, state.scale, gate_scale),
            None if gate.peephole is None else self.peephole(gate.peephole, gate_scale),
            norm,
            gate_activation(name, self.record.activations, of_cell_gate),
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
        if rule := self.record.projection_vector_rule:
            rescale = replace(rescale, vector=VectorBody(rule, self.record.projection_lanes, self.layer.outputs))
        output = Requantize.to(state, rescale)
        clip_scale, highest = (self.signals.output_tensor or state).scale, type_range(state.dtype)[1]
        if steps := _clip_steps(projection.clip, clip_scale, highest, self.record.scale_arithmetic):
            output = replace(output, low=-steps, high=steps)
        zero_point = -middle.zero_point if self.record.negates_hidden_zero_point else middle.zero_point
        product = self.product(projection.weights, zero_point, projection.bias)
        return replace(hidden, zero_point=zero_point), product, output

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
            saturates_cell_update=self.record.saturates_cell_update,
            keeps_state=self.record.keeps_state,
            time_major=time_major,
        )


def plan_integer_lstm(
    layer: LSTM, signals: LSTMQuantization, time_major: bool, runtime: RuntimeLike | None
) -> IntegerLstm:
    """For int8 and 16x8."""
    return _FullKernel(layer, signals, runtime, lstm_record(layer, runtime)).plan(time_major)
