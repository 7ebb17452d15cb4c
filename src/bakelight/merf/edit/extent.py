"""Where a MERF scene's contents lie."""

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import within_pixels
from bakelight.geometry.rays import camera_rays
from bakelight.merf.grid.marching import SPAN
from bakelight.merf.grid.scene import Merf
from bakelight.merf.grid.transform import uncontracted
from bakelight.merf.grid.viewpoints import merf_viewpoints
from bakelight.scene.metadata import Region
from bakelight.scene.scene import Extent

_BOUNDED_REACH = 4  # a scene that ends within this has no sky
_SIGHTS, _NEARER_SHARE = 50_000, 0.8
_END_CORNERS = np.array([[0, 0, 0], [1, 1, 1]])  # of a cell


def extent(scene: Merf) -> Extent:
    """The core and what most of the photos show round it or, of a scene that has no sky, all that it holds."""
    rotation, centre, radius = scene.placement
    points = uncontracted((np.argwhere(scene.occupied)[:, None] + _END_CORNERS) / len(scene.occupied))
    if not (points.size and np.abs(points).max() < _BOUNDED_REACH):
        points = np.vstack([_nearer_sights(scene), -np.ones(3), np.ones(3)])
    low, high = points.reshape(-1, 3).min(axis=0), points.reshape(-1, 3).max(axis=0)
    region = Region(rotation @ centre + radius * low, rotation @ centre + radius * high, rotation)
    cell, reach = radius * float(SPAN) / scene.resolution, max(float(np.median(np.abs(points).max(axis=-1))), 1)
    return Extent(region, cell, cell * reach**2, scene)


def _nearer_sights(scene: Merf) -> NDArray[np.float64]:
    """Where rays from its cameras end, in the scene's frame, without the furthest."""
    ends = []
    for camera in within_pixels(merf_viewpoints(scene), _SIGHTS):
        (origin, directions), frame = camera_rays(camera), scene.render(camera)
        ends.append(scene.placement.points(origin + (directions * frame.depth[..., None])[frame.alpha > 0.5]))
    points = np.vstack([np.zeros(3), *ends])
    reaches = np.abs(points).max(axis=1)
    return np.asarray(points[reaches <= min(np.quantile(reaches, _NEARER_SHARE), _BOUNDED_REACH)])
