"""Fitting NDC to a capture whose cameras all face one way."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bakelight.errors import CaptureError, SettingError
from bakelight.geometry.camera import face_one_way, unit
from bakelight.geometry.ndc import Ndc, Space
from bakelight.geometry.rays import Box, camera_rays
from bakelight.scene.metadata import About, View, triple
from bakelight.training.data.images import TrainingImages
from bakelight.training.init.stereo import find_points

_MIN_POINTS = 30
_CLEARANCE, _NEAR_PERCENTILE = 0.75, 2  # the near plane lies at this fraction of a percentile of the points' depths
# The cube is this many times as wide as NDC is deep. Photos resolve far fewer depths than they have columns.
_WIDTH = 2.0
_MAX_TANGENT = 3.0  # the tangent of the half angle


def fit_frustum(images: TrainingImages, about: About) -> tuple[Space, About]:
    """Fit an NDC space round what the cameras see. Also returns `about` with a view and a background to suit."""
    cameras = images.training_cameras
    if not face_one_way(cameras):
        raise SettingError("--ndc is for photos that all face one way, and these do not.", "Leave it out.")
    forward = unit(np.mean([camera.forward for camera in cameras], axis=0))
    right = unit(np.cross(np.mean([camera.pose[:3, 1] for camera in cameras], axis=0), forward))
    rotation = np.array([right, np.cross(forward, right), forward])
    centre = np.mean([camera.position for camera in cameras], axis=0)

    cloud = find_points(cameras, images.grey)[0].joined(images.cloud)
    depths = (cloud.points - centre) @ forward
    if len(depths := depths[depths > 0]) < _MIN_POINTS:
        raise CaptureError("the photos show too little parallax to place a near plane.", "Leave out --ndc.")
    nearest = float(np.percentile(depths, _NEAR_PERCENTILE))
    ndc = Ndc(rotation, centre, _CLEARANCE * nearest, np.ones(2))

    rays = [camera_rays(camera.resized(32, 32)) for camera in cameras]
    seen = [
        position + distance * directions for position, directions in rays for distance in (1.5 * nearest, 1e4 * nearest)
    ]
    half = min(1.04 * float(np.abs(ndc.of_world(seen)[..., :2]).max()), _MAX_TANGENT)
    space = Space(Box.between([-_WIDTH] * 3, [_WIDTH] * 3), ndc._replace(focal=np.full(2, _WIDTH / half)))

    fov = 2 * np.degrees(np.arctan(min(cameras[0].width / cameras[0].fx, cameras[0].height / cameras[0].fy) / 2))
    view = View(triple(centre), triple(centre + np.median(depths) * forward), triple(-rotation[1]), float(fov))
    return space, replace(about, view=view, background=images.background(about.background))


def frustum_cells(space: Space, level: int) -> NDArray[np.bool_]:
    """The cells between the near plane and infinity."""
    depths = ((np.arange(1 << level) + 0.5) / (1 << level) - space.box.offset[2]) / space.box.scale[2]
    return np.broadcast_to(np.abs(depths) < 1, [1 << level] * 3).copy()
