"""The vectors of a model: every tensor of a run, and all that each operator's port needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from qarith import formats, runtimes
from qarith._support.arguments import Array, integer
from qarith._support.wording import counted
from qarith.dumps import encoders
from qarith.graph.executor import Moment
from qarith.graph.structure import Graph
from qarith.ops.calls import Backend, Step, prepare
from qarith.plans.protocol import Plan
from qarith.runtimes.lookup import RuntimeLike
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, Progress
from qarith.verify.models.common.operator_steps import OperatorSteps, tensor_name
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.seeding import seeded_inputs
from qarith.verify.models.running import recorded
from qarith.verify.stage_words import word
from qarith.verify.vectors import manifest
from qarith.verify.vectors.columns import Column, Columns, argument_columns, constant_columns, exportable
from qarith.verify.vectors.exported_files import Contents, Files
from qarith.verify.vectors.sets import STEPS, VectorSet
from qarith.verify.vectors.stage_log import StageLog

# Fewer invocations are over before a kernel is compiled.
_WORTH_COMPILING = 32


class _Operators:
    """Watches a run for each operator's steps and, in a sequence or if `all_stages`, for its stages."""

    def __init__(self, runner: RuntimeRunner, all_stages: bool) -> None:
        self._runner, self._all_stages = runner, all_stages
        self.steps: dict[int, OperatorSteps] = {}
        self._stages: dict[int, StageLog] = defaultdict(StageLog)

    def watching(self, moments: Iterator[Moment]) -> Iterator[Moment]:
        for moment in moments:
            position, runner = moment.position, self._runner
            if position not in self.steps:
                self.steps[position] = OperatorSteps(runner.graph, position, runner.operation_at(moment))
            if self._all_stages or self.steps[position].operation.call.plan.time_axis is not None:
                self._stages[position].add(runner.operation_at(moment).call, runner.operation(position) is not None)
            yield moment

    def columns(self, position: int) -> Columns:
        """Those that are no tensor of the model."""
        steps = self.steps[position]
        constants = constant_columns(steps.operation.call, steps.recipe)
        # The steps have a pair such as the stride as two constants of their own.
        options = {name: value for name, value in steps.options.items() if f"{name}_height" not in constants}
        columns = {
            name: column for name, column in (argument_columns(options) | constants).items() if name not in steps.roles
        }
        return columns | self._stages[position].columns()


def _kernels_for_sequences(plan: Plan) -> Step:
    """The reference is slow over the steps of a sequence. Only in integers are a kernel's bits the same."""
    reference = prepare(plan, "reference")
    if plan.time_axis is None:
        return reference
    kernel = cache(lambda: prepare(plan, "cpu"))
    return lambda x, *states: (reference if x.dtype.kind == "f" else kernel())(x, *states)


def _tensor_meaning(graph: Graph, index: int, roles: Mapping[str, int]) -> str:
    tensor, qparams = graph.tensors[index], graph.tensors[index].qparams
    uses = ", ".join(role for role, used in roles.items() if used == index)
    scale = f"; scale {qparams.scale:.9g}, zero point {qparams.zero_point}" if qparams and qparams.axis is None else ""
    when = ", as each invocation leaves it" if tensor.variable else ""
    return f"{uses or 'unused'}{when}{scale}; {tensor.name}"


def _contents(
    title: str, runner: RuntimeRunner, tensors: Mapping[int, Array], operators: _Operators, count: int
) -> Contents:
    graph, steps = runner.graph, operators.steps
    roles = {f"operator{at}_{role}": index for at in steps for role, index in steps[at].roles.items()}
    weights = {index: tensor.data for index, tensor in enumerate(graph.tensors) if tensor.data is not None}
    columns = {
        tensor_name(graph, index): Column(values, _tensor_meaning(graph, index, roles))
        for index, values in {**weights, **tensors}.items()
    }
    for index, values in runner.program.initial_state.items():
        name = tensor_name(graph, index)
        columns[f"{name}_initial"] = Column(values, f"the state {name} after a reset")
    for position in steps:
        columns |= {f"operator{position}_{name}": column for name, column in operators.columns(position).items()}
    columns = exportable(columns)
    scalars = {"MODEL_INVOCATIONS": Column(word(count), "the length of the first axis of all that changes")}
    scalars |= {
        name.upper(): column
        for name, column in columns.items()
        if name.startswith("operator") and not column.values.ndim
    }
    aliases = {role: name for role, index in roles.items() if (name := tensor_name(graph, index)) in columns}
    return Contents(title, columns, scalars, aliases)


def _steps_file(title: str, graph: Graph, steps: Mapping[int, OperatorSteps]) -> bytes:
    texts = (
        f"== {graph.node_label(at)}; its arrays and stages are named operator{at}_...\n{steps[at].text()}\n"
        for at in steps
    )
    return "\n".join([f"The steps of one invocation of {title}\n", *texts]).encode()


def _one_operator_models(runner: RuntimeRunner) -> Files:
    """The reading or the assigning of a variable is no model by itself."""
    for position in runner.graph.working:
        alone = formats.extracted(runner.graph, position, len(runner.outputs_of(position)))
        if not alone.lacking():
            yield f"operator{position}{formats.SUFFIX}", formats.to_bytes(alone)


def model_vectors(
    model: formats.ModelLike | Graph,
    inputs: Any = None,
    *,
    runtime: RuntimeLike,
    reset: bool = False,
    seed: int | None = None,
    stages: bool = False,
    progress: Progress | None = None,
) -> VectorSet:
    """Every tensor of a model on `inputs`, with its weights, constants and steps.

    Without `inputs` they are made up from `seed`, by default 0. With them, `seed` only goes into the manifest. The
    stages within an LSTM are always there, and with `stages` those of every operator.
    """
    graph, record = formats.open_graph(model), runtimes.get(runtime)
    if inputs is None:
        seed = 0 if seed is None else integer(seed, "seed", 0)
        inputs = seeded_inputs(graph, seed, None)
    stimulus = Stimulus.of(graph, inputs, reset)
    backend: Backend = _kernels_for_sequences if len(stimulus) >= _WORTH_COMPILING else "reference"
    lineup = Lineup(graph, [record], backend, [record])
    runner = lineup.first
    operators = _Operators(runner, stages)
    moments = operators.watching(moments[record.name] for moments in lineup.walk(stimulus, progress))
    written = [index for position in graph.working for index in runner.outputs_of(position)]
    tensors = recorded(graph, moments, [*graph.inputs, *written, *graph.variables, *graph.outputs])
    store: dict[str, Array] = {}
    description = {
        "operator": "model",
        "runtime": manifest.encode(record, "runtime", store),
        "seed": seed,
        "reset": stimulus.reset,
        "tensors": [
            {"index": i, "name": graph.tensors[i].name, "values": manifest.encode(array, tensor_name(graph, i), store)}
            for i, array in tensors.items()
        ],
        "operators": [
            {
                "index": position,
                "name": graph.nodes[position].name,
                "tensors": {role: tensor_name(graph, index) for role, index in steps.roles.items()},
                "options": steps.options,
            }
            for position, steps in operators.steps.items()
        ],
    }
    title = f"a model on {record.name}: {counted(len(stimulus), 'invocation')}"
    stored = {
        manifest.STORE: encoders.npz(store),
        manifest.MODEL: formats.to_bytes(graph),
        STEPS: _steps_file(f"a model on {record.name}", graph, operators.steps),
    }
    contents = _contents(title, runner, tensors, operators, len(stimulus))
    return VectorSet(contents, description, stored, lambda: _one_operator_models(runner))
