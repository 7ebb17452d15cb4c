"""Moving vectors to and from memory.

Offsets are flat element indices into a C-contiguous array or a scratch buffer. Nothing checks bounds: whoever
launches a kernel validates its index arrays first.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bakelight.compute.lang.shuffles import elements, width_in
from bakelight.compute.lang.storage import has_feature, narrow, on_cuda, stored_element, stored_kind, widen
from bakelight.compute.lang.vector import (
    INT32,
    INT64,
    Vector,
    call_llvm,
    coerce,
    intrinsic,
    llvm_suffix,
    llvm_type,
)


class _Addresses(ir.Instruction):  # type: ignore[misc]
    """`getelementptr` with a vector of offsets, which llvmlite's builder cannot type."""

    def __init__(self, builder: Any, base: Any, offsets: Any, element: Any) -> None:
        super().__init__(builder.block, ir.VectorType(base.type, offsets.type.count), "getelementptr", [base, offsets])
        self.element = element
        builder._insert(self)

    def descr(self, text: list[str]) -> None:
        operands = ", ".join(f"{operand.type} {operand.get_reference()}" for operand in self.operands)
        text.append(f"getelementptr {self.element}, {operands}\n")


class Memory:
    """Generates the loads and stores for one array or scratch buffer."""

    def __init__(self, context: Any, builder: Any, array: Any, value: Any) -> None:
        if getattr(array, "layout", "C") != "C":
            raise TypeError("kernels take C-contiguous arrays")
        self.context, self.builder, self.dtype = context, builder, array.dtype
        self.element = stored_element(array.dtype)
        self.alignment = getattr(self.element, "width", 32) // 8
        data = value if isinstance(array, types.CPointer) else context.make_array(array)(context, builder, value).data
        self.base = builder.bitcast(data, self.element.as_pointer())

    def address(self, offset: Any, width: int = 1) -> Any:
        pointer = self.builder.gep(self.base, [offset], source_etype=self.element)
        return self.builder.bitcast(pointer, llvm_type(self.element, width).as_pointer())

    def load(self, offset: Any, width: int) -> Any:
        stored = self.builder.load(self.address(offset, width), align=self.alignment)
        return widen(self.context, self.builder, stored, self.dtype)

    def store(self, offset: Any, value: Any, width: int) -> None:
        stored = narrow(self.context, self.builder, value, self.dtype)
        self.builder.store(stored, self.address(offset, width), align=self.alignment)

    def masked(self, access: str, offset: Any, mask: Any, width: int, value: Any = None) -> Any:
        """One of LLVM's masked loads (`load`, `gather`) or, given a value, stores (`store`, `scatter`)."""
        builder, stored = self.builder, llvm_type(self.element, width)
        if width == 1:
            result = cgutils.alloca_once_value(builder, llvm_type(self.element, 1)(None))
            with builder.if_then(mask):
                if value is None:
                    builder.store(builder.load(self.address(offset)), result)
                else:
                    self.store(offset, value, 1)
            return widen(self.context, builder, builder.load(result), self.dtype)
        indexed = access in ("gather", "scatter")
        pointer = _Addresses(builder, self.base, offset, self.element) if indexed else self.address(offset, width)
        name = f"llvm.masked.{access}.{llvm_suffix(stored)}.{f'v{width}' * indexed}p0"
        if value is None:
            loaded = call_llvm(builder, name, stored, pointer, INT32(self.alignment), mask, stored(None))
            return widen(self.context, builder, loaded, self.dtype)
        value = narrow(self.context, builder, value, self.dtype)
        return call_llvm(builder, name, ir.VoidType(), value, pointer, INT32(self.alignment), mask)


def _masked_read(access: str, array: Any, offset: Any, mask: Vector) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        return Memory(context, builder, array, values[0]).masked(access, values[1], values[2], mask.width)

    return Vector(stored_kind(array.dtype), mask.width)(array, offset, mask), generate


def _masked_write(access: str, array: Any, offset: Any, value: Any, mask: Vector) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> None:
        written = coerce(context, builder, values[2], value, stored_kind(array.dtype), mask.width)
        Memory(context, builder, array, values[0]).masked(access, values[1], values[3], mask.width, written)

    return types.void(array, offset, value, mask), generate


@intrinsic
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Load `array[offset : offset + width]` as a vector."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        return Memory(context, builder, array, values[0]).load(values[1], width_in(width))

    return Vector(stored_kind(array.dtype), width_in(width))(array, types.int64, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store a vector at `array[offset:]`, converted to the array's type."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> None:
        value = coerce(context, builder, values[2], vector, stored_kind(array.dtype), vector.width)
        Memory(context, builder, array, values[0]).store(values[1], value, vector.width)

    return types.void(array, types.int64, vector), generate


@intrinsic
def masked_load(_: Any, array: Any, offset: Any, mask: Any) -> Any:
    """Load consecutive elements where `mask` holds, and 0 elsewhere."""
    return _masked_read("load", array, types.int64, mask)


@intrinsic
def masked_store(_: Any, array: Any, offset: Any, value: Any, mask: Any) -> Any:
    """Store consecutive elements where `mask` holds."""
    return _masked_write("store", array, types.int64, value, mask)


@intrinsic
def gather(_: Any, array: Any, offsets: Any, mask: Any) -> Any:
    """Load `array[offsets]` where `mask` holds, and 0 elsewhere."""
    return _masked_read("gather", array, offsets, mask)


@intrinsic
def scatter(_: Any, array: Any, offsets: Any, value: Any, mask: Any) -> Any:
    """Set `array[offsets] = value` where `mask` holds."""
    return _masked_write("scatter", array, offsets, value, mask)


@intrinsic
def compress_store(_: Any, queue: Any, end: Any, vector: Any, mask: Any) -> Any:
    """Append the lanes where `mask` holds, and return the new end. The queue needs room for a whole vector."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        memory, (offset, lanes, chosen) = Memory(context, builder, queue, values[0]), values[1:]
        # Only where it is one instruction: LLVM miscompiles a compress that it has to split.
        if vector.width == 16 and has_feature(context, "avx512f"):
            name = f"llvm.experimental.vector.compress.{llvm_suffix(lanes.type)}"
            memory.store(offset, call_llvm(builder, name, lanes.type, lanes, chosen, lanes.type(ir.Undefined)), 16)
            return builder.add(offset, builder.zext(builder.ctpop(builder.bitcast(chosen, ir.IntType(16))), INT64))
        for value, kept in zip(elements(builder, lanes), elements(builder, chosen), strict=True):
            memory.store(offset, value, 1)
            offset = builder.add(offset, builder.zext(kept, INT64))
        return offset

    return types.int64(queue, types.int64, vector, mask), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading a cache line. Any offset is safe."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> None:
        if not on_cuda(context):
            address = builder.bitcast(Memory(context, builder, array, values[0]).address(values[1]), cgutils.voidptr_t)
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    return types.void(array, types.int64), generate


def _scratch(dtype: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        buffer = cgutils.alloca_once(builder, stored_element(dtype), size=width_in(count) * width_in(lanes))
        buffer.align = 64
        return buffer

    return types.CPointer(dtype)(count, lanes), generate


@intrinsic
def scratch_floats(_: Any, count: Any, lanes: Any) -> Any:
    """Allocate `count` floats per lane on the stack, uninitialised. They live until the calling function returns."""
    return _scratch(types.float32, count, lanes)


@intrinsic
def scratch_ints(_: Any, count: Any, lanes: Any) -> Any:
    """As `scratch_floats`, for int32."""
    return _scratch(types.int32, count, lanes)
