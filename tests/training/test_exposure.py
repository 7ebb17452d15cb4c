"""`Exposures`, against a scene that takes on none of the photos' differences."""

import numpy as np
import pytest

from bakelight.geometry.camera import Camera
from bakelight.training.refinement.exposure import Exposures
from bakelight.training.refinement.residuals import Evidence

ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)[:, None]
JUMPS = np.random.default_rng(0).normal(0, 0.1, ANGLES.shape)
JUMPS -= JUMPS.mean()
DRIFT = 0.05 * np.sin(ANGLES)
BRIGHTER, WARMER = np.array([1, 1, 1]), np.array([1, 0, -1])


@pytest.mark.parametrize(("jumping", "drifting"), [(BRIGHTER, WARMER), (WARMER, BRIGHTER), (0 * WARMER, BRIGHTER)])
def test_what_jumps_is_corrected_and_what_drifts_is_left_to_the_scene(jumping, drifting):
    places = np.hstack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES])
    exposures = Exposures([Camera.looking_at(place, (0, 0, 0), (0, 0, 1), 40, 8, 8) for place in places])
    for _ in range(20):
        evidence = Evidence.blank(len(places))
        evidence.brightness[:] = 1
        evidence.excess[:, :3] = -(JUMPS * jumping + DRIFT * drifting + exposures.log_gains)
        exposures.update(evidence)
    assert np.abs(exposures.log_gains + JUMPS * jumping).mean() < 0.005
