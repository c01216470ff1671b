"""A table of 256 bytes, looked up for a register of bytes at a time by x86's shuffles."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from qarith.kernels.lane_type import I64, call_llvm, shuffle
from qarith.kernels.lanes import address
from qarith.kernels.target import HAS_VBMI

REGISTER = 64 if HAS_VBMI else 32
_BYTES = ir.VectorType(ir.IntType(8), REGISTER)


def _by_halves(builder: Any, codes: Any, part: Any) -> Any:
    """One instruction looks up the low seven bits in two registers."""
    name = "llvm.x86.avx512.vpermi2var.qi.512"
    low, high = (call_llvm(builder, name, _BYTES, part(at, 64), codes, part(at + 64, 64)) for at in (0, 128))
    return builder.select(builder.icmp_signed("<", codes, _BYTES(None)), high, low)


def _by_sixteens(builder: Any, codes: Any, part: Any) -> Any:
    """One instruction looks up the low four bits, and gives 0 where the top bit is set.

    A saturating sum sets that bit for every code beyond the first sixteen, and each sixteen take their turn as those.
    """
    found = _BYTES(None)
    for at in range(0, 256, 16):
        entries = shuffle(builder, part(at, 16), part(at, 16), [*range(16)] * 2)
        first = builder.xor(codes, _BYTES([at] * REGISTER))
        index = call_llvm(builder, f"llvm.uadd.sat.v{REGISTER}i8", _BYTES, first, _BYTES([128 - 16] * REGISTER))
        found = builder.or_(found, call_llvm(builder, "llvm.x86.avx2.pshuf.b", _BYTES, entries, index))
    return found


@intrinsic
def look_up_register(typing: Any, table: types.Array, x: types.Array, out: types.Array, at: types.Integer) -> Any:
    """AVX2 at least. For `REGISTER` values from flat position `at`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        entries, read, written, place = values

        def pointer(kind: types.Array, array: Any, position: Any, count: int) -> Any:
            first = address(context, builder, kind, array, position, I64(count))
            return builder.bitcast(first, ir.VectorType(_BYTES.element, count).as_pointer())

        def part(position: int, count: int) -> Any:
            return builder.load(pointer(table, entries, I64(position), count), align=1)

        codes = builder.load(pointer(x, read, place, REGISTER), align=1)
        found = (_by_halves if HAS_VBMI else _by_sixteens)(builder, codes, part)
        builder.store(found, pointer(out, written, place, REGISTER), align=1)

    return types.none(table, x, out, types.int64), generate
