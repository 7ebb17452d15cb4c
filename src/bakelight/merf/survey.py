"""What the training cameras see of a scene."""

import math

from bakelight.merf.rendering import Marks
from bakelight.merf.scene import Merf

_RAYS_A_CELL = 100  # of one face of the occupancy grid
_LEAST_SIDE = 16


def survey(scene: Merf, least_weight: float) -> Marks:
    """Flags for the cells and blocks in which the training views meet a sample of more than this weight."""
    marks = Marks.blank(len(scene.occupied), len(scene.lattice.table), least_weight)
    cameras = scene.about.cameras
    pixels = sum(camera.width * camera.height for camera in cameras)
    zoom = min(1, math.sqrt(_RAYS_A_CELL * len(scene.occupied) ** 2 / pixels))
    for camera in cameras:
        scene.render(camera.resized(math.ceil(camera.width * zoom), math.ceil(camera.height * zoom)), marks)
    return marks
