"""LSTM weights as PyTorch and Keras hold them, in one form. Both stack the gates as input, forget, cell, output."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, instance, reals
from qarith.errors import DomainError, UnsupportedError

_TORCH_PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_TORCH_KEY = re.compile(
    rf"(?P<prefix>.*?)\.?(?:parametrizations\.)?"
    rf"(?P<name>(?P<part>{'|'.join(_TORCH_PARTS)})(?:_l(?P<layer>\d+))?(?P<back>_reverse)?)(?P<suffix>[_.].+)?"
)
_KERAS_PARTS = ("kernel", "recurrent_kernel", "bias")
# Arrays by the name of their part.
Parts = dict[str, Array]


class StackedWeights(NamedTuple):
    """[4 * cells, inputs], [4 * cells, outputs], [4 * cells], and [outputs, cells] or None."""

    input: Array
    recurrent: Array
    bias: Array
    projection: Array | None


def weight_array(value: Any, name: str) -> Array:
    """A PyTorch tensor may need a gradient, live on a GPU or be bfloat16, and NumPy takes none of those."""
    return reals(value.detach().cpu().double() if hasattr(value, "detach") else value, name)


def _listed(weights: Sequence[Any]) -> list[Array]:
    """The arrays, whether they came one by one or in a list."""
    if any(map(callable, weights)):
        raise DomainError("pass the layer's weights, from state_dict() or get_weights(), not the layer")
    if len(weights) == 1 and hasattr(weights[0], "__iter__") and not hasattr(weights[0], "shape"):
        weights = list(weights[0])
    return [weight_array(value, f"array {index}") for index, value in enumerate(weights) if value is not None]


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


def _keys_of_one_lstm(state: Mapping[Any, Any], prefix: str | None) -> list[re.Match[str]]:
    keys = [match for key in state if (match := _TORCH_KEY.fullmatch(str(key))) and state[key] is not None]
    prefixes = list(dict.fromkeys(key["prefix"] for key in keys))
    wanted = prefixes if prefix is None else [instance(prefix, "prefix", str).removesuffix(".")]
    if not keys:
        raise DomainError("no key is an LSTM's, such as weight_ih_l0: pass the state_dict of a torch.nn.LSTM")
    if len(wanted) > 1 or wanted[0] not in prefixes:
        raise DomainError(f"prefix must name one of the LSTMs that are there: {', '.join(map(repr, prefixes)):.200}")
    return [key for key in keys if key["prefix"] == wanted[0]]


def _parameter(state: Mapping[Any, Any], keys: list[re.Match[str]]) -> Array:
    """The value that PyTorch computes with, from all the keys of one parameter. Pruning keeps two."""
    by_suffix = {key["suffix"]: key.string for key in keys}
    if None in by_suffix:
        return weight_array(state[by_suffix[None]], by_suffix[None])
    if by_suffix.keys() != {"_orig", "_mask"}:
        raise DomainError(
            f"{keys[0]['name']} is held as {', '.join(by_suffix.values()):.200}, which does not give its value: "
            "remove its pruning, norm or parametrization in PyTorch before you take the state_dict"
        )
    original, mask = (weight_array(state[by_suffix[end]], by_suffix[end]) for end in ("_orig", "_mask"))
    if mask.shape != original.shape:
        raise DomainError(f"{by_suffix['_mask']:.200} must have the shape {original.shape}, not {mask.shape}")
    return original * mask


def _torch_by_name(state: Mapping[Any, Any], prefix: str | None) -> list[list[Parts]]:
    parameters = defaultdict(list)
    for key in _keys_of_one_lstm(state, prefix):
        parameters[int(key["layer"] or 0), bool(key["back"]), key["part"]].append(key)
    layers: dict[int, dict[bool, Parts]] = {}
    for (number, is_backward, part), keys in sorted(parameters.items()):
        layers.setdefault(number, {}).setdefault(is_backward, {})[part] = _parameter(state, keys)
    if len(layers) > 1:
        is_whole = list(layers) == list(range(len(layers))) and False in layers[0]
        if not is_whole or any(directions.keys() != layers[0].keys() for directions in layers.values()):
            raise DomainError("the weights lack a layer, or a direction of one: pass the whole state_dict")
    return [list(directions.values()) for directions in layers.values()]


def _by_position(arrays: list[Array], forms: Mapping[tuple[int, ...], Sequence[str]], advice: str) -> Parts:
    """`forms` names the arrays for each list of ranks. `advice` is for those of several layers."""
    ranks = tuple(array.ndim for array in arrays)
    if ranks in forms:
        return dict(zip(forms[ranks], arrays, strict=False))
    if any(ranks[: len(form) + 2] == (*form, 2, 2) for form in forms):
        raise UnsupportedError(f"these weights look stacked or bidirectional, and arrays do not say which: {advice}")
    shapes = ", ".join(str(list(array.shape)) for array in arrays) or "none"
    wanted = ", ".join(next(iter(forms.values())))
    raise DomainError(f"expected the arrays of the LSTM alone ({wanted}), but the shapes are {shapes:.200}")


def _joined(parts: Parts, named: Mapping[str, Any], known: Sequence[str]) -> Parts:
    for name, value in named.items():
        if name not in known or name in parts:
            raise DomainError(f"{name!r:.40} is given twice, or is none of {', '.join(known)}")
        if value is not None:
            parts[name] = weight_array(value, name)
    if missing := [name for name in known[:2] if name not in parts]:
        raise DomainError(f"the weights lack {' and '.join(missing)}")
    return parts


def _torch_direction(parts: Parts) -> StackedWeights:
    names = [f"{name} {list(parts[name].shape)}" for name in _TORCH_PARTS[:2]]
    biases = [parts[name] for name in ("bias_ih", "bias_hh") if name in parts]
    return _stacked(names, (parts["weight_ih"], parts["weight_hh"]), biases, parts.get("weight_hr"))


def torch_weights(weights: Sequence[Any], named: Mapping[str, Any], prefix: str | None) -> list[list[StackedWeights]]:
    """For each layer, its one or two directions."""
    if not weights:
        layers, named = _torch_by_name(named, prefix), {}
    elif len(weights) == 1 and isinstance(weights[0], Mapping):
        layers = _torch_by_name(weights[0], prefix)
    else:
        forms = dict.fromkeys([(2, 2), (2, 2, 1), (2, 2, 1, 1), (2, 2, 1, 1, 2)], _TORCH_PARTS)
        all_forms = {**forms, (2, 2, 2): ("weight_ih", "weight_hh", "weight_hr")}
        layers = [[_by_position(_listed(weights), all_forms, "pass the state_dict")]]
    return [[_torch_direction(_joined(parts, named, _TORCH_PARTS)) for parts in layer] for layer in layers]


def keras_weights(weights: Sequence[Any], named: Mapping[str, Any]) -> StackedWeights:
    forms: dict[tuple[int, ...], Sequence[str]] = dict.fromkeys([(2, 2), (2, 2, 1)], _KERAS_PARTS)
    advice = "pass those of each layer and direction on their own, and give Model.from_lstm a list of the results"
    parts = _by_position(_listed(weights), forms, advice) if weights else {}
    parts = _joined(parts, named, _KERAS_PARTS)
    names = [f"{name} {list(parts[name].shape)}" for name in _KERAS_PARTS[:2]]
    biases = [parts["bias"]] if "bias" in parts else []
    return _stacked(names, (parts["kernel"].T, parts["recurrent_kernel"].T), biases, None)
