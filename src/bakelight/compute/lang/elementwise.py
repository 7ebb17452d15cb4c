"""Arithmetic on each element of a vector: Python's operators, and the functions that are one instruction."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global

from bakelight.compute.lang.vector import (
    BOOL,
    FAST_MATH,
    FLOAT,
    INT,
    INT32,
    LLVM_ELEMENT,
    SCALAR_TYPE,
    Emit,
    Vector,
    call_llvm,
    coerce,
    intrinsic,
    kind_of,
    llvm_suffix,
    llvm_type,
    width_of,
)


def _result_type(operands: Sequence[Any], kind: int) -> Any:
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    if not vectors:
        return SCALAR_TYPE[kind]
    return Vector(kind, max(vector.width for vector in vectors), any(vector.spatial for vector in vectors))


def _elementwise(emit: Emit, operands: Sequence[Any], kinds: Sequence[int], result_kind: int) -> tuple[Any, Emit]:
    """The signature and code of `emit(builder, *values)`, with each operand widened and converted to its kind."""
    result = _result_type(operands, result_kind)

    def generate(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> Any:
        def along(axis: int) -> Any:
            coerced = []
            for value, operand, kind in zip(values, operands, kinds, strict=True):
                part = builder.extract_value(value, axis) if getattr(operand, "spatial", False) else value
                coerced.append(coerce(context, builder, part, operand, kind, getattr(result, "width", 1)))
            return emit(builder, *coerced)

        if getattr(result, "spatial", False):
            return cgutils.pack_array(builder, [along(axis) for axis in range(3)])
        return along(0)

    return result(*operands), generate


def _register_operator(function: Emit, arity: int, plan: Callable[..., tuple[Any, Emit]]) -> None:
    # Templates, not `@overload`, which would compile a function for each operator and pair of types.
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Sequence[Any], _: Any) -> Any:
            return plan(*operands)[0] if any(isinstance(operand, Vector) for operand in operands) else None

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        return plan(*signature.args)[1](context, builder, signature, values)

    infer_global(function)(Template)
    pairs = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector), (Vector, types.Boolean)]
    for operands in pairs if arity == 2 else [(Vector,)]:
        lower_builtin(function, *operands)(lower)


def _arithmetic(name: str, on_floats: str | None, on_integers: str | None) -> None:
    def plan(left: Any, right: Any) -> tuple[Any, Emit]:
        kind = max(kind_of(left), kind_of(right)) if on_integers else FLOAT

        def emit(builder: Any, a: Any, b: Any) -> Any:
            if kind == FLOAT:
                return getattr(builder, str(on_floats))(a, b, flags=FAST_MATH)
            return getattr(builder, str(on_integers))(a, b)

        return _elementwise(emit, (left, right), (kind, kind), kind)

    for prefix in ("", "i"):
        _register_operator(getattr(operator, f"__{prefix}{name}__"), 2, plan)


def _compare(symbol: str, kind: int, builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(symbol, a, b) if kind == FLOAT else builder.icmp_signed(symbol, a, b)


def _comparison(function: Emit, symbol: str) -> None:
    def plan(left: Any, right: Any) -> tuple[Any, Emit]:
        kind = max(kind_of(left), kind_of(right))
        return _elementwise(partial(_compare, symbol, kind), (left, right), (kind, kind), BOOL)

    _register_operator(function, 2, plan)


def _negation(operand: Vector) -> tuple[Any, Emit]:
    def emit(builder: Any, value: Any) -> Any:
        return (builder.fsub if operand.kind == FLOAT else builder.sub)(value.type(None), value)

    return _elementwise(emit, (operand,), (operand.kind,), operand.kind)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", None)
_arithmetic("and", None, "and_")
_arithmetic("or", None, "or_")
_arithmetic("xor", None, "xor")
_arithmetic("lshift", None, "shl")
_arithmetic("rshift", None, "ashr")
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(getattr(operator, _name), _symbol)
_register_operator(operator.neg, 1, _negation)
_register_operator(
    operator.invert, 1, lambda v: _elementwise(lambda builder, a: builder.not_(a), (v,), (v.kind,), v.kind)
)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    kind = max(kind_of(chosen), kind_of(otherwise))
    return _elementwise(
        lambda builder, *values: builder.select(*values), (condition, chosen, otherwise), (BOOL, kind, kind), kind
    )


def _extreme(symbol: str, left: Any, right: Any) -> Any:
    kind = max(kind_of(left), kind_of(right))
    return _elementwise(
        lambda builder, a, b: builder.select(_compare(symbol, kind, builder, a, b), a, b),
        (left, right),
        (kind, kind),
        kind,
    )


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _extreme("<", left, right)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _extreme(">", left, right)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return call_llvm(builder, f"llvm.sqrt.{llvm_suffix(a.type)}", a.type, a)

    return _elementwise(emit, (value,), (FLOAT,), FLOAT)


@intrinsic
def to_int(_: Any, value: Any) -> Any:
    """Round towards zero."""
    return _elementwise(lambda _, a: a, (value,), (INT,), INT)


@intrinsic
def to_float(_: Any, value: Any) -> Any:
    return _elementwise(lambda _, a: a, (value,), (FLOAT,), FLOAT)


@intrinsic
def above_bit(_: Any, value: Any, bits: Any) -> Any:
    """`value >> bits` as a float. A value that is a float already stays as it is."""
    if value.kind == FLOAT:
        return _elementwise(lambda _, a, __: a, (value, bits), (FLOAT, INT), FLOAT)

    def emit(builder: Any, a: Any, shift: Any) -> Any:
        return builder.sitofp(builder.ashr(a, shift), llvm_type(LLVM_ELEMENT[FLOAT], value.width))

    return _elementwise(emit, (value, bits), (INT, INT), FLOAT)


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return builder.bitcast(a, llvm_type(INT32, width_of(a)))

    return _elementwise(emit, (value,), (FLOAT,), INT)


@intrinsic
def float_from_bits(_: Any, bits: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return builder.bitcast(a, llvm_type(LLVM_ELEMENT[FLOAT], width_of(a)))

    return _elementwise(emit, (bits,), (INT,), FLOAT)
