"""The LSTM's state, gate order and activations, and layer norm's statistics."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from qarith.layers import GATE_NAMES
from qarith.plans.activation import Activation16, activation_at_power_of_two
from qarith.plans.integer_lstm import IntegerLstm
from qarith.plans.layer_norm import LayerNorm
from qarith.plans.lstm import FloatLstm
from qarith.plans.rescale import vector_body
from qarith.reference.activation import REAL_FUNCTIONS, activation16
from qarith.reference.exact import Real, away, saturate, wrap
from qarith.reference.stages import Stages
from qarith.verify.mistakes.entry import Edit, Mistake, Part, each, setting, stage, where, with_input
from qarith.verify.mistakes.rounding import scaling
from qarith.verify.replay import original
from qarith.verify.trial import Trial, changed

_LSTMS = (IntegerLstm, FloatLstm)


def _state(id: str, explanation: str, edit: Edit) -> Mistake:
    return Mistake(id, Part.STATE, explanation, edit, _LSTMS)


def _second_call(trial: Trial) -> Trial:
    output, cell = (np.take(trial.trace[name], -1, 0 if trial.plan.time_major else 1) for name in ("output", "cell"))
    return changed(trial, inputs=(trial.inputs[0], output, cell))


def _rows_chained(trial: Trial) -> Trial:
    x, output, cell = trial.inputs
    if trial.plan.time_major or len(x) == 1:
        return trial
    return changed(trial, inputs=(x.reshape(1, -1, x.shape[2]), output[:1], cell[:1]))


def _from_reset(trial: Trial) -> Trial:
    given = trial.arguments.get("state") is not None
    return changed(trial, inputs=trial.called_with(state=None).inputs) if given else trial


def _raw_zero(trial: Trial) -> Trial:
    return with_input(trial, 1, 0 * trial.inputs[1]) if trial.inputs[1].any() else trial


STATES = [
    _state("state_cleared", "The state is cleared at every step", stage("state", lambda new, first: first)),
    _state("state_cleared", "The cell is cleared at every step", stage("state", lambda new, first: (new[0], first[1]))),
    _state("state_cleared", "The output is never fed back", stage("state", lambda new, first: (first[0], new[1]))),
    _state(
        "state_cleared",
        "The state is cleared to raw zeros at every step",
        stage("state", lambda new, _: (0 * new[0], 0 * new[1])),
    ),
    _state("state_cleared", "The state from the call before is lost", _from_reset),
    _state("state_not_cleared", "The state is left over from an earlier call on the same input", _second_call),
    _state("state_not_cleared", "Each sequence of the batch starts with the state of the one before", _rows_chained),
    _state("state_raw_zero", "The output state starts at code 0, not at its zero point", _raw_zero),
    Mistake(
        "cell_clip_dropped",
        Part.CLAMP,
        "The cell is not clipped",
        where(lambda t: t.arguments["layer"].cell_clip, setting(IntegerLstm, cell_range=(-32768, 32767))),
        IntegerLstm,
    ),
]


def _reordered(sources: dict[str, str], trial: Trial) -> Trial:
    is_float = isinstance(trial.plan, FloatLstm)
    gates = trial.plan.layer.gates if is_float else trial.plan.gates
    if not sources.keys() <= gates.keys():
        return trial
    own = ["peephole"] if is_float else ["peephole", "activation"]
    moved = {to: changed(gates[of], **{name: getattr(gates[to], name) for name in own}) for to, of in sources.items()}
    fields = {"layer": changed(trial.plan.layer, **moved)} if is_float else {"gates": gates | moved}
    return changed(trial, plan=changed(trial.plan, **fields))


def _lanes(lanes: int, body: str, tail: str, trial: Trial) -> Trial:
    vector = vector_body(body, lanes, trial.arguments["layer"].cells)
    return scaling(lambda _: {"rule": tail, "vector": vector}, ("gates",))(trial) if vector else trial


def gates() -> Iterator[Mistake]:
    for order in permutations(GATE_NAMES):
        if sources := {to: of for to, of in zip(GATE_NAMES, order, strict=True) if to != of}:
            explanation = "; ".join(f"the {to} has the weights of the {of}" for to, of in sources.items())
            explanation = f"The gates are in another order: {explanation.replace('_', ' ')}"
            yield Mistake("gate_order", Part.GATES, explanation, partial(_reordered, sources), _LSTMS)
    for lanes in (4, 8, 16):
        for body, tail in (
            ("double_up", "double"),
            ("double", "double_up"),
            ("double", "single"),
            ("single", "double"),
        ):
            explanation = f"The gates use rule {body} in whole vectors of {lanes} cells, and {tail} in the rest"
            yield Mistake("vector_tail", Part.RULE, explanation, partial(_lanes, lanes, body, tail), IntegerLstm)


def _input_scale(plan: Activation16) -> float:
    return 2.0 ** (plan.integer_bits - 15) if plan.method == "polynomial" else plan.multiplier / 2**plan.places / 12288


def _method(method: str, old: Activation16) -> dict[str, Any]:
    exponent = float(np.log2(_input_scale(old)))
    if old.method == method or not exponent.is_integer() or not -15 <= exponent <= -9:
        return {}
    return vars(activation_at_power_of_two(old.function, method, int(exponent)))


def _in_floats(whole: Callable[[Real], Real], one: int, stages: Stages, plan: Activation16, x: Real) -> Real:
    if plan.function == "identity":
        return x
    return saturate(whole(one * REAL_FUNCTIONS[plan.function](x * _input_scale(plan))), 16)


def _one_in_floats(function: str, stages: Stages, plan: Activation16, x: Real) -> Real:
    formula = partial(_in_floats, away, 32768) if plan.function == function else original(activation16)
    return formula(stages, plan, x)


def activations() -> Iterator[Mistake]:
    for method, source in (("table", "TFLite's interpolated table"), ("polynomial", "gemmlowp's polynomials")):
        edit = each(Activation16, partial(_method, method))
        yield Mistake(f"activation:{method}", Part.ACTIVATION, f"The logistic and tanh come from {source}", edit)
    for how, whole in (("rounded", away), ("truncated", np.trunc)):
        for one in (32768, 32767):
            explanation = f"The logistic and tanh are computed in floating point, times {one} and {how}"
            edit = stage("activation16", partial(_in_floats, whole, one))
            yield Mistake("activation:float", Part.ACTIVATION, explanation, edit, (IntegerLstm, Activation16))
    for function in ("logistic", "tanh"):
        explanation = f"The {function} alone is computed in floating point, times 32768 and rounded"
        edit = stage("activation16", partial(_one_in_floats, function))
        yield Mistake("activation:float", Part.ACTIVATION, explanation, edit, IntegerLstm)


def _has_norm(trial: Trial) -> bool:
    return not trial.is_recurrent or trial.plan.gates["forget_gate"].layer_norm is not None


def _moments(
    count: Callable[[int], int] = lambda width: width,
    reciprocal: Callable[[Real], Real] | None = np.floor,
    divide: Callable[[Real], Real] = np.trunc,
    narrow: Callable[[Real], Real] = lambda squares: squares,
) -> Edit:
    def row_moments(stages: Stages, x: Real, plan: LayerNorm) -> tuple[Real, Real]:
        n = max(count(x.shape[-1]), 1)
        mean, squares = divide(1024 * x.sum(-1, keepdims=True) / n), narrow(np.square(x).sum(-1, keepdims=True))
        scaled = np.floor(squares * 2.0**20 / n) if reciprocal is None else squares * reciprocal(2.0**20 / n)
        variance = np.trunc((scaled - mean**2) / 2.0**20)
        return mean, np.where(variance < 1, plan.variance_guard, variance)

    return where(_has_norm, stage("row_moments", row_moments))


def _norm(id: str, explanation: str, edit: Edit) -> Mistake:
    return Mistake(id, Part.STATISTICS, explanation, edit, (LayerNorm, IntegerLstm))


LAYER_NORMS = [
    _norm(
        "variance_exact", "The squares are divided by n, not multiplied by floor(2^20 / n)", _moments(reciprocal=None)
    ),
    _norm("variance_reciprocal", "2^20 / n is rounded, not floored", _moments(reciprocal=away)),
    _norm("element_count", "The row is counted as n - 1 values", _moments(lambda n: n - 1)),
    _norm("element_count", "The row is counted as n + 1 values", _moments(lambda n: n + 1)),
    _norm("element_count", "The count is rounded up to a multiple of 8", _moments(lambda n: n + -n % 8)),
    _norm("element_count", "The count is rounded up to a power of two", _moments(lambda n: 1 << (n - 1).bit_length())),
    _norm("mean_floored", "The mean is floored, not truncated toward zero", _moments(divide=np.floor)),
    _norm("squares_32_bits", "The sum of squares wraps at 32 bits", _moments(narrow=lambda total: wrap(total, 32))),
    _norm("bias_dropped", "Layer norm's bias is left out", each(LayerNorm, lambda old: {"bias": 0 * old.bias})),
    _norm(
        "output_shift_dropped",
        "Layer norm's last shift lacks the 12 bits of the output's scale",
        each(LayerNorm, lambda old: {"rescale": changed(old.rescale, shift=old.rescale.shift - 12)}),
    ),
    _norm("variance_guard", "A variance below 1 becomes 1, not the guard", setting(LayerNorm, variance_guard=1)),
    _norm(
        "product_32_bits", "Layer norm's product with the weight wraps at 32 bits", setting(LayerNorm, exact_columns=0)
    ),
    _norm(
        "product_64_bits", "Layer norm's product with the weight does not wrap", setting(LayerNorm, exact_columns=2**20)
    ),
]
