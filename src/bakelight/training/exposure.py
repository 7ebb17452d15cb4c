"""Each photo's exposure and white balance, as a gain on each colour."""

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import Camera, nearest_views
from bakelight.training.residuals import Evidence

_NEIGHBOURS = 6
# For any to be corrected, log gains must differ this much from those of so many nearest views: a little from shot
# to shot, or much between two passes.
_LEAST_SPREADS = {2: 0.02, _NEIGHBOURS: 0.05}
_RATE, _LARGEST_STEP = 0.7, 0.3
_CHANCE = 0.25  # the most that neighbours' gains predict of each other by accident
_LEAK = 0.5


class Exposures:
    """Corrects the differences that the viewpoint does not explain.

    What changes smoothly with the viewpoint may as well be a sheen, and new views have it too. The scene keeps that.
    """

    KEPT = ("log_gains", "_last_steps", "needed")

    def __init__(self, cameras: list[Camera]) -> None:
        self._neighbours = nearest_views(cameras, _NEIGHBOURS)
        self.log_gains, self._last_steps = np.zeros((2, len(cameras), 3))
        self.needed = False

    def forget(self) -> None:
        """A new model's estimates are not to be compared with the last one's."""
        self._last_steps = np.zeros_like(self._last_steps)

    def update(self, evidence: Evidence) -> None:
        brightness, excess = evidence.brightness[:, :3], evidence.excess[:, :3]
        steps = np.clip(excess / (brightness + 0.02 * brightness.mean() + 1e-30), -_LARGEST_STEP, _LARGEST_STEP)
        steps -= steps.mean(axis=0)
        for count, least in _LEAST_SPREADS.items():
            now, before = (values - self._around(values, count) for values in (steps, self._last_steps))
            # Two estimates share what is real, and not their noise.
            self.needed |= float(np.mean(now * before)) > least**2
        self._last_steps = steps
        if self.needed:
            gains = self.log_gains + _RATE * steps
            around = self._around(gains)
            predicted = np.sum(gains * around) / (np.sum(around * around) + 1e-30)
            self.log_gains = gains - _LEAK * np.clip(predicted - _CHANCE, 0, 1) * around
            self.log_gains -= self.log_gains.mean(axis=0)

    def _around(self, values: NDArray[np.floating], count: int = _NEIGHBOURS) -> NDArray[np.float64]:
        return np.asarray(values[self._neighbours[:, :count]].mean(axis=1), np.float64)
