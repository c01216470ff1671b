"""Traces an LSTM in pieces, so that memory does not grow with the samples."""

from collections.abc import Iterator, Sequence

from qarith._support.arguments import Array
from qarith.layers import LSTM
from qarith.ops.recurrent import lstm
from qarith.ops.spec import spec_of
from qarith.reference.backend import evaluate
from qarith.reference.stages import Stages, Trace
from qarith.runtimes.lookup import RuntimeLike

# A trace holds about thirty arrays of this many float64 values.
_VALUES_A_PIECE = 2**18


def _steps_a_piece(layer: LSTM) -> int:
    return max(1, _VALUES_A_PIECE // max(layer.cells, layer.outputs))


def traceable_rows(x: Array, layer: LSTM) -> int:
    """How many of these sequences to trace at once."""
    return max(1, _steps_a_piece(layer) // x.shape[1])


def traces(x: Array, layer: LSTM, runtime: RuntimeLike | None = None, held: Sequence[Array] = ()) -> Iterator[Trace]:
    """Of consecutive spans of time, for no more than `traceable_rows` sequences. A float layer runs in float64.

    `held` is an output state and a cell to start from, which are updated in place.
    """
    call, steps = spec_of(lstm).call(x[:, :1], layer, runtime=runtime), _steps_a_piece(layer)
    states = list(held or call.inputs[1:])
    for start in range(0, x.shape[1], steps):
        stages = Stages(recording=True)
        _, *states = evaluate(stages, call.plan, x[:, start : start + steps], *states)
        for array, state in zip(held, states, strict=False):
            array[...] = state
        yield stages.trace(integers=False)
