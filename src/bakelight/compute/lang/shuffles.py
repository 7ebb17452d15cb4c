"""Operations across the elements of a vector: building, picking and summing."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types

from bakelight.compute.lang.vector import (
    FAST_MATH,
    FLOAT,
    INT,
    INT32,
    INT64,
    SCALAR_TYPE,
    Vector,
    coerce,
    intrinsic,
    kind_of,
    width_of,
)

Width: TypeAlias = tuple[tuple[()], ...]


def static_width(count: int) -> Width:
    """A vector width to pass to a kernel. The count is in the type, so each width is compiled on its own."""
    return ((),) * count


def width_in(argument: Any) -> int:
    """The width named by an integer constant, a `static_width` or another vector."""
    if isinstance(argument, types.IntegerLiteral):
        return int(argument.literal_value)
    return argument.width if isinstance(argument, Vector) else len(argument)


def elements(builder: Any, value: Any) -> list[Any]:
    """Split an LLVM vector into its scalars."""
    width = width_of(value)
    return [value] if width == 1 else [builder.extract_element(value, INT32(index)) for index in range(width)]


def assemble(builder: Any, values: Sequence[Any]) -> Any:
    """Build an LLVM vector from scalars."""
    if len(values) == 1:
        return values[0]
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT32(index))
    return vector


def _pick(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    chosen = list(indices)
    if len(chosen) == 1 or width_of(first) == 1:
        both = elements(builder, first) + elements(builder, second)
        return assemble(builder, [both[index] for index in chosen])
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(chosen))(chosen))


def _fold(builder: Any, value: Any, width: int) -> Any:
    """Add the halves of a vector, padded with zeros, until `width` elements are left."""
    count = width_of(value)
    padded = max(width, 1 << (count - 1).bit_length())
    if padded != count:
        value = _pick(builder, value, value.type(None), (min(index, count) for index in range(padded)))
    while padded > width:
        padded //= 2
        low, high = (_pick(builder, value, value, range(start, start + padded)) for start in (0, padded))
        value = builder.fadd(low, high, flags=FAST_MATH)
    return value


@intrinsic
def length_of(_: Any, width: Any) -> Any:
    """The number of elements in a vector or a `static_width`."""
    return types.int64(width), lambda *_: INT64(width_in(width))


@intrinsic
def iota(_: Any, width: Any) -> Any:
    """The vector 0, 1, 2, …"""
    count = width_in(width)
    return Vector(INT, count)(width), lambda _, builder, *__: assemble(builder, [INT32(i) for i in range(count)])


@intrinsic
def broadcast(_: Any, value: Any, width: Any) -> Any:
    """A vector with `value` in every element."""
    result = Vector(kind_of(value), width_in(width))

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        return coerce(context, builder, values[0], value, result.kind, result.width)

    return result(value, width), generate


@intrinsic
def element(_: Any, vector: Any, index: Any) -> Any:
    """The scalar `vector[index]`."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        return values[0] if vector.width == 1 else builder.extract_element(*values)

    return SCALAR_TYPE[vector.kind](vector, types.int32), generate


@intrinsic
def concat(_: Any, low: Any, high: Any) -> Any:
    """Join two vectors of equal width."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        return _pick(builder, values[0], values[1], range(2 * low.width))

    return Vector(low.kind, 2 * low.width)(low, high), generate


@intrinsic
def half_of(_: Any, vector: Any, which: Any) -> Any:
    """The low (0) or high (1) half of a vector."""
    half = vector.width // 2

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        start = which.literal_value * half
        return _pick(builder, values[0], values[0], range(start, start + half))

    return Vector(vector.kind, half)(vector, which), generate


@intrinsic
def any_of(_: Any, mask: Any) -> Any:
    """Whether any element of a mask is set."""

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), generate


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """The sum of a float vector's elements."""
    return types.float32(vector), lambda _, builder, __, values: _fold(builder, values[0], 1)


@intrinsic
def reduce_sums(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four float vectors as one vector, for about the cost of one sum."""
    width = min(16, max(4, 1 << (a.width - 1).bit_length()))

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        def merge(first: Any, second: Any, *patterns: Sequence[int]) -> Any:
            # The patterns stay within groups of four, where every processor shuffles cheaply.
            low, high = (
                _pick(builder, first, second, (group + index for group in range(0, width, 4) for index in pattern))
                for pattern in patterns
            )
            return builder.fadd(low, high, flags=FAST_MATH)

        folded = [_fold(builder, value, width) for value in values]
        interleave = (0, width, 1, width + 1), (2, width + 2, 3, width + 3)
        pairs = merge(folded[0], folded[1], *interleave), merge(folded[2], folded[3], *interleave)
        return _fold(builder, merge(*pairs, (0, 1, width, width + 1), (2, 3, width + 2, width + 3)), 4)

    return Vector(FLOAT, 4)(a, b, c, d), generate
