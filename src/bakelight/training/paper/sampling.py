"""Choosing pixels uniformly, as both papers do."""

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import to_device
from bakelight.training.pixels import BLOCK


def uniform_corners(random: np.random.Generator, blocks: NDArray[np.int32], count: int) -> NDArray[np.int32]:
    """The view, column and row of `count` pixels from these blocks, on the current device."""
    corners = random.choice(blocks, count)
    corners[:, 1:] += random.integers(0, BLOCK, (count, 2), np.int32)
    return to_device(corners)
