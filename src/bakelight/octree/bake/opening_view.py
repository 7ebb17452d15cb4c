"""The view on which a tree opens."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bakelight.geometry.camera import Camera, unit
from bakelight.geometry.rays import Box
from bakelight.octree.tree.topology import Cells, cubes_of
from bakelight.scene.metadata import View, triple

_FOV, _ELEVATION = 35.0, 25.0
_MAX_POINTS = 50_000
_MARGIN = 1.08
_OUTLIER_PERCENT = 0.2  # the percentage of leaves on each side that may fall outside the view


def frame_object(cells: Cells, box: Box, up: ArrayLike = (0, 0, 1), side: ArrayLike = (1, -1.4, 0.9)) -> View:
    """A view of the leaves from `side`, near enough to fill the image and far enough to turn them within it."""
    cubes = cubes_of(cells[:: len(cells) // _MAX_POINTS + 1] if len(cells) else np.ones(1, np.int64))
    points = box.to_world(np.concatenate([cubes[:, :3], cubes[:, :3] + cubes[:, 3:]]))
    target = np.percentile(points, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT], axis=0).mean(axis=0)
    radius = np.percentile(np.linalg.norm(points - target, axis=1), 100 - _OUTLIER_PERCENT)
    position = target + unit(side) * _MARGIN * radius / math.sin(math.radians(_FOV / 2))
    return View(triple(position), triple(target), triple(unit(up)), _FOV)


def frame_for_cameras(cells: Cells, box: Box, cameras: Sequence[Camera], up: ArrayLike) -> View:
    """A view of the leaves from the side of the camera whose elevation is nearest to a product shot's."""
    sides = -np.array([camera.forward for camera in cameras])
    return frame_object(cells, box, up, sides[np.abs(sides @ unit(up) - math.sin(math.radians(_ELEVATION))).argmin()])
