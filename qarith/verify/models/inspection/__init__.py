"""What a model holds, what each runtime derives from it, and where it can leave the mathematics. Nothing is run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.wording import abridged, counted, grouped
from qarith.errors import QarithError
from qarith.ops.calls import Call
from qarith.plans.protocol import Constants
from qarith.report import Block, Document, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.runtimes.record import Runtime
from qarith.tflite.arithmetic_calls import ARITHMETIC_CALLS
from qarith.tflite.contents import ABSENT, Graph
from qarith.tflite.lstm_reading import LSTM_OPERATORS
from qarith.tflite.model import ModelLike, as_model
from qarith.tflite.nodes import declared_values, plan_graph, plan_node
from qarith.tflite.operands import Operands, ValueNotYetKnown
from qarith.verify.models.common.lineup import model_runtimes, operator_label
from qarith.verify.models.hazards import Finding, overflow_hazards
from qarith.verify.models.lstm_hazards import lstm_hazards

_CHANNELS_SHOWN = 2


@dataclass(frozen=True)
class Hazard:
    operator: int
    id: str
    problem: str
    advice: str
    runtimes: list[str]


def _listed(value: Any) -> Any:
    """The first few of a value for each channel."""
    if not isinstance(value, list):
        return value
    shown = abridged(value, _CHANNELS_SHOWN)
    return f"{shown} ({len(value):,})" if len(value) > _CHANNELS_SHOWN else shown


def _tensor(model: Graph, index: int) -> dict[str, Any]:
    tensor, qparams = model.tensors[index], model.tensors[index].qparams
    roles = {
        "input": index in model.inputs,
        "output": index in model.outputs,
        "state": tensor.variable,
        "constant": tensor.data is not None,
        "inner": True,
    }
    return {
        "index": index,
        "name": tensor.name,
        "role": next(role for role, holds in roles.items() if holds),
        "dtype": tensor.dtype.name,
        "shape": list(tensor.shape),
        "scale": np.asarray(qparams.scale).tolist() if qparams else None,
        "zero_point": np.asarray(qparams.zero_point).tolist() if qparams else None,
        "axis": qparams.axis if qparams else None,
    }


def _tensor_row(tensor: dict[str, Any]) -> list[object]:
    # The shortest decimal that gives the same float32.
    scales = None if tensor["scale"] is None else [str(scale) for scale in np.ravel(np.float32(tensor["scale"]))]
    zero_points = None if scales is None else list(dict.fromkeys(np.ravel(tensor["zero_point"]).tolist()))
    name = tensor["name"] if len(tensor["name"]) <= 48 else f"{tensor['name'][:16]}...{tensor['name'][-29:]}"
    return [*(tensor[key] for key in ("index", "role", "dtype", "shape")), _listed(scales), _listed(zero_points), name]


def _stage_cells(stage: Constants) -> list[object]:
    rule = stage.get("rule") or stage.get("method")
    if "vector_rule" in stage:
        rule = f"{rule}; {stage['vector_rule']} in vectors of {stage['lanes']}"
    clamp = f"{stage['low']}..{stage['high']}" if "low" in stage else None
    if str(rule).startswith("float") and "scale" in stage:
        return [rule, _listed([f"{scale:.9g}" for scale in np.ravel(stage["scale"])]), None, clamp]
    if "places" in stage:
        return [rule, f"{stage['multiplier']} / 2**{stage['places']}", None, clamp]
    return [rule, _listed(stage.get("multiplier")), _listed(stage.get("shift")), clamp]


@dataclass(frozen=True, eq=False)
class Inspection(Showable):
    """`refusals` has None for a runtime that accepts the model. `constants` goes by operator, runtime and stage."""

    model: Graph
    refusals: dict[str, str | None]
    constants: list[dict[str, dict[str, Constants]]]
    hazards: list[Hazard]

    def _constant_rows(self) -> Iterator[list[object]]:
        for position, by_runtime in enumerate(self.constants):
            for stage in dict.fromkeys(stage for stages in by_runtime.values() for stage in stages):
                cells = {
                    name: _stage_cells(stages[stage])
                    for name, stages in by_runtime.items()
                    if {"shift", "multiplier", "low"} & stages.get(stage, {}).keys()
                }
                for names, row in grouped(cells):
                    yield [position, stage, *row, "all" if len(names) == len(self.refusals) > 1 else ", ".join(names)]

    def _hazard_blocks(self) -> Iterator[Block]:
        yield Text(counted(len(self.hazards), "hazard"), "bad") if self.hazards else Text("No hazard found.", "good")
        for hazard in self.hazards:
            where = f"{operator_label(self.model, hazard.operator)}, on {', '.join(hazard.runtimes)}"
            yield Text(f"Warning: {where} [{hazard.id}]\n  {hazard.problem}\n  {hazard.advice}")

    def document(self) -> Document:
        model = self.model
        operators = [
            [position, op.name, *(" ".join(str(i) for i in side if i != ABSENT) for side in (op.inputs, op.outputs))]
            for position, op in enumerate(model.operators)
        ]
        tensors = [_tensor_row(_tensor(model, index)) for index in range(len(model.tensors))]
        blocks: list[Block] = [
            Table("Operators", ("#", "operator", "input tensors", "output"), operators),
            Table("Tensors", ("#", "role", "type", "shape", "scale", "zero point", "name"), tensors),
        ]
        if rows := list(self._constant_rows()):
            title = "Derived constants, worth multiplier * 2**(shift - 31); --json has every channel"
            blocks.append(Table(title, ("#", "stage", "rule", "multiplier", "shift", "clamp", "runtimes"), rows))
        verdicts = [[name, "yes" if reason is None else f"no: {reason}"] for name, reason in self.refusals.items()]
        blocks += [Table("Runtimes", ("runtime", "accepts the model"), verdicts), *self._hazard_blocks()]
        return Document(f"A model of {counted(len(model.operators), 'operator')}", blocks)

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        operators = [
            {"index": position, "name": op.name, "inputs": list(op.inputs), "outputs": list(op.outputs), "constants": c}
            for position, (op, c) in enumerate(zip(model.operators, self.constants, strict=True))
        ]
        return {
            "inputs": list(model.inputs),
            "outputs": list(model.outputs),
            "operators": operators,
            "tensors": [_tensor(model, index) for index in range(len(model.tensors))],
            "runtimes": {name: {"accepts": why is None, "reason": why} for name, why in self.refusals.items()},
            "hazards": [vars(hazard) for hazard in self.hazards],
        }


def _refusal(model: Graph, runtime: Runtime) -> str | None:
    try:
        plan_graph(model, runtime)
    except QarithError as error:
        return str(error)
    return None


def _calls(model: Graph, runtime: Runtime) -> Iterator[tuple[Call | None, Sequence[Finding]]]:
    """Each operator on its own, with the shapes that the file declares, so that one refusal hides no other."""
    values = declared_values(model)
    for position, operator in enumerate(model.operators):
        call = None
        findings: list[Finding] = []
        if operator.name in LSTM_OPERATORS:
            findings += lstm_hazards(Operands(model, operator, values, planning=True), runtime)
        if operator.name in ARITHMETIC_CALLS and operator.outputs:
            before = values.copy()
            before[operator.outputs[0]] = None
            with suppress(QarithError, ValueNotYetKnown):
                call = plan_node(model, position, before, runtime, planning=True).call
        yield call, [*findings, *(overflow_hazards(call) if call else ())]


def inspect_model(model: ModelLike, runtime: RuntimeLike | None = None) -> Inspection:
    """Operators, scales, derived constants and hazards, for `runtime` or for all. Any readable model will do."""
    graph, runtimes = as_model(model), model_runtimes() if runtime is None else [get(runtime)]
    constants: list[dict[str, dict[str, Constants]]] = [{} for _ in graph.operators]
    concerned: dict[tuple[int, Finding], list[str]] = {}
    for record in runtimes:
        for position, (call, findings) in enumerate(_calls(graph, record)):
            if call is not None:
                constants[position][record.name] = call.plan.constants()
            for finding in findings:
                concerned.setdefault((position, finding), []).append(record.name)
    hazards = [Hazard(position, *finding, names) for (position, finding), names in concerned.items()]
    hazards.sort(key=lambda hazard: hazard.operator)
    return Inspection(graph, {record.name: _refusal(graph, record) for record in runtimes}, constants, hazards)
