"""Each photo's exposure and white balance, as a gain on each colour."""

import os

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import Camera, nearest_views
from bakelight.training.residuals import Evidence

_NEIGHBOURS = 6
_LEAST_SPREAD = 0.015  # between the log gains of neighbours, for any to be corrected
_RATE, _LARGEST_STEP = 0.7, 0.3
_CHANCE = 0.25  # the most that neighbours' gains predict of each other by accident
_LEAK = 0.5


class Exposures:
    """Corrects the differences that the viewpoint does not explain.

    What changes smoothly with the viewpoint may as well be a sheen, and new views have it too. The scene keeps that.
    """

    def __init__(self, cameras: list[Camera]) -> None:
        self._neighbours = nearest_views(cameras, _NEIGHBOURS)
        self.log_gains, self._last_rough = np.zeros((2, len(cameras), 3))
        self.needed = False

    def forget(self) -> None:
        """A new model's estimates are not to be compared with the last one's."""
        self._last_rough = np.zeros_like(self._last_rough)

    def update(self, evidence: Evidence) -> None:
        brightness, excess = evidence.brightness[:, :3], evidence.excess[:, :3]
        steps = np.clip(excess / (brightness + 0.02 * brightness.mean() + 1e-30), -_LARGEST_STEP, _LARGEST_STEP)
        steps -= steps.mean(axis=0)
        rough = steps - self._around(steps)
        # Two estimates share what is real, and not their noise.
        self.needed |= np.mean(rough * self._last_rough) > _LEAST_SPREAD**2
        if os.environ.get("CALLOG"):
            print(
                f"  gain sig {np.sqrt(abs(np.mean(rough * self._last_rough))):.4f} step {steps.std():.4f} total {self.log_gains.std():.4f}",
                end="",
            )
        self._last_rough = rough
        if self.needed:
            gains = self.log_gains + _RATE * steps
            around = self._around(gains)
            predicted = np.sum(gains * around) / (np.sum(around * around) + 1e-30)
            self.log_gains = gains - _LEAK * np.clip(predicted - _CHANCE, 0, 1) * around
            self.log_gains -= self.log_gains.mean(axis=0)

    def _around(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray(values[self._neighbours].mean(axis=1), np.float64)
