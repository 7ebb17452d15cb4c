"""Elementary functions for kernels, on scalars and vectors alike."""

from typing import Any, TypeAlias

from bakelight.compute.compiler import kernel_function
from bakelight.compute.lang.elementwise import bits_of, float_from_bits, maximum, minimum, sqrt, to_float, to_int, where

# Names for the annotations of kernels. Numba infers the real types.
Floats: TypeAlias = Any  # a float32 in each lane
Ints: TypeAlias = Any  # an int32 in each lane
Mask: TypeAlias = Any  # a bool in each lane
Vec3: TypeAlias = Any  # x, y and z in each lane
Vec4: TypeAlias = Any  # four channels of one item
Channels: TypeAlias = Any  # any number of channels of one item
Buffer: TypeAlias = Any  # an array, or scratch memory


@kernel_function
def clamp(value: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(value, low), high)


@kernel_function
def abs(value: Any) -> Any:
    return maximum(value, -value)


@kernel_function
def fast_rsqrt(x: Any) -> Any:
    """1/√x within 4%, in two integer operations."""
    return float_from_bits(0x5F376420 - (bits_of(x) >> 1))


@kernel_function
def mix(a: Any, b: Any, t: Any) -> Any:
    """Interpolate linearly, from `a` at t = 0 to `b` at t = 1."""
    return a + (b - a) * t


@kernel_function
def exp(x: Any) -> Any:
    """eˣ within 2e-6 of its value for |x| ≤ 20, and exact at 0. Beyond |x| = 80 it levels off."""
    power = clamp(x, -80.0, 80.0) * 1.442695041
    biased = to_int(power + 127.5)
    r = power - (to_float(biased) - 127.0)
    two_to_r = 1.0 + r * (0.693147 + r * (0.2402224 + r * (0.05550733 + r * (0.009671513 + r * 0.001326473))))
    return float_from_bits(biased << 23) * two_to_r


@kernel_function
def log(x: Any) -> Any:
    """ln x within 1e-6, for a positive x."""
    exponent = bits_of(x) - 0x3F3504F3 >> 23  # leaves a mantissa between 1/√2 and √2
    mantissa = float_from_bits(bits_of(x) - (exponent << 23))
    r = (mantissa - 1.0) / (mantissa + 1.0)
    return to_float(exponent) * 0.69314718 + r * (2.0 + r * r * (2 / 3 + r * r * (0.4 + r * r * (2 / 7))))


@kernel_function
def sincos_small(x: Any) -> tuple[Any, Any]:
    """The sine and the cosine within 3e-7, for |x| ≤ 1."""
    square = x * x
    sine = x * (1.0 + square * (-1 / 6 + square * (1 / 120 + square * (-1 / 5040 + square * (1 / 362880)))))
    return sine, 1.0 + square * (-0.5 + square * (1 / 24 + square * (-1 / 720 + square * (1 / 40320))))


@kernel_function
def angle_doubled(sine: Any, cosine: Any) -> tuple[Any, Any]:
    """The sine and the cosine of twice the angle."""
    return 2.0 * sine * cosine, 1.0 - 2.0 * sine * sine


@kernel_function
def sincos(x: Any) -> tuple[Any, Any]:
    """The sine and the cosine within 2e-6, for |x| ≤ 4."""
    sine, cosine = sincos_small(0.25 * x)
    sine, cosine = angle_doubled(sine, cosine)
    sine, cosine = angle_doubled(sine, cosine)
    return sine, cosine


@kernel_function
def atan2(y: Any, x: Any) -> Any:
    """The angle of (x, y) within 2e-6. It is halved twice, to where a short series gives its arctangent."""
    ahead = abs(x) + sqrt(x * x + y * y)
    r = y / (ahead + sqrt(ahead * ahead + y * y) + 1e-30)
    s = r * r
    angle = 4.0 * r * (1.0 + s * (-1 / 3 + s * (1 / 5 + s * (-1 / 7 + s * (1 / 9 + s * (-1 / 11 + s * (1 / 15)))))))
    return where(x < 0.0, where(y < 0.0, -3.14159265, 3.14159265) - angle, angle)


@kernel_function
def sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + exp(-x))


@kernel_function
def dot(a: Vec3, b: Vec3) -> Floats:
    product = a * b
    return product.x + product.y + product.z


@kernel_function
def norm(v: Vec3) -> Floats:
    return sqrt(dot(v, v))


@kernel_function
def min_component(v: Vec3) -> Floats:
    return minimum(minimum(v.x, v.y), v.z)


@kernel_function
def max_component(v: Vec3) -> Floats:
    return maximum(maximum(v.x, v.y), v.z)
