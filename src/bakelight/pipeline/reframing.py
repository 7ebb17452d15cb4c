"""The opening view of what a crop has left."""

import math

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import unit
from bakelight.scene.metadata import Region, View, triple
from bakelight.scene.scene import Scene

_RAYS = 1 << 17
_STRAYS = 0.1  # the percentage of surface points, on each side, that may fall outside the view
_MARGIN = 1.05  # round the subject, which is then whole from every side
_MIN_FILL = 0.65  # of the picture's shorter side
_NEAREST = 0.6  # of its distance, that a reframed view comes. From nearer, a scene shows what no photo saw


def reframed(scene: Scene, view: View, box: Region, extent: Region) -> View | None:
    """A view from the same side that the scene fits and fills, or None if this one serves.

    `box` is what it was cropped to, and `extent` is where its method says that it lies.
    """
    bounds = extent if box.contains(extent.centre) and extent.radius < box.radius else box
    centre, radius = _bounding_sphere(_surface_points(scene, view, bounds), bounds)
    offset, half_fov = view.position - centre, math.radians(view.fov) / 2
    distance, backward = float(np.linalg.norm(offset)), unit(np.subtract(view.position, view.target))
    if distance <= radius or scene.about.walk_through:
        stands_in_a_place = box.contains(view.position) and scene.render(view.camera(64)).alpha.mean() > 0.5
        if stands_in_a_place:
            return None
    else:
        half_size, off_centre = math.asin(radius / distance), math.acos(np.clip(backward @ offset / distance, -1, 1))
        if _MIN_FILL * half_fov <= half_size <= _MARGIN * half_fov - off_centre and box.contains(view.target):
            return None
    distance = max(_MARGIN * radius / math.sin(half_fov), _NEAREST * distance)
    position = centre + distance * (unit(offset) if offset.any() else backward)
    return View(triple(position), triple(centre), view.up, 2 * math.degrees(math.asin(_MARGIN * radius / distance)))


def _surface_points(scene: Scene, view: View, bounds: Region) -> NDArray[np.float64]:
    """Where rays into the bounds end, from the training cameras or else from all round."""
    random = np.random.default_rng(0)
    eyes = [camera.position for camera in scene.about.cameras]
    around = bounds.centre + 2 * bounds.radius * unit(random.normal(size=(32, 3)))
    origins = random.choice(np.vstack([view.position, eyes or around]), _RAYS)
    directions = unit(random.uniform(bounds.low, bounds.high, (_RAYS, 3)) @ bounds.axes - origins)
    frame = scene.render_rays(origins, directions)
    return np.asarray((origins + directions * frame.depth[:, None])[frame.alpha > 0.5])


def _bounding_sphere(points: NDArray[np.float64], bounds: Region) -> tuple[NDArray[np.float64], float]:
    """The points' centre and radius, without strays. Those of `bounds`, for a scene too faint to have a surface."""
    if len(points) < 10:
        return bounds.centre, bounds.radius
    centre = np.percentile(points @ bounds.axes.T, [_STRAYS, 100 - _STRAYS], axis=0).mean(axis=0) @ bounds.axes
    return centre, float(np.percentile(np.linalg.norm(points - centre, axis=1), 100 - _STRAYS))
