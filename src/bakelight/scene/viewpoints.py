"""The cameras from which a scene is likely to be seen: its training cameras, or else invented ones."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.basis import even_directions
from bakelight.geometry.camera import Camera, sample_indices, unit
from bakelight.scene.metadata import About, View

_IMAGE_SIZE = 800  # pixels along each side of an invented camera's image
_RING_POSITIONS = 50


def viewpoints(about: About, max_views: int, invent: Callable[[View, int], list[Camera]]) -> list[Camera]:
    """Up to `max_views` training cameras or, if the scene records none, `invent(opening view, max_views)`."""
    if cameras := about.cameras:
        return [cameras[index] for index in sample_indices(len(cameras), max_views)]
    return invent(about.view, max_views)


def cameras_around(view: View, count: int, image_size: int = _IMAGE_SIZE) -> list[Camera]:
    """For an object: cameras spread evenly over a sphere round the view's target."""
    return _facing_target(view, even_directions(count), image_size)


def cameras_above(view: View, count: int) -> list[Camera]:
    """For what may stand on the ground: the three quarters of `cameras_around` that look up by less than 30°."""
    return [camera for camera in cameras_around(view, count * 4 // 3) if camera.forward @ unit(view.up) < 0.5]


def cameras_in_front(view: View, count: int) -> list[Camera]:
    """For a forward-facing scene: cameras within about 6° of the view."""
    directions = unit(unit(np.subtract(view.position, view.target)) + 0.1 * even_directions(count))
    return _facing_target(view, directions, _IMAGE_SIZE)


def cameras_on_ring(view: View, max_count: int) -> list[Camera]:
    """For a place: pairs of wide cameras, facing in and out, on a level ring through the view's position."""
    up, offset = unit(view.up), np.subtract(view.position, view.target)
    radial, centre = offset - up * (up @ offset), np.add(view.target, up * (up @ offset))
    count = min(_RING_POSITIONS, max_count // 2)
    angles = np.arange(count) * (math.tau / count)
    positions = [centre + radial * np.cos(angle) + np.cross(up, radial) * np.sin(angle) for angle in angles]
    # The small offsets keep a camera valid when the view looks straight down, and the ring has no radius.
    return [
        Camera.looking_at(position, target, np.add(up, 1e-3), 90, _IMAGE_SIZE, _IMAGE_SIZE)
        for position in positions
        for target in (view.target, 2 * position - centre + 1e-3 * offset)
    ]


def _facing_target(view: View, directions: NDArray[np.floating], image_size: int) -> list[Camera]:
    """Cameras that stand in these directions from the view's target, as far from it as the view does."""
    positions = view.target + np.linalg.norm(np.subtract(view.position, view.target)) * directions
    return [
        Camera.looking_at(position, view.target, view.up, view.fov, image_size, image_size) for position in positions
    ]
