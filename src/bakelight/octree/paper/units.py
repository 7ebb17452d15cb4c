"""Fitting a capture to the units and the settings of the paper's data sets."""

from dataclasses import asdict, replace

import numpy as np

from bakelight.config import Overrides, with_overrides
from bakelight.geometry.camera import point_looked_at
from bakelight.geometry.rays import Box
from bakelight.octree.paper.config import OctreePaperConfig
from bakelight.training.data.images import TrainingImages

_SYNTHETIC_DISTANCE = 4.0311  # from NeRF-synthetic's cameras to its origin


def fit_units(images: TrainingImages, overrides: Overrides) -> tuple[OctreePaperConfig, Box, Box]:
    """The config, the map from the world to its units, and the box that extraction starts from.

    A data set with a box, as NSVF's have, keeps its units. Any other is scaled to NeRF-synthetic's.
    """
    positions = np.array([camera.position for camera in images.training_cameras])
    config = with_overrides(OctreePaperConfig(), overrides, "octree.")
    if images.bounds is not None:
        defaults = {
            f"octree.{'tune' if name in ('lr', 'epochs') else 'train'}.{name}": value
            for name, value in asdict(config.tanks_and_temples).items()
        }
        config = with_overrides(config, defaults | overrides, "octree.")
        centre, half = images.bounds.mean(axis=0), 1.2 * np.ptp(images.bounds, axis=0) / 2
        far = max(config.train.far, float(np.linalg.norm(positions - centre, axis=1).max()) + half.min())
        config = replace(config, train=replace(config.train, far=far))
        return config, Box(np.ones(3), np.zeros(3)), Box.between(centre - half, centre + half)
    centre = point_looked_at(images.training_cameras)
    scale = np.full(3, _SYNTHETIC_DISTANCE / max(float(np.median(np.linalg.norm(positions - centre, axis=1))), 1e-9))
    half = config.train.half_side / scale
    return config, Box(scale, -centre * scale), Box.between(centre - half, centre + half)
