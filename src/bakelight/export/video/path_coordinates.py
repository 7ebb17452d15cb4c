"""Telling whether a camera path is in a scene's own coordinates or in nerfstudio's, by how it meets the scene."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bakelight.errors import BakelightError, warn
from bakelight.export.video.camera_path import CameraPath
from bakelight.export.video.nerfstudio import IDENTITY, SAVED_TRANSFORM, transforms_to_scene
from bakelight.geometry.camera import Camera, sample_indices, spread_of, unit
from bakelight.scene.metadata import About

_SAMPLES = 64  # cameras of a path that are judged
_NEAR_PHOTOS = 0.6  # a misfit of 0.6 spreads of the cameras, or of 35°
_MAX_AIM = math.radians(20)  # from the target, which is then in the picture of any but a long lens
_MAX_TILT = 0.35  # the sine of 20°
_FREE_HEADING = 0.2  # the weight of a camera's heading in a walk-through, where it may well face another way
_MAX_COORDINATE = 2  # of a typical path in nerfstudio's coordinates, where the photos span ±1
_VIEWER_ODDS = 2  # how much better a path from nerfstudio's viewer must fit as it stands, to be taken as converted


class _Fit(NamedTuple):
    """How well a path suits a scene, by medians over its cameras."""

    misfit: float  # the distance to the nearest photo, in position and heading, plus the tilt
    aims_at_target: bool  # upright, from any distance

    @property
    def is_near_photos(self) -> bool:
        return self.misfit < _NEAR_PHOTOS

    @property
    def is_plausible(self) -> bool:
        return self.is_near_photos or self.aims_at_target


def in_scene_coordinates(path: CameraPath, file: Path, about: About) -> CameraPath:
    """The path that was read from `file`, with nerfstudio's normalisation undone if it is in those coordinates."""
    if path.coordinates == "scene":
        return path
    sample = [path.cameras[index] for index in sample_indices(len(path.cameras), _SAMPLES)]
    as_given = _fit(sample, about)
    if as_given.is_plausible and not (path.is_from_viewer or path.coordinates):
        return path
    fits = [
        (_fit(list(map(transform.camera, sample)), about), transform) for transform in transforms_to_scene(file, about)
    ]
    as_normalised, transform = min(fits, key=lambda pair: pair[0].misfit, default=(_Fit(math.inf, False), IDENTITY))
    converted = path.transformed(transform)
    if path.coordinates == "nerfstudio":
        if fits:
            return converted
    elif not path.is_from_viewer:
        if as_normalised.is_near_photos:
            warn(f"{file}: is read in nerfstudio's normalised coordinates, since only in those does it fit the photos")
            return converted
        warn(f"{file}: its cameras are far from every photo's, and do not face the scene's middle. Check its frames")
        return path
    elif as_normalised.is_plausible and not (
        as_given.is_plausible and _VIEWER_ODDS * as_given.misfit < as_normalised.misfit
    ):
        return converted
    elif as_given.is_near_photos or (
        as_given.is_plausible and (fits or max(abs(c.position).max() for c in sample) > _MAX_COORDINATE)
    ):
        return path
    if not (fits or about.cameras):
        raise BakelightError(
            f"{file}: is in nerfstudio's coordinates, and this scene does not record the cameras that define them.",
            f"Render the scene that `make` wrote, or put the data set's transforms.json or the run's {SAVED_TRANSFORM} "
            'beside the path. If it is in the scene\'s coordinates, add "coordinates": "scene" to it.',
        )
    raise BakelightError(
        f"{file}: does not look at this scene from near its photos, in its coordinates or in nerfstudio's usual ones.",
        f"Put the {SAVED_TRANSFORM} of the run in which it was drawn beside it. To render it all the same, add "
        '"coordinates": "nerfstudio" or "scene" to it.',
    )


def _fit(cameras: Sequence[Camera], about: About) -> _Fit:
    """Compare a path's cameras with the scene's photos, or with its opening view if it records none."""
    view, photos = about.view, about.cameras or [about.view.camera(1)]
    distance = math.dist(view.position, view.target)
    length = max(spread_of(photos), distance / 2) if about.cameras else distance
    is_panoramic = "equirectangular" in (cameras[0].projection, photos[0].projection)
    heading = 0 if is_panoramic else _FREE_HEADING if about.walk_through else 1
    queries, known = (np.array([[*c.position / length, *c.forward * heading] for c in cs]) for cs in (cameras, photos))
    gaps, nearest = KDTree(known).query(queries)
    rights, downs, forwards, positions = np.array([camera.pose[:3] for camera in cameras]).transpose(2, 0, 1)
    # A camera is tilted if it is neither level nor held as that photo was, which may be stored on its side.
    off_level = np.abs(rights @ unit(view.up)) + np.maximum(downs @ unit(view.up), 0)
    tilts = np.minimum(off_level, np.linalg.norm(downs - [photos[index].pose[:3, 1] for index in nearest], axis=1))
    aims = np.sum(unit(view.target - positions) * forwards, axis=1)
    aims_at_target = np.median(aims) > math.cos(_MAX_AIM) and np.median(tilts) < _MAX_TILT
    return _Fit(float(np.median(gaps + tilts)), bool(aims_at_target))
