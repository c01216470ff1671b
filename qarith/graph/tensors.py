"""A tensor of a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, shareable_copy
from qarith.errors import DomainError
from qarith.limits import check_shape
from qarith.tensor import QParams


@dataclass(frozen=True, eq=False)
class Tensor:
    """`data` makes it a constant, and `variable` a state that lasts from one invocation to the next."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    qparams: QParams | None = None
    data: Array | None = field(default=None, repr=False)
    variable: bool = False
    # The shape with -1 for each size that is left open.
    shape_signature: Shape | None = None
    # Why no operator of qarith can use it, as in "is of type string". It is no obstacle while nothing does.
    unsupported: str | None = None

    def __post_init__(self) -> None:
        vars(self).update(shape=tuple(map(int, self.shape)), dtype=np.dtype(self.dtype))
        check_shape(self.shape, f"tensor {self.name!r:.60}")
        if self.qparams is not None and self.qparams.dtype != self.dtype:
            raise DomainError(f"tensor {self.name!r:.60} is {self.dtype}, but is quantized as {self.qparams.dtype}")
        if self.data is not None:
            if self.data.shape != self.shape or self.data.dtype != self.dtype:
                raise DomainError(f"the data of tensor {self.name!r:.60} must be {self.dtype} of shape {self.shape}")
            if self.data.flags.writeable:
                vars(self)["data"] = shareable_copy(self.data)
