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
_KEPT = WINDOW * _MOMENTS
_BELL = np.exp(-0.5 * np.square((np.arange(WINDOW) - WINDOW // 2) / 1.5))
_C1, _C2 = np.float32(0.01**2), np.float32(0.03**2)


def similarities(picture: NDArray[np.floating], target: NDArray[np.floating]) -> NDArray[np.float32]:
    """For each channel of each pixel that a whole window surrounds."""
    if picture.shape != target.shape or picture.shape[2:] != (3,) or min(picture.shape[:2]) < WINDOW:
        raise ValueError(f"SSIM needs two RGB pictures of one size, at least {WINDOW} pixels a side")
    result = np.empty((picture.shape[0] - WINDOW + 1, picture.shape[1] - WINDOW + 1, 3), np.float32)
    x, y = (np.ascontiguousarray(values, np.float32) for values in (picture, target))
    _down_columns(result[0].size, x, y, (_BELL / _BELL.sum()).astype(np.float32), result)
    return result


@tile_kernel(share=128)
def _down_columns(tile: Tile, picture: Buffer, target: Buffer, bell: Buffer, result: Buffer) -> None:
    """Each row is blurred sideways once, and kept for as long as the window covers it."""
    recent, n, zero = scratch_floats(_KEPT, tile.lane), length_of(tile.lane), broadcast(0.0, tile.lane)
    for row in range(len(picture)):
        x = y = squares = products = zero
        for tap in range(WINDOW):
            at = 3 * (row * picture.shape[1] + tap) + tile.first
            ours, theirs = masked_load(picture, at, tile.live), masked_load(target, at, tile.live)
            x, y = x + ours * bell[tap], y + theirs * bell[tap]
            squares += (ours * ours + theirs * theirs) * bell[tap]
            products += ours * theirs * bell[tap]
        at = row % WINDOW * _MOMENTS * n
        store(recent, at, x)
        store(recent, at + n, y)
        store(recent, at + 2 * n, squares)
        store(recent, at + 3 * n, products)
        top = row - WINDOW + 1
        if top < 0:
            continue
        x = y = squares = products = zero
        for tap in range(WINDOW):
            at = (top + tap) % WINDOW * _MOMENTS * n
            x, y = x + load(recent, at, tile.lane) * bell[tap], y + load(recent, at + n, tile.lane) * bell[tap]
            squares += load(recent, at + 2 * n, tile.lane) * bell[tap]
            products += load(recent, at + 3 * n, tile.lane) * bell[tap]
        alike = (2.0 * x * y + _C1) * (2.0 * (products - x * y) + _C2)
        most = (x * x + y * y + _C1) * (squares - x * x - y * y + _C2)
        masked_store(result, 3 * top * result.shape[1] + tile.first, alike / most, tile.live)
