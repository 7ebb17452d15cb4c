"""Choosing the pixels to learn from: mostly those that are still wrong."""

import numpy as np
from numpy.typing import NDArray

from bakelight.training.pixels import BLOCK, Pixels

_FIRST_ERROR = 0.08  # above what a trained model leaves, so that every block gets its turn
_FLOOR = 0.15  # the share of the mean error that even a perfect block is drawn by
_TABLE_SIZE = 1 << 21


class ErrorSampler:
    """Draws squares of pixels from the training blocks, in proportion to each block's running error."""

    def __init__(self, pixels: Pixels, random: np.random.Generator, memory: float) -> None:
        """`memory` is the share of a block's error that outlasts a new measurement."""
        self._blocks, self._random = pixels.blocks[pixels.training], random
        self._memory = memory
        self.errors = np.where(pixels.filled[pixels.training], _FIRST_ERROR, 0).astype(np.float32)
        self._until_refresh = 0

    def draw(self, count: int, side: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """The (view, column, row) of `count` squares, and how likely each was against a typical one drawn."""
        if self._until_refresh <= 0:
            self._refresh()
        self._until_refresh -= count
        # One draw from each stretch of the table: less noise, and neighbours in the batch are neighbours in a photo.
        places = (np.arange(count) + self._random.random(count)) * (len(self._table) / count)
        self._drawn = self._table.take(places.astype(np.intp), mode="clip")
        corners = self._blocks.take(self._drawn, axis=0)
        corners[:, 1:] += self._random.integers(0, BLOCK // side, (count, 2), np.int32) * side
        return corners, self._odds.take(self._drawn)

    def learn(self, errors: NDArray[np.float32]) -> None:
        """Take note of the root mean square error of each square last drawn."""
        self.errors[self._drawn] = self._memory * self.errors.take(self._drawn) + (1 - self._memory) * errors

    def _refresh(self) -> None:
        weights = self.errors + np.float32(_FLOOR * self.errors.mean() + 1e-6)
        size = min(_TABLE_SIZE, 16 * len(weights))
        ends = np.cumsum(weights, dtype=np.float64)
        counts = np.diff((ends * (size / ends[-1]) + self._random.random()).astype(np.int64), prepend=0)
        self._table = np.repeat(np.arange(len(weights), dtype=np.int32), counts)
        self._odds = weights / weights.take(self._table[::64]).mean()
        self._until_refresh = len(weights) // 2
