"""Stepping along rays in contracted space, and skipping its empty parts.

Samples lie at (index + phase)·step along the ray's whole contracted path, across its segments. A skip only changes
the index, so it never moves a sample. Points come out in the *unit cube*, which is [−2, 2]³ scaled to [0, 1]³.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Floats,
    Mask,
    Vec3,
    abs,
    any_of,
    clamp,
    gather,
    kernel_function,
    maximum,
    min_component,
    minimum,
    to_float,
    to_int,
    where,
)
from bakelight.geometry.contraction import Segment, along, segment_from
from bakelight.training.model.occupancy import Occupancy, cell_number, is_flagged

SPAN = np.float32(4)  # the side of the contracted cube


class MarchParams(NamedTuple):
    """Where rays take samples."""

    occupancy: Occupancy  # padded to a power of two
    cells: int  # of the occupancy grid, across the cube
    step: np.float32  # contracted
    near: np.float32
    shift: np.float32 = np.float32(0)  # where the first cell starts, in the unit cube

    @classmethod
    def through(cls, occupied: NDArray[np.bool_], step: float, near: float = 0, shift: float = 0) -> "MarchParams":
        """Build from a cube of occupancy flags of any size."""
        return cls(Occupancy.of_grid(occupied), len(occupied), *map(np.float32, (step, near, shift)))


class MarchState(NamedTuple):
    """How far a tile's rays have marched."""

    segment: Segment
    passed: Floats  # the contracted length of the segments before it
    next_index: Floats
    active: Mask


class Sample(NamedTuple):
    point: Vec3  # in the unit cube
    path: Floats  # the contracted distance from the ray's start
    t: Floats
    length: Floats  # of the step, uncontracted
    found: Mask  # whether it is in an occupied cell


@kernel_function
def to_unit_cube(contracted: Vec3) -> Vec3:
    return contracted * 0.25 + 0.5


@kernel_function
def from_unit_cube(point: Vec3) -> Vec3:
    return point * SPAN - 2.0


@kernel_function
def cell_at(point: Vec3, cells: int) -> Vec3:
    return clamp(to_int(point * to_float(cells)), 0, cells - 1)


@kernel_function
def _empty_ahead(march_params: MarchParams, point: Vec3, direction: Vec3, active: Mask) -> tuple[Mask, Floats]:
    """Whether the point's cell is occupied and, if not, how far the ray is sure to stay in empty ones."""
    occupancy, cell = march_params.occupancy, cell_at(point, march_params.cells)
    number, down = cell_number(cell, occupancy.level), to_int(direction < 0.0)
    bricks = gather(occupancy.skip_distance, number >> 6, active) >> (down.x << 4 | down.y << 3 | down.z << 2) & 15
    size, low = where(bricks > 0, 4, 1), where(bricks > 0, cell & -4, cell)
    within = point * to_float(march_params.cells) - low
    room = where(direction < 0.0, within - size, -within) + size * maximum(bricks, 1)
    clear = min_component(room / maximum(abs(direction), 1e-9)) * (SPAN / to_float(march_params.cells))
    return is_flagged(occupancy, number, active & (bricks == 0)), clear


@kernel_function
def advance(
    march_params: MarchParams, origin: Vec3, direction: Vec3, phase: Floats, state: MarchState
) -> tuple[MarchState, Sample]:
    """Try each ray's next sample, and move on to the first one after it that may be occupied."""
    segment, passed, active = state.segment, state.passed, state.active
    path = (state.next_index + phase) * march_params.step
    beyond = active & (path - passed >= segment.length)
    while any_of(beyond):
        active &= ~(beyond & segment.is_last)
        passed = where(beyond, passed + segment.length, passed)
        segment = segment_from(origin, direction, where(beyond & active, segment.t_end, segment.t_start))
        beyond = active & (path - passed >= segment.length)
    contracted, t, stretch = along(segment, path - passed)
    point = to_unit_cube(contracted)
    found, clear = _empty_ahead(march_params, point - march_params.shift, segment.direction, active)
    # A little short, so that rounding never takes a skip past a sample on a cell's wall.
    skip = maximum(minimum(clear, passed + segment.length - path) * (1.0 / march_params.step) - 0.01, 0.0)
    index = state.next_index + where(active, where(found, 1, to_int(skip) + 1), 0)
    return MarchState(segment, passed, index, active), Sample(point, path, t, stretch * march_params.step, found)
