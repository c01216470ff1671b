"""The stages of a call as a port holds them: their names, and their words."""

import re
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.ops.calls import Call
from qarith.recipes.recipe import identifier
from qarith.reference.stages import Trace


def stage_name(stage: str) -> str:
    return f"stage_{identifier(stage)}"


def word(value: Any) -> Array:
    """As int32 where that holds it, and a real number as float64."""
    array = np.asarray(value)
    if array.dtype.kind == "f":
        return array.astype(np.float64)
    narrow = array.astype(np.int32)
    return narrow if np.array_equal(narrow, array) else array.astype(np.int64)


def stage_words(call: Call[Any], trace: Trace) -> dict[str, Array]:
    """All but the outputs. The accumulators of an int16 operator have 64 bits."""
    words = {}
    for stage, values in trace.items():
        if re.fullmatch(r"output\d*", stage):
            continue
        if values.dtype.kind == "f":
            words[stage] = values.astype(np.float32)
        else:
            words[stage] = values if call.dtype == np.int16 and stage.endswith("acc") else word(values)
    return words
