"""Calls a compiled kernel from compiled code that has never seen it, by its address and its arguments as 64-bit words.

An adapter of a few instructions loads the words and makes the call. It depends on the kernel's signature alone.
"""

import struct
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qarith.fixedpoint.compiler import KNOWS_INTERNALS
from qarith.kernels.buffers import signature_of
from qarith.kernels.recording import KernelCall

_WORD = ir.IntType(64)
_ADAPTER = ir.FunctionType(_WORD, [_WORD, _WORD])
# How Numba passes arguments is no promise of its.
IS_AVAILABLE = KNOWS_INTERNALS and sys.byteorder == "little" and sys.maxsize > 2**32
_adapters: dict[str, int] = {}
_engines: list[Any] = []
_compiling = threading.Lock()


def _words(kind: types.Type, value: Any) -> Iterator[int]:
    if isinstance(kind, types.BaseTuple):
        for part_kind, part in zip(kind, value, strict=True):
            yield from _words(part_kind, part)
    elif isinstance(kind, types.Array):
        # A kernel counts no references, so an array needs neither its memory's record nor its Python object.
        yield from (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
    elif isinstance(kind, types.Float):
        yield int.from_bytes(struct.pack("<f" if kind.bitwidth == 32 else "<d", value), "little")
    elif isinstance(kind, types.Integer | types.Boolean):
        yield int(value) % 2**64
    else:
        raise TypeError(f"a recordable step passed a kernel a {kind}")


def _define_adapter(module: ir.Module, name: str, callee: ir.FunctionType) -> None:
    """`adapter(address, words)` gives 0 unless the kernel gives False."""
    function = ir.Function(module, _ADAPTER, name)
    builder, (address, words) = ir.IRBuilder(function.append_basic_block()), function.args
    result_pointer, error_pointer, *parameters = callee.args
    result, error = builder.alloca(_WORD), builder.alloca(_WORD)
    builder.store(_WORD(1), result)
    places = (builder.add(words, _WORD(8 * at)) for at in range(len(parameters)))
    loaded = [
        builder.load(builder.inttoptr(at, kind.as_pointer())) for at, kind in zip(places, parameters, strict=True)
    ]
    outs = [builder.bitcast(result, result_pointer), builder.bitcast(error, error_pointer)]
    builder.call(builder.inttoptr(address, callee.as_pointer()), [*outs, *loaded])
    is_false = builder.icmp_unsigned("==", builder.trunc(builder.load(result), ir.IntType(8)), ir.IntType(8)(0))
    builder.ret(builder.zext(is_false, _WORD))


def _compile_adapters(callees: Iterable[ir.FunctionType]) -> None:
    with _compiling:
        missing = {str(callee): callee for callee in callees if str(callee) not in _adapters}
        if not missing:
            return
        module = ir.Module()
        for number, callee in enumerate(missing.values()):
            _define_adapter(module, f"adapter{number}", callee)
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(opt=1, jit=True)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        engine.finalize_object()
        _engines.append(engine)
        _adapters.update({key: engine.get_function_address(f"adapter{number}") for number, key in enumerate(missing)})


class _Native(NamedTuple):
    callee: ir.FunctionType
    address: int
    words: list[int]


def _native(call: KernelCall) -> _Native:
    signature = signature_of(call.arguments)
    call.dispatcher.compile(signature)
    compiled = call.dispatcher.overloads[signature]
    callee = compiled.target_context.call_conv.get_function_type(compiled.signature.return_type, signature)
    words = list(_words(types.Tuple(signature), call.arguments))
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    if len(words) != len(callee.args) - 2 or not address:
        raise TypeError(f"cannot call {call.dispatcher} by its address")
    return _Native(callee, address, words)


class Calls(NamedTuple):
    """A row of `table` is an adapter, a kernel, the address of its words, and whether it can refuse."""

    table: Any
    words: Any


def lay_out(calls: list[KernelCall]) -> Calls:
    """The table holds addresses, so the result and the calls' arrays must be kept for as long as it is used."""
    natives = list(map(_native, calls))
    _compile_adapters(native.callee for native in natives)
    words, rows = np.array([word for native in natives for word in native.words], np.uint64), []
    place = words.ctypes.data
    for call, native in zip(calls, natives, strict=True):
        rows.append((_adapters[str(native.callee)], native.address, place, call.refusal is not None))
        place += 8 * len(native.words)
    return Calls(np.array(rows, np.int64).reshape(-1, 4), words)


@intrinsic
def make_call(typing: Any, table: Any, row: Any) -> Any:
    """One call of the table at an address. Gives whether the kernel refuses."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, index = values
        rows = builder.inttoptr(start, ir.ArrayType(_WORD, 4).as_pointer())
        adapter, kernel, words, can_refuse = cgutils.unpack_tuple(builder, builder.load(builder.gep(rows, [index])))
        return builder.and_(builder.call(builder.inttoptr(adapter, _ADAPTER.as_pointer()), (kernel, words)), can_refuse)

    return types.int64(types.int64, types.int64), generate


@intrinsic(prefer_literal=True)
def copy_bytes(typing: Any, target: Any, source: Any, size: Any) -> Any:
    """Between two addresses. A size that is a constant becomes one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *addresses, length = values
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in addresses)
        cgutils.raw_memcpy(builder, *pointers, length, 1)

    return types.none(types.int64, types.int64, types.int64), generate
