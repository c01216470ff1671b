"""One-operator .tflite models, for a kernel that sits behind a compiler or a delegate."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.plans.window import pair
from qarith.tensor import QTensor
from qarith.tflite import Model, schema
from qarith.tflite.builder import GraphBuilder, scaled_bias
from qarith.tflite.contents import ABSENT, Graph
from qarith.tflite.lstm_writing import add_lstm
from qarith.verify.trial import Trial

_PAIRS = {
    "stride": ("stride_h", "stride_w"),
    "dilation": ("dilation_h_factor", "dilation_w_factor"),
    "size": ("filter_height", "filter_width"),
}


def _options(given: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {
        name: given[name] for name in ("beta", "keep_num_dims", "pot_scale_int16") if name in given
    }
    for name, keys in _PAIRS.items():
        if name in given:
            options |= zip(keys, pair(given["size"] if given[name] is None else given[name], name), strict=True)
    if "padding" in given:
        options["padding"] = schema.PADDINGS.index(given["padding"])
    if "activation" in given:
        options["fused_activation_function"] = schema.ACTIVATIONS.index(given["activation"])
    return options


def case_model(trial: Trial) -> tuple[Model, list[Array]]:
    """The model, and the values of its inputs."""
    name, builder = trial.op.__name__.upper(), GraphBuilder()
    if name != "LSTM" and name not in schema.OPERATOR_NAMES.values():
        raise UnsupportedError(f"a .tflite file has no operator for {trial.op.__name__}: choose another format")
    bound = inspect.signature(trial.op).bind(**trial.arguments)
    bound.apply_defaults()
    given = bound.arguments
    signals = {key: given[key] for key in ("x", "a", "b") if key in given}
    inputs = [builder.signal(key, x.shape, x.qparams if isinstance(x, QTensor) else None) for key, x in signals.items()]
    if name == "LSTM":
        output = add_lstm(builder, given["layer"], inputs[0], bool(given["time_major"]))
    else:
        operands, options = list(inputs), _options(given)
        if weights := given.get("weights"):
            bias = scaled_bias(given["bias"], given["x"].qparams.scale * weights.qparams.scale)
            operands += builder.constant("weights", weights), builder.constant("bias", bias)
        if name == "DEPTHWISE_CONV_2D":
            options["depth_multiplier"] = trial.shape[3] // given["x"].shape[3]
        output = builder.operator(
            name, operands, builder.signal("y", trial.shape, given.get("output_qparams")), **options
        )
    return Model.of(builder.graph(inputs, [output])), [np.asarray(x) for x in signals.values()]


def extracted(model: Graph, position: int) -> Model:
    """One operator of a model, with the tensors that it uses. What the operators before it compute becomes input."""
    operator = model.operators[position]
    used = dict.fromkeys(i for i in (*operator.inputs, *operator.outputs, *operator.intermediates) if i != ABSENT)
    moved = {old: new for new, old in enumerate(used)} | {ABSENT: ABSENT}
    lists: Any = {
        key: tuple(moved[i] for i in getattr(operator, key)) for key in ("inputs", "outputs", "intermediates")
    }
    tensors = tuple(model.tensors[index] for index in used)
    fed = [
        i for i in dict.fromkeys(lists["inputs"]) if i != ABSENT and tensors[i].data is None and not tensors[i].variable
    ]
    return Model(tensors, (replace(operator, **lists),), tuple(fed), lists["outputs"][:1])
