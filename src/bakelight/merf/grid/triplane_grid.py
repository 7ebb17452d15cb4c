"""MERF's values: three planes and a block-sparse grid of eight channels, summed and then activated.

The channels are red, green, blue, density and four features. Values sit at cell centres, and arrays are indexed in
the order x, y, z. Plane p omits axis p. A block holds 8³ cells and, as an *apron*, the next layer on each upper side.
An *edge* is two neighbours along an array's last axis, which one load fetches.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Channels,
    Floats,
    Ints,
    Mask,
    Vec3,
    Width,
    above_bit,
    allocator,
    broadcast,
    clamp,
    exp,
    gather,
    half_of,
    iota,
    kernel_function,
    length_of,
    load,
    mix,
    prefetch,
    scratch_floats,
    scratch_ints,
    static_width,
    store,
    to_float,
    to_int,
    where,
)
from bakelight.errors import BakelightError
from bakelight.geometry.compositing import with_alpha

CHANNELS, DENSITY = 8, 3
EDGE = 2 * CHANNELS
BLOCK, SIDE, OCTANT = 8, 9, 4
BLOCK_SHAPE = (SIDE, SIDE, SIDE, CHANNELS)
ROW, SLAB, BLOCK_VALUES = SIDE * CHANNELS, SIDE**2 * CHANNELS, SIDE**3 * CHANNELS
FEATURE_RANGE, DENSITY_RANGE = np.float32(7), np.float32(14)  # a byte spans ± this
MIDDLE = 128  # the byte that is nearest to a raw value of 0
ABSENT = -1
MAX_BLOCKS = (1 << 31) // BLOCK_VALUES - 1  # kernels use 32-bit offsets


class TriplaneGrid(NamedTuple):
    """Three planes and a sparse grid, of bytes or of floats on the same scale. Either may have a resolution of 0."""

    planes: NDArray[Any]  # (3, resolution, resolution, CHANNELS)
    blocks: NDArray[Any]  # (n, *BLOCK_SHAPE)
    table: NDArray[np.int32]  # a cube: each block's number, or ABSENT
    fraction: Width  # the bits below the byte. Training keeps 8, and reads the byte alone

    @classmethod
    def of_bytes(
        cls, planes: NDArray[np.uint8], blocks: NDArray[np.uint8], present: NDArray[np.bool_]
    ) -> "TriplaneGrid":
        """Build from stored values. The blocks are in the C order of their flags in `present`."""
        table = np.where(present, present.cumsum(dtype=np.int32).reshape(present.shape) - 1, ABSENT)
        return cls(planes, blocks, table.astype(np.int32), static_width(0))

    @property
    def plane_resolution(self) -> int:
        return int(self.planes.shape[1])

    @property
    def grid_resolution(self) -> int:
        return BLOCK * len(self.table)

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.asarray(self.table != ABSENT)

    def rounded(self) -> "TriplaneGrid":
        """The same grid with any floats rounded to bytes."""
        if self.planes.dtype == np.uint8:
            return self
        planes, blocks = (
            np.add(values.clip(0, 255), 0.5, np.empty(values.shape, np.uint8), casting="unsafe") for values in self[:2]
        )
        return self._replace(planes=planes, blocks=blocks)

    def corners(self) -> NDArray[np.int32]:
        return corners_of(self.present)


def corners_of(present: NDArray[np.bool_]) -> NDArray[np.int32]:
    """The index in the whole grid of each block's first value."""
    if (count := np.count_nonzero(present)) > MAX_BLOCKS:
        raise BakelightError(
            f"the grid would have {count:,} blocks, and may have {MAX_BLOCKS:,}.", "Use a lower --grid."
        )
    return np.ascontiguousarray(np.argwhere(present) * BLOCK, np.int32)


class SampleLocations(NamedTuple):
    """For each point of a tile: where its first edge starts in each array, and how far along each axis it is."""

    starts: Buffer  # four rows: the planes, and the grid
    on_planes: Buffer  # three rows
    in_grid: Buffer
    lanes: int


@allocator
def new_locations(lane: Ints) -> SampleLocations:
    return SampleLocations(scratch_ints(4, lane), scratch_floats(3, lane), scratch_floats(3, lane), length_of(lane))


@kernel_function
def _cell(point: Vec3, resolution: int, last: int) -> Vec3:
    return clamp(to_int(point * to_float(resolution) - 0.5), 0, last)


@kernel_function
def plane_cell(point: Vec3, resolution: int) -> Vec3:
    """The index of the texel centre below a point, along each axis."""
    return _cell(point, resolution, resolution - 2)


@kernel_function
def _store_fractions(point: Vec3, resolution: int, cell: Vec3, fractions: Buffer, lanes: int) -> None:
    fraction = clamp(point * to_float(resolution) - 0.5 - cell, 0.0, 1.0)
    store(fractions, 0, fraction.x)
    store(fractions, lanes, fraction.y)
    store(fractions, 2 * lanes, fraction.z)


@kernel_function
def block_holding(point: Vec3, blocks: int) -> Ints:
    """The flat index, in a table of this many blocks a side, of the one that is read at a point."""
    block = _cell(point, BLOCK * blocks, BLOCK * blocks - 1) >> 3
    return (block.x * blocks + block.y) * blocks + block.z


@kernel_function
def locate(triplanes: TriplaneGrid, point: Vec3, active: Mask, locations: SampleLocations) -> Mask:
    """Fill `locations` for points of the unit cube. Those in an absent block count as empty, and leave the mask."""
    side, blocks, lanes = triplanes.planes.shape[1], len(triplanes.table), locations.lanes
    if side:
        cell = plane_cell(point, side)
        _store_fractions(point, side, cell, locations.on_planes, lanes)
        store(locations.starts, 0, (cell.y * side + cell.z) * CHANNELS)
        store(locations.starts, lanes, ((cell.x + side) * side + cell.z) * CHANNELS)
        store(locations.starts, 2 * lanes, ((cell.x + 2 * side) * side + cell.y) * CHANNELS)
    if blocks:
        cell = _cell(point, BLOCK * blocks, BLOCK * blocks - 1)
        _store_fractions(point, BLOCK * blocks, cell, locations.in_grid, lanes)
        cell &= BLOCK - 1
        number = gather(triplanes.table, block_holding(point, blocks), active)
        store(locations.starts, 3 * lanes, number * BLOCK_VALUES + cell.x * SLAB + cell.y * ROW + cell.z * CHANNELS)
        active &= number != ABSENT
    return active


@kernel_function
def prefetch_plane(planes: Buffer, start: int) -> None:
    prefetch(planes, start)
    prefetch(planes, start + planes.shape[1] * CHANNELS)


@kernel_function
def prefetch_cell(blocks: Buffer, start: int) -> None:
    for offset in (0, ROW, SLAB, SLAB + ROW):
        prefetch(blocks, start + offset)


@kernel_function
def prefetch_sample(triplanes: TriplaneGrid, locations: SampleLocations, i: int) -> None:
    """Prefetch what `interpolate` will read."""
    for plane in range(3):
        prefetch_plane(triplanes.planes, locations.starts[plane * locations.lanes + i])
    prefetch_cell(triplanes.blocks, locations.starts[3 * locations.lanes + i])


@kernel_function
def _between_edges(values: Buffer, fraction: Width, start: int, stride: int, weight: float) -> Channels:
    first, second = load(values, start, EDGE), load(values, start + stride, EDGE)
    return mix(above_bit(first, length_of(fraction)), above_bit(second, length_of(fraction)), weight)


@kernel_function
def _along_edge(edge: Channels, weight: float) -> Channels:
    return mix(half_of(edge, 0), half_of(edge, 1), weight)


@kernel_function
def byte_size(width: Any) -> Channels:
    """What one step of a byte is worth, for the channels of one or more values."""
    return where(iota(width) & 7 == DENSITY, DENSITY_RANGE, FEATURE_RANGE) * (2.0 / 255.0)


@kernel_function
def interpolate(triplanes: TriplaneGrid, locations: SampleLocations, i: int) -> Channels:
    """The sum of the arrays at the tile's point i, before activation."""
    summed, lanes, fraction = broadcast(0.0, CHANNELS), locations.lanes, triplanes.fraction
    if triplanes.planes.shape[1]:
        x, y, z = locations.on_planes[i], locations.on_planes[lanes + i], locations.on_planes[2 * lanes + i]
        planes, row = triplanes.planes, triplanes.planes.shape[1] * CHANNELS
        upright = _between_edges(planes, fraction, locations.starts[i], row, y)
        upright += _between_edges(planes, fraction, locations.starts[lanes + i], row, x)
        flat = _between_edges(planes, fraction, locations.starts[2 * lanes + i], row, x)
        summed = _along_edge(upright, z) + _along_edge(flat, y) - 3.0 * 127.5
    if len(triplanes.table):
        x, y, z = locations.in_grid[i], locations.in_grid[lanes + i], locations.in_grid[2 * lanes + i]
        start = locations.starts[3 * lanes + i]
        front = _between_edges(triplanes.blocks, fraction, start, ROW, y)
        back = _between_edges(triplanes.blocks, fraction, start + SLAB, ROW, y)
        summed += _along_edge(mix(front, back, x), z) - 127.5
    return summed * byte_size(CHANNELS)


@kernel_function
def density_of(raw: Floats) -> Floats:
    """The density activation, exp(raw − 1)."""
    return exp(clamp(raw, -60.0, 60.0) - 1.0)


@kernel_function
def appearance_of(raw: Channels) -> Channels:
    """The sigmoid of colour and features, with 1 instead of density, so that compositing sums alpha there."""
    return with_alpha(1.0 / (1.0 + exp(-raw)), 1.0)
