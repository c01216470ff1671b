"""Seeded damage to a model: to its bytes, or to one of its fields."""

from dataclasses import replace

import numpy as np

from qarith import QParams
from qarith.tflite import schema
from qarith.tflite.forms import forms

INTEGERS = (0, 1, -1, 2, -2, 3, 4, 7, 127, 255, 1000, 2**15 - 1, 2**15, 2**16, 2**30, 2**31 - 1, -(2**31))
SCALES = (1e-45, 1e-38, 1e-20, 2.0**-31, 1e-5, 0.5, 1.0, 300.0, 2.0**31, 1e20, 3e38)
REALS = (*SCALES, 0.0, -1.0, np.nan, np.inf)


def damaged_bytes(s, data):
    if s.chance(0.1):
        return data[: s.between(0, len(data) - 1)]
    edited = bytearray(data)
    for _ in range(s.pick(1, 1, 2, 5)):
        word = s.pick(np.int32(s.pick(*INTEGERS)), np.float32(s.pick(*REALS)), np.uint8(s.between(0, 255)))
        # The tables come first, and most of the rest is weights.
        at = s.between(0, s.pick(len(data), min(len(data), 700)) // word.nbytes - 1) * word.nbytes
        edited[at : at + word.nbytes] = word.tobytes()
    return bytes(edited)


def _edited(s, items, value):
    """One item replaced, dropped or added."""
    at = s.between(0, len(items))
    return (*items[:at], *s.pick([value], [value], []), *items[at + s.pick(1, 1, 0) :])


def _reshaped(s, tensor):
    shape = s.pick(_edited(s, tensor.shape, s.pick(0, 1, 2, s.pick(*INTEGERS))), tensor.shape[::-1], ())
    is_small = min(shape, default=0) >= 0 and np.prod(shape, dtype=float) < 1e5
    return {"shape": shape, "data": np.resize(tensor.data, shape) if tensor.data is not None and is_small else None}


def _retyped(s, tensor):
    dtype = s.pick(*schema.PLAIN_TYPES)
    qparams = QParams(0.1, 0, dtype) if "int" in dtype and s.chance(0.8) else None
    return {"dtype": dtype, "qparams": qparams, "data": None if tensor.data is None else np.ones(tensor.shape, dtype)}


def _requantized(s, tensor):
    axis = s.between(0, len(tensor.shape) - 1) if tensor.shape and s.chance(0.2) else None
    scale = np.full(() if axis is None else min(tensor.shape[axis], 999), s.pick(*SCALES))
    return {"qparams": None if s.chance(0.1) else QParams(scale, s.pick(0, 0, *INTEGERS), tensor.dtype, axis)}


def _refilled(s, tensor):
    if np.prod(tensor.shape) > 1e5 or s.chance(0.2):
        return {"data": None}
    data = np.ones(tensor.shape, tensor.dtype) if tensor.data is None else tensor.data.copy()
    with np.errstate(over="ignore"):
        value = np.array(s.pick(*(REALS if tensor.dtype.kind == "f" else (*INTEGERS, -(2**63))))).astype(tensor.dtype)
    return {"data": np.where(s.rng.random(tensor.shape) < s.pick(0.3, 1), value, data)}


def _flagged(s, tensor):
    return s.pick({"variable": not tensor.variable}, {"declared_axis": s.pick(*INTEGERS)})


def _operator_changes(s, operator, tensor_index):
    if operator.options and s.chance(0.6):
        key = s.pick(*operator.settings)
        old = operator.options.get(key, 0)
        new = [s.pick(*INTEGERS)] if key in ("new_shape", "squeeze_dims") else s.pick(*INTEGERS)
        return {"options": {**operator.options, key: s.pick(*REALS) if isinstance(old, float) else new}}
    if s.chance(0.25):
        return {"name": s.pick(operator.name, *forms()), "options": {}}
    field = s.pick("inputs", "inputs", "outputs", "intermediates")
    return {field: _edited(s, getattr(operator, field), tensor_index)}


def damaged_field(s, model):
    if model.further_subgraphs and s.chance(0.3):
        first, *others = model.further_subgraphs
        return replace(model, further_subgraphs=(damaged_field(s, first), *others))
    if not model.tensors or not model.operators:
        return model
    index = s.between(-1, len(model.tensors) - 1)
    if s.chance(0.05):
        field = s.pick("inputs", "outputs")
        return replace(model, **{field: _edited(s, getattr(model, field), index)})
    tensors, operators = list(model.tensors), list(model.operators)
    if s.chance(0.6):
        change = s.pick(_reshaped, _reshaped, _retyped, _requantized, _requantized, _refilled, _flagged)
        tensors[index] = replace(tensors[index], **change(s, tensors[index]))
    else:
        position = s.between(0, len(operators) - 1)
        operators[position] = replace(operators[position], **_operator_changes(s, operators[position], index))
    return replace(model, tensors=tuple(tensors), operators=tuple(operators))
