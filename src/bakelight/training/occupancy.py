"""Which cells of the unit cube may hold something, and the samples that rays take in them.

Cells are numbered brick by brick, 4³ to a brick, so that a brick's flags are two words.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Ints,
    Mask,
    Tile,
    Vec3,
    any_of,
    clamp,
    current_device,
    device_empty,
    filled,
    gather,
    kernel,
    kernel_function,
    load_where,
    maximum,
    scatter,
    store_where,
    tile_kernel,
    to_float,
    to_int,
    where,
)
from bakelight.geometry.rays import Rays, gather_vectors
from bakelight.geometry.skipping import (
    bounds_of,
    empty_reach,
    enter_grid,
    flat_index,
    leave_cube,
    mirrored_cell,
    unravelled,
)
from bakelight.training.hash_grid import load_points

_LEAST_QUOTA, _MOST_QUOTA = 8, 512
_LEAST_ROUND = 16384  # samples; a smaller round costs more to launch than to run


class Occupancy(NamedTuple):
    flags: NDArray[np.int32]  # a bit for each cell
    reach: NDArray[np.int32]  # `empty_reach` of the bricks
    bounds: NDArray[np.float32]
    level: int  # the grid has 2^level cells a side

    @classmethod
    def of_flags(cls, flags: NDArray[np.int32]) -> "Occupancy":
        level = (32 * len(flags)).bit_length() // 3
        if level < 2 or 32 * len(flags) != 8**level:
            raise ValueError("the occupancy grid is not a cube")
        bricks = (flags.view(np.int64) != 0).reshape([1 << level - 2] * 3)
        return cls(flags, empty_reach(bricks), bounds_of(bricks), level)

    @classmethod
    def of_cells(cls, occupied: NDArray[np.bool_]) -> "Occupancy":
        """From one flag for each cell, in the grid's own order."""
        return cls.of_flags(np.packbits(occupied, bitorder="little").view(np.int32))

    @classmethod
    def of_grid(cls, grid: NDArray[np.bool_]) -> "Occupancy":
        """From flags indexed [x, y, z]."""
        return cls.of_cells(grid.reshape([len(grid) // 4, 4] * 3).transpose(0, 2, 4, 1, 3, 5).ravel())

    def cells(self) -> NDArray[np.bool_]:
        return np.unpackbits(self.flags.view(np.uint8), bitorder="little").view(np.bool_)

    def occupied_cells(self) -> int:
        return int(np.bitwise_count(self.flags.view(np.uint32)).sum())

    def grid(self) -> NDArray[np.bool_]:
        bricks = self.cells().reshape([len(self.reach)] * 3 + [4] * 3)
        return bricks.transpose(0, 3, 1, 4, 2, 5).reshape([1 << self.level] * 3)


class Round(NamedTuple):
    """One instalment of samples for the rays that are still going. A *slot* is a place in `rays`."""

    rays: NDArray[np.int32]
    quota: int  # the most samples a ray
    counts: NDArray[np.int32]  # by slot
    starts: NDArray[np.int32]  # by slot: where its samples go in the batch's arrays
    found: NDArray[np.float32]  # where each slot's samples wait until then

    @classmethod
    def of(cls, rays: NDArray[np.int32], quota: int, found: NDArray[np.float32]) -> "Round":
        counts, starts = device_empty((2, len(rays)), np.int32)
        return cls(rays, quota, counts, starts, found)

    def lay_out(self, start: int) -> int:
        """Set `starts`, from this place in the batch on, and return the number of samples."""
        ends = self.counts.cumsum(0)
        self.starts[:] = ends - self.counts + start
        return int(ends[-1])


def round_quota(rays: int, taken: int, room: int) -> int:
    """How many more samples each ray may take, after it could take so many: few are then wasted behind a surface."""
    return min(max(_LEAST_QUOTA, taken // 2, _LEAST_ROUND * current_device().bulk // rays), _MOST_QUOTA, room // rays)


@kernel_function
def cell_number(cell: Vec3, level: int) -> Ints:
    return flat_index(cell >> 2, level - 2) << 6 | flat_index(cell & 3, 2)


@kernel_function
def cell_numbered(number: Ints, level: int) -> Vec3:
    return unravelled(number >> 6, level - 2) << 2 | unravelled(number, 2)


@kernel_function
def is_flagged(occupancy: Occupancy, number: Ints, live: Mask) -> Mask:
    return (gather(occupancy.flags, number >> 5, live) >> (number & 31) & 1) != 0


@kernel_function
def cell_holding(point: Vec3, level: int) -> Ints:
    return cell_number(clamp(to_int(point * to_float(1 << level)), 0, (1 << level) - 1), level)


@kernel_function
def is_occupied(occupancy: Occupancy, point: Vec3, live: Mask) -> Mask:
    return is_flagged(occupancy, cell_holding(point, occupancy.level), live)


@tile_kernel(share=1 << 14)
def flag_occupied(tile: Tile, occupancy: Occupancy, points: Buffer, inside: Buffer) -> None:
    store_where(
        inside, tile.first, is_occupied(occupancy, load_points(points, tile.first, tile.live), tile.live), tile.live
    )


@tile_kernel(share=256)
def find_samples(tile: Tile, occupancy: Occupancy, rays: Rays, step: float, cursors: Buffer, round_: Round) -> None:
    """Step each ray on from its cursor, and note the distances at which it is in an occupied cell.

    A cursor is the next distance to try, from where the ray enters the bounds. It starts within the first step.
    """
    index = load_where(round_.rays, tile.first, tile.live)
    origin, direction = (
        gather_vectors(rays.origins, index, tile.live),
        gather_vectors(rays.directions, index, tile.live),
    )
    ray = enter_grid(origin, direction, occupancy.bounds, 1 << occupancy.level)
    t, count, first = gather(cursors, index, tile.live), filled(0, tile.lane), (tile.first + tile.lane) * round_.quota
    live = tile.live & (t < ray.end)
    while any_of(live):
        mirrored = mirrored_cell(ray, t)
        number = cell_number(mirrored ^ ray.mirror, occupancy.level)
        reach = gather(occupancy.reach, number >> 6, live) >> ray.nibble & 15
        inside = is_flagged(occupancy, number, live)
        if any_of(inside):
            scatter(round_.found, first + count, ray.entry + t, inside)
            count += to_int(inside)
        gap = leave_cube(ray, mirrored, where(reach > 0, 2, 0), maximum(reach, 1)) - t
        steps = where(inside, 1, to_int(maximum(gap, 0.0) * (1.0 / step)) + 1)
        t = where(live, t + steps * step, t)
        live &= (t < ray.end) & (count < round_.quota)
    scatter(cursors, index, t, tile.live)
    store_where(round_.counts, tile.first, count, tile.live)


@kernel(share=2048)
def place_samples(slot: int, rays: Rays, round_: Round, points: Buffer, distances: Buffer) -> None:
    """Pack a round's samples into the batch's arrays."""
    ray, start = round_.rays[slot], round_.starts[slot]
    for i in range(round_.counts[slot]):
        t = distances[start + i] = round_.found[slot * round_.quota + i]
        for axis in range(3):
            points[axis, start + i] = rays.origins[ray, axis] + t * rays.directions[ray, axis]
