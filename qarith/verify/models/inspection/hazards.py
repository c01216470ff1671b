"""Where an operator can leave the mathematics without an error, for these weights and any input."""

from collections.abc import Iterator
from contextlib import suppress
from math import ceil, log2
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.graph.structure import Graph
from qarith.graph.values import ValueNotYetKnown
from qarith.ops.calls import Call
from qarith.ops.runtime_hazards import of_faults
from qarith.ops.spec import Arguments, Finding, OperatorSpec
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor


def _beyond(span: Span, bits: int) -> Array:
    return np.atleast_1d((span.low < -(2.0 ** (bits - 1))) | (span.high >= 2.0 ** (bits - 1)))


def _excess(span: Span, bits: int) -> int:
    """The power of two by which it is too large."""
    return int(2 ** max(1, ceil(log2(span.peak())) - (bits - 1)))


def _channels(where: Array) -> str:
    return f" in {where.sum()} of {where.size} channels (first: {where.argmax()})" if where.size > 1 else ""


def _overflows(part: StageSpan) -> Iterator[Finding]:
    stage, span, rescale = (
        "the output" if part.stage == "acc" else part.stage.removesuffix("_acc"),
        part.span,
        part.rescale,
    )
    if part.bits < 64 and (where := _beyond(span, part.bits)).any():
        yield Finding(
            "accumulator_overflow",
            f"The {part.bits}-bit accumulator of {stage} can overflow{_channels(where)}: "
            f"it can reach {span.peak():,.0f}.",
            f"Make the scale of the input, or of any weights, {_excess(span, part.bits):,} times as large, or split "
            "the sum. With weights and an int16 input, an int64 bias gives a wider accumulator.",
        )
    if rescale is None:
        return
    shifted = span.scaled(rescale.word_gain)
    # A sum that is not made larger wraps only if it overflows already.
    if (where := _beyond(shifted, 32) & (rescale.word_gain > 1)).any():
        places = ceil(log2(np.max(rescale.word_gain)))
        yield Finding(
            "left_shift_wrap",
            f"The left shift of {stage}, by up to {places} bits, can wrap{_channels(where)}: "
            "a large value then changes its sign instead of saturating.",
            f"Make the scale of its result {_excess(shifted, 32):,} times as large, or more.",
        )


def plan_hazards(call: Call[Any]) -> Iterator[Finding]:
    for part in call.plan.spans(*call.inputs):
        yield from _overflows(part)
    yield from of_faults(call.plan)


def _has_plain_activations(spec: OperatorSpec, arguments: Arguments) -> bool:
    """No runtime takes an activation with a scale for each channel, so no hazard has to expect one."""
    signals = (arguments.get(name) for name in spec.signals)
    all_qparams = [arguments.get("output_qparams"), *(x.qparams for x in signals if isinstance(x, QTensor))]
    return all(qparams.axis is None for qparams in all_qparams if isinstance(qparams, QParams))


def node_hazards(graph: Graph, position: int, runtime: Runtime) -> Iterator[Finding]:
    """These need no plan, so they cover what the runtime refuses too."""
    node, known = graph.nodes[position], graph.as_declared()
    yield from node.hazards(known, runtime)
    with suppress(QarithError, ValueNotYetKnown):
        if node.spec is not None:
            arguments = node.spec.with_defaults(node.bind(known, None).arguments)
            if _has_plain_activations(node.spec, arguments):
                yield from node.spec.hazards(arguments, runtime)
