"""What is known of each tensor when a node is planned."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape

# Each tensor's array, by index, or None while it has no value.
Values = list[Any]


class ValueNotYetKnown(Exception):
    """A shape, an index or a weight is computed as the model runs, so the node cannot be planned before."""


def stand_in(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """An array of this shape and type that takes no memory."""
    array: Array = np.ndarray(shape, dtype, np.zeros(1, dtype), strides=(0,) * len(shape))
    array.setflags(write=False)
    return array


@dataclass
class Known:
    """Before the model runs, the `stand_ins` have only the right shape and type, and the `shapeless` not even those."""

    arrays: Sequence[Array | None]
    stand_ins: Container[int] = ()
    shapeless: Container[int] = ()
    # Whether the inputs have other shapes than the model declares, and so the other tensors too.
    is_resized: bool = False
    # The tensors whose values went into the plan.
    consulted: set[int] = field(default_factory=set)

    def array(self, index: int) -> Array | None:
        if index in self.shapeless:
            raise ValueNotYetKnown
        return self.arrays[index]

    def consult(self, index: int) -> None:
        if index in self.stand_ins:
            raise ValueNotYetKnown
        self.consulted.add(index)
