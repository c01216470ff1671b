"""TFLM's LSTM and layer norm as a user would port them, on qarith's primitives, with mistakes to switch on."""

import numpy as np

from qarith import reference
from tests.verify.planted import divide, requantize, rescale, shift_right, wrap


def _activate(function, x, exponent, bugs):
    if "activation:float" in bugs or f"{function} in floats" in bugs:
        real = np.tanh(x * 2.0**exponent) if function == "tanh" else 1 / (1 + np.exp(-x * 2.0**exponent))
        return np.minimum(np.rint(32768 * real), 32767).astype(np.int64)
    if "activation:polynomial" in bugs:
        return getattr(reference, function)(x, 15 + exponent, 16).astype(np.int64)
    return getattr(reference, f"table_{function}")(x, 2.0**exponent).astype(np.int64)


def _int16(x):
    return np.clip(x, -32768, 32767)


def lstm(x, layer, bugs=(), memory=None):
    """`memory` is a dict that keeps the state from one call to the next."""
    q, x = layer.quantization, np.asarray(x, np.int64)
    scaling = [bug for bug in bugs if bug.startswith(("rule:", "rounding:"))]
    cell_exponent, gates = round(np.log2(q.cell.scale)), list(layer.gates.values())
    gates = [gates[i] for i in ((0, 2, 1, 3) if "gate_order" in bugs else range(4))]
    first = np.full((len(x), layer.cells), q.output.zero_point * ("state_raw_zero" not in bugs))
    h, c = (memory or {}).get(first.shape, (first, 0 * first))
    limit = int(layer.cell_clip / q.cell.scale) if layer.cell_clip and "cell_clip_dropped" not in bugs else 2**15

    def term(values, qparams, weights, bias):
        acc = (values - qparams.zero_point) @ weights.data.T.astype(np.int64) + bias
        return _int16(rescale(acc, float(qparams.scale) * float(weights.qparams.scale) * 4096, scaling))

    outputs = []
    for now in x.transpose(1, 0, 2):
        h, c = (first, 0 * first) if "state_cleared" in bugs else (h, c)
        sums = [term(now, q.input, g.input_weights, g.bias) + term(h, q.output, g.recurrent_weights, 0) for g in gates]
        functions = "logistic", "logistic", "tanh", "logistic"
        i, f, g, o = (_activate(name, _int16(total), -12, bugs) for name, total in zip(functions, sums, strict=True))
        kept, added = rescale(f * c, 2.0**-15, scaling), rescale(i * g, 2.0 ** (-30 - cell_exponent), scaling)
        c = np.clip(_int16(_int16(kept) + _int16(added)), -limit, limit)
        product = o * _activate("tanh", c, cell_exponent, bugs)
        outputs.append(h := requantize(product, 2.0**-30 / float(q.output.scale), q.output.zero_point, bugs))
    if memory is not None:
        memory[first.shape] = h, c
    return np.stack(outputs, 1)


def layer_norm(x, weight, bias, bugs=()):
    x, scale = x.astype(np.int64), weight.qparams.scale
    n = x.shape[-1] - ("element_count" in bugs)
    total, squares = 1024 * x.sum(-1, keepdims=True), (x * x).sum(-1, keepdims=True)
    squares = wrap(squares) if "squares_32_bits" in bugs else squares
    mean = total // n if "mean_floored" in bugs else divide(total, n)
    per_value = (2**20 + n // 2 * ("variance_reciprocal" in bugs)) // n
    variance = divide((squares * 2**20 // n if "variance_exact" in bugs else squares * per_value) - mean**2, 2**20)
    variance = np.where(variance < 1, 1 if "variance_guard" in bugs else max(1, int(10000 * scale)), variance)
    normalized = reference.multiply_by_quantized_multiplier(
        1024 * x - mean, *reference.inverse_sqrt_multiplier(variance)
    )
    product = normalized.astype(np.int64) * weight.data + bias * ("bias_dropped" not in bugs)
    acc = shift_right(product if "product_64_bits" in bugs else wrap(product), 10)
    return _int16(rescale(acc, float(scale) * (1 if "output_shift_dropped" in bugs else 4096)))
