"""FULLY_CONNECTED and the convolutions, and what the runtimes ask of the way in which a file writes them."""

from dataclasses import replace
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import name_of
from qarith.errors import FormatError, UnsupportedError
from qarith.tflite import schema
from qarith.tflite.contents import Tensor
from qarith.tflite.forms.form import Form, Writing
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import FUSED, WINDOW, Pair, plain

# How far the bias's scale may be from that of the products, in output steps.
_SCALE_TOLERANCE = 0.02


def single_scale(tensor: Tensor) -> float:
    """The runtimes read 0 where there are many scales, or none."""
    return tensor.qparams.scale.item() if tensor.qparams and tensor.qparams.scale.size == 1 else 0.0


class Weighted(Form):
    """Its inputs include x, weights and bias."""

    def checks_bias_scale(self, x: Tensor) -> bool:
        return bool(x.dtype == np.uint8)

    def traits(self, operands: Operands) -> dict[str, Any]:
        x, weights = operands.tensor(self.slot("x")), operands.tensor(self.slot("weights"))
        is_int8 = weights.dtype == np.int8
        free_axis = weights if is_int8 else None
        traits = {
            "input_rank": len(x.shape),
            "declared_axis": any(t.declared_axis is not None and t is not free_axis for t in operands.all_tensors),
            "computed_weights": weights.data is None,
            "weight_zero_point": bool(is_int8 and weights.qparams and np.count_nonzero(weights.qparams.zero_point)),
            "zero_weights_scale": weights.has_zero_scale,
            "int4": weights.declared_type == "int4",
            "odd_depth": any(size % 2 for size in weights.shape[-1:]),
            "no_options_table": not operands.operator.has_table,
        }
        if not operands.has(self.slot("bias")):
            return traits
        bias = operands.tensor(self.slot("bias"))
        error = abs(single_scale(x) * single_scale(weights) - single_scale(bias))
        is_checked = single_scale(weights) > 0 and self.checks_bias_scale(x)
        return traits | {
            "computed_weights": weights.data is None or bias.data is None,
            "unscaled_bias": bias.qparams is None and bias.dtype.kind != "f",
            "zero_bias_scale": bias.has_zero_scale,
            "wrong_bias_scale": is_checked and error > _SCALE_TOLERANCE * single_scale(operands.output),
        }

    def read(self, operands: Operands) -> dict[str, Any]:
        is_int4 = operands.tensor(self.slot("weights")).declared_type == "int4"
        return super().read(operands) | ({"weight_bits": 4} if is_int4 else {})

    def written_input(self, writing: Writing, name: str) -> list[int]:
        indices, tensors = super().written_input(writing, name), writing.builder.tensors
        if name == "weights" and writing.arguments.get("weight_bits") == 4:
            tensors[indices[0]] = replace(tensors[indices[0]], declared_type="int4")
        return indices

    def read_input(self, operands: Operands, slot: int, name: str) -> Any:
        return self._bias(operands, slot) if name == "bias" else super().read_input(operands, slot, name)

    def check_without_bias(self, operands: Operands) -> None:
        self._require_lenience(operands, "has no bias")

    def _require_lenience(self, operands: Operands, detail: str) -> None:
        operands.require_of_loader(f"whose {self.name} {detail}", lambda record: not record.checks_bias)

    def _bias(self, operands: Operands, slot: int) -> Any:
        dtype = operands.tensor(self.slot("x")).dtype
        option = (
            operands.options["quantized_bias_type"]
            if dtype == np.int16 and "quantized_bias_type" in operands.options
            else 0
        )
        stated = schema.TYPE_NAMES.get(option, "unknown") if option else None
        if stated not in (None, "int32", "int64"):
            raise UnsupportedError(f"its quantized_bias_type is {stated}")
        if not operands.has(slot):
            self.check_without_bias(operands)
            return np.zeros(operands.array(self.slot("weights")).shape[:1], stated) if stated else None
        bias = operands.tensor(slot)
        if name_of(bias.dtype) not in {"float32": ["float32"], "int16": ["int32", "int64"]}.get(
            name_of(dtype), ["int32"]
        ):
            raise UnsupportedError(f"a bias of {bias.dtype} does not go with {dtype} input")
        if bias.qparams and np.count_nonzero(bias.qparams.zero_point):
            raise UnsupportedError("its bias has a zero point")
        if stated not in (None, name_of(bias.dtype)):
            self._require_lenience(operands, f"has a bias of {bias.dtype} but quantized_bias_type {stated}")
        return super().read_input(operands, slot, "bias")


class FullyConnected(Weighted):
    def checks_bias_scale(self, x: Tensor) -> bool:
        return True

    def check_without_bias(self, operands: Operands) -> None:
        pass

    def read(self, operands: Operands) -> dict[str, Any]:
        if operands.options["weights_format"]:
            raise UnsupportedError("shuffled weights are not supported")
        return super().read(operands)


class Depthwise(Weighted):
    def traits(self, operands: Operands) -> dict[str, Any]:
        return self._multiplier_traits(operands) | super().traits(operands)

    def _multiplier_traits(self, operands: Operands) -> dict[str, bool]:
        stated, x, weights = operands.options["depth_multiplier"], operands.array(0), operands.array(1)
        return {
            "invalid_depth_multiplier": stated < 1 or weights.ndim != 4 or weights.shape[3] % stated != 0,
            "wrong_depth_multiplier": x.ndim == weights.ndim == 4 and stated * x.shape[3] != weights.shape[3],
        }

    def check_without_bias(self, operands: Operands) -> None:
        super().check_without_bias(operands)
        if len(operands.operator.inputs) > self.slot("bias"):
            raise UnsupportedError("the runtimes fail on a bias input of -1; leave that input out")

    def read(self, operands: Operands) -> dict[str, Any]:
        if self._multiplier_traits(operands)["wrong_depth_multiplier"]:
            detail = f"whose depth_multiplier of {operands.options['depth_multiplier']} does not fit the weights"
            operands.require_of_loader(detail, lambda record: not record.reads_depth_multiplier)
        return super().read(operands)

    def written_input(self, writing: Writing, name: str) -> list[int]:
        return [] if writing.arguments[name] is None else super().written_input(writing, name)

    def written_options(self, writing: Writing) -> dict[str, Any]:
        x, weights = writing.arguments["x"], writing.arguments["weights"]
        return super().written_options(writing) | {"depth_multiplier": weights.shape[3] // x.shape[3]}


class Transposed(Weighted):
    """Its first input is the output's shape. TFLM takes the shape that the output declares instead."""

    def traits(self, operands: Operands) -> dict[str, Any]:
        return super().traits(operands) | {"computed_indices": not operands.is_constant(self.slot("output_size"))}

    def check_without_bias(self, operands: Operands) -> None:
        pass

    def read_input(self, operands: Operands, slot: int, name: str) -> Any:
        if name == "output_size":
            return self._size(operands, slot)
        if name != "bias" or operands.loading.checks_bias or operands.tensor(self.slot("x")).dtype != np.int16:
            return super().read_input(operands, slot, name)
        # TFLM sums int16 in 64 bits whatever the options say, and widens an int16 bias.
        if not operands.has(slot):
            return None
        if operands.tensor(slot).dtype == np.int16:
            return operands.parameter(slot).astype(np.int64)
        return super().read_input(operands, slot, name)

    def _size(self, operands: Operands, slot: int) -> tuple[int, ...]:
        if operands.loading.uses_declared_shapes:
            shape = operands.output.shape
        else:
            stated = operands.parameter(slot)
            if stated.dtype != np.int32 or stated.ndim != 1:
                raise UnsupportedError(f"its output shape must be a vector of int32, not {stated.dtype} {stated.shape}")
            shape = tuple(stated.tolist())
        x, weights = operands.array(self.slot("x")), operands.array(self.slot("weights"))
        if len(shape) != 4 or (shape[:1], shape[3:]) != (x.shape[:1], weights.shape[:1]):
            raise FormatError(
                f"its output shape {list(shape)} does not fit an input {x.shape} and weights {weights.shape}"
            )
        return shape[1:3]

    def written_input(self, writing: Writing, name: str) -> list[int]:
        if name == "output_size":
            return [writing.builder.indices("output_shape", writing.outputs[0].shape)]
        return [] if writing.arguments[name] is None else super().written_input(writing, name)


_INT4 = ("weights",)
_INPUTS = ("x", "weights", "bias")
_CONVOLVING = FUSED | WINDOW | {"dilation": Pair("dilation_h_factor", "dilation_w_factor")}
FORMS = (
    FullyConnected("FULLY_CONNECTED", ops.fully_connected, _INPUTS, FUSED | plain("keep_num_dims"), int4=_INT4),
    Weighted("CONV_2D", ops.conv_2d, _INPUTS, _CONVOLVING, int4=_INT4),
    Depthwise("DEPTHWISE_CONV_2D", ops.depthwise_conv_2d, _INPUTS, _CONVOLVING, int4=_INT4),
    Transposed("TRANSPOSE_CONV", ops.transpose_conv, ("output_size", "weights", "x", "bias"), FUSED | WINDOW),
)
