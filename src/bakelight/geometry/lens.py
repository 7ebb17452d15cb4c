"""Lens distortion, as OpenCV models it, on the plane z = 1. `terms` holds `DISTORTION` from `start` on."""

import numpy as np

from bakelight.compute import Buffer, Floats, any_of, clamp, kernel_function, magnitude, maximum, where

_MOST_ITERATIONS = 20
_CLOSE_ENOUGH = np.float32(1e-6)
_WIDEST = np.float32(30)
_LEAST_SLOPE = np.float32(0.1)


@kernel_function
def _radial(terms: Buffer, start: int, square: Floats) -> tuple[Floats, Floats]:
    """The factor on the radius, and its derivative by the squared radius."""
    k1, k2, k3, k4 = terms[start], terms[start + 1], terms[start + 4], terms[start + 5]
    factor = 1.0 + square * (k1 + square * (k2 + square * (k3 + square * k4)))
    return factor, k1 + square * (2.0 * k2 + square * (3.0 * k3 + square * 4.0 * k4))


@kernel_function
def _bent(terms: Buffer, start: int, x: Floats, y: Floats, factor: Floats) -> tuple[Floats, Floats]:
    p1, p2, square = terms[start + 2], terms[start + 3], x * x + y * y
    shared = factor + 2.0 * (p1 * y + p2 * x)
    return x * shared + p2 * square, y * shared + p1 * square


@kernel_function
def distorted(terms: Buffer, start: int, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Far outside the picture the polynomial turns back. Points out there stay where they are, and so outside."""
    square = x * x + y * y
    factor, slope = _radial(terms, start, square)
    bent_x, bent_y = _bent(terms, start, x, y, factor)
    turned = factor + 2.0 * square * slope < _LEAST_SLOPE
    return where(turned, x, bent_x), where(turned, y, bent_y)


@kernel_function
def undistorted(terms: Buffer, start: int, seen_x: Floats, seen_y: Floats) -> tuple[Floats, Floats]:
    """Newton's method, with the Jacobian of the radial part alone.

    A pixel that the polynomial never reaches, in the corner of a strong barrel, ends up near where it turns back.
    """
    x, y = seen_x, seen_y
    for _ in range(_MOST_ITERATIONS):
        square = x * x + y * y
        factor, slope = _radial(terms, start, square)
        bent_x, bent_y = _bent(terms, start, x, y, factor)
        error_x, error_y = bent_x - seen_x, bent_y - seen_y
        if not any_of(magnitude(error_x) + magnitude(error_y) > _CLOSE_ENOUGH):
            break
        across, along = maximum(factor, _LEAST_SLOPE), maximum(factor + 2.0 * square * slope, _LEAST_SLOPE)
        outwards = (x * error_x + y * error_y) / maximum(square, 1e-12) * (1.0 / along - 1.0 / across)
        turned = along <= _LEAST_SLOPE
        x = where(turned, 0.85 * x, clamp(x - error_x / across - outwards * x, -_WIDEST, _WIDEST))
        y = where(turned, 0.85 * y, clamp(y - error_y / across - outwards * y, -_WIDEST, _WIDEST))
    return x, y
