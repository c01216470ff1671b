"""The vectors of an operator: its directed cases end to end, as arrays that a C loop or a testbench can walk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from qarith import formats, runtimes
from qarith._support.arguments import Array
from qarith._support.wording import counted
from qarith.dumps import encoders
from qarith.errors import UnsupportedError
from qarith.ops.spec import SPECS
from qarith.plans.rescale import Requantize
from qarith.recipes import recipe_for
from qarith.tensor import QTensor
from qarith.verify.cases import Case, directed_cases
from qarith.verify.cases.hardware import MULTIPLIER, Hardware
from qarith.verify.diagnosis import subject
from qarith.verify.stage_words import word
from qarith.verify.trial import Op, Trial
from qarith.verify.vectors import manifest
from qarith.verify.vectors.columns import Column, Columns, argument_columns, constant_columns, exportable, stage_columns
from qarith.verify.vectors.exported_files import Contents, Files
from qarith.verify.vectors.meanings import constant_meaning
from qarith.verify.vectors.sets import STEPS, VectorSet

EXPECTED = "expected"


def expected(trial: Trial) -> Array:
    return trial.expected.astype(trial.dtype).reshape(trial.shape)


def _streams(trial: Trial, plan: Requantize) -> Columns:
    """Every value has its own constants, so that a testbench needs no notion of a case."""
    constants = {
        key: Column(np.broadcast_to(word(value), trial.shape), constant_meaning("output", key))
        for key, value in plan.stage().items()
        if not isinstance(value, str)
    }
    acc = Column(trial.call.inputs[0], "the accumulators")
    return {"acc": acc, **constants, EXPECTED: Column(expected(trial), "the output")}


def _case_columns(trial: Trial) -> Columns:
    arguments = argument_columns(trial.arguments)
    constants = constant_columns(trial.call, recipe_for(trial.call))
    constants = {name: column for name, column in constants.items() if name not in arguments}
    return (
        arguments
        | constants
        | stage_columns(trial.call, trial.trace)
        | {EXPECTED: Column(expected(trial), "the output")}
    )


def _joined(cases: Sequence[Columns], with_places: bool) -> Columns:
    """A constant has one value a case. A tensor comes with `_start`, where each case begins, and `_shape`."""
    columns = {}
    for name in (name for name in cases[0] if all(name in case for case in cases)):
        parts = [case[name].values for case in cases]
        columns[name] = Column(np.concatenate([part.ravel() for part in parts]), cases[0][name].meaning)
        if with_places and (rank := max(part.ndim for part in parts)):
            starts = word([0, *accumulate(part.size for part in parts)])
            columns[f"{name}_start"] = Column(starts, f"where each case begins in {name}, and where the last ends")
            shapes = word([(1,) * (rank - part.ndim) + part.shape for part in parts])
            columns[f"{name}_shape"] = Column(shapes, f"the shape of {name} in each case")
    return exportable(columns)


def _contents(title: str, trials: Sequence[Trial]) -> Contents:
    plans = [trial.call.plan for trial in trials]
    if isinstance(plans[0], Requantize):
        return Contents(title, _joined(list(map(_streams, trials, plans)), with_places=False), {})  # type: ignore[arg-type]
    columns = _joined(list(map(_case_columns, trials)), with_places=True)
    scalars = {"CASE_COUNT": Column(word(len(trials)), "the number of cases")}
    for name, (values, meaning) in columns.items():
        if f"{name}_start" not in columns and values.shape == (len(trials),) and (values == values[0]).all():
            scalars[f"CASE_{name.upper()}"] = Column(values[0], f"in every case, {meaning}")
    return Contents(title, columns, scalars)


def _steps(title: str, trials: Mapping[str, Trial]) -> bytes:
    texts = [f"== {name}\n{text}\n" for name, trial in trials.items() if (text := recipe_for(trial.call).text())]
    return "\n".join([f"The steps of {title}\n", *texts]).encode()


def _case_models(trials: Mapping[str, Trial]) -> Files:
    for name, trial in trials.items():
        if trial.op.__name__ not in SPECS:
            raise UnsupportedError(
                f"a {formats.SUFFIX} file has no operator for {trial.op.__name__}: choose another format"
            )
        if isinstance(state := trial.arguments.get("state"), QTensor) and state.dequantize().any():
            raise UnsupportedError(f"a {formats.SUFFIX} file cannot hold the state that {name} begins with")
        graph, inputs = formats.one_operator(SPECS[trial.op.__name__], trial.arguments)
        yield f"{name}{formats.SUFFIX}", formats.to_bytes(graph)
        yield from ((f"{name}_input{position}.npy", encoders.npy(x)) for position, x in enumerate(inputs))
        yield f"{name}_expected.npy", encoders.npy(expected(trial))


def _array_widths(widths: Mapping[str, int], columns: Columns) -> dict[str, int]:
    """The multiplier keeps its 32 bits, in which it is left-aligned."""
    arrays = {}
    for name, bits in widths.items():
        array = EXPECTED if name == "output" else name if name in columns else f"stage_{name}"
        if name != MULTIPLIER and array in columns:
            arrays[array] = bits
    return arrays


def _from_rest(case: Case) -> Case:
    state = case.trial.arguments.get("state")
    if not isinstance(state, QTensor):
        return case
    rest = state.qparams.quantize(np.zeros(state.shape))
    return replace(case, args=tuple(rest if value is state else value for value in case.args))


def operator_vectors(
    op: Op, /, *, seed: int = 0, cases: int | None = None, from_rest: bool = False, **options: Any
) -> VectorSet:
    """The cases that `check` would run with the same options, `shapes` and `widths` included.

    With `from_rest` each begins with a clear state, as a model does.
    """
    numbered = enumerate(directed_cases(op, seed, cases, **options))
    drawn = {f"case{turn:04}": _from_rest(case) if from_rest else case for turn, case in numbered}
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
                EXPECTED: manifest.encode(expected(case.trial), f"{name}_{EXPECTED}", store),
            }
            for name, case in drawn.items()
        ],
    }
    title = f"{subject(trials['case0000'])}: {counted(len(drawn), 'case')} of seed {seed}"
    contents = _contents(title, list(trials.values()))
    stored = {manifest.STORE: encoders.npz(store), STEPS: _steps(title, trials)}
    widths = _array_widths(Hardware.of(None, options.get("widths")).widths, contents.columns)
    return VectorSet(contents, description, stored, lambda: _case_models(trials), widths)
