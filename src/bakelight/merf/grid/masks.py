"""Resampling cubes of flags, and finding the stored values that rays can read."""

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, current_group, kernel, to_device, to_host
from bakelight.merf.grid.triplane_grid import OCTANT, SIDE, TriplaneGrid


def _any_between(flags: NDArray[np.bool_], axis: int, spans: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each (first, last) of `spans`, whether any flag from the one to the other is set."""
    first, last = spans.T
    found: NDArray[np.bool_] = flags.take(first, axis)
    for further in range(1, int((last - first).max(initial=0)) + 1):
        found |= flags.take(np.minimum(first + further, last), axis)
    return found


def resampled(flags: NDArray[np.bool_], side: int) -> NDArray[np.bool_]:
    """The cells of a cube of another resolution that overlap a flagged one."""
    edges = np.arange(side + 1) * len(flags)
    spans = np.column_stack([edges[:-1] // side, (edges[1:] - 1) // side])
    for axis in range(3):
        flags = _any_between(flags, axis, spans)
    return flags


def _cells_reading(resolution: int, cells: int) -> NDArray[np.intp]:
    """The first and last occupancy cell from which each index, up to `resolution` itself, is read."""
    twice = 2 * np.arange(resolution + 1)
    spans = np.column_stack([(twice - 1) * cells, (twice + 3) * cells - 1]) // (2 * resolution)
    return spans.clip(0, cells - 1)


def set_in_any_process(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The union of the group's flags, on the host. Rounding differs between GPUs, and all must keep the same cells."""
    return np.asarray(to_host(current_group().all_gather(to_device(flags)[None])).max(axis=0))


def has_octants(occupied: NDArray[np.bool_], triplanes: TriplaneGrid) -> bool:
    """Whether the occupancy has a flag for each octant of a block, and not for each 8³ texels."""
    return OCTANT * len(occupied) == triplanes.grid_resolution and not triplanes.plane_resolution


def blocks_of(octants: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The blocks that have a flagged octant."""
    return resampled(octants, len(octants) // 2)


def _octants_reading(resolution: int) -> NDArray[np.intp]:
    """As `_cells_reading`, for octants. Each reads five values along an axis."""
    indices = np.arange(resolution + 1)
    return (np.column_stack([indices - 1, indices]) // OCTANT).clip(0, resolution // OCTANT - 1)


def texels_in_use(occupied: NDArray[np.bool_], side: int) -> NDArray[np.bool_]:
    """Flags (3, side, side) for the plane texels that a sample in an occupied cell can read."""
    if not side:
        return np.zeros((3, 0, 0), np.bool_)
    spans, projections = _cells_reading(side, len(occupied))[:-1], np.stack([occupied.any(axis) for axis in range(3)])
    return _any_between(_any_between(projections, 1, spans), 2, spans)


def block_values_in_use(occupied: NDArray[np.bool_], triplanes: TriplaneGrid) -> NDArray[np.bool_]:
    """Flags (blocks, 9, 9, 9) for the grid values that a sample in an occupied cell can read."""
    used = np.empty(triplanes.blocks.shape[:4], np.bool_)
    if len(used):
        side = triplanes.grid_resolution
        spans = _octants_reading(side) if has_octants(occupied, triplanes) else _cells_reading(side, len(occupied))
        _find_used(len(used), triplanes.corners(), spans, occupied, used)
    return used


@kernel(grain=32)
def _find_used(block: int, corners: Buffer, spans: Buffer, occupied: Buffer, used: Buffer) -> None:
    for x in range(SIDE):
        for y in range(SIDE):
            for z in range(SIDE):
                i, j, k = spans[corners[block, 0] + x], spans[corners[block, 1] + y], spans[corners[block, 2] + z]
                found = False
                for a in range(i[0], i[1] + 1):
                    for b in range(j[0], j[1] + 1):
                        for c in range(k[0], k[1] + 1):
                            found |= occupied[a, b, c]
                used[block, x, y, z] = found
