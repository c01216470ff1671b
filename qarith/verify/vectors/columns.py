"""The named arrays that are exported for one call of an operator."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.ops.calls import Call
from qarith.recipes.recipe import Recipe, identifier
from qarith.reference.stages import Trace
from qarith.tensor import QParams, QTensor
from qarith.verify.stage_words import stage_name, stage_words, word
from qarith.verify.vectors.meanings import constant_meaning


class Column(NamedTuple):
    values: Array
    meaning: str


Columns = dict[str, Column]


def exportable(columns: Columns) -> Columns:
    """C has no empty array, and a file no type for a truth value."""
    return {
        name: column._replace(values=column.values.view(np.uint8)) if column.values.dtype == bool else column
        for name, column in columns.items()
        if column.values.size
    }


def _parts(name: str, value: Any) -> Iterator[tuple[str, Column]]:
    if isinstance(value, QTensor):
        yield name, Column(value.data, f"the codes of the argument {name}")
        yield from _parts(f"{name}_qparams", value.qparams)
    elif isinstance(value, QParams):
        yield f"{name}_scale", Column(np.asarray(value.scale), "a code stands for scale * (code - zero_point)")
        yield f"{name}_zero_point", Column(word(np.max(value.zero_point)), "the code that stands for 0")
    elif is_dataclass(value):
        for part in fields(value):
            yield from _parts(f"{name}_{part.name}".removeprefix("layer_"), getattr(value, part.name))
    elif isinstance(value, np.ndarray):
        yield name, Column(value, f"the argument {name}")
    elif isinstance(value, list | tuple) and any(isinstance(part, QTensor | np.ndarray) for part in value):
        for position, part in enumerate(value):
            yield from _parts(f"{name}_{position}", part)
    elif isinstance(value, list | tuple | int | float) and np.asarray(value).dtype.kind in "biuf":
        yield name, Column(word(value), f"the value of the option {name}")


def argument_columns(arguments: Mapping[str, Any]) -> Columns:
    return dict(part for name, value in arguments.items() if name != "runtime" for part in _parts(name, value))


def constant_columns(call: Call, recipe: Recipe) -> Columns:
    """Multipliers, shifts, zero points and clamps, and the geometry, biases and tables of the steps."""
    of_plan = {
        identifier(f"{stage}_{key}"): Column(word(value), constant_meaning(stage, key))
        for stage, constants in call.plan.constants().items()
        for key, value in constants.items()
        if not isinstance(value, str | None)
    }
    of_steps = {
        name: Column(constant.values if constant.values.ndim else word(constant.values), constant.meaning)
        for name, constant in recipe.constants.items()
    }
    return of_plan | of_steps


def stage_columns(call: Call[Any], trace: Trace) -> Columns:
    return {
        stage_name(stage): Column(values, f"what the steps give for {identifier(stage)}")
        for stage, values in stage_words(call, trace).items()
    }
