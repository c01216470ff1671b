"""LSTM weights as PyTorch and Keras hold them, in one form. Both stack the gates as input, forget, cell, output."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, instance, reals
from qarith.errors import DomainError, UnsupportedError

_TORCH_PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_TORCH_KEY = re.compile(rf"(?P<prefix>.*?)\.?(?P<part>{'|'.join(_TORCH_PARTS)})(?P<layer>_l\d+)?(?P<back>_reverse)?")
_KERAS_PARTS = ("kernel", "recurrent_kernel", "bias")
_ONE_LAYER = "an LSTM here is one layer in one direction"
_BACKWARD = "reverse time for the backward one"


class StackedWeights(NamedTuple):
    """[4 * cells, inputs], [4 * cells, outputs], [4 * cells], and [outputs, cells] or None."""

    input: Array
    recurrent: Array
    bias: Array
    projection: Array | None


def _array(value: Any, name: str) -> Array:
    # A PyTorch tensor may need a gradient, live on a GPU or be bfloat16, and NumPy takes none of those.
    return reals(value.detach().cpu().double() if hasattr(value, "detach") else value, name)


def _listed(weights: Sequence[Any]) -> list[Array]:
    """The arrays, whether they came one by one or in a list."""
    if any(map(callable, weights)):
        raise DomainError("pass the layer's weights, from state_dict() or get_weights(), not the layer")
    if len(weights) == 1 and hasattr(weights[0], "__iter__") and not hasattr(weights[0], "shape"):
        weights = list(weights[0])
    return [_array(value, f"array {index}") for index, value in enumerate(weights) if value is not None]


def _stacked(names: Sequence[str], matrices: Sequence[Array], biases: Sequence[Array], last: Any) -> StackedWeights:
    first, recurrent = matrices
    cells = len(first) // 4 if first.ndim == 2 else 0
    outputs = cells if last is None else len(np.atleast_1d(last))
    if not cells or len(first) % 4 or recurrent.shape != (4 * cells, outputs):
        raise DomainError(
            f"{names[0]} and {names[1]} do not hold the four gates of one LSTM: are they transposed or swapped, "
            "a GRU's, or without their projection?"
        )
    for bias in biases:
        if bias.shape != (4 * cells,):
            raise DomainError(f"a bias must have shape ({4 * cells},) for {cells} cells, not {bias.shape}")
    return StackedWeights(first, recurrent, sum(biases, np.zeros(4 * cells)), last)


def _torch_by_name(state: Mapping[Any, Any], prefix: str | None) -> dict[str, Array]:
    keys = [match for key in state if (match := _TORCH_KEY.fullmatch(str(key))) and state[key] is not None]
    prefixes = list(dict.fromkeys(key["prefix"] for key in keys))
    wanted = prefixes if prefix is None else [instance(prefix, "prefix", str).removesuffix(".")]
    if not keys:
        raise DomainError("no key is an LSTM's, such as weight_ih_l0: pass the state_dict of a torch.nn.LSTM")
    if len(wanted) > 1 or wanted[0] not in prefixes:
        raise DomainError(f"prefix must name one of the LSTMs that are there: {', '.join(map(repr, prefixes)):.200}")
    keys = [key for key in keys if key["prefix"] == wanted[0]]
    if len({key["back"] for key in keys}) > 1:
        advice = f"pass the keys that end in _reverse apart from the others, and {_BACKWARD}"
        raise UnsupportedError(f"these weights are bidirectional, but {_ONE_LAYER}: {advice}")
    if len({key["layer"] for key in keys}) > 1:
        advice = "pass the keys that end in _l0, then those in _l1, and run the layers in a row"
        raise UnsupportedError(f"these weights are stacked (num_layers > 1), but {_ONE_LAYER}: {advice}")
    return {key["part"]: _array(state[key.string], key.string) for key in keys}


def _by_position(arrays: list[Array], forms: Mapping[tuple[int, ...], Sequence[str]]) -> dict[str, Array]:
    """`forms` names the arrays for each list of ranks."""
    ranks = tuple(array.ndim for array in arrays)
    if ranks in forms:
        return dict(zip(forms[ranks], arrays, strict=False))
    if any(ranks[: len(form) + 2] == (*form, 2, 2) for form in forms):
        advice = f"pass each layer's arrays on their own, and of two directions {_BACKWARD}"
        raise UnsupportedError(f"these weights look stacked or bidirectional, but {_ONE_LAYER}: {advice}")
    shapes = ", ".join(str(list(array.shape)) for array in arrays) or "none"
    wanted = ", ".join(next(iter(forms.values())))
    raise DomainError(f"expected the arrays of the LSTM alone ({wanted}), but the shapes are {shapes:.200}")


def _joined(parts: dict[str, Array], named: Mapping[str, Any], known: Sequence[str]) -> dict[str, Array]:
    for name, value in named.items():
        if name not in known or name in parts:
            raise DomainError(f"{name!r:.40} is given twice, or is none of {', '.join(known)}")
        if value is not None:
            parts[name] = _array(value, name)
    if missing := [name for name in known[:2] if name not in parts]:
        raise DomainError(f"the weights lack {' and '.join(missing)}")
    return parts


def torch_weights(weights: Sequence[Any], named: Mapping[str, Any], prefix: str | None) -> StackedWeights:
    if not weights:
        parts, named = _torch_by_name(named, prefix), {}
    elif len(weights) == 1 and isinstance(weights[0], Mapping):
        parts = _torch_by_name(weights[0], prefix)
    else:
        forms = dict.fromkeys([(2, 2), (2, 2, 1), (2, 2, 1, 1), (2, 2, 1, 1, 2)], _TORCH_PARTS)
        parts = _by_position(_listed(weights), {**forms, (2, 2, 2): ("weight_ih", "weight_hh", "weight_hr")})
    parts = _joined(parts, named, _TORCH_PARTS)
    names = [f"{name} {list(parts[name].shape)}" for name in _TORCH_PARTS[:2]]
    biases = [parts[name] for name in ("bias_ih", "bias_hh") if name in parts]
    return _stacked(names, (parts["weight_ih"], parts["weight_hh"]), biases, parts.get("weight_hr"))


def keras_weights(weights: Sequence[Any], named: Mapping[str, Any]) -> StackedWeights:
    parts = _by_position(_listed(weights), dict.fromkeys([(2, 2), (2, 2, 1)], _KERAS_PARTS)) if weights else {}
    parts = _joined(parts, named, _KERAS_PARTS)
    names = [f"{name} {list(parts[name].shape)}" for name in _KERAS_PARTS[:2]]
    biases = [parts["bias"]] if "bias" in parts else []
    return _stacked(names, (parts["kernel"].T, parts["recurrent_kernel"].T), biases, None)
