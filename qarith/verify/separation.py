"""Finds an input on which causes that fit the same data give different values."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.ops.cases.draw import Draw
from qarith.reference.exact import Real
from qarith.report import Block, Table, Text
from qarith.tensor import QTensor
from qarith.verify.cases import directed_cases
from qarith.verify.hypothesis import Hypothesis
from qarith.verify.observation import Observation
from qarith.verify.report import Evidence
from qarith.verify.trial import Trial, in_place_of, whole
from qarith.verify.weighing import informative
from qarith.verify.working import number

_MOST_STEPS = 24


def _like_the_users(trial: Trial, draw: Draw) -> dict[str, Any]:
    """New values for the input, and nothing else: a kernel may have its constants built in."""
    plan, name = trial.call.plan, trial.spec.signals[0]
    given, stage = trial.arguments[name], plan.output_stage
    x = np.asarray(given) if isinstance(given, QTensor | np.ndarray) else trial.call.inputs[0]
    if stage is plan and stage is not None:
        scale = stage.rescale.scale
        shape = x.shape if scale.ndim > 1 else (4099 // scale.size + 1, *scale.shape)
        return {name: draw.accumulators(shape, scale, stage.zero_point)}
    if plan.time_axis is not None and x.ndim == len(trial.layout):
        x = x.take(range(min(x.shape[plan.time_axis], _MOST_STEPS)), plan.time_axis)
    if x.dtype.kind not in "iu":
        return {name: draw.rng.permutation(x.ravel()).reshape(x.shape)}
    codes = draw.codes(x.shape, trial.call.inputs[0].dtype)
    return {name: in_place_of(given, codes)}


def _directed_bias(trial: Trial, draw: Draw) -> dict[str, Any]:
    """With an input of real zeros, each accumulator is its bias."""
    name, stage = trial.spec.signals[0], trial.call.plan.output_stage
    x = trial.arguments[name]
    if stage is None or "bias" not in trial.spec.parameters or not isinstance(x, QTensor):
        return _like_the_users(trial, draw)
    bias = draw.accumulators(trial.shape[-1:], stage.rescale.scale, stage.zero_point)
    kind = np.int64 if trial.arguments.get("bias") is None else np.asarray(trial.arguments["bias"]).dtype
    return {name: QTensor(np.full(x.shape, x.qparams.zero_point), x.qparams), "bias": bias.astype(kind)}


def _candidates(trial: Trial) -> Iterator[Trial]:
    draw = Draw(trial.spec, np.random.default_rng(0), 0, trial.dtype, True, {})
    like_the_call = _like_the_users, _like_the_users, _directed_bias, _directed_bias, _directed_bias
    for arguments in like_the_call if trial.part is whole else ():  # A call that was cut is too large to draw again.
        with suppress(QarithError):
            candidate = trial.called_with(arguments(trial, draw))
            if candidate.expected.size:
                yield candidate
    parameters = trial.spec.signature.parameters
    options = {
        name: value
        for name, value in trial.arguments.items()
        if name not in ("dtype", "state")
        and (isinstance(value, str) or parameters[name].kind == parameters[name].KEYWORD_ONLY)
    }
    dtype = trial.dtype if trial.dtype.name in ("uint8", "int16") else trial.spec.types[0]
    count = 12 if trial.call.plan.time_axis is None else 2
    with suppress(QarithError):
        yield from (case.trial for case in directed_cases(trial.op, 0, count, dtype=dtype, **options))


def _apart(trial: Trial, values: Sequence[Real]) -> dict[tuple[int, int], Array]:
    """For each two hypotheses that part, where they do."""
    pairs = combinations(range(len(values)), 2)
    places = {(i, j): trial.differ(values[i], values[j]) & ~np.isnan(values[i] - values[j]) for i, j in pairs}
    return {pair: where for pair, where in places.items() if where.any()}


def _table(trial: Trial, found: Sequence[Hypothesis], values: Sequence[Real]) -> Table:
    positions: list[int] = []
    remaining = list(_apart(trial, values).values())
    while remaining:
        positions.append(int(np.sum(remaining, axis=0).argmax()))
        remaining = [where for where in remaining if not where[positions[-1]]]
    indices = [str([int(i) for i in np.unravel_index(position, trial.shape)]) for position in positions]
    rows: list[list[Any]] = []
    if (stage := trial.call.plan.output_stage) and "acc" in trial.trace:
        rows.append(["acc", *map(number, trial.trace["acc"].flat[positions])])
        for name in ("multiplier", "shift", "scale"):
            constants = np.broadcast_to(vars(stage.rescale)[name], trial.shape).flat[positions]
            rows.append([name, *(repr(value) if name == "scale" else value for value in constants.tolist())])
        rows.append(["zero point", *[stage.zero_point] * len(positions)])
    elif trial.call.plan.locality == "element" and trial.inputs[0].shape == trial.shape:
        rows.append([trial.spec.signals[0], *map(number, trial.inputs[0].flat[positions])])
    rows += [[f"with {h.cause()}", *map(number, v[positions])] for h, v in zip(found, values, strict=True)]
    return Table(
        "An input that tells the causes apart (in Python, report.separating_input)", ["element", *indices], rows
    )


def separate(trial: Trial, found: Sequence[Hypothesis]) -> Evidence:
    """The input that parts the most causes, and which of them no input did."""
    best: tuple[int, Trial, list[Real]] = 0, trial, []
    alike = set(combinations(range(len(found)), 2))
    count = len(alike)
    for candidate in _candidates(trial):
        sample = Observation(candidate, candidate.expected).whole
        values = [hypothesis.predicted(sample, stops=False) for hypothesis in found]
        apart = _apart(candidate, values)
        alike -= apart.keys()
        if len(apart) > best[0]:
            best = len(apart), candidate, values
        if best[0] == count:
            break
    blocks: list[Block] = [_table(best[1], found, best[2])] if best[0] else []
    for first in range(len(found)):
        twins = [found[j] for i, j in sorted(alike) if i == first]
        if twins and not any(j == first for _, j in alike):
            names = " and ".join(str(hypothesis.cause()) for hypothesis in (found[first], *twins))
            blocks.append(Text(f"{names} gave the same values on every input tried."))
    return Evidence(blocks, dict(best[1].arguments) if best[0] else None)


def more_telling(trial: Trial, doubtful: Sequence[Hypothesis]) -> Evidence:
    """The input on which the kernel would say most, if any of these hypotheses is true or if it is right."""

    def worth(candidate: Trial) -> tuple[int, int]:
        right = Observation(candidate, candidate.expected)
        values = [candidate.expected, *(hypothesis.predicted(right.whole, stops=False) for hypothesis in doubtful)]
        apart = _apart(candidate, values)
        return len(apart), min([informative([right]), *(int(where.sum()) for where in apart.values())])

    best = max(_candidates(trial), key=worth, default=None)
    if best is None:
        return Evidence()
    inputs = f"the cases of `qarith vectors {trial.spec.name}` or, in Python, on report.separating_input"
    return Evidence([Text(f"To find out, run the kernel on {inputs}.")], dict(best.arguments))
