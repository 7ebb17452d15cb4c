"""The demo's place: a paved ring of columns and clipped trees round the orrery, among fields, under a sky."""

import numpy as np

from bakelight.compute import (
    Floats,
    Vec3,
    abs,
    clamp,
    exp,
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
from bakelight.demo.orrery import folded, rounded_box, wave
from bakelight.geometry.noise import uniform

GROUND = np.float32(-1.5)
GARDEN_RADIUS = np.float32(10.5)
_COLUMNS, _TREES = np.float32(6), np.float32(9)


@kernel_function
def _value_noise(x: Floats, y: Floats) -> Floats:
    """Smooth noise from 0 to 1, with features about 1 apart."""
    x, y = clamp(x, -4000.0, 4000.0) + 4096.0, clamp(y, -4000.0, 4000.0) + 4096.0
    key, u, v = to_int(x) * 8192 + to_int(y), x - to_int(x), y - to_int(y)
    u, v = u * u * (3.0 - 2.0 * u), v * v * (3.0 - 2.0 * v)
    return mix(mix(uniform(key, 1), uniform(key + 1, 1), v), mix(uniform(key + 8192, 1), uniform(key + 8193, 1), v), u)


@kernel_function
def _noise(x: Floats, y: Floats) -> Floats:
    """Four octaves of value noise."""
    summed, weight = x * 0.0, 0.53
    for _ in range(4):
        summed += weight * _value_noise(x, y)
        x, y, weight = 1.6 * x + 1.2 * y, 1.6 * y - 1.2 * x, 0.5 * weight
    return summed


@kernel_function
def _parts(p: Vec3) -> tuple[Floats, Floats]:
    """The distances to the stone and to the trees."""
    radius, (x, y) = sqrt(p.x * p.x + p.y * p.y), folded(p.x, p.y)
    plinth = minimum(rounded_box(radius, p.z + 1.03, 0.98, 0.06, 0.02), rounded_box(radius, p.z + 1.3, 0.7, 0.25, 0.03))
    off_axis = sqrt((x - _COLUMNS) * (x - _COLUMNS) + y * y)
    column = minimum(
        rounded_box(off_axis, p.z, 0.16, 1.5, 0.02),
        rounded_box(off_axis, abs(p.z + 0.05) - 1.37, 0.26, 0.08, 0.03),
    )
    lintel = rounded_box(radius - _COLUMNS, p.z - 1.55, 0.28, 0.15, 0.03)
    tree = norm(xyz(x - 0.98 * _TREES, y - 0.195 * _TREES, (p.z + 0.3) * 0.55)) - 0.72
    return minimum(plinth, minimum(column, lintel)), tree


@kernel_function
def garden_distance(p: Vec3) -> Floats:
    """The signed distance to the garden, without the ground, which rays meet in closed form."""
    stone, trees = _parts(p)
    return minimum(stone, trees)


@kernel_function
def garden_colour(p: Vec3) -> Vec3:
    stone, trees = _parts(p)
    radius, grain = sqrt(p.x * p.x + p.y * p.y), _noise(3.0 * p.x + 2.0 * p.z, 3.0 * p.y - 2.5 * p.z)
    marble = mix(xyz(0.42, 0.3, 0.22), xyz(0.9, 0.82, 0.68), grain) * where(wave(p.z * 2.0) > 0.94, 0.6, 1.0)
    leaves = mix(xyz(0.0, 0.02, 0.005), xyz(0.1, 0.26, 0.03), grain * grain * 2.0)
    slab = _value_noise(to_int(p.x * 1.25 + 64.0) * 1.0, to_int(p.y * 1.25 + 64.0) * 1.0)
    paving = mix(xyz(0.42, 0.17, 0.09), xyz(0.6, 0.47, 0.33), slab) * (0.7 + 0.6 * grain)
    paving *= where(maximum(wave(p.x * 1.25), wave(p.y * 1.25)) > 0.93, 0.35, 1.0)
    fields = mix(xyz(0.03, 0.13, 0.015), xyz(0.36, 0.36, 0.06), _noise(0.15 * p.x, 0.15 * p.y)) * (0.75 + 0.5 * grain)
    ground = where(radius < _COLUMNS + 0.8, paving, fields)
    return where(p.z < GROUND + 0.002, ground, where(stone < trees, marble, leaves))


@kernel_function
def hazed(radiance: Vec3, distance: Floats) -> Vec3:
    return mix(xyz(0.62, 0.74, 0.9), radiance, exp(-0.006 * distance))


@kernel_function
def sky(direction: Vec3) -> Vec3:
    """The sky's radiance, with clouds, and two ranges of mountains on the horizon."""
    height = maximum(direction.z, 0.0)
    clouds = _noise(direction.x * 1.6 / (height + 0.15), direction.y * 1.6 / (height + 0.15))
    radiance = mix(xyz(0.16, 0.42, 1.25), xyz(0.95, 1.1, 1.35), exp(-5.0 * height))
    radiance = mix(radiance, xyz(2.0, 1.95, 1.9), clamp(5.0 * clouds - 2.6, 0.0, 1.0))
    for scale, haze in ((0.24, 170.0), (0.12, 70.0)):
        ridge = scale * (_noise(direction.x / scale, direction.y / scale) - 0.1)
        radiance = where(height < ridge, hazed(xyz(0.03, 0.07, 0.08) * (0.5 + clouds), haze), radiance)
    return radiance
