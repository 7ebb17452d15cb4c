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
_TOLERANCE = np.float32(1e-6)
_MAX_COORDINATE = np.float32(30)
_MIN_SLOPE = np.float32(0.1)
_PI = np.float32(np.pi)
_MAX_STRETCH = np.float32(8)


@kernel_function
def _radial(terms: Buffer, start: int, r2: Floats) -> tuple[Floats, Floats]:
    """The radial distortion factor at the squared radius `r2`, and its derivative by `r2`."""
    k1, k2, k3 = terms[start + _K1], terms[start + _K2], terms[start + _K3]
    k4, k5, k6 = terms[start + _K4], terms[start + _K5], terms[start + _K6]
    d1, d2, d3 = terms[start + _D1], terms[start + _D2], terms[start + _D3]
    numerator = 1.0 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * (k4 + r2 * (k5 + r2 * k6)))))
    high = 4.0 * k4 + r2 * (5.0 * k5 + r2 * 6.0 * k6)
    slope = k1 + r2 * (2.0 * k2 + r2 * (3.0 * k3 + r2 * high))
    inverse = 1.0 / (1.0 + r2 * (d1 + r2 * (d2 + r2 * d3)))
    return numerator * inverse, (slope - numerator * inverse * (d1 + r2 * (2.0 * d2 + r2 * 3.0 * d3))) * inverse


@kernel_function
def _apply_terms(terms: Buffer, start: int, x: Floats, y: Floats, factor: Floats) -> tuple[Floats, Floats]:
    """Apply the radial `factor`, and the tangential and thin-prism terms."""
    p1, p2, scale = terms[start + _P1], terms[start + _P2], 1.0 + terms[start + _CHAINED] * (factor - 1.0)
    u, v = x * scale, y * scale
    r2, tangential = u * u + v * v, 2.0 * (p1 * v + p2 * u)
    distorted_x = x * factor + u * tangential + r2 * (p2 + terms[start + _SX1] + r2 * terms[start + _SX2])
    return distorted_x, y * factor + v * tangential + r2 * (p1 + terms[start + _SY1] + r2 * terms[start + _SY2])


@kernel_function
def wide_direction(projection: float, x: Floats, y: Floats) -> Vec3:
    """Unproject a point of a fisheye or an equirectangular image plane to a unit direction in the camera's axes."""
    if projection == _FISHEYE:
        angle = maximum(sqrt(x * x + y * y), 1e-12)
        sine, cosine = sincos(minimum(angle, _PI))
        return xyz(x * sine / angle, y * sine / angle, cosine)
    right, ahead = sincos(x)
    down, level = sincos(y)
    return xyz(right * level, down, ahead * level)


@kernel_function
def wide_point(projection: float, direction: Vec3) -> tuple[Floats, Floats, Floats]:
    """The inverse of `wide_direction`, and the most by which it magnifies a small angle there."""
    if projection == _FISHEYE:
        off_axis = maximum(sqrt(direction.x * direction.x + direction.y * direction.y), 1e-12)
        scale = atan2(off_axis, direction.z) / off_axis
        return direction.x * scale, direction.y * scale, clamp(scale * norm(direction), 1.0, _MAX_STRETCH)
    level = maximum(sqrt(direction.x * direction.x + direction.z * direction.z), 1e-12)
    stretch = minimum(norm(direction) / level, _MAX_STRETCH)
    return atan2(direction.x, direction.z), atan2(direction.y, level), stretch


@kernel_function
def distorted(terms: Buffer, start: int, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Apply lens distortion to a point of the image plane.

    Far outside the picture the polynomial folds back. Points out there are left unchanged, so that they stay outside.
    """
    r2 = x * x + y * y
    factor, slope = _radial(terms, start, r2)
    distorted_x, distorted_y = _apply_terms(terms, start, x, y, factor)
    folded = factor + 2.0 * r2 * slope < _MIN_SLOPE
    return where(folded, x, distorted_x), where(folded, y, distorted_y)


@kernel_function
def undistorted(terms: Buffer, start: int, target_x: Floats, target_y: Floats) -> tuple[Floats, Floats]:
    """Invert `distorted` by Newton's method, with the Jacobian of the radial part alone.

    A pixel that the polynomial never reaches, in the corner of a strong barrel, ends up near where it folds back.
    """
    x, y = target_x, target_y
    for _ in range(_MAX_ITERATIONS):
        r2 = x * x + y * y
        factor, slope = _radial(terms, start, r2)
        distorted_x, distorted_y = _apply_terms(terms, start, x, y, factor)
        error_x, error_y = distorted_x - target_x, distorted_y - target_y
        if not any_of(abs(error_x) + abs(error_y) > _TOLERANCE):
            break
        across, along = maximum(factor, _MIN_SLOPE), maximum(factor + 2.0 * r2 * slope, _MIN_SLOPE)
        outwards = (x * error_x + y * error_y) / maximum(r2, 1e-12) * (1.0 / along - 1.0 / across)
        folded = along <= _MIN_SLOPE
        x = where(folded, 0.85 * x, clamp(x - error_x / across - outwards * x, -_MAX_COORDINATE, _MAX_COORDINATE))
        y = where(folded, 0.85 * y, clamp(y - error_y / across - outwards * y, -_MAX_COORDINATE, _MAX_COORDINATE))
    return x, y
