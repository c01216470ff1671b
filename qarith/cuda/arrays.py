"""Arrays on the device: those that users bring, and those that the operators give back."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape, element_type, type_range
from qarith.cuda import memory
from qarith.cuda.launching import for_each, parallel
from qarith.cuda.mapping import Element, map_into
from qarith.cuda.memory import Buffer
from qarith.errors import DomainError
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.words import clamp, widen
from qarith.kernels.buffers import Step

_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64")


@body
def unchanged(value: Word, at: int, constants: Any) -> Word:
    return value


@body
def _checked(value: Word, at: int, constants: Any) -> Word:
    low, high, outside = constants
    inside = clamp(widen(value), low, high)
    if inside != value:
        outside[0] = value
    return inside


@parallel
@body
def _gather(at: int, arguments: Any) -> None:
    source, out, position, sizes, strides = arguments
    rest = at
    for axis in range(sizes.size - 1, -1, -1):
        position += rest % sizes[axis] * strides[axis]
        rest //= sizes[axis]
    out[at] = source[position]


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A C-ordered array on the GPU, which CuPy, PyTorch and Numba take without a copy. `np.asarray` downloads it."""

    buffer: Buffer
    shape: Shape

    @classmethod
    def empty(cls, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        return cls(memory.allocate(prod(shape), dtype), shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.buffer.size

    @property
    def address(self) -> int:
        return memory.interface_of(self.buffer)["data"][0]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        memory.wait()
        data = self.address, False
        return {"shape": self.shape, "strides": None, "typestr": self.dtype.str, "data": data, "version": 3}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.copy_to_host(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.copy_to_host(),)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __getitem__(self, index: Any) -> DeviceArray:
        """NumPy's basic indexing, as a copy: PyTorch could not take a view with negative strides."""
        entries = index if isinstance(index, tuple) else (index,)
        layout = self._layout()
        view = layout[entries if any(entry is ... for entry in entries) else (*entries, ...)]
        if view.base is not layout:
            raise DomainError("a device array takes only integers, slices, None and ... as indices")
        return _gathered(self.buffer, view.ctypes.data - layout.ctypes.data, view.shape, view.strides)

    def _layout(self) -> Array:
        """Bytes that are never touched, on which NumPy works out shapes and strides."""
        return np.empty(self.shape, np.uint8)

    def reshape(self, shape: Shape) -> DeviceArray:
        return DeviceArray(self.buffer, self._layout().reshape(shape).shape)

    def copy_to_host(self) -> Array:
        return memory.receive(self.buffer).reshape(self.shape)

    def copy(self, dtype: DTypeLike | None = None) -> DeviceArray:
        return self.mapped(unchanged, dtype or self.dtype)

    def mapped(self, element: Element, dtype: DTypeLike, *constants: Any) -> DeviceArray:
        out = DeviceArray.empty(self.shape, dtype)
        map_into(element, self.buffer, out.buffer, constants)
        memory.wait()
        return out

    def tail(self, start: int) -> Buffer:
        """The flat elements from `start` on."""
        return memory.borrow(self.address + start * self.dtype.itemsize, self.size - start, self.dtype, self)

    def overlaps(self, other: DeviceArray) -> bool:
        ends = (array.address + array.size * array.dtype.itemsize for array in (self, other))
        return max(self.address, other.address) < min(ends)

    def write_to(self, out: DeviceArray) -> None:
        map_into(unchanged, self.buffer, out.buffer, ())
        memory.wait()

    def integers(self, name: str, dtype: DTypeLike, bounds: tuple[int, int] | None = None) -> DeviceArray:
        """The array as `dtype`. Every element must lie within `bounds`, which hold 0 and default to that type's."""
        if self.dtype.kind == "f":
            raise DomainError(f"{name} must hold integers, not {self.dtype.name} values")
        (low, high), (lowest, highest) = bounds or type_range(np.dtype(dtype)), type_range(self.dtype)
        if self.dtype == dtype and low <= lowest and highest <= high:
            return self
        outside = memory.send(np.zeros(1, np.int64))
        converted = self.mapped(_checked, dtype, low, high, outside)
        if value := memory.receive(outside)[0]:
            raise DomainError(f"{name} must lie in [{low}, {high}], but holds {value}")
        return converted


def _gathered(source: Buffer, first: int, shape: Shape, strides: Shape) -> DeviceArray:
    """`first` and `strides` count elements."""
    out = DeviceArray.empty(shape, source.dtype)
    axes = memory.send((np.array([1, *shape], np.int64), np.array([0, *strides], np.int64)))
    for_each(_gather, out.size, (source, out.buffer, first, *axes))
    memory.wait()
    return out


def _upload(array: Array | DeviceArray) -> DeviceArray:
    return array if isinstance(array, DeviceArray) else DeviceArray(memory.send(np.asarray(array)), array.shape)


def wrap(value: Any, name: str, as_output: bool = False) -> DeviceArray:
    """Anyone's device array. Its memory is shared if it is C-ordered, and otherwise gathered on the device."""
    if isinstance(value, DeviceArray):
        return value
    interface = memory.interface_of(value)
    dtype = element_type(interface["typestr"], f"the type of the device array {name}", _TYPES)
    shape, (address, read_only), size = tuple(map(int, interface["shape"])), interface["data"], dtype.itemsize
    dense = tuple(size * prod(shape[axis + 1 :]) for axis in range(len(shape)))
    strides = tuple(map(int, interface.get("strides") or dense))
    if interface.get("mask") is not None or dtype != interface["typestr"] or any(n % size for n in (address, *strides)):
        raise DomainError(f"the device array {name} must be aligned, in native byte order and without a mask")
    if 0 in shape:
        return DeviceArray.empty(shape, dtype)
    memory.wait()  # PyTorch does not say which stream is writing it.
    is_dense = all(stride == wanted for length, stride, wanted in zip(shape, strides, dense, strict=True) if length > 1)
    if as_output and (read_only or not is_dense):
        raise DomainError(f"on the device, {name} must be writable and C-contiguous")
    reaches = [(length - 1) * stride // size for length, stride in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    buffer = memory.borrow(address - before * size, sum(map(abs, reaches)) + 1, dtype, value)
    if is_dense:
        return DeviceArray(buffer, shape)
    return _gathered(buffer, before, shape, tuple(stride // size for stride in strides))


def uploading(step: Step) -> Step:
    """The step with its results on the device, wherever its inputs are."""
    return lambda *inputs: step(*map(_upload, inputs))


def for_either_side(step: Step) -> Step:
    """A step on device arrays that takes host arrays too. Given only those, it gives host arrays."""

    def run(*inputs: Array | DeviceArray) -> Any:
        result = uploading(step)(*inputs)
        memory.wait()
        if any(isinstance(array, DeviceArray) for array in inputs):
            return result
        return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)

    return run
