"""Runs a model on several runtimes side by side, an operator at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from qarith._support.arguments import Array, Shape, as_array, choice, integers, reals
from qarith._support.wording import grouped
from qarith.errors import DomainError, FormatError, QarithError, UnsupportedError
from qarith.ops.calls import BACKENDS, Backend, Step
from qarith.ops.recurrent import initial_value
from qarith.runtimes.lookup import get, names
from qarith.runtimes.record import Runtime
from qarith.tflite.contents import Graph
from qarith.tflite.nodes import Node, constant_values, plan_graph, plan_node
from qarith.verify.models.common.seeding import seeded_inputs
from qarith.verify.trial import same_plan

Values = list[Any]
Results = dict[int, Array]
Progress = Callable[[int, int], None]
_REMEMBERED_CALLS = 8


def model_runtimes() -> list[Runtime]:
    """The built-in runtimes that load .tflite files."""
    return [runtime for runtime in map(get, names()) if "model" in runtime.operators]


def distinct_reasons(reasons: Mapping[str, str]) -> list[tuple[list[str], str]]:
    """Each reason for a refusal after the runtimes that have it, where it differs by more than a runtime's name."""
    nameless = {name: re.sub(rf"\b{re.escape(name)}\b", "", reason) for name, reason in reasons.items()}
    return [(names, reasons[names[0]]) for names, _ in grouped(nameless)]


def operator_label(model: Graph, position: int) -> str:
    return f"operator {position} ({model.operators[position].name})"


@dataclass(frozen=True, eq=False)
class Stimulus:
    """One array for each input, with a leading axis of invocations. With `reset`, each starts from a clear state."""

    inputs: tuple[Array, ...]
    reset: bool

    @classmethod
    def of(cls, model: Graph, inputs: Any, reset: bool) -> "Stimulus":
        """`inputs` is None for seeded ones, an array, or a tuple of them, with or without the leading axis."""
        inputs = seeded_inputs(model) if inputs is None else inputs
        given = inputs if isinstance(inputs, tuple) else (inputs,)
        if len(given) != len(model.inputs):
            raise DomainError(f"the model takes a tuple of {len(model.inputs)} inputs, not {len(given)}")
        arrays = tuple(_invocations(model, index, value) for index, value in zip(model.inputs, given, strict=True))
        if len({len(array) for array in arrays}) > 1 or not all(map(len, arrays)):
            raise DomainError(f"each input needs the same number of invocations, not {list(map(len, arrays))}")
        return cls(arrays, bool(reset))

    def __len__(self) -> int:
        return len(self.inputs[0]) if self.inputs else 1


def _invocations(model: Graph, index: int, value: Any) -> Array:
    tensor, name = model.tensors[index], model.label(index)
    array = as_array(value, name)
    if tensor.shape not in (array.shape, array.shape[1:]):
        raise DomainError(f"{name} must have shape {tensor.shape}, or one more axis before those, not {array.shape}")
    array = array[None] if array.shape == tensor.shape else array
    is_float = tensor.dtype.kind == "f"
    return reals(array, name, tensor.dtype, finite=False) if is_float else integers(array, name, tensor.dtype)


def _remembering(step: Step) -> Step:
    """Runtimes that share a plan mostly see the same inputs too, one straight after the other."""
    recent: dict[tuple[bytes, ...], Any] = {}

    def run(*arrays: Array) -> Any:
        key = tuple(array.tobytes() for array in arrays)
        if key not in recent:
            if len(recent) == _REMEMBERED_CALLS:
                del recent[next(iter(recent))]
            recent[key] = step(*arrays)
        return recent[key]

    return run


class Program:
    """A model as one runtime plans it. Where one of `siblings` has the same plan, the two share their work."""

    def __init__(self, model: Graph, runtime: Runtime, siblings: Sequence["Program"] = ()) -> None:
        self.model, self.runtime, self.nodes = model, runtime, plan_graph(model, runtime)
        self.steps: list[dict[Backend, Step]] = [self._steps(position, siblings) for position in range(len(self.nodes))]
        computed = {*model.inputs, *(index for operator in model.operators for index in operator.outputs)}
        for index in model.outputs:
            if index not in computed and model.tensors[index].data is None and not model.tensors[index].variable:
                raise FormatError(f"the model's output, {model.label(index)}, is never computed")

    def _steps(self, position: int, siblings: Sequence["Program"]) -> dict[Backend, Step]:
        call = self.nodes[position].call
        for sibling in siblings:
            theirs = sibling.nodes[position].call if position < len(sibling.nodes) else None
            if call and theirs and same_plan(call.plan, theirs.plan):
                return sibling.steps[position]
        return {}

    def node_on(self, position: int, values: Values) -> Node:
        """The operator planned on real values, which its `call` and `public_call` then hold."""
        return plan_node(self.model, position, values, self.runtime)

    def apply(self, position: int, values: Values, backend: Backend) -> Results:
        """What the operator writes, its output first, given the tensors before it."""
        is_planned = position < len(self.nodes)
        node, steps = (
            (self.nodes[position], self.steps[position]) if is_planned else (self.node_on(position, values), {})
        )
        if backend not in steps:
            steps[backend] = _remembering(node.make_step(backend))
        result = steps[backend](*(values[index] for index in node.sources))
        return dict(zip(node.targets, result if len(node.targets) > 1 else (result,), strict=True))

    def walk(self, stimulus: Stimulus, backend: Backend) -> Iterator["Moment"]:
        """Every operator of every invocation. The caller may replace results, and later operators then see those."""
        cleared: Values = constant_values(self.model)
        variables = [index for index, tensor in enumerate(self.model.tensors) if tensor.variable]
        for index in variables:
            tensor = self.model.tensors[index]
            cleared[index] = initial_value(tensor.shape, tensor.dtype, tensor.qparams)
        values = cleared
        for invocation in range(len(stimulus)):
            state = {} if stimulus.reset else {index: values[index] for index in variables}
            inputs = {
                index: array[invocation, ...] for index, array in zip(self.model.inputs, stimulus.inputs, strict=True)
            }
            values = _updated(cleared, state | inputs)
            for position in range(len(self.model.operators)):
                moment = Moment(invocation, position, values, self.apply(position, values, backend))
                yield moment
                values = _updated(values, moment.results)


def _updated(values: Values, changes: Mapping[int, Array]) -> Values:
    values = values.copy()
    for index, array in changes.items():
        values[index] = array
    return values


@dataclass(frozen=True, eq=False)
class Moment:
    """One operator in one invocation: every tensor before it, and what it writes."""

    invocation: int
    position: int
    before: Values
    results: Results

    @property
    def output(self) -> Array:
        return next(iter(self.results.values()))

    def after(self, index: int) -> Array:
        return self.results[index] if index in self.results else self.before[index]


class Recording:
    """Some tensors, as each invocation leaves them."""

    def __init__(self, model: Graph, indices: Iterable[int]) -> None:
        self._last = len(model.operators) - 1
        self.arrays: dict[int, list[Array]] = {index: [] for index in indices}

    def observe(self, moment: Moment) -> None:
        if moment.position == self._last:
            for index, arrays in self.arrays.items():
                arrays.append(moment.after(index))


class Lineup:
    """The runtimes that accept a model, by name, and why the others do not. A `required` one must.

    `first_alike` takes each name to the first runtime whose plans are all the same. Only that one is run.
    """

    def __init__(
        self, model: Graph, runtimes: Sequence[Runtime], backend: Backend, required: Sequence[Runtime] = ()
    ) -> None:
        self.model, self._required = model, {runtime.name for runtime in required}
        self.backend = backend if callable(backend) else choice(backend, "backend", BACKENDS)
        self.programs: dict[str, Program] = {}
        self.refused: dict[str, QarithError] = {}
        if not model.operators or not model.outputs:
            raise UnsupportedError("the model has no operator or no output")
        for runtime in runtimes:
            try:
                self.programs[runtime.name] = Program(model, runtime, list(self.programs.values()))
            except QarithError as error:
                self._refuse(runtime.name, error)
        self._require_one()
        self.first_alike = {
            name: next(first for first, other in self.programs.items() if plans_alike(program, other))
            for name, program in self.programs.items()
        }

    def _refuse(self, name: str, error: QarithError) -> None:
        if name in self._required:
            raise error
        self.programs.pop(name, None)
        self.refused[name] = error

    def _require_one(self) -> None:
        if not self.programs:
            raise self.refusal()

    def refusal(self, advice: str = "") -> QarithError:
        """Why the runtimes that refuse do so, as one error."""
        kind = type(next(iter(self.refused.values())))
        return kind("; ".join(reason for _, reason in distinct_reasons(self.reasons())) + advice)

    def of_only(self, names: Iterable[str]) -> "Lineup":
        """The same programs, but just these runtimes and those that stand for them."""
        kept, fewer = {each for name in names for each in (name, self.first_alike[name])}, copy(self)
        fewer.programs = {name: program for name, program in self.programs.items() if name in kept}
        fewer.refused = {}
        return fewer

    def shape(self, index: int) -> Shape:
        """A tensor's shape as the operators work it out, which is not always the one declared."""
        nodes = next(iter(self.programs.values())).nodes
        planned = (node.shapes[node.targets.index(index)] for node in nodes if index in node.targets)
        return next(planned, self.model.tensors[index].shape)

    def reasons(self) -> dict[str, str]:
        return {name: str(error) for name, error in self.refused.items()}

    def distinct(self) -> dict[str, Program]:
        return {name: program for name, program in self.programs.items() if self.first_alike[name] == name}

    def walk(self, stimulus: Stimulus, progress: Progress | None = None) -> Iterator[dict[str, Moment]]:
        """The moment of each distinct program, in step. One that leaves these very inputs undefined drops out."""
        walks = {name: program.walk(stimulus, self.backend) for name, program in self.distinct().items()}
        total = len(stimulus) * len(self.model.operators)
        for done in range(total):
            moments = {}
            for name in self.distinct():
                try:
                    moments[name] = next(walks[name])
                except UnsupportedError as error:
                    for alike in [other for other in self.programs if self.first_alike[other] == name]:
                        self._refuse(alike, error)
            self._require_one()
            yield moments
            if progress is not None:
                progress(done + 1, total)


def plans_alike(a: Program, b: Program) -> bool:
    """Whether the two give the same bits on any input."""
    if a is b:
        return True
    is_planned = len(a.nodes) == len(b.nodes) == len(a.model.operators)
    return is_planned and all(
        ours.shapes == theirs.shapes and same_plan(ours.call and ours.call.plan, theirs.call and theirs.call.plan)
        for ours, theirs in zip(a.nodes, b.nodes, strict=True)
    )
