"""SVDF."""

from dataclasses import replace
from typing import Any

import numpy as np

from qarith import ops
from qarith.errors import UnsupportedError
from qarith.tflite import schema
from qarith.tflite.forms.form import Form, Writing
from qarith.tflite.forms.operands import Operands
from qarith.tflite.forms.options import Named, plain
from qarith.tflite.forms.weighted import single_scale

_BIAS_SCALE_TOLERANCE = 1e-5


class Svdf(Form):
    def traits(self, operands: Operands) -> dict[str, Any]:
        traits = {"computed_weights": not operands.is_constant(self.slot("weights"))}
        traits["int8_state"] = operands.tensor(self.slot("state")).dtype == np.int8
        if operands.has(self.slot("bias")):
            bias, state, taps = (
                single_scale(operands.tensor(self.slot(name))) for name in ("bias", "state", "time_weights")
            )
            traits["wrong_bias_scale"] = abs(bias - state * taps) >= _BIAS_SCALE_TOLERANCE
        return traits

    def read(self, operands: Operands) -> dict[str, Any]:
        if not operands.tensor(self.slot("state")).variable:
            raise UnsupportedError("its state must be a variable tensor")
        arguments = super().read(operands)
        wanted = "float32" if operands.input_type == "float32" else "int32"
        if arguments["bias"] is not None and arguments["bias"].dtype != wanted:
            raise UnsupportedError(f"a bias of {arguments['bias'].dtype} does not go with {operands.input_type} input")
        return arguments

    def written_input(self, writing: Writing, name: str) -> list[int]:
        """A file's state starts afresh, whatever the call was given."""
        indices, tensors = super().written_input(writing, name), writing.builder.tensors
        if name == "state":
            tensors[indices[0]] = replace(tensors[indices[0]], data=None, variable=True)
        return indices

    def write(self, writing: Writing) -> list[int]:
        return super().write(replace(writing, outputs=writing.outputs[:1]))


_OPTIONS = plain("rank") | {"activation": Named("fused_activation_function", schema.ACTIVATIONS)}
FORMS = (Svdf("SVDF", ops.svdf, ("x", "weights", "time_weights", "bias", "state"), _OPTIONS),)
