"""Each photo's exposure and white balance, as a gain on each colour."""

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import Camera, nearest_views
from bakelight.training.refinement.residuals import Evidence
from bakelight.training.state import StateDict

_NEIGHBOURS = 6
_WIDE_FRACTION, _MAX_WIDE = 1 / 8, 32  # of the views: enough for a slow drift to show through much noise
# For any to be corrected, log gains must differ this much from those of so many nearest views: a little from shot
# to shot, or much between two passes.
_MIN_SPREADS = {2: 0.02, _NEIGHBOURS: 0.05}
_LR, _MAX_STEP = 0.7, 0.3
_CHANCE = 0.25  # the most that neighbours' gains predict of each other by accident
_LEAK = 0.5
# Projections on brightness and on tint, which a camera sets apart: one may jump about while the other drifts.
_PARTS = np.array([np.full((3, 3), 1 / 3), np.eye(3) - 1 / 3])


class Exposures:
    """Corrects the differences that the viewpoint does not explain.

    What changes smoothly with the viewpoint may as well be a sheen, and new views have it too. The scene keeps that.
    """

    def __init__(self, cameras: list[Camera]) -> None:
        self._wide = min(max(round(_WIDE_FRACTION * len(cameras)), _NEIGHBOURS), _MAX_WIDE)
        self._neighbours = nearest_views(cameras, self._wide)
        self.log_gains, self._last_steps = np.zeros((2, len(cameras), 3))
        self.needed = np.zeros(len(_PARTS), np.bool_)

    def state_dict(self) -> StateDict:
        return {"log_gains": self.log_gains, "last_steps": self._last_steps, "needed": self.needed}

    def load_state_dict(self, state: StateDict) -> None:
        self.log_gains, self._last_steps, self.needed = state["log_gains"], state["last_steps"], state["needed"].copy()

    def forget(self) -> None:
        """Drop the last estimates, which a new model's must not be compared with."""
        self._last_steps = np.zeros_like(self._last_steps)

    def update(self, evidence: Evidence) -> None:
        """Move the log gains towards the model's colours, once they clearly differ between neighbouring views."""
        brightness, excess = evidence.brightness[:, :3], evidence.excess[:, :3]
        steps = np.clip(excess / (brightness + 0.02 * brightness.mean() + 1e-30), -_MAX_STEP, _MAX_STEP)
        steps -= steps.mean(axis=0)
        for part, projection in enumerate(_PARTS):
            self.needed[part] |= self._stand_out(steps @ projection, self._last_steps @ projection)
        self._last_steps = steps
        if self.needed.any():
            gains = self.log_gains + _LR * steps
            self.log_gains = np.sum(
                [self._unexplained(gains @ projection) for projection in _PARTS[self.needed]], axis=0
            )

    def _stand_out(self, *estimates: NDArray[np.float64]) -> bool:
        """Whether views differ from their neighbours in both estimates, which share what is real but not noise."""
        return any(
            np.prod([values - self._neighbour_mean(values, count) for values in estimates], axis=0).mean()
            > min_spread**2
            for count, min_spread in _MIN_SPREADS.items()
        )

    def _unexplained(self, gains: NDArray[np.float64]) -> NDArray[np.float64]:
        """The gains minus part of what the neighbouring views predict of them, with a mean of 0."""
        for count in sorted({_NEIGHBOURS, self._wide}):
            around = self._neighbour_mean(gains, count)
            predicted = np.sum(gains * around) / (np.sum(around * around) + 1e-30)
            gains = gains - _LEAK * np.clip(predicted - _CHANCE, 0, 1) * around
        return np.asarray(gains - gains.mean(axis=0))

    def _neighbour_mean(self, values: NDArray[np.floating], count: int) -> NDArray[np.float64]:
        return np.asarray(values[self._neighbours[:, :count]].mean(axis=1), np.float64)
