"""Filling a lattice's bytes from a continuous field."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, Tile, clamp, gather, kernel, load, store, tile_kernel, to_int, xyz
from bakelight.merf.lattice import BLOCK, BLOCK_SHAPE, CHANNELS, MIDDLE, SIDE, byte_size
from bakelight.training.hash_grid import store_points

_POINTS = SIDE**3


def blocks_over(cells: NDArray[np.bool_], blocks: int) -> NDArray[np.bool_]:
    """A cube of flags at another resolution: those that overlap a set one."""
    for axis in range(3):
        side = cells.shape[axis]
        firsts, lasts = np.arange(blocks) * side // blocks, (np.arange(1, blocks + 1) * side - 1) // blocks
        cells = np.logical_or.reduceat(cells, firsts, axis) | cells.take(lasts, axis)
    return cells


def sample_blocks(
    present: NDArray[np.bool_],
    points: NDArray[np.float32],
    raw_at: Callable[[int], NDArray[np.float32]],
    beside_planes: bool,
) -> NDArray[np.uint8]:
    """`raw_at(count)` evaluates the first columns of `points`. Blank planes are not quite 0, which is allowed for."""
    corners = np.ascontiguousarray(np.argwhere(present) * BLOCK, np.int32)
    blocks, chunk = np.empty((len(corners), *BLOCK_SHAPE), np.uint8), min(points.shape[1], 1 << 16) // _POINTS
    zero = np.float32(127.5 - 3 * (MIDDLE - 127.5) * beside_planes)
    for start in range(0, len(corners), chunk):
        part = slice(start, start + chunk)
        count = len(corners[part]) * _POINTS
        _place_block_points(count, corners[part], np.float32(1 / (BLOCK * len(present))), points)
        _to_bytes(count, raw_at(count), zero, blocks[part])
    return blocks


@tile_kernel(share=1 << 14)
def _place_block_points(tile: Tile, corners: Buffer, cell_size: float, points: Buffer) -> None:
    index = tile.first + tile.lane
    row, slab, block = to_int((index + 0.5) / SIDE), to_int((index + 0.5) / SIDE**2), to_int((index + 0.5) / _POINTS)
    x, y, z = gather(corners, 3 * block, tile.live), gather(corners, 3 * block + 1, tile.live), gather(corners, 3 * block + 2, tile.live)
    cell = xyz(x + slab - block * SIDE, y + row - slab * SIDE, z + index - row * SIDE)
    store_points(points, tile.first, (cell + 0.5) * cell_size, tile.live)


@kernel(share=1 << 14)
def _to_bytes(point: int, raw: Buffer, zero: float, bytes_: Buffer) -> None:
    steps = load(raw, point * CHANNELS, CHANNELS) / byte_size(CHANNELS)
    store(bytes_, point * CHANNELS, clamp(steps + (zero + 0.5), 0.0, 255.0))
