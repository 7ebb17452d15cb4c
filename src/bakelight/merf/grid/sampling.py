"""Evaluating a triplane grid at points, the transpose of that, and sampling a field into blocks of bytes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Channels,
    Tile,
    atomic_add,
    clamp,
    concat,
    current_device,
    device_empty,
    device_zeros,
    kernel,
    kernel_function,
    length_of,
    load,
    scratch_ints,
    store,
    tile_kernel,
    to_device,
    to_host,
    to_int,
    xyz,
)
from bakelight.geometry.compositing import only_alpha
from bakelight.geometry.rays import gather_vectors
from bakelight.merf.grid.rendering import MIN_ALPHA
from bakelight.merf.grid.triplane_grid import (
    BLOCK,
    BLOCK_SHAPE,
    CHANNELS,
    MIDDLE,
    ROW,
    SIDE,
    SLAB,
    TriplaneGrid,
    byte_size,
    corners_of,
    interpolate,
    locate,
    new_locations,
    prefetch_sample,
)
from bakelight.training.model.hash_grid import load_points, store_points

_POINTS = SIDE**3
_EMPTY = np.float32(-100)  # the raw density of empty space


class GridSource:
    """A triplane grid as the source of a tracer's samples."""

    min_alpha = float(MIN_ALPHA)

    def __init__(self, triplanes: TriplaneGrid, capacity: int) -> None:
        self.triplanes, self.points = triplanes, device_zeros((3, capacity))

    def evaluate(self, start: int, count: int, values: NDArray[np.float32]) -> None:
        evaluate_triplanes(count, self.triplanes, self.points, start, values)


@kernel_function
def has_next_tile(tile: Tile, points: Buffer, first: int) -> bool:
    """Whether `points` holds a whole tile after this one, whose values can be prefetched."""
    return bool(first + 2 * length_of(tile.lane) <= points.shape[1])


@tile_kernel(grain=2048)
def evaluate_triplanes(tile: Tile, triplanes: TriplaneGrid, points: Buffer, start: int, values: Buffer) -> None:
    """Fill rows of `values` with the raw channels at the same columns of `points`, from `start` on."""
    locations, first, inside = new_locations(tile.lane), start + tile.first, scratch_ints(1, tile.lane)
    if has_next_tile(tile, points, first):
        locate(triplanes, load_points(points, first + locations.lanes, tile.active), tile.active, locations)
        for i in range(locations.lanes):
            prefetch_sample(triplanes, locations, i)
    store(inside, 0, to_int(locate(triplanes, load_points(points, first, tile.active), tile.active, locations)))
    for i in range(tile.size):
        raw = interpolate(triplanes, locations, i) if inside[i] else only_alpha(_EMPTY, CHANNELS)
        store(values, (first + i) * CHANNELS, raw)


@tile_kernel(grain=2048)
def spread_gradients(tile: Tile, sums: TriplaneGrid, points: Buffer, grad_values: Buffer) -> None:
    """The transpose of `evaluate_triplanes`. Groups 0 to 2 add to a plane each, and group 3 to the grid."""
    locations, inside, lanes = new_locations(tile.lane), scratch_ints(1, tile.lane), length_of(tile.lane)
    store(inside, 0, to_int(locate(sums, load_points(points, tile.first, tile.active), tile.active, locations)))
    for i in range(tile.size):
        gradient = load(grad_values, (tile.first + i) * CHANNELS, CHANNELS) * byte_size(CHANNELS)
        start = locations.starts[tile.group * lanes + i]
        if inside[i] and tile.group < 3 and sums.planes.shape[1]:
            across, along = (
                locations.on_planes[lanes * (tile.group == 0) + i],
                locations.on_planes[lanes * (1 if tile.group == 2 else 2) + i],
            )
            _add_to_square(sums.planes, start, sums.planes.shape[1] * CHANNELS, gradient, across, along)
        elif inside[i] and tile.group == 3 and len(sums.table):
            x, y, z = locations.in_grid[i], locations.in_grid[lanes + i], locations.in_grid[2 * lanes + i]
            _add_to_square(sums.blocks, start, ROW, gradient - gradient * x, y, z)
            _add_to_square(sums.blocks, start + SLAB, ROW, gradient * x, y, z)


@kernel_function
def _add_to_square(sums: Buffer, start: int, stride: int, gradient: Channels, across: float, along: float) -> None:
    edge = concat(gradient - gradient * along, gradient * along)
    atomic_add(sums, start, edge - edge * across)
    atomic_add(sums, start + stride, edge * across)


def sample_blocks(
    present: NDArray[np.bool_],
    points: NDArray[np.float32],
    raw_at: Callable[[int], NDArray[np.float32]],
    beside_planes: bool,
) -> NDArray[np.uint8]:
    """The bytes of the `present` blocks, sampled from a field.

    `raw_at(count)` evaluates the first columns of `points`. Blank planes are not quite 0, which `beside_planes` allows
    for.
    """
    corners, chunk = to_device(corners_of(present)), min(points.shape[1], current_device().batch_scale << 16) // _POINTS
    blocks = device_empty((len(corners), *BLOCK_SHAPE), np.uint8)
    zero = np.float32(127.5 - 3 * (MIDDLE - 127.5) * beside_planes)
    for start in range(0, len(corners), chunk):
        part = slice(start, start + chunk)
        count = len(corners[part]) * _POINTS
        _position_block_points(count, corners[part], np.float32(1 / (BLOCK * len(present))), points)
        _to_bytes(count, raw_at(count), zero, blocks[part])
    return to_host(blocks)


@tile_kernel(grain=1 << 14)
def _position_block_points(tile: Tile, corners: Buffer, cell_size: float, points: Buffer) -> None:
    index = tile.first + tile.lane
    row, slab, block = to_int((index + 0.5) / SIDE), to_int((index + 0.5) / SIDE**2), to_int((index + 0.5) / _POINTS)
    within = xyz(slab - block * SIDE, row - slab * SIDE, index - row * SIDE)
    cell = gather_vectors(corners, block, tile.active) + within
    store_points(points, tile.first, (cell + 0.5) * cell_size, tile.active)


@kernel(grain=1 << 14)
def _to_bytes(point: int, raw: Buffer, zero: float, bytes_: Buffer) -> None:
    steps = load(raw, point * CHANNELS, CHANNELS) / byte_size(CHANNELS)
    store(bytes_, point * CHANNELS, clamp(steps + (zero + 0.5), 0.0, 255.0))
