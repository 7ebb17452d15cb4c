"""The occupancy grid: which cells of the unit cube may hold density.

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
    clamp,
    gather,
    kernel_function,
    masked_store,
    tile_kernel,
    to_float,
    to_int,
)
from bakelight.geometry.skipping import bounds_of, flat_index, skip_distances, unravelled
from bakelight.training.model.hash_grid import load_points


class Occupancy(NamedTuple):
    """A bit for each cell, and the distances that let rays skip empty bricks."""

    flags: NDArray[np.int32]  # a bit for each cell
    skip_distance: NDArray[np.int32]  # `skip_distances` of the bricks
    bounds: NDArray[np.float32]
    level: int  # the grid has 2^level cells a side

    @classmethod
    def of_flags(cls, flags: NDArray[np.int32]) -> "Occupancy":
        """Build from packed bits, in brick order."""
        level = (32 * len(flags)).bit_length() // 3
        if level < 2 or 32 * len(flags) != 8**level:
            raise ValueError("the occupancy grid is not a cube")
        bricks = (flags.view(np.int64) != 0).reshape([1 << level - 2] * 3)
        return cls(flags, skip_distances(bricks), bounds_of(bricks), level)

    @classmethod
    def of_cells(cls, occupied: NDArray[np.bool_]) -> "Occupancy":
        """Build from one flag for each cell, in brick order."""
        return cls.of_flags(np.packbits(occupied, bitorder="little").view(np.int32))

    @classmethod
    def of_grid(cls, grid: NDArray[np.bool_]) -> "Occupancy":
        """Build from a cube of flags indexed [x, y, z]. It is padded to a power of two."""
        grid = np.pad(grid, (0, -len(grid) % 4))
        bricks = len(grid) // 4
        words = np.packbits(grid.reshape([bricks, 4] * 3).transpose(0, 2, 4, 1, 3, 5), bitorder="little").view(np.int64)
        padded = np.pad(words.reshape([bricks] * 3), (0, (1 << (bricks - 1).bit_length()) - bricks))
        return cls.of_flags(padded.ravel().view(np.int32))

    def cells(self) -> NDArray[np.bool_]:
        """One flag for each cell, in brick order."""
        return np.unpackbits(self.flags.view(np.uint8), bitorder="little").view(np.bool_)

    def occupied_cells(self) -> int:
        return int(np.bitwise_count(self.flags.view(np.uint32)).sum())

    def grid(self) -> NDArray[np.bool_]:
        """The flags, indexed [x, y, z]."""
        bricks = self.cells().reshape([len(self.skip_distance)] * 3 + [4] * 3)
        return bricks.transpose(0, 3, 1, 4, 2, 5).reshape([1 << self.level] * 3)


@kernel_function
def cell_number(cell: Vec3, level: int) -> Ints:
    """A cell's index in brick order."""
    return flat_index(cell >> 2, level - 2) << 6 | flat_index(cell & 3, 2)


@kernel_function
def cell_numbered(number: Ints, level: int) -> Vec3:
    """The inverse of `cell_number`."""
    return unravelled(number >> 6, level - 2) << 2 | unravelled(number, 2)


@kernel_function
def is_flagged(occupancy: Occupancy, number: Ints, active: Mask) -> Mask:
    return (gather(occupancy.flags, number >> 5, active) >> (number & 31) & 1) != 0


@kernel_function
def cell_holding(point: Vec3, level: int) -> Ints:
    """The number of the cell that contains a point of the unit cube."""
    return cell_number(clamp(to_int(point * to_float(1 << level)), 0, (1 << level) - 1), level)


@kernel_function
def is_occupied(occupancy: Occupancy, point: Vec3, active: Mask) -> Mask:
    return is_flagged(occupancy, cell_holding(point, occupancy.level), active)


@tile_kernel(grain=1 << 14)
def flag_occupied(tile: Tile, occupancy: Occupancy, points: Buffer, inside: Buffer) -> None:
    point = load_points(points, tile.first, tile.active)
    masked_store(inside, tile.first, is_occupied(occupancy, point, tile.active), tile.active)
