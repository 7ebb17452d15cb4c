"""The vector type of kernels.

A vector holds float32, int32 or bool values, and its width is part of its type. It serves two ways: across
*lanes*, one ray or sample in each (16 on a CPU, 1 on a GPU), and across *channels*, such as the coefficients of
one leaf. A *spatial* vector is three of them, with `.x`, `.y` and `.z`. Scalars mix with vectors and are narrowed
to 32 bits, so vector code cannot slip into float64.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, register_model

BOOL, INT, FLOAT = range(3)  # the kinds, in order of promotion
LLVM_ELEMENT = (ir.IntType(1), ir.IntType(32), ir.FloatType())
SCALAR_TYPE = (types.boolean, types.int32, types.float32)
INT32, INT64 = LLVM_ELEMENT[INT], ir.IntType(64)
FAST_MATH = ("nnan", "nsz", "contract")

Emit = Callable[..., Any]
intrinsic: Callable[[Emit], Emit] = numba_intrinsic(prefer_literal=True)


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of `width` elements of one kind, or for three such vectors if it is `spatial`."""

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
    """Declare an LLVM function, and emit a call to it."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def llvm_suffix(ir_type: Any) -> str:
    """The name of a type in the names of LLVM's overloaded functions."""
    return (
        f"v{ir_type.count}{ir_type.element.intrinsic_name}"
        if isinstance(ir_type, ir.VectorType)
        else str(ir_type.intrinsic_name)
    )


def broadcast(builder: Any, value: Any, width: int) -> Any:
    if width == 1:
        return value
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, width)(None))


def coerce(context: Any, builder: Any, value: Any, source: Any, kind: int, width: int) -> Any:
    """Convert a scalar, or one axis of a vector, to `width` values of `kind`."""
    if not isinstance(source, Vector):
        return broadcast(builder, context.cast(builder, value, source, SCALAR_TYPE[kind]), width)
    if source.kind != kind:
        convert = {(BOOL, INT): "zext", (BOOL, FLOAT): "uitofp", (INT, FLOAT): "sitofp", (FLOAT, INT): "fptosi"}
        value = getattr(builder, convert[source.kind, kind])(value, llvm_type(LLVM_ELEMENT[kind], source.width))
    return value if source.width == width else broadcast(builder, value, width)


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
