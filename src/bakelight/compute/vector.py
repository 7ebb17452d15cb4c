"""The vector type of kernels, and its element-wise arithmetic.

A vector holds float32, int32 or bool values, and its width is part of its type. It serves two ways: across
*lanes*, one ray or sample in each (16 on a CPU, 1 on a GPU), and across *channels*, such as the coefficients of
one leaf. A *spatial* vector is three of them, with `.x`, `.y` and `.z`. Scalars mix with vectors and are narrowed
to 32 bits, so vector code cannot slip into float64.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, register_model

BOOL, INT, FLOAT = range(3)  # the kinds, in order of promotion
LLVM_ELEMENT = (ir.IntType(1), ir.IntType(32), ir.FloatType())
SCALAR_TYPE = (types.boolean, types.int32, types.float32)
INT32 = LLVM_ELEMENT[INT]
FAST_MATH = ("nnan", "nsz", "contract")

Emit = Callable[..., Any]
intrinsic: Callable[[Emit], Emit] = numba_intrinsic(prefer_literal=True)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, kind: int, width: int, spatial: bool = False) -> None:
        self.kind, self.width, self.spatial = kind, width, spatial
        super().__init__(f"{SCALAR_TYPE[kind]}x{width}{'x3' * spatial}")


def llvm_type(element: Any, width: int) -> Any:
    return element if width == 1 else ir.VectorType(element, width)


def width_of(value: Any) -> int:
    return value.type.count if isinstance(value.type, ir.VectorType) else 1


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        axis = llvm_type(LLVM_ELEMENT[vector.kind], vector.width)
        super().__init__(manager, vector, ir.ArrayType(axis, 3) if vector.spatial else axis)


def kind_of(operand: Any) -> int:
    if isinstance(operand, Vector):
        return operand.kind
    return FLOAT if isinstance(operand, types.Float) else BOOL if isinstance(operand, types.Boolean) else INT


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def llvm_suffix(of: Any) -> str:
    """The name of a type in the names of LLVM's overloaded functions."""
    return f"v{of.count}{of.element.intrinsic_name}" if isinstance(of, ir.VectorType) else str(of.intrinsic_name)


def broadcast(builder: Any, value: Any, width: int) -> Any:
    if width == 1:
        return value
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, width)(None))


def coerce(context: Any, builder: Any, value: Any, source: Any, kind: int, width: int) -> Any:
    """A scalar, or one axis of a vector, as `width` values of `kind`."""
    if not isinstance(source, Vector):
        return broadcast(builder, context.cast(builder, value, source, SCALAR_TYPE[kind]), width)
    if source.kind != kind:
        convert = {(BOOL, INT): "zext", (BOOL, FLOAT): "uitofp", (INT, FLOAT): "sitofp", (FLOAT, INT): "fptosi"}
        value = getattr(builder, convert[source.kind, kind])(value, llvm_type(LLVM_ELEMENT[kind], source.width))
    return value if source.width == width else broadcast(builder, value, width)


def _result_type(operands: Sequence[Any], kind: int) -> Any:
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    if not vectors:
        return SCALAR_TYPE[kind]
    return Vector(kind, max(vector.width for vector in vectors), any(vector.spatial for vector in vectors))


def elementwise(emit: Emit, operands: Sequence[Any], kinds: Sequence[int], result_kind: int) -> tuple[Any, Emit]:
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

        return elementwise(emit, (left, right), (kind, kind), kind)

    for prefix in ("", "i"):
        _register_operator(getattr(operator, f"__{prefix}{name}__"), 2, plan)


def _compare(builder: Any, symbol: str, kind: int, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(symbol, a, b) if kind == FLOAT else builder.icmp_signed(symbol, a, b)


def _comparison(function: Emit, symbol: str) -> None:
    def plan(left: Any, right: Any) -> tuple[Any, Emit]:
        kind = max(kind_of(left), kind_of(right))
        return elementwise(lambda ir, a, b: _compare(ir, symbol, kind, a, b), (left, right), (kind, kind), BOOL)

    _register_operator(function, 2, plan)


def _negation(operand: Vector) -> tuple[Any, Emit]:
    def emit(builder: Any, value: Any) -> Any:
        return (builder.fsub if operand.kind == FLOAT else builder.sub)(value.type(None), value)

    return elementwise(emit, (operand,), (operand.kind,), operand.kind)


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
_register_operator(operator.invert, 1, lambda v: elementwise(lambda ir, a: ir.not_(a), (v,), (v.kind,), v.kind))


@infer_getattr
class _Axes(AttributeTemplate):  # type: ignore[misc]
    key = Vector

    def generic_resolve(self, vector: Vector, name: str) -> Vector | None:
        return Vector(vector.kind, vector.width) if vector.spatial and name in ("x", "y", "z") else None


lower_getattr_generic(Vector)(lambda _, builder, __, value, name: builder.extract_value(value, "xyz".index(name)))


@intrinsic
def xyz(_: Any, x: Any, y: Any, z: Any) -> Any:
    """A spatial vector of three lane vectors, or of three scalars (which gives one lane)."""
    kind = max(map(kind_of, (x, y, z)))
    width = max(getattr(axis, "width", 1) for axis in (x, y, z))

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        axes = zip(values, signature.args, strict=True)
        return cgutils.pack_array(builder, [coerce(context, builder, *axis, kind, width) for axis in axes])

    return Vector(kind, width, spatial=True)(x, y, z), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    kind = max(kind_of(chosen), kind_of(otherwise))
    return elementwise(lambda ir, *values: ir.select(*values), (condition, chosen, otherwise), (BOOL, kind, kind), kind)


def _extreme(symbol: str, left: Any, right: Any) -> Any:
    kind = max(kind_of(left), kind_of(right))
    return elementwise(
        lambda ir, a, b: ir.select(_compare(ir, symbol, kind, a, b), a, b), (left, right), (kind, kind), kind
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

    return elementwise(emit, (value,), (FLOAT,), FLOAT)


@intrinsic
def to_int(_: Any, value: Any) -> Any:
    """Round towards zero."""
    return elementwise(lambda _, a: a, (value,), (INT,), INT)


@intrinsic
def to_float(_: Any, value: Any) -> Any:
    return elementwise(lambda _, a: a, (value,), (FLOAT,), FLOAT)


@intrinsic
def above_bit(_: Any, value: Any, bits: Any) -> Any:
    """`value >> bits` as a float. A value that is a float already stays as it is."""
    if value.kind == FLOAT:
        return elementwise(lambda _, a, __: a, (value, bits), (FLOAT, INT), FLOAT)

    def emit(builder: Any, a: Any, shift: Any) -> Any:
        return builder.sitofp(builder.ashr(a, shift), llvm_type(LLVM_ELEMENT[FLOAT], value.width))

    return elementwise(emit, (value, bits), (INT, INT), FLOAT)


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return builder.bitcast(a, llvm_type(INT32, width_of(a)))

    return elementwise(emit, (value,), (FLOAT,), INT)


@intrinsic
def float_from_bits(_: Any, bits: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return builder.bitcast(a, llvm_type(LLVM_ELEMENT[FLOAT], width_of(a)))

    return elementwise(emit, (bits,), (INT,), FLOAT)
