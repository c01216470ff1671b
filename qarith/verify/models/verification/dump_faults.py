"""Ways in which right values become a wrong dump."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array


class DumpFault(NamedTuple):
    """`dumped` takes a tensor's values, with a leading axis of invocations, to what the dump would hold."""

    id: str
    explanation: str
    dumped: Callable[[Array], Array]


def top_bit_flipped(codes: Array) -> Array:
    return (codes.view(np.uint8) ^ 0x80).view(codes.dtype) if codes.itemsize == 1 else codes


def _other_signedness(codes: Array) -> Array:
    if codes.dtype.kind not in "iu":
        return codes
    return codes.view(f"{'u' if codes.dtype.kind == 'i' else 'i'}{codes.itemsize}")


_OTHER_TYPE = "The dump is offset by 128: it holds the uint8 form of int8 codes, or the reverse."
DUMP_FAULTS = (
    DumpFault(
        "sign_extension_lost",
        "The bits are right, but the dump reads them with the other signedness.",
        _other_signedness,
    ),
    DumpFault("offset_128", _OTHER_TYPE, lambda codes: _other_signedness(top_bit_flipped(codes))),
    DumpFault("offset_128", _OTHER_TYPE, top_bit_flipped),
    DumpFault("bytes_swapped", "The dump has the other byte order.", lambda codes: codes.byteswap()),
    DumpFault(
        "output_layout",
        "The dump has its channels first (NCHW), and the model has them last.",
        lambda codes: np.moveaxis(codes, -1, 2) if codes.ndim > 3 else codes,
    ),
    DumpFault(
        "buffer_reused",
        "Every invocation of the dump holds the last one's values: copy the tensor before the next invocation.",
        lambda codes: np.broadcast_to(codes[-1], codes.shape),
    ),
)
