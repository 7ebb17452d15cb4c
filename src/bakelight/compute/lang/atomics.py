"""Updating memory that other items of a launch update too.

On a GPU each element is changed atomically. On a CPU only one group of an `in_order` launch may touch it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from bakelight.compute.lang.memory import Memory
from bakelight.compute.lang.shuffles import assemble, elements
from bakelight.compute.lang.storage import narrow, on_cuda, stored_kind, widen
from bakelight.compute.lang.vector import FAST_MATH, FLOAT, INT32, INT64, Vector, call_llvm, coerce, intrinsic


@intrinsic
def atomic_add(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`array[offset:] += vector`, for float32."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> None:
        memory = Memory(context, builder, array, values[0])
        if not on_cuda(context):
            summed = builder.fadd(memory.load(values[1], vector.width), values[2], flags=FAST_MATH)
            memory.store(values[1], summed, vector.width)
            return
        for index, addend in enumerate(elements(builder, values[2])):
            address = memory.address(builder.add(values[1], INT64(index)))
            call_llvm(builder, "llvm.nvvm.atomic.load.add.f32.p0f32", addend.type, address, addend)

    return (types.void(array, types.int64, vector), generate) if array.dtype == types.float32 else None


@intrinsic
def atomic_reserve(_: Any, counter: Any, amount: Any) -> Any:
    """Atomically add to a one-element int64 array, and return what it held."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        return builder.atomic_rmw("add", Memory(context, builder, counter, values[0]).base, values[1], "monotonic")

    return types.int64(counter, types.int64), generate


@intrinsic
def atomic_update(_: Any, array: Any, offset: Any, factor: Any, addend: Any, low: Any, high: Any) -> Any:
    """Set `x = array[offset:]` to `clamp(x·factor + addend, low, high)`, as wide as `addend`, and return that."""
    kind = stored_kind(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        def update(stored: Any, factor: Any, addend: Any, low: Any, high: Any) -> tuple[Any, Any]:
            width = getattr(addend.type, "count", 1)
            old = coerce(
                context, builder, widen(context, builder, stored, array.dtype), Vector(kind, width), FLOAT, width
            )
            new = builder.fadd(builder.fmul(old, factor, flags=FAST_MATH), addend, flags=FAST_MATH)
            new = builder.select(builder.fcmp_ordered(">", new, low), new, low)
            new = builder.select(builder.fcmp_ordered("<", new, high), new, high)
            return new, narrow(
                context, builder, coerce(context, builder, new, Vector(FLOAT, width), kind, width), array.dtype
            )

        memory, arguments = Memory(context, builder, array, values[0]), zip(values[2:], signature.args[2:], strict=True)
        operands = [coerce(context, builder, value, source, FLOAT, addend.width) for value, source in arguments]
        if not on_cuda(context):
            address = memory.address(values[1], addend.width)
            new, stored = update(builder.load(address, align=memory.alignment), *operands)
            builder.store(stored, address, align=memory.alignment)
            return new
        rows = enumerate(zip(*(elements(builder, operand) for operand in operands), strict=True))
        return assemble(
            builder, [_compare_and_swap(memory, builder.add(values[1], INT64(i)), update, row) for i, row in rows]
        )

    return Vector(FLOAT, addend.width)(array, types.int64, factor, addend, low, high), generate


def _compare_and_swap(
    memory: Memory, offset: Any, update: Callable[..., tuple[Any, Any]], operands: Sequence[Any]
) -> Any:
    """Update one element by compare-and-swap on the aligned word that holds it, retrying until that succeeds."""
    builder, bits = memory.builder, ir.IntType(8 * memory.alignment)
    address = builder.ptrtoint(memory.address(offset), INT64)
    word = builder.inttoptr(builder.and_(address, INT64(-4)), INT32.as_pointer())
    shift = builder.shl(builder.and_(builder.trunc(address, INT32), INT32(3)), INT32(3))
    first, before = builder.load(word), builder.block
    attempt, done = builder.append_basic_block("attempt"), builder.append_basic_block("done")
    builder.branch(attempt)

    builder.position_at_end(attempt)
    seen = builder.phi(INT32)
    old = builder.trunc(builder.lshr(seen, shift), bits)
    new, stored = update(builder.bitcast(old, memory.element), *operands)
    flips = builder.shl(builder.zext(builder.xor(old, builder.bitcast(stored, bits)), INT32), shift)
    exchange = builder.cmpxchg(word, seen, builder.xor(seen, flips), "monotonic", "monotonic")
    seen.add_incoming(first, before)
    seen.add_incoming(builder.extract_value(exchange, 0), builder.block)
    builder.cbranch(builder.extract_value(exchange, 1), done, attempt)

    builder.position_at_end(done)
    return new
