"""Tensors and constants as data, and as the cells of tables."""

from typing import Any

import numpy as np

from qarith._support.wording import abridged
from qarith.graph.structure import Graph
from qarith.plans.protocol import Constants

_CHANNELS_SHOWN = 2
TENSOR_COLUMNS = ("#", "role", "type", "shape", "scale", "zero point", "name")


def _listed(value: Any) -> Any:
    """The first few of a value for each channel."""
    if not isinstance(value, list):
        return value
    shown = abridged(value, _CHANNELS_SHOWN)
    return f"{shown} ({len(value):,})" if len(value) > _CHANNELS_SHOWN else shown


def tensor_data(graph: Graph, index: int) -> dict[str, Any]:
    tensor, qparams = graph.tensors[index], graph.tensors[index].qparams
    roles = {
        "input": index in graph.inputs,
        "output": index in graph.outputs,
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


def tensor_row(tensor: dict[str, Any]) -> list[object]:
    # The shortest decimal that gives the same float32.
    scales = None if tensor["scale"] is None else [str(scale) for scale in np.ravel(np.float32(tensor["scale"]))]
    zero_points = None if scales is None else list(dict.fromkeys(np.ravel(tensor["zero_point"]).tolist()))
    name = tensor["name"] if len(tensor["name"]) <= 48 else f"{tensor['name'][:16]}...{tensor['name'][-29:]}"
    return [*(tensor[key] for key in ("index", "role", "dtype", "shape")), _listed(scales), _listed(zero_points), name]


def stage_cells(stage: Constants) -> list[object]:
    rule = stage.get("rule") or stage.get("method")
    if "vector_rule" in stage:
        rule = f"{rule}; {stage['vector_rule']} in vectors of {stage['lanes']}"
    # A float clamp may be open at one end.
    clamp = f"{stage.get('low', '')}..{stage.get('high', '')}" if {"low", "high"} & stage.keys() else None
    if str(rule).startswith("float") and "scale" in stage:
        return [rule, _listed([f"{scale:.9g}" for scale in np.ravel(stage["scale"])]), None, clamp]
    if "places" in stage:
        return [rule, f"{stage['multiplier']} / 2**{stage['places']}", None, clamp]
    return [rule, _listed(stage.get("multiplier")), _listed(stage.get("shift")), clamp]
