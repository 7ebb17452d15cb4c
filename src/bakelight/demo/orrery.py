"""The demo's object: an orrery of brass and enamel on an inlaid base, as a signed distance field. Up is z."""

import numpy as np

from bakelight.compute import (
    Floats,
    Vec3,
    abs,
    clamp,
    dot,
    kernel_function,
    maximum,
    minimum,
    mix,
    norm,
    sqrt,
    to_int,
    where,
    xyz,
)

BOUNDING_RADIUS = np.float32(1.32)
_TABLE_TOP = np.float32(-0.8)


@kernel_function
def wave(value: Floats) -> Floats:
    """A triangle wave of period 1, from 0 to 1."""
    shifted = value + 256.0
    return abs(shifted - to_int(shifted) - 0.5) * 2.0


@kernel_function
def rounded_box(a: Floats, b: Floats, half_a: float, half_b: float, rounding: float) -> Floats:
    """The signed distance to a rounded rectangle in a plane. Swept round an axis it makes rings and discs."""
    a, b = abs(a) - half_a + rounding, abs(b) - half_b + rounding
    out_a, out_b = maximum(a, 0.0), maximum(b, 0.0)
    return sqrt(out_a * out_a + out_b * out_b) + minimum(maximum(a, b), 0.0) - rounding


@kernel_function
def _ring(p: Vec3, axis: Vec3, radius: float, depth: float, width: float) -> Floats:
    height = dot(p, axis)
    return rounded_box(norm(p - axis * height) - radius, height, depth, width, 0.012)


@kernel_function
def folded(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Mirror the plane into one wedge of 32, so that whatever lies there repeats round the axis."""
    x, y = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    for sine, cosine in ((0.38268343, 0.92387953), (0.19509032, 0.98078528)):
        beyond = 2.0 * maximum(y * cosine - x * sine, 0.0)
        x, y = x + beyond * sine, y - beyond * cosine
    return x, y


@kernel_function
def _parts(p: Vec3) -> tuple[Floats, Floats, Floats, Floats]:
    """The distances to the base, the brass, the globe and the moons."""
    radius, (x, y) = sqrt(p.x * p.x + p.y * p.y), folded(p.x, p.y)
    base = minimum(
        rounded_box(radius, p.z - _TABLE_TOP + 0.05, 0.74, 0.05, 0.03),
        rounded_box(radius, p.z - _TABLE_TOP + 0.13, 0.84, 0.04, 0.035),
    )
    q = p - xyz(0.0, 0.0, 0.2)
    brass = minimum(_ring(q, xyz(0.0, 1.0, 0.0), 0.76, 0.035, 0.018), _ring(q, xyz(0.0, 0.0, 1.0), 0.8, 0.06, 0.014))
    brass = minimum(brass, _ring(q, xyz(0.48, 0.36, 0.8), 0.66, 0.014, 0.05))
    brass = minimum(brass, _ring(q, xyz(0.8, 0.0, -0.6), 0.55, 0.013, 0.013))
    brass = minimum(brass, rounded_box(radius, p.z - 0.1, 0.014, 0.92, 0.012))
    brass = minimum(brass, rounded_box(radius, p.z - _TABLE_TOP, 0.2, 0.035, 0.03))
    brass = minimum(brass, minimum(norm(p - xyz(0.0, 0.0, -0.68)) - 0.1, norm(p - xyz(0.0, 0.0, 1.04)) - 0.05))
    brass = minimum(brass, norm(xyz(x - 0.79, y - 0.078, p.z - _TABLE_TOP + 0.085)) - 0.026)
    moons = minimum(norm(q - xyz(0.198, 0.44, 0.264)) - 0.085, norm(q - xyz(-0.198, -0.44, -0.264)) - 0.06)
    return base, brass, norm(q) - 0.36, moons


@kernel_function
def distance(p: Vec3) -> Floats:
    """The signed distance to the orrery."""
    base, brass, globe, moons = _parts(p)
    return minimum(minimum(base, brass), minimum(globe, moons))


@kernel_function
def material(p: Vec3) -> tuple[Vec3, Floats]:
    """Linear colour, and how metallic the surface is."""
    base, brass, globe, moons = _parts(p)
    nearest = minimum(minimum(base, brass), minimum(globe, moons))
    radius, (x, y) = sqrt(p.x * p.x + p.y * p.y), folded(p.x, p.y)
    gold, ivory = xyz(0.95, 0.62, 0.2), xyz(0.82, 0.74, 0.56)

    grain = wave(p.x * 11.0 + 0.7 * wave(p.y * 1.3 + p.z * 3.0) + 0.2 * wave(p.y * 4.1 + p.x * 2.0))
    wood = mix(xyz(0.09, 0.028, 0.012), xyz(0.24, 0.085, 0.03), grain)
    star = (y < (0.6 - x) * 0.2) & (radius > 0.26)
    inlay = (p.z > _TABLE_TOP - 0.01) & (star | (abs(radius - 0.65) < 0.012))

    ticks = (abs(p.z - 0.2) < 0.02) & (radius > 0.815) & (wave(y / maximum(x, 0.01) * 15.0) > 0.72)
    latitude = wave((p.z - 0.2) * 8.0) > 0.9
    longitude = minimum(abs(p.x), minimum(abs(p.y), abs(abs(p.x) - abs(p.y)) * 0.707)) < 0.005
    enamel = mix(xyz(0.005, 0.03, 0.2), xyz(0.01, 0.26, 0.36), clamp(p.z * 1.4 + 0.2, 0.0, 1.0))
    gilded = ((nearest == brass) & ~ticks) | ((nearest == globe) & (latitude | longitude))

    colour = where(nearest == base, where(inlay, ivory, wood), where(nearest == globe, enamel, gold * 0.05))
    colour = where(nearest == moons, where(p.y > 0.0, xyz(0.7, 0.03, 0.03), ivory), colour)
    return where(gilded, gold, colour), where(gilded, 1.0, 0.0)
