"""Makes a vector set, from an operator's directed cases or from a model's run, and turns it into files."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qarith import __version__, ops, runtimes
from qarith._support.arguments import Array, choice, integer
from qarith._support.files import PathLike, as_path
from qarith.dumps import encoders
from qarith.runtimes.lookup import RuntimeLike
from qarith.tflite.model import ModelLike, as_model
from qarith.verify.cases import directed_cases
from qarith.verify.diagnosis import subject
from qarith.verify.models.common.lineup import Lineup, Progress, Stimulus
from qarith.verify.models.common.seeding import seeded_inputs
from qarith.verify.trial import Op, Trial
from qarith.verify.vectors import columns, manifest
from qarith.verify.vectors.folder import write_folder
from qarith.verify.vectors.one_operator import case_model, extracted

FORMATS = ("npz", "c", "hex", "csv", "tflite")
Files = Iterator[tuple[str, bytes]]


@dataclass(frozen=True, eq=False)
class VectorSet:
    """`arrays` are what the files hold. No name among them comes from the user; `_titles` may, and stay comments."""

    title: str
    arrays: Mapping[str, Array]
    _description: Mapping[str, Any]
    _stored: Mapping[str, bytes]
    _models: Callable[[], Files]
    _titles: Mapping[str, str] = field(default_factory=dict)

    def _files(self, format: str) -> Files:
        sizes = {f"{name}_size".upper(): array.size for name, array in self.arrays.items()}
        if format == "npz":
            yield "vectors.npz", encoders.npz(self.arrays)
        elif format == "c":
            yield "vectors.h", encoders.c_header(self.arrays, sizes, self.title)
        elif format == "tflite":
            yield from self._models()
        else:
            encode = encoders.hex_words if format == "hex" else encoders.csv
            for name, array in self.arrays.items():
                yield f"{name}.{format}", encode(array, self._titles.get(name, name))
        if format == "hex":
            yield "vectors.vh", "".join(f"localparam {name} = {size};\n" for name, size in sizes.items()).encode()

    def save(self, directory: PathLike, formats: Sequence[str] = ("npz",)) -> list[str]:
        """Write the set as a folder, in place of any earlier set, and return the names of its files."""
        files = dict(self._stored)
        for format in formats if isinstance(formats, list | tuple | set) else [formats]:
            files.update(self._files(str(choice(format, "format", FORMATS))))
        arrays = {name: {"dtype": array.dtype.name, "shape": list(array.shape)} for name, array in self.arrays.items()}
        head = {"format": manifest.FORMAT, "version": manifest.VERSION, "written_by": f"qarith {__version__}"}
        contents = {**head, **self._description, "arrays": arrays, "files": list(files)}
        files[manifest.MANIFEST] = (json.dumps(contents, indent=1) + "\n").encode()
        write_folder(as_path(directory), files)
        return list(files)


def _case_models(trials: Mapping[str, Trial]) -> Files:
    for name, trial in trials.items():
        model, inputs = case_model(trial)
        yield f"{name}.tflite", model.to_bytes()
        yield from ((f"{name}_input{position}.npy", encoders.npy(x)) for position, x in enumerate(inputs))
        yield f"{name}_expected.npy", encoders.npy(columns.expected(trial))


def operator_vectors(op: Op, /, *, seed: int = 0, cases: int | None = None, **options: Any) -> VectorSet:
    """The cases that `check` would run with the same options."""
    drawn = {f"case{turn:04}": case for turn, case in enumerate(directed_cases(op, seed, cases, **options))}
    trials, store = {name: case.trial for name, case in drawn.items()}, dict[str, Array]()
    kept = dict(drawn["case0000"].options)
    runtime = kept.pop("runtime", None)
    description = {
        "operator": op.__name__,
        "runtime": manifest.encode(runtimes.get(runtime) if runtime else None, "runtime", store),
        "seed": int(seed),
        "options": {name: manifest.encode(value, name, store) for name, value in kept.items()},
        "cases": [
            {
                "name": name,
                "arguments": manifest.encode(case.args, name, store),
                "expected": manifest.encode(columns.expected(case.trial), f"{name}_expected", store),
            }
            for name, case in drawn.items()
        ],
    }
    title = f"{subject(trials['case0000'])}: {len(drawn):,} cases of seed {seed}"
    arrays = columns.joined([*trials.values()])
    return VectorSet(title, arrays, description, {manifest.STORE: encoders.npz(store)}, lambda: _case_models(trials))


def _run(lineup: Lineup, stimulus: Stimulus, advance: Progress | None) -> tuple[dict[int, Array], dict[str, Array]]:
    """Each computed tensor, and each operator's constants and LSTM stages. What changes has an axis of invocations."""
    ((runtime, program),) = lineup.programs.items()
    tensors, stages, constants = defaultdict(list), defaultdict(list), dict[str, Array]()
    for moments in lineup.walk(stimulus, advance):
        moment = moments[runtime]
        for index, values in moment.results.items():
            tensors[index].append(values)
        node, prefix = program.node_on(moment.position, moment.before), f"operator{moment.position}"
        if node.call is not None and node.public_call is not None:
            constants |= {f"{prefix}_{name}": values for name, values in columns.constant_columns(node.call)}
            if node.public_call.function is ops.lstm:
                for name, values in columns.stage_columns(node.call, node.call.trace()):
                    stages[f"{prefix}_{name}"].append(values)
    return {i: np.stack(v) for i, v in tensors.items()}, constants | {name: np.stack(v) for name, v in stages.items()}


def model_vectors(
    model: ModelLike,
    inputs: Any = None,
    *,
    runtime: RuntimeLike,
    reset: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
) -> VectorSet:
    """Every tensor of a model on `inputs`, with its weights and constants.

    Without `inputs` they are made up from `seed`, by default 0. With them, `seed` only goes into the manifest.
    """
    graph, record = as_model(model), runtimes.get(runtime)
    if inputs is None:
        seed = 0 if seed is None else integer(seed, "seed", 0)
        inputs = seeded_inputs(graph, seed, None)
    stimulus = Stimulus.of(graph, inputs, reset)
    computed, inner = _run(Lineup(graph, [record], "reference", [record]), stimulus, progress)
    values = dict(zip(graph.inputs, stimulus.inputs, strict=True)) | computed
    weights = {index: tensor.data for index, tensor in enumerate(graph.tensors) if tensor.data is not None}
    names = {index: f"tensor{index}" for index in values | weights}
    names |= {index: f"input{position}" for position, index in enumerate(graph.inputs)}
    names |= {index: f"output{position}" for position, index in enumerate(graph.outputs) if index in computed}
    store: dict[str, Array] = {}
    description = {
        "operator": "model",
        "runtime": manifest.encode(record, "runtime", store),
        "seed": seed,
        "reset": stimulus.reset,
        "tensors": [
            {"index": i, "name": graph.tensors[i].name, "values": manifest.encode(array, names[i], store)}
            for i, array in values.items()
        ],
    }
    arrays = {names[index]: array for index, array in (values | weights).items() if array.size} | inner
    stored = {manifest.STORE: encoders.npz(store), manifest.MODEL: graph.to_bytes()}

    def models() -> Files:
        return ((f"operator{i}.tflite", extracted(graph, i).to_bytes()) for i in range(len(graph.operators)))

    titles = {name: f"{name}: {graph.tensors[index].name}" for index, name in names.items()}
    title = f"a model on {record.name}: {len(stimulus):,} invocations"
    return VectorSet(title, arrays, description, stored, models, titles)
