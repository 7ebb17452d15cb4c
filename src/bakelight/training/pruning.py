"""Keeping the occupancy grid in step with the density as a field trains."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, Tile, gather, load_where, scatter, tile_kernel, to_float, where, xyz
from bakelight.geometry.noise import uniform
from bakelight.training.hash_grid import load_points, store_points
from bakelight.training.occupancy import Occupancy, cell_holding, cell_numbered

_LIVES = 2  # refreshes that a cell survives with nothing dense seen in it
# A cell that is already marked probes this far into its neighbours instead, so that a surface can grow or move.
_OVERREACH = np.float32(0.5)


class Pruner:
    """A cell stays occupied while training samples or random probes keep finding density in it.

    Thin parts, which probes mostly miss, are where the error is and so where training samples gather. Marks are
    all the same value, so threads may race to write them.
    """

    def __init__(self, occupancy: Occupancy) -> None:
        self._level, self._allowed = occupancy.level, occupancy.cells()
        self._lives = self._allowed * np.uint8(1)
        self.occupied_cells = int(np.count_nonzero(self._allowed))

    def note(self, points: NDArray[np.float32], count: int, densities: NDArray[np.float32], least: float) -> None:
        _mark(count, points, densities, np.float32(least), self._level, self._lives)

    def refresh(
        self, points: NDArray[np.float32], density_at: Callable[[int], NDArray[np.float32]], least: float, seed: int
    ) -> Occupancy:
        """Probe the occupied cells and age them. `density_at(count)` evaluates the first columns of `points`."""
        cells = np.flatnonzero(self._lives != 0).astype(np.int32)
        for start in range(0, len(cells), points.shape[1]):
            chunk = cells[start : start + points.shape[1]]
            _place_probes(len(chunk), chunk, self._lives, self._level, seed, points)
            self.note(points, len(chunk), density_at(len(chunk)), least)
        occupied = (self._lives > 1) & self._allowed
        self._lives -= 1
        self._lives *= occupied
        self.occupied_cells = int(np.count_nonzero(occupied))
        return Occupancy.of_cells(occupied)


@tile_kernel(share=1 << 14)
def _mark(tile: Tile, points: Buffer, densities: Buffer, least: float, level: int, lives: Buffer) -> None:
    cell = cell_holding(load_points(points, tile.first, tile.live), level)
    scatter(lives, cell, _LIVES + 1, load_where(densities, tile.first, tile.live) > least)


@tile_kernel(share=1 << 14)
def _place_probes(tile: Tile, cells: Buffer, lives: Buffer, level: int, seed: int, points: Buffer) -> None:
    number = load_where(cells, tile.first, tile.live)
    stray = where(gather(lives, number, tile.live) > _LIVES, _OVERREACH, 0.0)
    within = uniform(xyz(3 * number, 3 * number + 1, 3 * number + 2), seed) * (1.0 + 2.0 * stray) - stray
    store_points(points, tile.first, (cell_numbered(number, level) + within) / to_float(1 << level), tile.live)
