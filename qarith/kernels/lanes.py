"""Between arrays and the vectors of `lane_type`, and across one vector."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qarith.kernels.lane_type import I32, I64, LANES, Lanes, call_llvm, convert, splat
from qarith.kernels.target import HAS_AVX512

_ALL_LANES = types.literal(LANES)


def address(context: Any, builder: Any, array_type: types.Array, array: Any, at: Any, count: Any) -> Any:
    """Where `count` elements begin in a C-ordered array, taken as flat. NUMBA_BOUNDSCHECK=1 checks both ends."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, builder.sub(count, I64(1)))):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [at])


def _move_masked(builder: Any, pointer: Any, count: Any, vector: Any, stored: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(ir.IntType(8), vector.count), list(range(vector.count)))
    mask = builder.icmp_signed("<", numbers, splat(builder, builder.trunc(count, ir.IntType(8)), vector.count))
    suffix = f"v{vector.count}{vector.element.intrinsic_name}.p0"
    if stored is None:
        return call_llvm(builder, f"llvm.masked.load.{suffix}", vector, pointer, I32(1), mask, vector(None))
    return call_llvm(builder, f"llvm.masked.store.{suffix}", ir.VoidType(), stored, pointer, I32(1), mask)


def _move_whole(builder: Any, pointer: Any, stored: Any) -> Any:
    return builder.load(pointer, align=1) if stored is None else builder.store(stored, pointer, align=1)


def _move(context: Any, builder: Any, kinds: Any, values: Any, stored: Any = None) -> Any:
    """Load, or store `stored`, and touch nothing past the first `count` lanes: by a mask, or through a buffer."""
    (array_type, count_type), (array, at, count) = kinds, values
    vector = context.get_value_type(Lanes(array_type.dtype))
    first = address(context, builder, array_type, array, at, count)
    pointer, size = builder.bitcast(first, vector.as_pointer()), array_type.dtype.bitwidth // 8
    if count_type == _ALL_LANES:
        return _move_whole(builder, pointer, stored)
    if HAS_AVX512:
        return _move_masked(builder, pointer, count, vector, stored)
    loaded, buffer = cgutils.alloca_once(builder, vector), cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed("==", count, I64(LANES)), likely=True) as (whole, part):
        with whole:
            moved = _move_whole(builder, pointer, stored)
            builder.store(moved if stored is None else stored, loaded)
        with part:
            builder.store(vector(None) if stored is None else stored, buffer)
            cgutils.raw_memcpy(builder, *((buffer, first) if stored is None else (first, buffer)), count, size)
            builder.store(builder.load(buffer), loaded)
    return builder.load(loaded)


def _loaded_type(array: types.Array) -> Lanes:
    return Lanes(types.int32 if array.dtype.bitwidth < 32 else array.dtype)


def _count_type(count: types.Integer) -> types.Integer:
    """A count of `LANES` stays a literal, which spares LLVM the code for a part of a vector."""
    return count if count == _ALL_LANES else types.int64


@intrinsic(prefer_literal=True)
def load(typing: Any, array: types.Array, at: types.Integer, count: types.Integer) -> Any:
    """`count` elements from flat position `at`, then zeros. Types below 32 bits widen to int32."""
    lanes, kinds = _loaded_type(array), (array, _count_type(count))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return convert(context, builder, _move(context, builder, kinds, values), Lanes(array.dtype), lanes.element)

    return lanes(array, types.int64, _count_type(count)), generate


def saturated(context: Any, builder: Any, vector: Any, lanes: Lanes, element: types.Number) -> Any:
    if element.bitwidth < 32:  # x86 narrows in fewer instructions with saturation than without.
        for order, rail in ((">", element.minval), ("<", element.maxval)):
            rails = ir.Constant(vector.type, [rail] * LANES)
            vector = builder.select(builder.icmp_signed(order, vector, rails), vector, rails)
    return convert(context, builder, vector, lanes, element)


@intrinsic(prefer_literal=True)
def store(typing: Any, array: types.Array, at: types.Integer, count: types.Integer, lanes: Lanes) -> Any:
    """The first `count` lanes to flat position `at`, saturated to the array's type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *place, vector = values
        stored = saturated(context, builder, vector, lanes, array.dtype)
        _move(context, builder, (array, _count_type(count)), place, stored)

    return types.none(array, types.int64, _count_type(count), lanes), generate


@intrinsic
def flip_signs(typing: Any, source: Any, source_at: Any, target: Any, target_at: Any, count: Any) -> Any:
    """AVX-512 only. Copies up to four vectors of bytes, with the top bit of each inverted if they are signed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        read, read_at, written, written_at, size = values
        vector = ir.VectorType(ir.IntType(8), 4 * LANES)
        start = builder.bitcast(address(context, builder, source, read, read_at, size), vector.as_pointer())
        end = builder.bitcast(address(context, builder, target, written, written_at, size), vector.as_pointer())
        signs = vector([-128 if source.dtype.signed else 0] * vector.count)
        _move_masked(builder, end, size, vector, builder.xor(_move_masked(builder, start, size, vector, None), signs))

    return types.none(source, types.int64, target, types.int64, types.int64), generate


@intrinsic
def zeros(typing: Any) -> Any:
    return Lanes(types.int32)(), lambda *unused: ir.Constant(ir.VectorType(I32, LANES), None)


@intrinsic
def sum_of(typing: Any, lanes: Lanes) -> Any:
    """The sum of integer lanes, as an int64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        wide = convert(context, builder, vector, lanes, types.int64)
        return call_llvm(builder, f"llvm.vector.reduce.add.v{LANES}i64", I64, wide)

    return types.int64(lanes), generate


@intrinsic
def largest_of(typing: Any, lanes: Lanes) -> Any:
    """Of int32 lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.vector.reduce.smax.v{LANES}i32", I32, *values)

    return types.int32(lanes), generate


@intrinsic
def prefetch(typing: Any, array: types.Array, at: types.Integer) -> Any:
    """Ask for flat position `at` ahead of time. It may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        read, read_at = values
        data = context.make_array(array)(context, builder, read).data
        for_reading, keep_close, is_data = I32(0), I32(3), I32(1)
        wanted = builder.bitcast(builder.gep(data, [read_at]), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), wanted, for_reading, keep_close, is_data)

    return types.none(array, types.int64), generate


@intrinsic
def copy(typing: Any, source: Any, source_at: Any, target: Any, target_at: Any, size: Any) -> Any:
    """Between flat positions of two arrays, whose types may differ. As IR, it costs each pair of types no compiling."""
    lanes = _loaded_type(source)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        read, read_at, written, written_at, length = values

        def move(at: Any, count_type: types.Integer, count: Any) -> None:
            start, end = builder.add(read_at, at), builder.add(written_at, at)
            loaded = _move(context, builder, (source, count_type), (read, start, count))
            vector = convert(context, builder, loaded, Lanes(source.dtype), lanes.element)
            stored = saturated(context, builder, vector, lanes, target.dtype)
            _move(context, builder, (target, count_type), (written, end, count), stored)

        last = builder.sub(length, I64(LANES))
        with builder.if_else(builder.icmp_signed("<", last, I64(0))) as (short, long):
            with short, builder.if_then(builder.icmp_signed(">", length, I64(0))):
                move(I64(0), types.int64, length)
            with long:
                with cgutils.for_range_slice(builder, I64(0), last, I64(LANES), I64) as (at, _):
                    move(at, _ALL_LANES, I64(LANES))
                move(last, _ALL_LANES, I64(LANES))  # One more whole vector, overlapping, beats a part of one.

    return types.none(source, types.int64, target, types.int64, types.int64), generate
