"""The view on which a tree opens."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bakelight.geometry.camera import unit
from bakelight.geometry.rays import Box
from bakelight.octree.topology import Cells, cubes_of
from bakelight.scene.interface import View, triple

_FOV = 35.0
_MOST_POINTS = 50_000
_STRAYS = 0.2  # the percentage of leaves on each side that may fall outside the view


def frame_object(cells: Cells, box: Box, up: ArrayLike = (0, 0, 1), side: ArrayLike = (1, -1.4, 0.9)) -> View:
    """Look at the leaves from `side`, near enough to fill the picture and far enough to turn them within it."""
    cubes = cubes_of(cells[:: len(cells) // _MOST_POINTS + 1] if len(cells) else np.ones(1, np.int64))
    points = box.to_world(np.concatenate([cubes[:, :3], cubes[:, :3] + cubes[:, 3:]]))
    target = np.percentile(points, [_STRAYS, 100 - _STRAYS], axis=0).mean(axis=0)
    radius = np.percentile(np.linalg.norm(points - target, axis=1), 100 - _STRAYS)
    position = target + unit(side) * radius / math.sin(math.radians(_FOV / 2))
    return View(triple(position), triple(target), triple(unit(up)), _FOV)
