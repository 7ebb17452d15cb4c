"""The cameras from which a scene is likely to be seen."""

import math

import numpy as np

from bakelight.geometry.camera import Camera, some_of, unit
from bakelight.merf.grid.scene import Merf

_MAX_VIEWS = 400


def viewpoints(scene: Merf) -> list[Camera]:
    """The cameras that the scene was trained from, or a ring round its opening view's target, facing in and out."""
    if cameras := scene.about.cameras:
        return [cameras[view] for view in some_of(len(cameras), _MAX_VIEWS)]
    view = scene.about.view
    up, offset = unit(view.up), np.subtract(view.position, view.target)
    level, above = offset - up * (up @ offset), np.add(view.target, up * (up @ offset))
    places = [
        above + level * np.cos(angle) + np.cross(up, level) * np.sin(angle) for angle in np.arange(50) * (math.tau / 50)
    ]
    targets = [(place, target) for place in places for target in (view.target, 2 * place - above + 1e-3 * offset)]
    return [Camera.looking_at(place, target, np.add(up, 1e-3), 90, 800, 800) for place, target in targets]
