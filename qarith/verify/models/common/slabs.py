"""A large call as several small ones, since the reference takes some twenty float64 arrays of its output's size.

Nothing here knows whether an operator bears cutting along an axis. Whoever takes a slab checks that by its values.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from qarith._support.arguments import Shape
from qarith.errors import UnsupportedError
from qarith.graph.operations import Operation
from qarith.tensor import QTensor
from qarith.verify.trial import Trial

_LARGE, _SLAB = 2**20, 2**16
# A slab starts on a multiple of every usual stride, so that its windows are those of the whole.
_STRIDES = 12


def trial_of(operation: Operation) -> Trial:
    arguments = operation.spec.bind(**operation.arguments, runtime=operation.runtime)
    return Trial(operation.spec, arguments, operation.call)


def _most_values(trial: Trial) -> int:
    return max(prod(trial.shape), *(array.size for array in trial.call.inputs))


def is_large(trial: Trial) -> bool:
    """Sequences and calls with several results are taken whole."""
    return _most_values(trial) > _LARGE and trial.call.plan.time_axis is None and len(trial.call.outputs) == 1


def first_signal_shape(trial: Trial) -> Shape:
    return np.shape(trial.arguments[trial.spec.signals[0]])


@dataclass(frozen=True, eq=False)
class Slabs:
    """Stretches of one axis of the first activation, and of each other one that has the same axis."""

    whole: Trial
    axis: int

    @classmethod
    def outermost(cls, whole: Trial) -> "Slabs":
        """Along the first axis that is long enough to cut."""
        return cls(whole, next((axis for axis, size in enumerate(first_signal_shape(whole)) if size > 1), 0))

    @property
    def length(self) -> int:
        return first_signal_shape(self.whole)[self.axis]

    @property
    def thickness(self) -> int:
        return max(1, self.length * _SLAB // _most_values(self.whole))

    def around(self, position: int) -> slice:
        """The stretch in which a flat position of the output lies, if the output's first axes follow the input's."""
        step = _STRIDES if self.length > 4 * _STRIDES else 1
        start = position * self.length // prod(self.whole.shape) // step * step
        return slice(start, start + step * (2 + self.thickness // step) + self.length % step)

    def offset_of(self, stretch: slice) -> int:
        """The flat position in the whole output at which that stretch's output starts."""
        return int(stretch.start * prod(self.whole.shape) // self.length)

    def cut(self, stretch: slice) -> Trial:
        rank, parts = len(first_signal_shape(self.whole)), {}
        for name in self.whole.spec.signals:
            signal = self.whole.arguments[name]
            if len(np.shape(signal)) == rank and np.shape(signal)[self.axis] == self.length:
                part = np.asarray(signal)[(slice(None),) * self.axis + (stretch,)]
                parts[name] = QTensor(part, signal.qparams) if isinstance(signal, QTensor) else part
        slab = Trial.of(self.whole.op, **{**self.whole.arguments, **parts})
        if _most_values(slab) >= _most_values(self.whole):
            raise UnsupportedError(f"a part of the input of {slab.spec.name} makes no smaller call")
        return slab
