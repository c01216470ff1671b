"""Random functions of one value and of two. Each takes a sketch and one of its tensors, and returns the output."""

from dataclasses import replace
from functools import partial

import numpy as np

from qarith import QParams, QTensor, UnsupportedError
from qarith.ops.elementwise_hazards import codes_that_hang_on_the_last_bit
from qarith.ops.spec import SPECS
from tests.live.arithmetic import fused, other_qparams

CODES = ("int8", "uint8", "int16")
CAST_TYPES = (*CODES, "float32", "float16", "uint16", "int32", "uint32", "int64", "bool")
# Ratios of scales that put many results on a tie, or within a float32 rounding of one.
NEAR_TIES = (0.5, 0.75, 1.5, 1 / 6, 0.1, 0.3, 5 / 6)


def _codes(s, source):
    """The parameters of a tensor of codes. Any other loses its own: converters give the integers of shapes none."""
    x = s.tensors[source]
    if x.dtype.name not in CODES:
        s.tensors[source] = replace(x, qparams=None)
    return s.tensors[source].qparams


def _output(s, x, about):
    if s.chance(0.3):
        return QParams(about / s.pick(*NEAR_TIES), s.zero_point(x.dtype), x.dtype)
    return s.output_qparams(x.dtype, about)


def _restrict(s, index, allowed):
    """Gives an input or a constant only values that are `allowed`, by replacing the others with `1` step."""
    tensor = s.tensors[index]
    values = s.values(tensor) if tensor.data is None else tensor.data
    spare = np.arange(-3, 258) + (tensor.qparams.zero_point if tensor.qparams else 0)
    spare = np.append(spare, -spare).astype(tensor.dtype)
    values = np.where(allowed(values), values, spare[allowed(spare)][0])
    if tensor.data is None:
        s.given[index] = values
    else:
        s.tensors[index] = replace(tensor, data=values)


def of_one_value(name, s, source, **options):
    qparams, x = _codes(s, source), s.tensors[source]
    if name == "LEAKY_RELU":
        options["alpha"] = s.pick(0.2, 0.1, 0.01, 0.5, 0.0, -0.5, -0.3, s.scale(1, 3))
    output = qparams and (qparams if s.chance(0.2) else _output(s, x, qparams.scale * s.pick(1, 1, 0.25)))
    return s.operator(name, [source], s.tensor(x.shape, x.dtype, output), **options)


def root(name, s, source):
    qparams, x = _codes(s, source), s.tensors[source]
    if not s.odd("negative root"):
        _restrict(s, source, lambda values: values >= qparams.zero_point if qparams else values > 0)
    if qparams is None:
        _restrict(s, source, lambda values: values > 0)
        return s.operator(name, [source], s.tensor(x.shape, x.dtype, None))
    span = np.iinfo(x.dtype).max
    typical = (qparams.scale * span / 8) ** (0.5 if name == "SQRT" else -0.5)
    return s.operator(name, [source], s.tensor(x.shape, x.dtype, _output(s, x, typical * 3 / span)))


def through_c_library(name, s, source):
    """qarith rounds the library's functions correctly, so codes that hang on their last bit are left out."""
    options = {"approximate": s.chance(0.5)} if name == "GELU" else {}
    output, x = of_one_value(name, s, source, **options), s.tensors[source]
    if x.qparams is None:
        _restrict(s, source, lambda values: values > 0 if name == "LOG" else np.isfinite(values))
        return output
    doubtful = set()
    for runtime in ("tflm", "litert_ref", "litert_xnnpack", "litert_ref_arm64", "litert_xnnpack_arm64"):
        try:
            call = SPECS[name.lower()].call(
                QTensor([0], x.qparams), s.tensors[output].qparams, runtime=runtime, **options
            )
        except UnsupportedError:
            continue
        doubtful.update(codes_that_hang_on_the_last_bit(call.plan).tolist())
    if (len(doubtful) > 100 and x.dtype.itemsize == 1) or len(doubtful) > 30000:
        s.operators[-1] = replace(s.operators[-1], name="ABS", options={}, options_type=None)
    else:
        _restrict(s, source, lambda values: ~np.isin(values, list(doubtful)))
    return output


def _other(s, source, dtype, qparams, enlarges=True):
    shape = s.tensors[source].shape
    sizes = [s.pick(size, size, 1) if size > 1 else s.pick(1, 2, s.between(1, 19)) if enlarges else 1 for size in shape]
    other = s.operand(s.pick(shape, sizes, sizes, sizes[s.between(0, len(sizes)) :]), dtype, qparams)
    _codes(s, other)
    return other


def _result(s, name, inputs, qparams, **options):
    shape = np.broadcast_shapes(*(s.tensors[index].shape for index in inputs))
    return s.operator(name, inputs, s.tensor(shape, s.tensors[inputs[0]].dtype, qparams), **options)


def _modest(s, index):
    """Mostly small, as in shapes. int64 stays where qarith computes it."""
    tensor = s.tensors[index]
    if tensor.dtype.name in ("int32", "int64"):
        limit = s.pick(20, 2**16, 2**31) if tensor.dtype == "int32" else s.pick(20, 2**26)
        values = s.rng.integers(1 - limit, limit, tensor.shape).astype(tensor.dtype)
        values[values == 0] = 1
        if tensor.data is None:
            s.given[index] = values
        else:
            s.tensors[index] = replace(tensor, data=values)


def of_two_values(name, s, source):
    a, x = _codes(s, source), s.tensors[source]
    other = _other(s, source, x.dtype, a and _output(s, x, a.scale))
    inputs = s.pick([source, other], [other, source]) if name != "DIV" else [source, other]
    options = fused(s) if name in ("ADD", "SUB", "MUL", "DIV") else {}
    b = s.tensors[other].qparams
    if "DIV" in name or name == "FLOOR_MOD":
        inputs = [source, other]
        _restrict(s, other, lambda values: values != (b.zero_point if b else 0))
    if a is None:
        for index in inputs:
            _modest(s, index)
        return _result(s, name, inputs, None, **options)
    larger, span = max(a, b, key=lambda qparams: qparams.scale), np.iinfo(x.dtype).max
    if name == "SUB":
        options["pot_scale_int16"] = s.chance(0.3)
        return _result(s, name, inputs, larger if s.chance(0.3) else _output(s, x, larger.scale * 1.5), **options)
    about = a.scale / b.scale / s.pick(1, 8, span / 4) if name == "DIV" else larger.scale**2 * s.pick(4, span)
    return _result(s, name, inputs, _output(s, x, about), **options)


def times_itself(s, source):
    x = s.tensors[source]
    output = _output(s, x, x.qparams.scale**2 * s.pick(2, 8, np.iinfo(x.dtype).max))
    return _result(s, "MUL", [source, source], output, **fused(s))


def floored(name, s, source):
    """On plain numbers only."""
    s.tensors[source] = replace(s.tensors[source], qparams=None)
    other = _other(s, source, s.tensors[source].dtype, None)
    s.tensors[other] = replace(s.tensors[other], qparams=None)
    _restrict(s, other, lambda values: (values != 0) & (values != -1))
    for index in (source, other):
        _modest(s, index)
    return _result(s, name, [source, other], None)


def extremum(name, s, source):
    _codes(s, source)
    x = s.tensors[source]
    other = _other(s, source, x.dtype, other_qparams(s, x))
    for index in (source, other):
        _modest(s, index)
    return _result(s, name, s.pick([source, other], [other, source]), other_qparams(s, x))


def prelu(s, source):
    x = s.tensors[source]
    dtype = "int8" if x.dtype == "int16" and not s.odd("wide alpha") else x.dtype
    alpha = _other(s, source, dtype, s.qparams(dtype, 1 / 128), enlarges=s.odd("large alpha"))
    return _result(s, "PRELU", [source, alpha], x.qparams and _output(s, x, x.qparams.scale))


def signed(name, s, source):
    _codes(s, source)
    _modest(s, source)
    return of_one_value(name, s, source)


def cast(s, source):
    x, dtype = s.tensors[source], s.pick(*CAST_TYPES)
    if s.chance(0.7):
        s.tensors[source] = replace(x, qparams=None)
    if x.dtype == "int64":
        s.given[source] = s.rng.integers(-(2**40), 2**40, x.shape) >> s.pick(0, 30)
    if x.dtype.kind == "f":
        edges = [0.5, 1.5, 127.9, 128, 255.5, 40000] + [np.nan, np.inf] * (dtype != "int64" and dtype[0] != "f")
        values = s.rng.choice(edges + [3e9, 2**31, 2**32] * (x.dtype == "float32"), x.shape)
        s.given[source] = np.asarray(values * s.rng.choice([-1, 1], x.shape), x.dtype)
    return s.operator("CAST", [source], s.tensor(x.shape, dtype, None))


def _each(maker, names, types):
    return {name: (partial(maker, name), types) for name in names.split()}


_USUAL = (*CODES, "float32")
# These take any input, and so can stand anywhere in a graph.
CHAINED = {
    **_each(of_one_value, "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU HARD_SWISH", _USUAL),
    **_each(signed, "ABS NEG", (*_USUAL, "int32", "int64")),
    **_each(of_two_values, "SUB SQUARED_DIFFERENCE DIV", (*_USUAL, "int32", "int64")),
    **_each(extremum, "MAXIMUM MINIMUM", (*_USUAL, "int32", "int64")),
    "PRELU": (prelu, _USUAL),
    "MUL by itself": (times_itself, CODES),
}
# These choose their input's values, or take no codes.
ALONE = {
    **_each(through_c_library, "ELU GELU EXP LOG", _USUAL),
    **_each(root, "SQRT RSQRT", _USUAL),
    **_each(of_one_value, "SQUARE", ("float32",)),
    **_each(of_two_values, "ADD MUL", ("float32", "int32", "int64")),
    **_each(floored, "FLOOR_DIV FLOOR_MOD", ("float32", "int8", "int16", "int32", "int64")),
    "CAST": (cast, CAST_TYPES),
}
