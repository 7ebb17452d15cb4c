"""MERF's piecewise-projective contraction of all space into [−2, 2]³, and the straight segments that it makes of rays.

The *core* [−1, 1]³ is left as it is. Beyond it lie six *regions*, one for each signed axis on which a point is
furthest out. A region has a unit `axis` vector (zero for the core), and there a point x has the *radius*
M = axis·x (1 in the core) and goes to x/M + axis·(1 − 1/M).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Mask,
    Vec3,
    abs,
    dot,
    kernel,
    kernel_function,
    max_component,
    maximum,
    min_component,
    minimum,
    norm,
    store,
    where,
    xyz,
)
from bakelight.geometry.rays import store_vector, vector_at

MAX_RADIUS = np.float32(1000)  # the radius at which rays end: 1.999 once contracted
_NUDGE = np.float32(1e-5)  # takes a ray off the border between two regions
_NEVER = np.float32(1e9)


@kernel_function
def _outward_axis(point: Vec3) -> Vec3:
    """The axis of the point's region, or zero in the core. Ties go to the lowest axis."""
    size = abs(point)
    first = (size.x >= size.y) & (size.x >= size.z)
    second = ~first & (size.y >= size.z)
    chosen = xyz(first, second, ~first & ~second) & (max_component(size) > 1.0)
    return where(chosen, where(point < 0.0, -1.0, 1.0), 0.0)


@kernel_function
def _projected(point: Vec3, axis: Vec3, inverse_radius: Floats) -> Vec3:
    return (point - axis) * inverse_radius + axis


@kernel_function
def radius_of(point: Vec3) -> Floats:
    """The radius M = max(‖x‖∞, 1) of an uncontracted point."""
    return maximum(max_component(abs(point)), 1.0)


@kernel_function
def uncontracted_radius(contracted: Vec3) -> Floats:
    """The radius M that a contracted point had before contraction."""
    return 1.0 / maximum(2.0 - radius_of(contracted), 1e-6)


@kernel_function
def contract(point: Vec3) -> Vec3:
    """Map a point anywhere in space into [−2, 2]³."""
    return _projected(point, _outward_axis(point), 1.0 / radius_of(point))


@kernel_function
def uncontract(contracted: Vec3) -> Vec3:
    """The inverse of `contract`."""
    axis = _outward_axis(contracted)
    return where(axis == 0.0, contracted, axis) * uncontracted_radius(contracted)


@kernel_function
def contract_spherically(point: Vec3) -> Vec3:
    """mip-NeRF 360's contraction, into a ball of radius 2. It bends rays, which rules out empty-space skipping."""
    distance = maximum(norm(point), 1.0)
    return point * ((2.0 - 1.0 / distance) / distance)


@kernel_function
def stretch(point: Vec3, direction: Vec3) -> Floats:
    """The distance along a unit direction that advances by 1 in contracted space: MERF's 1/‖Jd‖."""
    axis, radius = _outward_axis(point), radius_of(point)
    return radius / norm(direction - (point - axis) * (dot(axis, direction) / radius))


class Warped(NamedTuple):
    """The results of `warp`."""

    contracted: NDArray[np.float32]
    uncontracted: NDArray[np.float32]  # the points, taken as contracted ones and mapped back
    stretch: NDArray[np.float32]


def warp(points: NDArray[np.float32], directions: NDArray[np.float32]) -> Warped:
    """Evaluate `contract`, `uncontract` and `stretch` on arrays of shape (…, 3)."""
    points, directions = (np.ascontiguousarray(a, np.float32) for a in np.broadcast_arrays(points, directions))
    warped = Warped(np.empty_like(points), np.empty_like(points), np.empty(points.shape[:-1], np.float32))
    warp_points(warped.stretch.size, points.ravel(), directions.ravel(), Warped(*(array.ravel() for array in warped)))
    return warped


@kernel(grain=4096)
def warp_points(i: int, points: Buffer, directions: Buffer, warped: Warped) -> None:
    point = vector_at(points, 3 * i)
    store_vector(warped.contracted, 3 * i, contract(point))
    store_vector(warped.uncontracted, 3 * i, uncontract(point))
    store(warped.stretch, i, stretch(point, vector_at(directions, 3 * i)))


class Segment(NamedTuple):
    """The part of a ray within one region. Both 1/M and t/M are linear in s, the contracted distance along it."""

    start: Vec3
    direction: Vec3  # a unit vector
    length: Floats
    t_start: Floats
    t_end: Floats
    inverse_radius: Floats  # at the start
    inverse_radius_slope: Floats
    t_slope: Floats  # t = t_start + s·t_slope·M
    is_last: Mask


@kernel_function
def _zero_crossing(gap: Floats, slope: Floats) -> Floats:
    """The t at which `gap + t·slope` falls to 0. A ray that runs along a border never crosses it."""
    return where(slope < -_NUDGE, gap / -minimum(slope, -_NUDGE), _NEVER)


@kernel_function
def segment_from(origin: Vec3, direction: Vec3, t: Floats) -> Segment:
    """The segment of a ray, with a unit direction, that starts at the distance t."""
    start, nudge = origin + direction * t, _NUDGE * (1.0 + t)
    axis = _outward_axis(start + direction * nudge)
    outer = dot(axis, axis) > 0.0
    radius, speed = where(outer, dot(axis, start), 1.0), dot(axis, direction)
    sides = minimum(
        _zero_crossing(radius - start, speed - direction), _zero_crossing(radius + start, speed + direction)
    )
    to_far = _zero_crossing(MAX_RADIUS - radius, -speed)
    to_border = minimum(min_component(sides), _zero_crossing(radius - 1.0, speed))
    travelled = maximum(minimum(to_border, to_far), nudge)
    first, last = 1.0 / maximum(radius, 0.5), 1.0 / maximum(radius + speed * travelled, 0.5)
    contracted = _projected(start, axis, first)
    chord = _projected(start + direction * travelled, axis, last) - contracted
    length = norm(chord)
    per_length = 1.0 / maximum(length, 1e-12)
    slopes = (last - first) * per_length, travelled * last * per_length
    return Segment(
        contracted, chord * per_length, length, t, t + travelled, first, slopes[0], slopes[1], to_far <= to_border
    )


@kernel_function
def along(segment: Segment, s: Floats) -> tuple[Vec3, Floats, Floats]:
    """Evaluate a segment at s: the contracted point, its distance t along the ray, and dt/ds there."""
    radius = 1.0 / maximum(segment.inverse_radius + s * segment.inverse_radius_slope, 1e-6)
    per_length = segment.t_slope * radius
    return (
        segment.start + segment.direction * s,
        segment.t_start + s * per_length,
        per_length * segment.inverse_radius * radius,
    )
