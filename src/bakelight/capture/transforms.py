"""`transforms.json` (instant-ngp) and `transforms_{train,val,test}.json` (Blender), with poses in OpenGL axes."""

import json
import math
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bakelight.capture.images import SUFFIXES, image_size
from bakelight.capture.model import Capture, Photo, Split, fitted
from bakelight.capture.text import blaming, read_text
from bakelight.errors import BakelightError, BakelightWarning
from bakelight.geometry.camera import DISTORTION, OPENGL_AXES, Camera

_SPLITS: tuple[Split, ...] = ("train", "val", "test")
_FOCAL = ("camera_angle_x", "fl_x", "fl_y")
_SINGLE = "transforms.json"
_PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")


def recognises(root: Path) -> bool:
    return bool(_split_files(root)) or (root / _SINGLE).is_file()


def read(root: Path) -> Capture:
    files = _split_files(root)
    photos = [photo for split, file in files.items() for photo in _read_split(file, split)]
    if "train" in files or not (root / _SINGLE).is_file():
        return Capture(root, "Blender", tuple(photos))
    # instant-ngp's users put a test split beside a file that lists every photo.
    held_out = {photo.path for photo in photos}
    training = [photo for photo in _read_split(root / _SINGLE, "train") if photo.path not in held_out]
    return Capture(root, _SINGLE, (*training, *photos))


def _split_files(root: Path) -> dict[Split, Path]:
    return {split: file for split in _SPLITS if (file := root / f"transforms_{split}.json").is_file()}


def _read_split(file: Path, split: Split) -> list[Photo]:
    with blaming(file, "Export the poses again."):
        try:
            content = json.loads(read_text(file))
        except json.JSONDecodeError as error:
            raise ValueError(f"is cut short or not valid JSON (line {error.lineno}: {error.msg})") from error
        frames = [_with_defaults(frame, content) for frame in content["frames"]]
        written = [frame["file_path"].replace("\\", "/") for frame in frames]
        paths = [_find_image(file.parent / name) for name in written]
    missing = [name for name, path in zip(written, paths, strict=True) if path is None]
    if missing and len(missing) == len(frames) and split == "train":
        raise BakelightError(f"{file}: none of its photos is there, {missing[0]} for one.\nCopy them in beside it.")
    if missing:
        message = (
            f"{file}: skipping {len(missing)} of {len(frames)} frames whose photo is missing, such as {missing[0]}"
        )
        warnings.warn(message, BakelightWarning, stacklevel=2)
    photos = []
    for index, (frame, path) in enumerate(zip(frames, paths, strict=True)):
        if path is not None:
            name, size = Path(os.path.relpath(path, file.parent)).as_posix(), image_size(path)
            with blaming(f"{file}: frame {index} ({name})", "Correct the frame or remove it."):
                photos.append(Photo(name, path, _camera(frame, *size), split))
    return photos


def _with_defaults(frame: dict[str, Any], file: dict[str, Any]) -> dict[str, Any]:
    """A frame's own keys win. If it has a focal length in any form, the file's counts in none."""
    replaced = _FOCAL if any(key in frame for key in _FOCAL[:2]) else ()
    return {key: value for key, value in file.items() if key not in replaced} | frame


def _find_image(written: Path) -> Path | None:
    """Blender's exporters leave the suffix off."""
    suffixes = ("", *SUFFIXES, *map(str.upper, SUFFIXES))
    return next((path for suffix in suffixes if (path := Path(f"{written}{suffix}")).is_file()), None)


def _camera(frame: Mapping[str, Any], width: int, height: int) -> Camera:
    model = "OPENCV_FISHEYE" if frame.get("is_fisheye") else frame.get("camera_model", "OPENCV")
    if model not in _PERSPECTIVE:
        raise ValueError(f"its lens model, {model}, is not supported")
    stated_width, stated_height = round(float(frame.get("w", width))), round(float(frame.get("h", height)))
    fx = float(frame["fl_x"]) if "fl_x" in frame else _focal(float(frame["camera_angle_x"]), stated_width)
    cx, cy = float(frame.get("cx", stated_width / 2)), float(frame.get("cy", stated_height / 2))
    pose = np.array(frame["transform_matrix"], np.float64)
    if pose.shape not in ((3, 4), (4, 4)):
        raise ValueError("transform_matrix is not 4×4")
    fy, distortion = float(frame.get("fl_y", fx)), tuple(frame.get(term, 0) for term in DISTORTION)
    camera = Camera(stated_width, stated_height, fx, fy, cx, cy, pose * OPENGL_AXES.diagonal(), distortion)
    return fitted(camera, width, height)


def _focal(angle: float, width: int) -> float:
    if not 0 < angle < math.pi:
        raise ValueError(f"camera_angle_x is {angle}, but must be in radians, between 0 and π")
    return width / 2 / math.tan(angle / 2)
