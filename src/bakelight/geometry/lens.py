"""Lenses. A *projection* takes a direction in the camera's axes to a plane, and *distortion* then bends that plane.

Distortion is OpenCV's, with a few more terms. `terms` holds `DISTORTION` from `start` on.
"""

import numpy as np

from bakelight.compute import (
    Buffer,
    Floats,
    Vec3,
    abs,
    any_of,
    atan2,
    clamp,
    kernel_function,
    maximum,
    minimum,
    norm,
    sincos,
    sqrt,
    where,
    xyz,
)
from bakelight.geometry.camera import DISTORTION, PROJECTIONS

_K1, _K2, _P1, _P2, _K3, _K4, _K5, _K6, _D1, _D2, _D3, _SX1, _SY1, _SX2, _SY2, _CHAINED = range(len(DISTORTION))
_FISHEYE = PROJECTIONS.index("fisheye")
_MAX_ITERATIONS = 20
_CLOSE_ENOUGH = np.float32(1e-6)
_WIDEST = np.float32(30)
_MIN_SLOPE = np.float32(0.1)
_HALF_TURN = np.float32(np.pi)
_MAX_STRETCH = np.float32(8)


@kernel_function
def _radial(terms: Buffer, start: int, square: Floats) -> tuple[Floats, Floats]:
    """The factor on the radius, and its derivative by the squared radius."""
    k1, k2, k3 = terms[start + _K1], terms[start + _K2], terms[start + _K3]
    k4, k5, k6 = terms[start + _K4], terms[start + _K5], terms[start + _K6]
    d1, d2, d3 = terms[start + _D1], terms[start + _D2], terms[start + _D3]
    above = 1.0 + square * (k1 + square * (k2 + square * (k3 + square * (k4 + square * (k5 + square * k6)))))
    high = 4.0 * k4 + square * (5.0 * k5 + square * 6.0 * k6)
    slope = k1 + square * (2.0 * k2 + square * (3.0 * k3 + square * high))
    inverse = 1.0 / (1.0 + square * (d1 + square * (d2 + square * d3)))
    return above * inverse, (slope - above * inverse * (d1 + square * (2.0 * d2 + square * 3.0 * d3))) * inverse


@kernel_function
def _bent(terms: Buffer, start: int, x: Floats, y: Floats, factor: Floats) -> tuple[Floats, Floats]:
    p1, p2, scale = terms[start + _P1], terms[start + _P2], 1.0 + terms[start + _CHAINED] * (factor - 1.0)
    u, v = x * scale, y * scale
    square, shared = u * u + v * v, 2.0 * (p1 * v + p2 * u)
    bent_x = x * factor + u * shared + square * (p2 + terms[start + _SX1] + square * terms[start + _SX2])
    return bent_x, y * factor + v * shared + square * (p1 + terms[start + _SY1] + square * terms[start + _SY2])


@kernel_function
def wide_direction(projection: float, x: Floats, y: Floats) -> Vec3:
    """The direction that a fisheye or an equirectangular projection puts at this point of its plane."""
    if projection == _FISHEYE:
        angle = maximum(sqrt(x * x + y * y), 1e-12)
        sine, cosine = sincos(minimum(angle, _HALF_TURN))
        return xyz(x * sine / angle, y * sine / angle, cosine)
    right, ahead = sincos(x)
    down, level = sincos(y)
    return xyz(right * level, down, ahead * level)


@kernel_function
def wide_point(projection: float, direction: Vec3) -> tuple[Floats, Floats, Floats]:
    """The inverse of `wide_direction`, and how much it stretches a small angle there at most."""
    if projection == _FISHEYE:
        aside = maximum(sqrt(direction.x * direction.x + direction.y * direction.y), 1e-12)
        scale = atan2(direction.z, aside) / aside
        return direction.x * scale, direction.y * scale, clamp(scale * norm(direction), 1.0, _MAX_STRETCH)
    level = maximum(sqrt(direction.x * direction.x + direction.z * direction.z), 1e-12)
    stretch = minimum(norm(direction) / level, _MAX_STRETCH)
    return atan2(direction.z, direction.x), atan2(level, direction.y), stretch


@kernel_function
def distorted(terms: Buffer, start: int, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Far outside the picture the polynomial turns back. Points out there stay where they are, and so outside."""
    square = x * x + y * y
    factor, slope = _radial(terms, start, square)
    bent_x, bent_y = _bent(terms, start, x, y, factor)
    turned = factor + 2.0 * square * slope < _MIN_SLOPE
    return where(turned, x, bent_x), where(turned, y, bent_y)


@kernel_function
def undistorted(terms: Buffer, start: int, seen_x: Floats, seen_y: Floats) -> tuple[Floats, Floats]:
    """Newton's method, with the Jacobian of the radial part alone.

    A pixel that the polynomial never reaches, in the corner of a strong barrel, ends up near where it turns back.
    """
    x, y = seen_x, seen_y
    for _ in range(_MAX_ITERATIONS):
        square = x * x + y * y
        factor, slope = _radial(terms, start, square)
        bent_x, bent_y = _bent(terms, start, x, y, factor)
        error_x, error_y = bent_x - seen_x, bent_y - seen_y
        if not any_of(abs(error_x) + abs(error_y) > _CLOSE_ENOUGH):
            break
        across, along = maximum(factor, _MIN_SLOPE), maximum(factor + 2.0 * square * slope, _MIN_SLOPE)
        outwards = (x * error_x + y * error_y) / maximum(square, 1e-12) * (1.0 / along - 1.0 / across)
        turned = along <= _MIN_SLOPE
        x = where(turned, 0.85 * x, clamp(x - error_x / across - outwards * x, -_WIDEST, _WIDEST))
        y = where(turned, 0.85 * y, clamp(y - error_y / across - outwards * y, -_WIDEST, _WIDEST))
    return x, y
