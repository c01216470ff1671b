"""The tensors and operators of a model, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import DomainError
from qarith.graph import tensors
from qarith.graph.structure import ABSENT as ABSENT
from qarith.limits import check_counts, check_total_size
from qarith.tensor import QParams
from qarith.tflite import schema
from qarith.tflite.table_layouts import default_options
from qarith.tflite.tables import Table

# A pruned channel has the scale 0, which QParams refuses. This one gives the same multiplier, 0, under every rule.
ZERO_SCALE = np.finfo(np.float32).smallest_subnormal


@dataclass(frozen=True, eq=False)
class Stored:
    """A part of a file as it was read. Saving takes from it what qarith does not interpret."""

    table: Table = field(default_factory=dict)
    # Bytes that nothing else holds: a tensor's buffer, unless `data` is all of it, or what follows the whole model.
    raw: Array | None = None
    # Whether those of a tensor lie after the flatbuffer.
    by_offset: bool = False
    # What the reader made of a tensor's quantization. The table's own holds for as long as these are the tensor's.
    qparams: QParams | None = None
    declared_axis: int | None = None


@dataclass(frozen=True, eq=False)
class Tensor(tensors.Tensor):
    """A tensor as a .tflite file declares it.

    name, shape, dtype: as in the file.
    type_name: the file's own type, which differs from `dtype` for int4 and for strings.
    qparams: its `QParams`, or None if it is not quantized.
    data: the values of a constant, or else None.
    variable: whether it is a state, which lasts from one invocation to the next.
    shape_signature: the shape with -1 for each size that is left open, or None.
    unsupported: why qarith cannot compute with it, or None.
    """

    # The file's quantized dimension, where it is not 0 although there is only one scale or one axis.
    declared_axis: int | None = None
    # The schema's type where `dtype` only stands in for it: "int4" for int8 codes that the file packs, or "string".
    declared_type: str | None = None
    stored: Stored = field(default=Stored(), repr=False)

    @property
    def type_name(self) -> str:
        return self.declared_type or self.dtype.name

    @property
    def has_zero_scale(self) -> bool:
        """Whether `qparams` holds ZERO_SCALE in place of a 0 in the file."""
        scales = self.stored.table.get("quantization", {}).get("scale", ())
        had_zero = np.count_nonzero(scales) < len(scales)
        return bool(had_zero and self.qparams is not None and np.any(self.qparams.scale == ZERO_SCALE))


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator as a .tflite file declares it.

    name: the schema's, such as CONV_2D.
    inputs, outputs, intermediates: indices of tensors, with -1 for one that is left out.
    options: the schema's fields in snake case, with raw values.
    version: the operator's version in the file.
    custom_code, custom_options: the name and the bytes of a custom operator, or None.
    """

    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    intermediates: tuple[int, ...] = ()
    version: int = 1
    # The schema's table for `options`. None is the operator's own table or, with empty `options`, no table at all.
    options_type: str | None = None
    custom_code: str | None = None
    custom_options: bytes | None = field(default=None, repr=False)
    stored: Stored = field(default=Stored(), repr=False)

    def input(self, slot: int) -> int:
        return self.inputs[slot] if slot < len(self.inputs) else ABSENT

    @property
    def has_table(self) -> bool:
        """Whether it has its own options table. To the runtimes, a table of another kind is none."""
        if self.options_type is None:
            return bool(self.options)
        return self.options_type == schema.options_type_of(self.name)

    @property
    def settings(self) -> dict[str, Any]:
        """Every option as the runtimes read it. A table's gaps take the defaults, but without a table all are zero."""
        table = schema.options_type_of(self.name)
        defaults = default_options(table) if table else {}
        if self.has_table:
            return defaults | dict(self.options)
        return {name: type(default)() for name, default in defaults.items()}


@dataclass(frozen=True)
class Signature:
    """Names for a subgraph's inputs and outputs, as (name, tensor index) pairs."""

    key: str
    inputs: tuple[tuple[str, int], ...]
    outputs: tuple[tuple[str, int], ...]
    subgraph: int = 0
    stored: Stored = field(default=Stored(), repr=False, compare=False)


@dataclass(frozen=True, eq=False)
class Graph:
    """Operators in execution order. They, `inputs` and `outputs` refer to tensors by index.

    The main subgraph also holds what belongs to the whole file, from `description` to `stored_file`.
    """

    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    description: str = "qarith"
    metadata: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    signatures: tuple[Signature, ...] = ()
    # Fields of the file that are newer than qarith. Saving would lose them, and so is refused.
    omitted: tuple[str, ...] = ()
    further_subgraphs: tuple[Graph, ...] = ()
    stored_file: Stored = field(default=Stored(), repr=False)
    stored: Stored = field(default=Stored(), repr=False)

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        """As options such as `init_subgraph_index` count them: this one is the first."""
        return (self, *self.further_subgraphs)

    def __post_init__(self) -> None:
        check_counts(len(self.tensors), len(self.operators))
        check_total_size(sum(prod(tensor.shape) for tensor in self.tensors))
        known = set(range(len(self.tensors)))
        for position, operator in enumerate(self.operators):
            used = {*operator.outputs, *operator.intermediates}.union(set(operator.inputs) - {ABSENT})
            if not known.issuperset(used):
                raise DomainError(f"operator {position} ({operator.name:.40}) refers to a tensor that does not exist")
        if not known.issuperset((*self.inputs, *self.outputs)):
            raise DomainError("an input or output of the model is a tensor that does not exist")

    def label(self, index: int) -> str:
        """How a message names a tensor."""
        return f"tensor {index} ({self.tensors[index].name!r:.60})"


def in_file(tensor: tensors.Tensor, like: Tensor | None = None) -> Tensor:
    """A graph's tensor, with what only a file says taken from `like`."""
    common = {part.name: getattr(tensor, part.name) for part in fields(tensors.Tensor)}
    if like is None:
        return tensor if isinstance(tensor, Tensor) else Tensor(**common)
    return replace(like, **common, declared_type=like.declared_type if like.dtype == tensor.dtype else None)
