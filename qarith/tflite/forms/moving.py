"""What the runtimes ask of any operator that only moves data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith.errors import UnsupportedError
from qarith.ops.calls import Call
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.operands import Operands


@dataclass(frozen=True, eq=False)
class Moving(Form):
    """Its function in `ops` takes no runtime, so the runtime's record is consulted here."""

    takes_raw_codes: bool = True
    # The indices that every runtime reads as the model runs.
    computed: tuple[str, ...] = ()

    def read_input(self, operands: Operands, slot: int, name: str) -> Any:
        if name.lstrip("*") not in self.spec.signals[:1]:
            self.check_indices(operands, slot, name)
        return super().read_input(operands, slot, name)

    def check_indices(self, operands: Operands, slot: int, name: str) -> None:
        tensor = operands.tensor(slot)
        if tensor.dtype != np.int32:
            detail = f"with {tensor.dtype} indices"
            operands.require(detail, lambda record: tensor.dtype == np.int64 and record.int64_indices)
        if name not in self.computed and (tensor.data is None or 0 in tensor.shape):
            detail = f"whose {self.name} has indices that are not constants"
            operands.require_of_loader(detail, lambda record: not record.needs_constant_indices)

    def read(self, operands: Operands) -> dict[str, Any]:
        operands.require()
        x = operands.tensor(self.slot(self.spec.signals[0]))
        for output in (operands.tensors[index] for index in operands.operator.outputs):
            if output.qparams is not None and output.qparams.axis is not None:
                raise UnsupportedError(f"tensor {output.name!r:.60} has a scale per channel; only weights may")
            if x.qparams != output.qparams:
                operands.require("with unequal quantization", lambda record: record.unequal_quantization != "refused")
            if output.qparams is not None and output.qparams.zero_point:
                operands.require("with a zero point", lambda record: record.accepts_zero_points)
        return super().read(operands)

    def check(self, operands: Operands, call: Call[Any]) -> None:
        rank = max(call.inputs[0].ndim, len(call.shape))
        operands.require(f"of rank {rank}", lambda record: rank <= record.max_rank)
