"""AdaGrad on the triplane grid, whose parameters are 8.8 fixed point.

The forward pass reads the high byte, as a straight-through estimator. Each sample updates its values at once,
which saves summing a gradient and a second pass over memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Channels,
    Ints,
    Mask,
    Tile,
    Vec3,
    Width,
    any_of,
    atomic_update,
    broadcast,
    clamp,
    compress_store,
    concat,
    current_device,
    current_group,
    device_empty,
    device_range,
    device_zeros,
    fast_rsqrt,
    iota,
    kernel,
    kernel_function,
    length_of,
    load,
    masked_load,
    nonzero,
    scratch_ints,
    static_width,
    store,
    tile_kernel,
    to_device,
    to_float,
    to_host,
    to_int,
    where,
)
from bakelight.merf.grid.aprons import find_copies, new_copies
from bakelight.merf.grid.sampling import GridSource, has_next_tile
from bakelight.merf.grid.triplane_grid import (
    BLOCK,
    BLOCK_VALUES,
    CHANNELS,
    ROW,
    SIDE,
    SLAB,
    SampleLocations,
    TriplaneGrid,
    block_holding,
    byte_size,
    locate,
    new_locations,
    plane_cell,
    prefetch_cell,
    prefetch_plane,
)
from bakelight.training.model.hash_grid import load_points
from bakelight.training.state import StateDict, copy_into

FRACTION_BITS = 8
_POOLING = np.float32(1 / 1000)  # what a typical value in use gets of its block's squared gradients
_STRIPE_BITS = 4  # a thread owns stripes of this many rows of a plane


class AdaGradParams(NamedTuple):
    """AdaGrad's constants for each channel of an edge (two neighbouring values)."""

    lr: NDArray[np.float32]  # in raw units
    floor: NDArray[np.float32]  # the squared gradient that a value counts as having seen already

    @classmethod
    def of(cls, lrs: Sequence[float], damping: Sequence[float], lr_scale: float = 1) -> "AdaGradParams":
        """Build from three numbers each: for colour, density and features."""
        lr, floor = (np.tile(np.repeat(numbers, (3, 1, 4)), 2).astype(np.float32) for numbers in (lrs, damping))
        return cls(lr * np.float32(lr_scale), floor**2)


class _Batch(NamedTuple):
    points: NDArray[np.float32]  # of the samples that contribute
    samples: NDArray[np.int32]  # their rows in `gradients`
    gradients: NDArray[np.float32]
    stripes: int  # a power of two


class TrainableGrid(GridSource):
    """A triplane grid in training precision, with AdaGrad's sums of squared gradients."""

    def __init__(self, triplanes: TriplaneGrid, capacity: int, quantised: bool = True, pooled: bool = False) -> None:
        """Unless `quantised` is set, the values are floats, and the forward pass reads them unrounded.

        If `pooled`, a block's values share one sum for each channel, which takes a third of the memory and the time.
        """
        planes, blocks = (
            device_zeros(source.shape, np.uint16 if quantised else np.float32) for source in triplanes[:2]
        )
        fraction = static_width(FRACTION_BITS * quantised)
        for values, source in ((planes, triplanes.planes), (blocks, triplanes.blocks)):
            _widen(source.size // CHANNELS, source, fraction, values)
        super().__init__(TriplaneGrid(planes, blocks, to_device(triplanes.table), fraction), capacity)
        self._present, self._corners = triplanes.present, to_device(triplanes.corners())
        self.plane_squares = device_zeros(planes.shape)
        self.block_squares = device_zeros((len(blocks), CHANNELS) if pooled else blocks.shape)
        self._chosen = device_zeros((3, capacity))

    def state_dict(self) -> StateDict:
        values = {"planes": self.triplanes.planes, "blocks": self.triplanes.blocks}
        return values | {"plane_squares": self.plane_squares, "block_squares": self.block_squares}

    def load_state_dict(self, state: StateDict) -> None:
        for name, array in self.state_dict().items():
            copy_into(array, state[name])

    def apply_gradients(
        self, gradients: NDArray[np.float32], contributes: NDArray[np.bool_], planes: AdaGradParams, grid: AdaGradParams
    ) -> None:
        """Take an AdaGrad step for each flagged sample. Every process applies the samples of all of them."""
        stripes = 1 << (current_device().owners - 1).bit_length()
        batch = _Batch(self._chosen, nonzero(contributes), gradients, stripes)
        _pick_points(len(batch.samples), self.points, batch)
        batch = _all_gathered(batch) if current_group().size > 1 else batch
        count = len(batch.samples)
        if self.triplanes.plane_resolution:
            _update_planes(count, self.triplanes, self.plane_squares, batch, planes, groups=3 * stripes, in_order=True)
        if self.triplanes.grid_resolution:
            _update_grid(count, self.triplanes, self.block_squares, batch, grid, groups=stripes, in_order=True)

    def join_blocks(self) -> None:
        """Make the copies of each value agree again, since neighbouring blocks train them separately."""
        join_copies(len(self._corners), self.triplanes, self.block_squares, self._corners)

    def as_seen(self) -> TriplaneGrid:
        """A copy on the host of the values that the forward pass reads."""
        planes, blocks = (
            (wide.view(np.uint8)[..., 1::2] if self.triplanes.fraction else wide).copy()
            for wide in to_host(self.triplanes[:2])
        )
        return TriplaneGrid.of_bytes(planes, blocks, self._present)


def _all_gathered(local: _Batch) -> _Batch:
    gradients = current_group().all_gather(local.gradients[local.samples])
    points = device_empty((3, len(gradients)))
    points[:] = current_group().all_gather(local.points[:, : len(local.samples)].T).T
    return _Batch(points, device_range(len(gradients)), gradients, local.stripes)


@kernel_function
def _scale_of(fraction: Width) -> tuple[float, float, float]:
    """The stored size of one byte step, the offset that rounds a value as it is stored, and the greatest value."""
    byte = to_float(1 << length_of(fraction))
    return byte, 0.5 if length_of(fraction) else 0.0, 256.0 * byte - 1.0


@kernel(grain=1 << 16)
def _widen(value: int, bytes_: Buffer, fraction: Width, wide: Buffer) -> None:
    byte, half, _ = _scale_of(fraction)
    store(wide, value * CHANNELS, (load(bytes_, value * CHANNELS, CHANNELS) + half) * byte)


@kernel(grain=1 << 14)
def _pick_points(i: int, points: Buffer, batch: _Batch) -> None:
    for axis in range(3):
        batch.points[axis, i] = points[axis, batch.samples[i]]


@kernel_function
def _step(gradient: Channels, square: Channels, fraction: Width, params: AdaGradParams) -> Channels:
    """AdaGrad's step, in stored units."""
    rate = load(params.lr, 0, gradient) * (_scale_of(fraction)[0] / byte_size(gradient))
    return gradient * fast_rsqrt(square + load(params.floor, 0, gradient)) * rate


@kernel_function
def _update_edge(
    values: Buffer, fraction: Width, squares: Buffer, start: int, change: Channels, params: AdaGradParams
) -> None:
    """`change` is the gradient or, if the `squares` are pooled, already the step."""
    if squares.ndim > 2:
        change = _step(change, atomic_update(squares, start, 1.0, change * change, 0.0, 1e30), fraction, params)
    _, half, max_value = _scale_of(fraction)
    atomic_update(values, start, 1.0, half - change, 0.0, max_value)


@kernel_function
def _split_along_edge(gradient: Channels, weight: float) -> Channels:
    return concat(gradient - gradient * weight, gradient * weight)


@kernel_function
def _owned_rows(tile: Tile, triplanes: TriplaneGrid, batch: _Batch, first: int, locations: SampleLocations) -> Ints:
    """Locate a tile's points. Bits 0 and 1 tell whether the tile's group owns a point's two rows of its plane."""
    plane, stripe = divmod(tile.group, batch.stripes)
    point = load_points(batch.points, first, tile.active)
    locate(triplanes, point, tile.active & ~tile.active, locations)  # with no lane active, it looks up no block
    cell = plane_cell(point, triplanes.planes.shape[1])
    row = cell.y if plane == 0 else cell.x
    low = (row >> _STRIPE_BITS & batch.stripes - 1) == stripe
    high = (row + 1 >> _STRIPE_BITS & batch.stripes - 1) == stripe
    return where(tile.active, to_int(low) | to_int(high) << 1, 0)


@tile_kernel(grain=1024)
def _update_planes(tile: Tile, triplanes: TriplaneGrid, squares: Buffer, batch: _Batch, params: AdaGradParams) -> None:
    locations, chosen, owned = new_locations(tile.lane), scratch_ints(1, tile.lane), scratch_ints(1, tile.lane)
    plane, lanes, planes = tile.group // batch.stripes, locations.lanes, triplanes.planes
    if has_next_tile(tile, batch.points, tile.first):
        for slot in range(
            compress_store(
                chosen, 0, tile.lane, _owned_rows(tile, triplanes, batch, tile.first + lanes, locations) != 0
            )
        ):
            prefetch_plane(planes, locations.starts[plane * lanes + chosen[slot]])
            prefetch_plane(squares, locations.starts[plane * lanes + chosen[slot]])
    rows = _owned_rows(tile, triplanes, batch, tile.first, locations)
    store(owned, 0, rows)
    across, along = lanes * (plane == 0), lanes * (1 if plane == 2 else 2)
    for slot in range(compress_store(chosen, 0, tile.lane, rows != 0)):
        i = chosen[slot]
        gradient = load(batch.gradients, batch.samples[tile.first + i] * CHANNELS, CHANNELS)
        edge = _split_along_edge(gradient, locations.on_planes[along + i])
        start, upper = locations.starts[plane * lanes + i], edge * locations.on_planes[across + i]
        if owned[i] & 1:
            _update_edge(planes, triplanes.fraction, squares, start, edge - upper, params)
        if owned[i] & 2:
            _update_edge(planes, triplanes.fraction, squares, start + planes.shape[1] * CHANNELS, upper, params)


@kernel_function
def _owned_points(tile: Tile, triplanes: TriplaneGrid, batch: _Batch, first: int) -> tuple[Vec3, Mask]:
    point = load_points(batch.points, first, tile.active)
    owner = block_holding(point, len(triplanes.table)) * 0x2C1B3C6D >> 16 & batch.stripes - 1
    return point, tile.active & (owner == tile.group)


@tile_kernel(grain=1024)
def _update_grid(tile: Tile, triplanes: TriplaneGrid, squares: Buffer, batch: _Batch, params: AdaGradParams) -> None:
    if has_next_tile(tile, batch.points, tile.first):
        locations, chosen = new_locations(tile.lane), scratch_ints(1, tile.lane)
        point, owned = _owned_points(tile, triplanes, batch, tile.first + locations.lanes)
        for slot in range(compress_store(chosen, 0, tile.lane, locate(triplanes, point, owned, locations))):
            prefetch_cell(triplanes.blocks, locations.starts[3 * locations.lanes + chosen[slot]])
            if squares.ndim > 2:
                prefetch_cell(squares, locations.starts[3 * locations.lanes + chosen[slot]])
    point, owned = _owned_points(tile, triplanes, batch, tile.first)
    rows = masked_load(batch.samples, tile.first, tile.active)
    update_cells(triplanes, squares, point, owned, batch.gradients, rows, params)


@kernel_function
def update_cells(
    triplanes: TriplaneGrid,
    squares: Buffer,
    point: Vec3,
    active: Mask,
    gradients: Buffer,
    rows: Ints,
    params: AdaGradParams,
) -> None:
    """Step the grid's values round each active point, by its row of `gradients`."""
    if not any_of(active):
        return
    locations, chosen, blocks = new_locations(rows), scratch_ints(1, rows), triplanes.blocks
    lanes, sample = locations.lanes, scratch_ints(1, rows)
    store(sample, 0, rows)
    for slot in range(compress_store(chosen, 0, iota(rows), locate(triplanes, point, active, locations))):
        i = chosen[slot]
        start, gradient = locations.starts[3 * lanes + i], load(gradients, sample[i] * CHANNELS, CHANNELS)
        if squares.ndim == 2:
            added = gradient * gradient * _POOLING
            square = atomic_update(squares, start // BLOCK_VALUES * CHANNELS, 1.0, added, 0.0, 1e30)
            gradient = _step(gradient, square, triplanes.fraction, params)
        edge = _split_along_edge(gradient, locations.in_grid[2 * lanes + i])
        back, y = edge * locations.in_grid[i], locations.in_grid[lanes + i]
        front = edge - back
        _update_edge(blocks, triplanes.fraction, squares, start, front - front * y, params)
        _update_edge(blocks, triplanes.fraction, squares, start + ROW, front * y, params)
        _update_edge(blocks, triplanes.fraction, squares, start + SLAB, back - back * y, params)
        _update_edge(blocks, triplanes.fraction, squares, start + SLAB + ROW, back * y, params)


@kernel(grain=16)
def join_copies(block: int, triplanes: TriplaneGrid, squares: Buffer, corners: Buffer) -> None:
    """Average each shared value's copies, weighted by their squared gradients. Its first block does the work."""
    copies, (i, j, k) = new_copies(), corners[block]
    _, half, max_value = _scale_of(triplanes.fraction)
    number = triplanes.table[i // BLOCK, j // BLOCK, k // BLOCK]
    for x in range(SIDE):
        for y in range(SIDE):
            for z in range(0, SIDE, BLOCK if 0 < x < BLOCK and 0 < y < BLOCK else 1):
                count = find_copies(triplanes.table, i + x, j + y, k + z, copies)
                if count > 1 and copies[0] // BLOCK_VALUES == number:
                    summed = weights = broadcast(0.0, CHANNELS)
                    for copy in range(count):
                        at = copies[copy] if squares.ndim > 2 else copies[copy] // BLOCK_VALUES * CHANNELS
                        weight = load(squares, at, CHANNELS) + 1e-12
                        summed += weight * load(triplanes.blocks, copies[copy], CHANNELS)
                        weights += weight
                    for copy in range(count):
                        store(triplanes.blocks, copies[copy], clamp(summed / weights + half, 0.0, max_value))
