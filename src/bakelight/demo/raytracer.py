"""Photographs of the orrery, alone or in its garden, by sphere tracing.

It shares no camera or rendering code with what it is used to test.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Mask,
    Tile,
    Vec3,
    any_of,
    broadcast,
    clamp,
    dot,
    exp,
    kernel_function,
    maximum,
    minimum,
    mix,
    norm,
    scatter,
    sqrt,
    tile_kernel,
    to_float,
    to_int,
    where,
    xyz,
)
from bakelight.demo.garden import GARDEN_RADIUS, GROUND, garden_colour, garden_distance, hazed, sky
from bakelight.demo.orrery import BOUNDING_RADIUS, distance, material

_MAX_STEPS = 120
_BEYOND = np.float32(1e4)


def photograph(pose: NDArray[np.float64], angle: float, size: int, outdoors: bool) -> NDArray[np.uint8]:
    """Render straight RGBA (size, size, 4) from a Blender camera (looking down −z, y up), `angle` radians across."""
    pixels = np.empty((size, size, 4), np.uint8)
    pixel_size = np.float32(2 * math.tan(angle / 2) / size)
    _render_pixels(size * size, np.ascontiguousarray(pose[:3].T, np.float32), pixel_size, outdoors, pixels)
    return pixels


@kernel_function
def _distance(point: Vec3, outdoors: bool) -> Floats:
    if not outdoors:
        return distance(point)
    gap = norm(point) - BOUNDING_RADIUS
    if any_of(gap < 0.5):
        gap = where(gap < 0.5, distance(point), gap)
    return minimum(gap, garden_distance(point))


@kernel_function
def _trace(
    origin: Vec3, direction: Vec3, t: Floats, end: Floats, active: Mask, outdoors: bool
) -> tuple[Floats, Floats]:
    """Sphere-trace rays. Returns where they stop, and the narrowest angle by which they missed, for soft shadows."""
    clearance = broadcast(1.0, active)
    for _ in range(_MAX_STEPS):
        if not any_of(active):
            break
        gap = _distance(origin + direction * t, outdoors)
        clearance = where(active, minimum(clearance, gap / t), clearance)
        t = where(active, t + gap, t)
        active &= (gap > 4e-4) & (t < end)
    return t, clearance


@kernel_function
def _environment(direction: Vec3, sun: Vec3) -> Vec3:
    """The light that glossy parts mirror: a bright sky, a warm key light and a cool one opposite."""
    sky = mix(xyz(0.16, 0.13, 0.11), xyz(0.62, 0.68, 0.78), clamp(direction.z * 1.2 + 0.5, 0.0, 1.0))
    key = xyz(2.6, 2.35, 2.0) * exp(7.0 * (dot(direction, sun) - 1.0))
    return sky + key + xyz(0.8, 1.0, 1.3) * exp(6.0 * (dot(direction, xyz(-0.64, 0.72, 0.27)) - 1.0))


@kernel_function
def _shade(point: Vec3, direction: Vec3, hit: Mask, outdoors: bool) -> Vec3:
    gradient = xyz(0.0, 0.0, 0.0) * point
    for x, y, z in ((1.0, -1.0, -1.0), (-1.0, -1.0, 1.0), (-1.0, 1.0, -1.0), (1.0, 1.0, 1.0)):
        gradient += xyz(x, y, z) * _distance(point + xyz(x, y, z) * 1e-3, outdoors)
    normal, sun = gradient / maximum(norm(gradient), 1e-12), xyz(0.46, -0.5, 0.734)
    normal = where(point.z < GROUND + 0.002, xyz(0.0, 0.0, 1.0), normal)
    ambient_access = broadcast(0.0, hit)
    for radius in (0.04, 0.1, 0.2):
        ambient_access += clamp(_distance(point + normal * radius, outdoors) / radius, 0.0, 1.0) / 3.0
    clearance = _trace(
        point + normal * 0.004, sun, broadcast(0.02, hit), broadcast(5.0 if outdoors else 2.0, hit), hit, outdoors
    )[1]
    sunlit = clamp(clearance * 12.0, 0.0, 1.0) * maximum(dot(normal, sun), 0.0)
    colour, metal = material(point)
    in_garden = (distance(point) > 0.002) & outdoors
    if any_of(in_garden):
        colour = where(in_garden, garden_colour(point), colour)
    diffuse = colour * (
        xyz(1.25, 1.15, 1.0) * sunlit + xyz(0.42, 0.46, 0.54) * ambient_access * (0.75 + 0.25 * normal.z)
    )
    facing = dot(normal, direction)
    mirrored = _environment(direction - normal * (2.0 * facing), sun) * (0.3 + 0.7 * ambient_access)
    grazing = (1.0 + facing) * (1.0 + facing)
    varnished = diffuse + mirrored * (0.04 + 0.2 * grazing * grazing)
    return where(in_garden, diffuse, mix(varnished, 0.3 * diffuse + 0.7 * colour * mirrored, metal))


@kernel_function
def _trace_camera_rays(eye: Vec3, direction: Vec3, active: Mask, outdoors: bool) -> tuple[Vec3, Mask]:
    """The radiance along rays, and which of them see anything."""
    middle, radius = -dot(eye, direction), GARDEN_RADIUS if outdoors else BOUNDING_RADIUS
    half_chord = sqrt(maximum(middle * middle - dot(eye, eye) + radius * radius, 0.0))
    to_ground = where(direction.z < -1e-3, (GROUND - eye.z) / minimum(direction.z, -1e-3), _BEYOND)
    end = minimum(middle + half_chord, to_ground) if outdoors else middle + half_chord
    t = _trace(eye, direction, maximum(middle - half_chord, 0.01), end, active & (half_chord > 0.0), outdoors)[0]
    hit, radiance = t < end, direction * 0.0
    if outdoors:
        t = where(hit, t, to_ground)
        hit, radiance = t < _BEYOND, sky(direction)
    if any_of(hit):
        shaded = _shade(eye + direction * t, direction, hit, outdoors)
        radiance = where(hit, hazed(shaded, t) if outdoors else shaded, radiance)
    return radiance, hit | outdoors


@tile_kernel(grain=1024)
def _render_pixels(tile: Tile, camera: Buffer, pixel_size: float, outdoors: bool, pixels: Buffer) -> None:
    index, size = tile.first + tile.lane, to_float(len(pixels))
    row = to_int((index + 0.5) / size)
    column = index - row * len(pixels)
    right, up = xyz(camera[0, 0], camera[0, 1], camera[0, 2]), xyz(camera[1, 0], camera[1, 1], camera[1, 2])
    back, eye = xyz(camera[2, 0], camera[2, 1], camera[2, 2]), xyz(camera[3, 0], camera[3, 1], camera[3, 2])
    covered = broadcast(0.0, tile.lane)
    summed = xyz(covered, covered, covered)
    for dx, dy in ((0.375, 0.125), (0.875, 0.375), (0.625, 0.875), (0.125, 0.625)):
        direction = (right * (column + dx - size * 0.5) - up * (row + dy - size * 0.5)) * pixel_size - back
        direction /= norm(direction)
        radiance, seen = _trace_camera_rays(eye, direction, tile.active, outdoors)
        summed += where(seen, sqrt(1.0 - exp(-1.25 * radiance)), 0.0)  # a film's shoulder, and gamma 2
        covered += to_float(seen)
    colour = summed * (255.0 / maximum(covered, 1.0)) + 0.5
    for channel, value in enumerate((colour.x, colour.y, colour.z, covered * 63.75 + 0.5)):
        scatter(pixels, 4 * index + channel, value, tile.active)
