"""What an inspection found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from textwrap import wrap
from typing import Any

import numpy as np

from qarith._support.wording import abridged, counted, grouped
from qarith.graph.structure import ABSENT, Graph
from qarith.ops.spec import Finding
from qarith.plans.protocol import Constants
from qarith.report import Block, Document, Showable, Table, Text
from qarith.verify.models.common.lineup import distinct_reasons
from qarith.verify.models.common.operator_steps import OperatorSteps
from qarith.verify.models.inspection.rows import TENSOR_COLUMNS, stage_cells, tensor_data, tensor_row
from qarith.verify.models.inspection.survey import Survey
from qarith.verify.models.inspection.word_widths import Widths

# A longer array is left to --json and to `qarith vectors`.
_VALUES_SHOWN = 520
_REFUSALS_LISTED = 8


@dataclass(frozen=True)
class Hazard:
    """`operator` is None for one of the whole model."""

    operator: int | None
    id: str
    problem: str
    advice: str
    runtimes: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Showable):
    """A model's constants, word widths and hazards, or one operator's steps. Print it for the report."""

    _graph: Graph
    _surveys: dict[str, Survey]
    _widths: Widths
    _widths_on: str
    _steps: OperatorSteps | None

    @cached_property
    def hazards(self) -> list[Hazard]:
        concerned: dict[tuple[int | None, Finding], list[str]] = {}
        for name, survey in self._surveys.items():
            for found in survey.findings():
                concerned.setdefault(found, []).append(name)
        hazards = [Hazard(position, *finding, names) for (position, finding), names in concerned.items()]
        return sorted(hazards, key=lambda hazard: -1 if hazard.operator is None else hazard.operator)

    def _constants(self, position: int) -> dict[str, dict[str, Constants]]:
        """By runtime and stage."""
        planned = {name: survey.operations.get(position) for name, survey in self._surveys.items()}
        return {name: stages for name, found in planned.items() if found and (stages := found.call.plan.constants())}

    def _refusals(self, position: int) -> dict[str, str]:
        return {name: str(s.refusals[position]) for name, s in self._surveys.items() if position in s.refusals}

    def _listed(self, names: Collection[str]) -> str:
        others = [name for name in self._surveys if name not in names]
        if len(names) > 2 and len(others) < len(names) / 2:
            return f"all but {', '.join(others)}" if others else "all"
        return ", ".join(names)

    def _constant_table(self) -> Table:
        rows = []
        for position in self._graph.working:
            by_runtime = self._constants(position)
            for stage in dict.fromkeys(stage for stages in by_runtime.values() for stage in stages):
                cells = {
                    name: stage_cells(stages[stage])
                    for name, stages in by_runtime.items()
                    if {"shift", "multiplier", "low"} & stages.get(stage, {}).keys()
                }
                rows += [[position, stage, *row, self._listed(names)] for names, row in grouped(cells)]
        title = "Derived constants, worth multiplier * 2**(shift - 31); --json has every channel"
        return Table(title, ("#", "stage", "rule", "multiplier", "shift", "clamp", "runtimes"), rows)

    def _width_table(self, positions: Sequence[int]) -> Table:
        stages = [(at, stage, bits) for at in positions for stage, bits in self._widths.get(at, {}).items()]
        title = f"Bits that each stage needs on {self._widths_on}, with the sign"
        if any(bits.seen for *_, bits in stages):
            rows = [[at, stage, bits.worst, bits.seen] for at, stage, bits in stages]
            return Table(title, ("#", "stage", "at worst", "on your data"), rows)
        rows = [[at, stage, bits.worst] for at, stage, bits in stages]
        return Table(f"{title}; --input adds those seen on your data", ("#", "stage", "at worst"), rows)

    def _runtime_blocks(self) -> Iterator[Block]:
        if accepting := [name for name, survey in self._surveys.items() if survey.refusal is None]:
            yield Text(f"Runs on {', '.join(accepting)}.")
        reasons = {name: str(survey.refusal) for name, survey in self._surveys.items() if survey.refusal}
        lines = [f"Refused on {self._listed(names)}: {reason}" for names, reason in distinct_reasons(reasons)]
        further = {
            name: [position for position, error in survey.refusals.items() if str(error) != reasons.get(name)]
            for name, survey in self._surveys.items()
        }
        for names, positions in grouped({name: positions for name, positions in further.items() if positions}):
            if len(self._surveys) == 1:
                lines += [f"Also refused: {self._surveys[names[0]].refusals[position]}" for position in positions]
            else:
                operators = abridged([f"{at} ({self._graph.nodes[at].name})" for at in positions], _REFUSALS_LISTED)
                lines.append(
                    f"Also refused on {self._listed(names)}: operators {operators}. --runtime gives each reason."
                )
        if lines:
            yield Text("\n".join(lines))

    def _hazard_blocks(self, hazards: Sequence[Hazard]) -> Iterator[Block]:
        yield Text(counted(len(hazards), "hazard"), "bad") if hazards else Text("No hazard found.", "good")
        for hazard in hazards:
            place = "the model" if hazard.operator is None else self._graph.node_label(hazard.operator)
            where = f"{place}, on {self._listed(hazard.runtimes)}"
            yield Text(f"Warning: {where} [{hazard.id}]\n  {hazard.problem}\n  {hazard.advice}")

    def _of_one_operator(self, steps: OperatorSteps) -> Document:
        lines = []
        for name, (values, _) in steps.recipe.constants.items():
            shown = f"{values.size:,} values: see --json" if values.size > _VALUES_SHOWN else np.ravel(values).tolist()
            lines += wrap(f"{name} = {shown if values.ndim else values}", 116, subsequent_indent="    ")
        blocks: list[Block] = [Text(steps.text(), "code")]
        if lines:
            blocks += [Text("Constants, with arrays flat", "heading"), Text("\n".join(lines), "code")]
        if (widths := self._width_table([steps.position])).rows:
            blocks.append(widths)
        blocks += self._hazard_blocks([hazard for hazard in self.hazards if hazard.operator == steps.position])
        return Document(f"The steps of {self._graph.node_label(steps.position)} on {self._widths_on}", blocks)

    def document(self) -> Document:
        if self._steps is not None:
            return self._of_one_operator(self._steps)
        graph = self._graph
        operators = [
            [
                position,
                node.name,
                *(" ".join(str(i) for i in side if i != ABSENT) for side in (node.inputs, node.outputs)),
            ]
            for position, node in enumerate(graph.nodes)
        ]
        tables = (
            Table("Operators", ("#", "operator", "input tensors", "output"), operators),
            Table("Tensors", TENSOR_COLUMNS, [tensor_row(tensor_data(graph, i)) for i in range(len(graph.tensors))]),
            self._constant_table(),
            self._width_table(graph.working),
        )
        blocks = [
            *(table for table in tables if table.rows),
            *self._runtime_blocks(),
            *self._hazard_blocks(self.hazards),
        ]
        return Document(f"A model of {counted(len(graph.nodes), 'operator')}", blocks)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data, which is what `qarith inspect --json` prints."""
        graph = self._graph
        operators = [
            {
                "index": position,
                "name": node.name,
                "inputs": list(node.inputs),
                "outputs": list(node.outputs),
                "constants": self._constants(position),
                "refused": self._refusals(position),
                "bits": {stage: asdict(bits) for stage, bits in self._widths.get(position, {}).items()},
            }
            for position, node in enumerate(graph.nodes)
        ]
        return {
            "inputs": list(graph.inputs),
            "outputs": list(graph.outputs),
            "operators": operators,
            "tensors": [tensor_data(graph, index) for index in range(len(graph.tensors))],
            "lacking": graph.lacking(),
            "runtimes": {
                name: {"accepts": survey.refusal is None, "reason": str(survey.refusal) if survey.refusal else None}
                for name, survey in self._surveys.items()
            },
            "hazards": list(map(asdict, self.hazards)),
            "bits_on": self._widths_on,
            "steps": self._steps.to_dict() if self._steps else None,
        }
