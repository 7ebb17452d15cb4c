"""A head start for the field: more density at the points that the photos agree on, and less on the way to them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import device_empty, duplicate, to_device
from bakelight.geometry.camera import Camera
from bakelight.geometry.contraction import warp
from bakelight.merf.field.hash_field import HashField
from bakelight.merf.grid.marching import SPAN
from bakelight.merf.grid.triplane_grid import CHANNELS, DENSITY

_STEPS, _SAMPLES = 30, 1 << 13
_BLUR = 0.01  # of a point's distance
_RISE, _FALL = 3.0, 1.5  # of the log density


def seed_field(
    field: HashField,
    cameras: Sequence[Camera],
    points: NDArray[np.float64],
    views: NDArray[np.intp],
    random: np.random.Generator,
    descend: Callable[[int, NDArray[np.float32]], None],
) -> None:
    """All in the scene's frame. `descend` takes the gradient by the raw values of so many samples."""
    ways = points - np.array([camera.position for camera in cameras])[views]
    distances, chosen = np.linalg.norm(ways, axis=1), random.integers(len(points), size=_SAMPLES)
    at = points[chosen] + random.normal(0, _BLUR, (_SAMPLES, 3)) * distances[chosen, None]
    before = points[chosen] - ways[chosen] * random.uniform(0.1, 1, (_SAMPLES, 1))
    samples = np.concatenate([at, before]).astype(np.float32)
    count, values = len(samples), device_empty((len(samples), CHANNELS))
    field.points[:, :count] = to_device(warp(samples, samples).contracted.T / SPAN + 0.5)
    field.evaluate(0, count, values)
    targets = duplicate(values)
    targets[:_SAMPLES, DENSITY] += _RISE
    targets[_SAMPLES:, DENSITY] -= _FALL
    for _ in range(_STEPS):
        field.evaluate(0, count, values)
        descend(count, (values - targets) / count)
