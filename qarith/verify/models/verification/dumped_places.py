"""Reads a model's tensors and stages from the files that a user gives."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.verify.given_dumps import OUTPUT_NAMES, Assignment, GivenDumps, Layout
from qarith.verify.models.verification.places import Place, Places


class Dumped(NamedTuple):
    arrays: dict[Place, Array]
    # The names in the files that stand for nothing that is compared.
    unused: list[str]


def read_dumps(
    given: GivenDumps, places: Places, layouts: Mapping[Place, Layout], joins_outputs: bool = False
) -> Dumped:
    """`layouts` are those of an export. With `joins_outputs`, a lone dump without a name holds them all, end to end."""
    outputs = list(dict.fromkeys(places.graph.outputs))

    def find(name: str) -> Place | None:
        place = places.find(name)
        return outputs[0] if place is None and name in OUTPUT_NAMES and len(outputs) == 1 else place

    found, types = Assignment(given, find), [places.type_of(index) for index in outputs]
    is_lone = len(found.unnamed) == 1 and not found.sources
    found.give_unnamed(outputs)
    if joins_outputs and is_lone and len(outputs) > 1 and len({dtype for _, dtype in types}) == 1:
        sizes = [prod(shape) for shape, _ in types]
        parts = np.split(found.read(outputs[0], types[0].dtype, (sum(sizes),)), np.cumsum(sizes))
        return Dumped({index: part for index, part in zip(outputs, parts, strict=False) if part.size}, found.unused)
    arrays = {}
    for place in found.sources:
        shape, dtype = places.type_of(place)
        arrays[place] = found.read(place, dtype, shape, layouts.get(place))
    return Dumped(arrays, found.unused)
