"""Takes a plan to a back end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from qarith._support.arguments import Array, Shape, choice
from qarith.ops.formulas import trace_of
from qarith.ops.passes import in_passes, is_mostly_padding
from qarith.plans.layout import Movement
from qarith.plans.protocol import Plan, TensorType
from qarith.reference.stages import Trace
from qarith.tensor import QParams, QTensor, adopt

Step = Callable[..., Any]
# A name, or within qarith a function like those modules' `prepare`.
Backend = str | Callable[[Plan], Step]
Result = TypeVar("Result")
# Codes for codes and floats for floats. An operator that gives this has its result typed like its first argument.
Signal = QTensor | Array

BACKENDS = {"cpu": "qarith.kernels.backend", "reference": "qarith.ops.formulas", "cuda": "qarith.cuda.backend"}
_REMEMBERED_PLANS = 8


def prepare(plan: Plan, backend: Backend) -> Step:
    """A function from the arrays of the plan's operands to its outputs."""
    if not callable(backend):
        choice(backend, "backend", BACKENDS)
    if isinstance(plan, Movement):
        return plan.move
    if callable(backend):
        return backend(plan)
    if backend == "cpu" and is_mostly_padding(plan):
        backend = "reference"
    prepare_step = import_module(BACKENDS[backend]).prepare
    return prepare_step(plan) if backend == "reference" else in_passes(plan, prepare_step)


class Remembered(NamedTuple):
    key: tuple[Any, ...]
    plan: Plan
    steps: dict[Backend, Step]


def remembered(owner: object, key: tuple[Any, ...], make_plan: Callable[[], Plan]) -> Remembered:
    """The plan for `key`, kept on an immutable `owner` so that its steps live as long as the weights that they pack."""
    known = vars(owner).get("_plans", ())
    for entry in known:
        if entry.key == key:
            return entry
    entry = Remembered(key, make_plan(), {})
    vars(owner)["_plans"] = (entry, *known[: _REMEMBERED_PLANS - 1])
    return entry


@dataclass(eq=False, slots=True)
class Call(Generic[Result]):
    """An operator with its arguments checked: a plan, the arrays of its operands, and its output's parameters."""

    plan: Plan
    inputs: tuple[Array, ...]
    qparams: QParams | None = None
    # The plan as each back end has prepared it.
    steps: dict[Backend, Step] = field(default_factory=dict)

    def step(self, backend: Backend) -> Step:
        if type(backend) is not str:
            return prepare(self.plan, backend)
        if backend not in self.steps:
            self.steps[backend] = prepare(self.plan, backend)
        return self.steps[backend]

    def run(self, backend: Backend) -> Result:
        """What the public function gives."""
        result = self.step(backend)(*self.inputs)
        if self.qparams is not None:
            is_several = type(result) is tuple
            result = tuple(adopt(part, self.qparams) for part in result) if is_several else adopt(result, self.qparams)
        return result

    @property
    def outputs(self) -> tuple[TensorType, ...]:
        """The outputs and then the new states, in the shapes that the public function gives them."""
        return self.plan.outputs(*self.inputs)

    @property
    def shape(self) -> Shape:
        return self.outputs[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.outputs[0].dtype

    def trace(self) -> Trace:
        return trace_of(self.plan, *self.inputs)
