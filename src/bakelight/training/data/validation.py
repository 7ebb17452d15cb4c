"""Scoring a model on pixels that it is not trained on."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import to_device, to_host
from bakelight.geometry.rays import PATCH, Rays
from bakelight.metrics import decibels
from bakelight.training.data.images import BLOCK, PixelRays, TrainingImages


class Validation:
    """A fixed, even sample of about `rays` validation pixels. Empty blocks are thinned out, and count for more."""

    def __init__(self, images: TrainingImages, source: PixelRays, rays: int) -> None:
        corners, weights = [], []
        quarters = np.array([(0, x, y) for y in range(0, BLOCK, PATCH) for x in range(0, BLOCK, PATCH)], np.int32)
        for blocks, fraction in ((images.nonempty, 0.9), (~images.nonempty, 0.1)):
            patches = (images.blocks[images.validation & blocks][:, None] + quarters).reshape(-1, 3)
            chosen = np.sort(
                np.random.default_rng(0).permutation(len(patches))[: math.ceil(fraction * rays / PATCH**2)]
            )
            corners.append(patches[chosen])
            weights.append(np.full(len(chosen) * PATCH**2, len(patches) / max(len(chosen), 1)))
        self._source, self._corners, self._weights = source, to_device(np.concatenate(corners)), np.concatenate(weights)

    def psnr(self, render: Callable[[Rays], NDArray[np.float32]]) -> float:
        """The PSNR of the RGBA that `render` gives, against the photos with their current corrections."""
        batch = self._source.batch(self._corners, PATCH)
        return self._score(to_host(render(batch.rays) - batch.colours))

    def blank_psnr(self) -> float:
        """The PSNR of the best single colour."""
        colours = to_host(self._source.batch(self._corners, PATCH).colours)
        return self._score(colours - np.average(colours, axis=0, weights=self._weights))

    def _score(self, differences: NDArray[np.floating]) -> float:
        difference = differences[:, :3]
        error = np.average(np.einsum("nc,nc->n", difference, difference), weights=self._weights) / 3
        return decibels(float(error))
