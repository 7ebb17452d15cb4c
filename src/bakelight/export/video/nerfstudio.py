"""The coordinates in which nerfstudio trains and draws camera paths, and the way back from them to a scene's.

nerfstudio turns the mean of all the cameras' up vectors to +z, moves the mean of their positions to the origin, and
scales them so that their largest coordinate is 1. A camera path records none of this.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from bakelight.capture.folders import forward_slashes
from bakelight.capture.text_files import error_context, read_json
from bakelight.errors import BakelightError
from bakelight.geometry.camera import OPENGL_AXES
from bakelight.geometry.similarity import Similarity, fit_to_cameras
from bakelight.scene.metadata import About

SAVED_TRANSFORM = "dataparser_transforms.json"
# What nerfstudio has put in `applied_transform` on reading a COLMAP model: nothing, today's, and its earlier one.
_KNOWN_APPLIED = np.eye(3, 4), np.eye(3, 4)[[0, 2, 1]] * [1, -1, 1, 0], np.eye(3, 4)[[1, 0, 2]] * [1, 1, -1, 0]
_MIN_SHARED_PHOTOS = 3

Poses = NDArray[np.float64]  # (n, 3 or 4, 4), camera-to-world in OpenCV axes


IDENTITY = Similarity(1.0, np.eye(3), np.zeros(3))


class _Dataset(NamedTuple):
    """A `transforms.json` of the scene's photos."""

    poses: Poses  # of all its frames, since those that the scene held out count too
    to_scene: Similarity
    applied: list[Similarity]  # what may have led to its coordinates from the original ones
    applied_scale: float
    orientation: str


def transforms_to_scene(path: Path, about: About) -> list[Similarity]:
    """The maps that may lead to the scene's coordinates from those in which the camera path at `path` was drawn.

    nerfstudio writes a path to `camera_paths/`, in the data set's folder or else in its training run's. Files that
    are found there give the map exactly. Without them it is worked out from the scene's training cameras.
    """
    folders = path.absolute().parents[:2]
    dataset = next(filter(None, (_read_dataset(folder / "transforms.json", about) for folder in folders)), None)
    to_scene = dataset.to_scene if dataset else IDENTITY
    if saved := next((file for folder in folders if (file := folder / SAVED_TRANSFORM).is_file()), None):
        with error_context(saved, "Copy it again from the training run in which the path was drawn, or remove it."):
            content = read_json(saved)
            scale = float(content["scale"]) / (dataset.applied_scale if dataset else 1)
            to_original = _inverse(_from_matrix(content["transform"], scale))
        applied = dataset.applied if dataset else map(_from_matrix, _KNOWN_APPLIED)
        return [_compose(_compose(to_original, each), to_scene) for each in applied]
    if dataset:
        if dataset.orientation not in ("up", "none"):
            return []
        return [_compose(_inverse(_normalisation(dataset.poses, dataset.orientation == "up")), to_scene)]
    return [_inverse(_normalisation(np.array([c.pose for c in about.cameras]), orient=True))] if about.cameras else []


def _normalisation(poses: Poses, orient: bool) -> Similarity:
    """The similarity that nerfstudio applies to these poses by default."""
    up, centre = -poses[:, :3, 1].mean(axis=0), poses[:, :3, 3].mean(axis=0)
    rotation = Rotation.align_vectors([0, 0, 1], up)[0].as_matrix() if orient and up.any() else np.eye(3)
    scale = 1 / (float(np.abs((poses[:, :3, 3] - centre) @ rotation.T).max()) or 1)
    return Similarity(scale, rotation, -scale * rotation @ centre)


def _read_dataset(file: Path, about: About) -> _Dataset | None:
    """Read a transforms.json. None if it is missing, damaged or another capture's: the user did not name it."""
    with suppress(BakelightError), error_context(file, ""):
        content: dict[str, Any] = read_json(file)
        poses = np.array([np.array(frame["transform_matrix"], np.float64)[:3] for frame in content["frames"]])
        poses = poses @ OPENGL_AXES
        stems = [PurePosixPath(forward_slashes(frame["file_path"])).stem for frame in content["frames"]]
        counts = Counter(stems)  # a rig's cameras may share them
        by_stem = {stem: pose for stem, pose in zip(stems, poses, strict=True) if counts[stem] == 1}
        if np.isfinite(poses).all() and (to_scene := _registration(by_stem, about)):
            applied = [content["applied_transform"]] if "applied_transform" in content else _KNOWN_APPLIED
            scale, orientation = float(content.get("applied_scale", 1)), content.get("orientation_override", "up")
            return _Dataset(poses, to_scene, list(map(_from_matrix, applied)), scale, orientation)
    return None


def _registration(poses: dict[str, NDArray[np.float64]], about: About) -> Similarity | None:
    """The transform from a data set's poses, keyed by photo stem, to the scene's. None if they do not agree."""
    if not about.cameras:
        return IDENTITY
    shared = [
        (poses[stem], view.camera) for view in about.trained_on if (stem := PurePosixPath(view.name).stem) in poses
    ]
    if len(shared) < _MIN_SHARED_PHOTOS:
        return None
    return fit_to_cameras([replace(camera, pose=pose) for pose, camera in shared], [camera for _, camera in shared])


def _from_matrix(rows: ArrayLike, scale: float = 1) -> Similarity:
    """The similarity that applies a rigid 3×4 transform and then a scale."""
    matrix = np.array(rows, np.float64).reshape(-1, 4)[:3]
    rotation = matrix[:, :3]
    rigid = np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(rotation) > 0
    if not (rigid and np.isfinite(matrix).all() and 1e-30 < scale < 1e30):
        raise ValueError("its transform is not a rotation, a shift and a positive scale")
    return Similarity(scale, rotation, scale * matrix[:, 3])


def _compose(first: Similarity, second: Similarity) -> Similarity:
    """The similarity that applies `first` and then `second`."""
    return Similarity(second.scale * first.scale, second.rotation @ first.rotation, second.points(first.translation))


def _inverse(similarity: Similarity) -> Similarity:
    rotation = np.asarray(np.linalg.inv(similarity.rotation), np.float64)
    return Similarity(1 / similarity.scale, rotation, -rotation @ similarity.translation / similarity.scale)
