"""Finds an input on which causes that fit the same data give different values."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.ops.cases.draw import Draw
from qarith.ops.spec import SPECS
from qarith.reference.exact import Real
from qarith.report import Block, Table, Text
from qarith.tensor import QTensor
from qarith.verify.cases import directed_cases
from qarith.verify.observation import Observation
from qarith.verify.report import Evidence
from qarith.verify.search import Hypothesis
from qarith.verify.trial import Trial
from qarith.verify.working import number

_MOST_STEPS = 24


def _like_the_users(trial: Trial, draw: Draw) -> dict[str, Any]:
    """New values for the input, and nothing else: a kernel may have its constants built in."""
    name, x, stage = next(iter(trial.arguments)), trial.call.inputs[0], trial.output_stage
    if stage is trial.plan and stage and x.dtype.kind != "f":
        scale = stage.rescale.scale
        shape = x.shape if scale.ndim > 1 else (4099 // scale.size + 1, *scale.shape)
        return {name: draw.accumulators(shape, scale, stage.zero_point)}
    if trial.is_recurrent and np.ndim(trial.arguments[name]) == 3:
        x = x[:_MOST_STEPS] if trial.plan.time_major else x[:, :_MOST_STEPS]
    elif trial.is_recurrent:
        x = x[0]
    if x.dtype.kind == "f":
        return {name: draw.rng.permutation(x.ravel()).reshape(x.shape)}
    codes, given = draw.codes(x.shape, x.dtype), trial.arguments[name]
    return {name: QTensor(codes, given.qparams) if isinstance(given, QTensor) else codes}


def _directed_bias(trial: Trial, draw: Draw) -> dict[str, Any]:
    """With an input of real zeros, each accumulator is its bias."""
    x, stage, product = trial.arguments["x"], trial.plan.output, trial.plan.product
    bias = draw.accumulators(product.bias.shape, stage.rescale.scale, stage.zero_point)
    return {"x": QTensor(np.full(x.shape, x.qparams.zero_point), x.qparams), "bias": bias.astype(f"int{product.bits}")}


def _candidates(trial: Trial) -> Iterator[Trial]:
    draw = Draw(
        SPECS.get(trial.op.__name__, SPECS["requantize_fixed"]), np.random.default_rng(0), 0, trial.call.dtype, True, {}
    )
    for _ in range(2):
        yield trial.called_with(**_like_the_users(trial, draw))
    for _ in range(3 * hasattr(trial.plan, "product")):
        yield trial.called_with(**_directed_bias(trial, draw))
    parameters = inspect.signature(trial.op).parameters
    options = {
        name: value
        for name, value in trial.arguments.items()
        if name == "rule" or (parameters[name].kind == inspect.Parameter.KEYWORD_ONLY and name != "state")
    }
    dtype = trial.call.dtype if trial.call.dtype.name in ("uint8", "int16") else "int8"
    with suppress(QarithError):
        for case in directed_cases(trial.op, 0, 2 if trial.is_recurrent else 12, dtype=dtype, **options):
            yield case.trial


def _apart(trial: Trial, values: Sequence[Real]) -> dict[tuple[int, int], Array]:
    """For each two hypotheses that part, where they do."""
    pairs = combinations(range(len(values)), 2)
    places = {(i, j): trial.differ(values[i], values[j]) & ~np.isnan(values[i] - values[j]) for i, j in pairs}
    return {pair: where for pair, where in places.items() if where.any()}


def _shown_input(trial: Trial, positions: list[int]) -> tuple[str, list[Any]] | None:
    if trial.output_stage is None:
        return None
    if trial.call.inputs[0].dtype.kind == "f":
        return "x", [number(trial.call.inputs[0].flat[position]) for position in positions]
    return "acc", [number(value) for value in trial.trace["acc"].flat[positions]]


def _table(trial: Trial, found: Sequence[Hypothesis], values: Sequence[Real]) -> Table:
    positions: list[int] = []
    remaining = list(_apart(trial, values).values())
    while remaining:
        positions.append(int(np.sum(remaining, axis=0).argmax()))
        remaining = [where for where in remaining if not where[positions[-1]]]
    indices = [str([int(i) for i in np.unravel_index(position, trial.shape)]) for position in positions]
    rows: list[list[Any]] = []
    if (stage := trial.output_stage) and (shown := _shown_input(trial, positions)):
        rows.append([shown[0], *shown[1]])
        for name in ("multiplier", "shift", "scale") if shown[0] == "acc" else ():
            constants = np.broadcast_to(getattr(stage.rescale, name), trial.shape).flat[positions]
            rows.append([name, *(repr(value) if name == "scale" else value for value in constants.tolist())])
        rows.append(["zero point", *[stage.zero_point] * len(positions)])
    rows += [[f"with {h.cause()}", *map(number, v[positions])] for h, v in zip(found, values, strict=True)]
    return Table("To tell the causes apart, run the kernel on report.separating_input", ["element", *indices], rows)


def separate(trial: Trial, found: Sequence[Hypothesis]) -> Evidence:
    """The input that parts the most causes, and which of them no input did."""
    best: tuple[int, Trial, list[Real]] = 0, trial, []
    alike = set(combinations(range(len(found)), 2))
    count = len(alike)
    for candidate in _candidates(trial):
        seen = Observation(candidate, candidate.trace["output"].reshape(candidate.shape))
        values = [hypothesis.predicted(seen, None) for hypothesis in found]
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
