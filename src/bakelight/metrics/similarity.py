"""SSIM (Wang et al. 2004) in one pass. The tests hold it to scikit-image's, which takes longer than the render."""

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Tile,
    broadcast,
    length_of,
    load,
    masked_load,
    masked_store,
    scratch_floats,
    store,
    tile_kernel,
)

WINDOW = 11
_MOMENTS = 4  # x, y, x² + y² and xy
_RING_SIZE = WINDOW * _MOMENTS
_GAUSSIAN = np.exp(-0.5 * np.square((np.arange(WINDOW) - WINDOW // 2) / 1.5))
_C1, _C2 = np.float32(0.01**2), np.float32(0.03**2)


def ssim_map(picture: NDArray[np.floating], target: NDArray[np.floating]) -> NDArray[np.float32]:
    """The SSIM of each channel of each pixel that a whole window surrounds, (height − 10, width − 10, 3)."""
    if picture.shape != target.shape or picture.shape[2:] != (3,) or min(picture.shape[:2]) < WINDOW:
        raise ValueError(f"SSIM needs two RGB pictures of one size, at least {WINDOW} pixels a side")
    result = np.empty((picture.shape[0] - WINDOW + 1, picture.shape[1] - WINDOW + 1, 3), np.float32)
    x, y = (np.ascontiguousarray(values, np.float32) for values in (picture, target))
    _ssim_columns(result[0].size, x, y, (_GAUSSIAN / _GAUSSIAN.sum()).astype(np.float32), result)
    return result


@tile_kernel(grain=128)
def _ssim_columns(tile: Tile, picture: Buffer, target: Buffer, weights: Buffer, result: Buffer) -> None:
    """Go down a tile of columns. Each row is blurred once, and kept in a ring while the window covers it."""
    ring, n, zero = scratch_floats(_RING_SIZE, tile.lane), length_of(tile.lane), broadcast(0.0, tile.lane)
    for row in range(len(picture)):
        x = y = squares = products = zero
        for tap in range(WINDOW):
            offset = 3 * (row * picture.shape[1] + tap) + tile.first
            x_tap, y_tap = masked_load(picture, offset, tile.active), masked_load(target, offset, tile.active)
            x, y = x + x_tap * weights[tap], y + y_tap * weights[tap]
            squares += (x_tap * x_tap + y_tap * y_tap) * weights[tap]
            products += x_tap * y_tap * weights[tap]
        offset = row % WINDOW * _MOMENTS * n
        store(ring, offset, x)
        store(ring, offset + n, y)
        store(ring, offset + 2 * n, squares)
        store(ring, offset + 3 * n, products)
        top = row - WINDOW + 1
        if top < 0:
            continue
        x = y = squares = products = zero
        for tap in range(WINDOW):
            offset = (top + tap) % WINDOW * _MOMENTS * n
            x, y = (
                x + load(ring, offset, tile.lane) * weights[tap],
                y + load(ring, offset + n, tile.lane) * weights[tap],
            )
            squares += load(ring, offset + 2 * n, tile.lane) * weights[tap]
            products += load(ring, offset + 3 * n, tile.lane) * weights[tap]
        numerator = (2.0 * x * y + _C1) * (2.0 * (products - x * y) + _C2)
        denominator = (x * x + y * y + _C1) * (squares - x * x - y * y + _C2)
        masked_store(result, 3 * top * result.shape[1] + tile.first, numerator / denominator, tile.active)
