"""Choosing the pixels to learn from: mostly those that are still wrong."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    broadcast,
    current_group,
    device_empty,
    device_zeros,
    element,
    exp,
    iota,
    kernel,
    log,
    mix,
    sqrt,
    to_device,
    to_float,
    to_int,
)
from bakelight.geometry.noise import uniform
from bakelight.training.data.images import BLOCK, TrainingImages
from bakelight.training.state import StateDict

_FIRST_ERROR = 0.08  # above what a trained model leaves, so that every block gets its turn
_FLOOR = 0.15  # the share of the mean error that even a perfect block is drawn by
_MEAN_WEIGHT = 1024  # weights are whole numbers, so that their sums are exact


class PixelSample(NamedTuple):
    """Squares of pixels."""

    corners: NDArray[np.int32]  # (n, 3): view, column and row
    loss_weight: NDArray[np.float32]  # less for those that were likelier to be drawn
    jitter: NDArray[np.float32]  # a random number in [0, 1)
    blocks: NDArray[np.int32]
    seed: int  # for whatever else is random about this batch


def seed_for(*numbers: int) -> int:
    """Different for each member of a team. It depends on no generator's state, so a resumed job repeats it."""
    return int(np.random.SeedSequence([current_group().rank, *numbers]).generate_state(1)[0]) >> 2


class ErrorSampler:
    """Draws squares of pixels from the training blocks, in proportion to each block's running error."""

    def __init__(self, pixels: TrainingImages, seed: int, memory: float) -> None:
        """`memory` is the share of a block's error that outlasts a new measurement."""
        self._blocks, self._seed, self._memory = to_device(pixels.blocks[pixels.training]), seed, np.float32(memory)
        self.errors = to_device(np.where(pixels.nonempty[pixels.training], _FIRST_ERROR, 0).astype(np.float32))
        self._ends = device_zeros((len(self.errors) + 1,), np.int64)  # running sums of the weights, from 0
        self._total = self._until_refresh = self._draws = 0
        self._typical = 1.0

    def state_dict(self) -> StateDict:
        counts = {"total": self._total, "until_refresh": self._until_refresh, "draws": self._draws}
        return counts | {"errors": self.errors, "ends": self._ends, "typical": self._typical}

    def load_state_dict(self, state: StateDict) -> None:
        self._total, self._until_refresh, self._draws = state["total"], state["until_refresh"], state["draws"]
        self.errors, self._ends = to_device((state["errors"], state["ends"]))
        self._typical = state["typical"]

    def draw(self, count: int, side: int, unbias: float) -> PixelSample:
        """With `unbias` at 1, trust weighs squares as if they were drawn uniformly, and at 0 as they are drawn."""
        if self._until_refresh <= 0:
            self._refresh()
        self._until_refresh, self._draws = self._until_refresh - count, self._draws + 1
        loss_weight, jitter = device_empty((2, count))
        corners, blocks = device_empty((count, 3), np.int32), device_empty((count,), np.int32)
        draw = PixelSample(corners, loss_weight, jitter, blocks, seed_for(self._seed, self._draws))
        weighting = np.float32(self._typical), np.float32(unbias)
        _draw(count, self._blocks, self._ends, self._total, side, *weighting, draw)
        return draw

    def learn(self, draw: PixelSample, errors: NDArray[np.float32]) -> None:
        """Take note of the root mean square error of each ray."""
        count, self._latest_errors = len(draw.blocks), errors
        _learn(count, draw.blocks, errors, len(errors) // count, self._memory, self.errors, in_order=True)

    def losses(self) -> dict[str, float]:
        """The mean square error of the latest batch, whose pixels are harder than most."""
        return {"photometric": float((self._latest_errors * self._latest_errors).mean())}

    def _refresh(self) -> None:
        mean = float(self.errors.mean()) + 1e-6
        weights = (self.errors + _FLOOR * mean) * (_MEAN_WEIGHT / mean)
        self._ends[1:] = weights
        self._ends[:] = self._ends.cumsum(0)
        self._total, self._until_refresh = int(self._ends[-1]), len(weights) // 2
        self._typical = float((weights * weights).sum()) / self._total  # the mean weight of what is drawn


@kernel(share=2048)
def _draw(
    i: int, blocks: Buffer, ends: Buffer, total: int, side: int, typical: float, unbias: float, draw: PixelSample
) -> None:
    """One from each stretch of the weights: less noise, and neighbours in the batch are neighbours in a photo."""
    chance = uniform(4 * i + iota(4), draw.seed)
    place = (i * total + (total * np.int64(to_int(element(chance, 0) * 65536.0)) >> 16)) // len(draw.blocks)
    block, span = 0, len(blocks)
    while span > 1:
        half = span >> 1
        block, span = block + half * (ends[block + half] <= place), span - half
    squares = to_float(BLOCK // side)
    draw.corners[i, 0], draw.blocks[i], draw.jitter[i] = blocks[block, 0], block, element(chance, 3)
    draw.corners[i, 1] = blocks[block, 1] + to_int(element(chance, 1) * squares) * side
    draw.corners[i, 2] = blocks[block, 2] + to_int(element(chance, 2) * squares) * side
    odds = broadcast(to_float(ends[block + 1] - ends[block]) / typical, 1)
    draw.loss_weight[i] = element(exp(-unbias * log(odds)), 0)


@kernel(share=1 << 14)
def _learn(i: int, blocks: Buffer, errors: Buffer, rays: int, memory: float, running: Buffer) -> None:
    squares = 0.0
    for ray in range(i * rays, (i + 1) * rays):
        squares += errors[ray] * errors[ray]
    running[blocks[i]] = mix(sqrt(squares / to_float(rays)), running[blocks[i]], memory)
