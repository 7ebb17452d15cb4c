"""Keeping the occupancy grid in step with the density as a field trains."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Tile,
    device_empty,
    gather,
    iota,
    kernel,
    load,
    masked_load,
    maximum,
    nonzero,
    reduce_sum,
    scatter,
    store,
    tile_kernel,
    to_device,
    to_float,
    to_host,
    to_int,
    where,
    xyz,
)
from bakelight.geometry.noise import uniform
from bakelight.training.config import log_lerp
from bakelight.training.model.hash_grid import load_points, store_points
from bakelight.training.model.occupancy import Occupancy, cell_holding, cell_numbered
from bakelight.training.state import StateDict

_SETTLED_PROBES = 16
_LIVES = 2  # refreshes that a cell survives with nothing dense seen in it
# A cell that is already marked probes this far into its neighbours instead, so that a surface can grow or move.
_PROBE_MARGIN = np.float32(0.5)


class Pruner:
    """Prunes an occupancy grid. A cell stays occupied while training samples or random probes find density in it.

    Thin parts, which probes mostly miss, are where the error is and so where training samples gather. Marks are
    all the same value, so threads may race to write them.
    """

    def __init__(
        self, allowed: Occupancy, samples_per_probe: tuple[float, float], start: Occupancy | None = None
    ) -> None:
        """Probes are frequent while the fog clears, and then seldom enough to cost a few percent."""
        self._level, self._allowed, self._samples_per_probe = allowed.level, to_device(allowed.flags), samples_per_probe
        self._flags, self._lives = (start or allowed).flags.copy(), to_device((start or allowed).cells() * np.uint8(1))
        self._probes, self._samples = _SETTLED_PROBES if start else 0, 0
        self._rebuild()

    def state_dict(self) -> StateDict:
        return {"lives": self._lives, "flags": self._flags, "probes": self._probes, "samples": self._samples}

    def load_state_dict(self, state: StateDict) -> None:
        self._lives, self._flags = to_device(state["lives"]), state["flags"]
        self._probes, self._samples = state["probes"], state["samples"]
        self._rebuild()

    def _rebuild(self) -> None:
        occupancy = Occupancy.of_flags(self._flags)
        self.occupancy, self._occupied_cells = to_device(occupancy), occupancy.occupied_cells()

    def observe(
        self, points: NDArray[np.float32], count: int, densities: NDArray[np.float32], min_density: float
    ) -> None:
        """Mark the cells of those of the first `count` points whose density is above `min_density`."""
        _mark(count, points, densities, np.float32(min_density), self._level, self._lives)
        self._samples += count

    @property
    def is_due(self) -> bool:
        """Whether enough training samples have been taken to pay for another refresh."""
        return self._samples > self._occupied_cells * log_lerp(*self._samples_per_probe, self._probes / _SETTLED_PROBES)

    def refresh(
        self, points: NDArray[np.float32], density_at: Callable[[int], NDArray[np.float32]], min_density: float
    ) -> None:
        """Probe the occupied cells and age them. `density_at(count)` evaluates the first columns of `points`."""
        cells = nonzero(self._lives != 0)
        for start in range(0, len(cells), points.shape[1]):
            chunk = cells[start : start + points.shape[1]]
            _position_probes(len(chunk), chunk, self._lives, self._level, self._probes, points)
            self.observe(points, len(chunk), density_at(len(chunk)), min_density)
        flags = device_empty(self._flags.shape, np.int32)
        _age(len(flags), self._allowed, self._lives, flags)
        self._flags, self._probes, self._samples = to_host(flags), self._probes + 1, 0
        self._rebuild()


@kernel(grain=1 << 14)
def _age(word: int, allowed: Buffer, lives: Buffer, flags: Buffer) -> None:
    bits = 0
    for half in (0, 16):
        bit = half + iota(16)
        left = where((allowed[word] >> bit & 1) != 0, maximum(load(lives, 32 * word + half, 16) - 1, 0), 0)
        store(lives, 32 * word + half, left)
        bits |= to_int(reduce_sum(where(left > 0, to_float(1 << iota(16)), 0.0))) << half
    flags[word] = bits


@tile_kernel(grain=1 << 14)
def _mark(tile: Tile, points: Buffer, densities: Buffer, min_density: float, level: int, lives: Buffer) -> None:
    cell = cell_holding(load_points(points, tile.first, tile.active), level)
    scatter(lives, cell, _LIVES + 1, masked_load(densities, tile.first, tile.active) > min_density)


@tile_kernel(grain=1 << 14)
def _position_probes(tile: Tile, cells: Buffer, lives: Buffer, level: int, seed: int, points: Buffer) -> None:
    number = masked_load(cells, tile.first, tile.active)
    margin = where(gather(lives, number, tile.active) > _LIVES, _PROBE_MARGIN, 0.0)
    within = uniform(xyz(3 * number, 3 * number + 1, 3 * number + 2), seed) * (1.0 + 2.0 * margin) - margin
    store_points(points, tile.first, (cell_numbered(number, level) + within) / to_float(1 << level), tile.active)
