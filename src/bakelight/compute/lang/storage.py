"""How numbers are stored in arrays, and their conversion to and from the 32-bit values of kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from bakelight.compute.lang.vector import FLOAT, INT, INT32, LLVM_ELEMENT, broadcast, llvm_type, width_of

# Numba has no 16-bit floats, so such arrays reach kernels as records whose one field names the format.
FLOAT16 = np.dtype([("float16", np.uint16)], align=True)
BFLOAT16 = np.dtype([("bfloat16", np.uint16)], align=True)

_CACHE_LINE = 64
_INT16 = ir.IntType(16)
_FLOAT32 = LLVM_ELEMENT[FLOAT]
_EXPONENT_GAP = 2.0**112  # between the biases of float32 and float16


def for_kernel(array: NDArray[Any]) -> NDArray[Any]:
    """View an array as kernels take it, with float16 relabelled as `FLOAT16`."""
    return array.view(FLOAT16) if isinstance(array, np.ndarray) and array.dtype == np.float16 else array


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, so that vector loads straddle none. NumPy also asks for huge pages."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return np.ndarray(shape, dtype, raw, start)


def on_cuda(context: Any) -> bool:
    """Whether the code is being generated for a GPU."""
    return "CUDA" in type(context).__name__


def has_feature(context: Any, feature: str) -> bool:
    """Whether the code is for a CPU with this feature, by LLVM's name for it."""
    return not on_cuda(context) and f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _has_float16(context: Any) -> bool:
    """Whether the target converts float16 itself. Elsewhere LLVM would call a library that is not linked."""
    on_arm = not on_cuda(context) and context.codegen().magic_tuple()[0].startswith(("arm64", "aarch64"))
    return on_arm or has_feature(context, "f16c")


def stored_kind(dtype: Any) -> int:
    """The kind of vector, `INT` or `FLOAT`, that an array of this type loads as."""
    return INT if isinstance(dtype, types.Integer | types.Boolean) else FLOAT


def stored_element(dtype: Any) -> Any:
    """The LLVM type of an array's elements."""
    if isinstance(dtype, types.Record):
        return _INT16
    return _FLOAT32 if dtype == types.float32 else ir.IntType(getattr(dtype, "bitwidth", 8))


def widen(context: Any, builder: Any, stored: Any, dtype: Any) -> Any:
    """Convert stored values to float32 or int32."""
    width = width_of(stored)
    integers, floats = llvm_type(INT32, width), llvm_type(_FLOAT32, width)
    if dtype in (types.float32, types.int32):
        return stored
    if not isinstance(dtype, types.Record):
        return (builder.sext if getattr(dtype, "signed", False) else builder.zext)(stored, integers)
    if "bfloat16" in dtype.fields:
        return builder.bitcast(builder.shl(builder.zext(stored, integers), integers(16)), floats)
    if _has_float16(context):
        return builder.fpext(builder.bitcast(stored, llvm_type(ir.HalfType(), width)), floats)
    shifted = builder.and_(builder.shl(builder.sext(stored, integers), integers(13)), integers(~0x70000000))
    return builder.fmul(builder.bitcast(shifted, floats), broadcast(builder, _FLOAT32(_EXPONENT_GAP), width))


def narrow(context: Any, builder: Any, value: Any, dtype: Any) -> Any:
    """Convert float32 or int32 values to an array's stored type. Floats are rounded to nearest."""
    width = width_of(value)
    integers, stored = llvm_type(INT32, width), llvm_type(stored_element(dtype), width)
    if dtype in (types.float32, types.int32):
        return value
    if not isinstance(dtype, types.Record):
        return builder.trunc(value, stored)
    if "bfloat16" in dtype.fields:
        rounded = builder.add(builder.bitcast(value, integers), integers(0x8000))
        return builder.trunc(builder.lshr(rounded, integers(16)), stored)
    if _has_float16(context):
        return builder.bitcast(builder.fptrunc(value, llvm_type(ir.HalfType(), width)), stored)
    bits = builder.bitcast(builder.fmul(value, broadcast(builder, _FLOAT32(1 / _EXPONENT_GAP), width)), integers)
    magnitude = builder.lshr(builder.add(bits, integers(0x1000)), integers(13))
    sign = builder.and_(builder.lshr(bits, integers(16)), integers(0x8000))
    return builder.trunc(builder.or_(magnitude, sign), stored)
