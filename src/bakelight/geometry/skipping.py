"""Marching through a grid over the unit cube, with empty-space skipping.

Rays are mirrored so that they run up every axis, which makes a cell's exit its upper corner. `t` is measured in
the unit cube, from where the ray enters the bounds, so it stays below √3 and float32 resolves it everywhere.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Ints,
    Vec3,
    abs,
    clamp,
    kernel_function,
    max_component,
    maximum,
    min_component,
    minimum,
    to_float,
    to_int,
    where,
    xyz,
)
from bakelight.geometry.rays import vector_at

MAX_SKIP_DISTANCE = 15  # the largest skip distance that a nibble holds


class GridRay(NamedTuple):
    """A ray that is clipped to a grid's bounds, and mirrored to run up every axis."""

    origin: Vec3  # mirrored, in cells, at t = 0
    direction: Vec3  # mirrored, in cells per unit of t
    inverse: Vec3
    mirror: Vec3  # exclusive-or a cell with this to undo the mirroring
    nibble: Ints  # the shift that finds this ray's octant in a word of `skip_distances`
    last_cell: int
    entry: Floats  # from the true origin to t = 0
    end: Floats  # the t at which it leaves the bounds; not positive for a miss


def skip_distances(occupied: NDArray[np.bool_]) -> NDArray[np.int32]:
    """For each cell, eight nibbles: the side of the largest empty cube that starts there and grows along an octant.

    Unlike one distance for all directions, this lets a ray that grazes or leaves a surface skip at once. Occupied
    cells get 0. Nibble 4x + 2y + z is for rays that run down the axes whose bit is set.
    """
    side, margin = len(occupied), MAX_SKIP_DISTANCE - 1
    empty = np.pad(~occupied, margin, constant_values=True).view(np.uint8)  # cubes of the current side, by low corner
    distances = np.zeros((8, side, side, side), np.uint8)
    for grown in range(MAX_SKIP_DISTANCE):
        for octant, (x, y, z) in enumerate(itertools.product((margin, margin - grown), repeat=3)):
            distances[octant] += empty[x : x + side, y : y + side, z : z + side]
        empty = empty[1:] & empty[:-1]
        empty = empty[:, 1:] & empty[:, :-1]
        empty = empty[:, :, 1:] & empty[:, :, :-1]
    return np.stack(list(distances[0::2] | distances[1::2] << 4), axis=-1).view("<i4")[..., 0]


def bounds_of(occupied: NDArray[np.bool_]) -> NDArray[np.float32]:
    """The low and the high corner of a grid's occupied cells in the unit cube, which are equal if there are none."""
    spans = [np.flatnonzero(occupied.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    corners = [(span[0], span[-1] + 1) if len(span) else (0, 0) for span in spans]
    return np.asarray(np.transpose(corners).ravel() / len(occupied), np.float32)


@kernel_function
def enter_grid(origin: Vec3, direction: Vec3, bounds: Buffer, side: int) -> GridRay:
    """Clip a ray in the unit cube, with a unit direction, to `bounds` (low xyz, high xyz) on a grid of `side`³."""
    down = direction < 0.0
    speed = maximum(abs(direction), 1e-12)
    slowness, start = 1.0 / speed, where(down, 1.0 - origin, origin)
    low, high = vector_at(bounds, 0), vector_at(bounds, 3)
    entry = maximum(max_component((where(down, 1.0 - high, low) - start) * slowness), 0.0)
    end = minimum(min_component((where(down, 1.0 - low, high) - start) * slowness) - entry, 2.0)
    octant, cells = to_int(down), to_float(side)
    nibble = octant.x << 4 | octant.y << 3 | octant.z << 2
    mirror = where(down, side - 1, 0)
    return GridRay(
        (start + entry * speed) * cells, speed * cells, slowness / cells, mirror, nibble, side - 1, entry, end
    )


@kernel_function
def mirrored_cell(ray: GridRay, t: Floats) -> Vec3:
    """The cell that the ray is in at `t`, in its mirrored coordinates."""
    return clamp(to_int(ray.origin + t * ray.direction), 0, ray.last_cell)


@kernel_function
def leave_cube(ray: GridRay, mirrored: Vec3, shift: Ints, count: Ints) -> Floats:
    """The t at which the ray leaves a cube of `count` blocks of 2^shift cells, starting with this cell's block."""
    return min_component(((((mirrored >> shift) + count) << shift) - ray.origin) * ray.inverse)


@kernel_function
def unravelled(index: Ints, bits: int) -> Vec3:
    """The inverse of `flat_index`."""
    return xyz(index >> 2 * bits, index >> bits, index) & ((1 << bits) - 1)


@kernel_function
def flat_index(cell: Vec3, bits: int) -> Ints:
    """The C-order index in a grid of side 2^bits."""
    return (cell.x << bits | cell.y) << bits | cell.z
