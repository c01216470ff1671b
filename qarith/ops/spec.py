"""One description of each operator. The graph, verification, inspection and exploration all ask it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, wraps
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, Protocol, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array
from qarith.errors import DomainError
from qarith.ops.calls import Call, Result, Signal
from qarith.ops.cases.draw import Draw
from qarith.ops.quantizing import Quantizing
from qarith.plans.protocol import Constants
from qarith.plans.widths import at_widths_of
from qarith.reference.stages import Trace
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor

Options = ParamSpec("Options")
Arguments = Mapping[str, Any]
Domains = Mapping[str, Literal["non_negative", "non_zero"]]
CODE_TYPES = ("int8", "uint8", "int16")


class Finding(NamedTuple):
    """A way in which a call goes wrong without an error, and what to change."""

    id: str
    problem: str
    advice: str


def _no_hazards(arguments: Arguments, runtime: Runtime) -> Iterable[Finding]:
    return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    """What is said of an operator beside its function. Arguments are named as in its signature."""

    # The activations, and the weights and biases.
    signals: tuple[str, ...] = ("x",)
    parameters: tuple[str, ...] = ()
    # Signals for which the operator is not defined everywhere. Made-up inputs keep to these real values.
    domains: Domains = field(default_factory=dict)
    # The scale of a `bias` that is given as plain integers.
    bias_scale: Callable[[Arguments], Any] | None = None
    # A quantizer observes the output's range, ties it to the first signal's, or takes it from a function of the type.
    # None stands for an output that holds no codes.
    output_qparams: Literal["observed", "tied"] | Callable[[np.dtype[Any]], QParams] | None = "observed"
    quantizing: Quantizing = field(default_factory=Quantizing)
    # The operator in float64, from its arguments by name, all dequantized. By default, its own plan for floats.
    ideal: Callable[..., Any] | None = None
    # The positional arguments of one directed case, in any of `types`.
    cases: Callable[[Draw], tuple[Any, ...]]
    types: tuple[str, ...] = CODE_TYPES
    # Those that the plan's spans do not show. They are asked for even where the runtime refuses the call.
    hazards: Callable[[Arguments, Runtime], Iterable[Finding]] = _no_hazards


@dataclass(frozen=True, eq=False, kw_only=True)
class OperatorSpec(Description):
    name: str
    # The public function, and the same up to the point where it would run.
    function: Callable[..., Any]
    plan: Callable[..., Call[Any]]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.plan)

    def bind(self, /, *args: Any, **options: Any) -> dict[str, Any]:
        """The given arguments by name. An operator that is the same on every runtime may be given one all the same."""
        try:
            return dict(self.signature.bind(*args, **self._taken(options)).arguments)
        except TypeError as error:
            raise DomainError(f"{self.name}: {error}") from None

    def with_defaults(self, arguments: Arguments) -> dict[str, Any]:
        parameters = self.signature.parameters.values()
        return {**{p.name: p.default for p in parameters if p.default is not p.empty}, **arguments}

    def call(self, /, *args: Any, **options: Any) -> Call[Any]:
        """What `function(*args, **options)` would run, after all of its checks."""
        try:
            return self.plan(*args, **self._taken(options))
        except TypeError:
            self.bind(*args, **options)  # It names arguments that do not fit the signature.
            raise

    def _taken(self, options: Arguments) -> Arguments:
        return {name: options[name] for name in options if name not in self._ignored}

    @cached_property
    def _ignored(self) -> set[str]:
        return {"runtime", "backend"} - self.signature.parameters.keys()

    def __reduce__(self) -> tuple[Any, ...]:
        return spec_of, (self.function,)


SPECS: dict[str, OperatorSpec] = {}


class KeepsKind(Protocol[Options]):
    """An operator that gives a QTensor for a QTensor, and an array for anything else."""

    __name__: str

    @overload
    def __call__(self, x: QTensor, *args: Options.args, **options: Options.kwargs) -> QTensor: ...
    @overload
    def __call__(self, x: ArrayLike, *args: Options.args, **options: Options.kwargs) -> Array: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class operator(Description):
    """Decorates a function that checks its arguments and gives a `Call`. The public function runs that call.

    A trailing underscore, as in `sum_`, is no part of the operator's name.
    """

    @overload
    def __call__(self, plan: Callable[Concatenate[Any, Options], Call[Signal]]) -> KeepsKind[Options]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, plan: Callable[Options, Call[Result]]) -> Callable[Options, Result]: ...
    def __call__(self, plan: Callable[..., Call[Any]]) -> Callable[..., Any]:
        @wraps(plan)
        def fitted(*args: Any, **options: Any) -> Call[Any]:
            call = plan(*args, **options)
            if isinstance(runtime := options.get("runtime"), Runtime):
                call.plan = at_widths_of(runtime, call.plan)
            return call

        @wraps(plan)
        def function(*args: Any, **options: Any) -> Any:
            return fitted(*args, **options).run(options.get("backend", "cpu"))

        signature, name = inspect.signature(plan), plan.__name__.removesuffix("_")
        (result,) = get_args(signature.return_annotation)
        vars(function)["__signature__"], function.__name__ = signature.replace(return_annotation=result), name
        described = {part.name: getattr(self, part.name) for part in fields(self)}
        SPECS[name] = OperatorSpec(name=name, function=function, plan=fitted, **described)
        return function


def spec_of(op: object) -> OperatorSpec:
    for spec in SPECS.values():
        if spec.function is op:
            return spec
    name = op.__name__ if inspect.isroutine(op) else op
    raise DomainError(f"op must be an operator of qarith.ops, not {name!r:.60}")


def constants(op: Callable[..., Any], *args: Any, **options: Any) -> dict[str, Constants]:
    """The multipliers, shifts and clamps of `op(*args, **options)`, by stage, as plain Python values.

    >>> from qarith import ops
    >>> stage = constants(ops.requantize, [1000], 0.1, -5)["output"]
    >>> stage["multiplier"], stage["shift"], stage["low"]
    (1717986918, -3, -128)
    """
    return spec_of(op).call(*args, **options).plan.constants()


def trace(op: Callable[..., Any], *args: Any, **options: Any) -> Trace:
    """The stages of `op(*args, **options)`, with how many values saturated or wrapped in each.

    >>> from qarith import ops
    >>> stages = trace(ops.requantize, [1000, 2000], 0.1)
    >>> stages["rescaled"], stages.saturated["output"]
    (array([100, 200]), 1)
    """
    return spec_of(op).call(*args, **options).trace()
