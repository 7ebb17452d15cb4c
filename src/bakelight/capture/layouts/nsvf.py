"""The NSVF layout: `rgb/`, `pose/` (OpenCV axes), `intrinsics.txt` and `bbox.txt`."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bakelight.capture.capture import Capture, Split
from bakelight.capture.folders import files_in
from bakelight.capture.images import Size
from bakelight.capture.layouts.entries import Entry, photos_of, require_centre_within
from bakelight.capture.text_files import error_context, read_rows
from bakelight.errors import CaptureError
from bakelight.geometry.camera import Camera


def read(root: Path) -> Capture | None:
    """Read an NSVF data set. None if `root` is not one."""
    if not ((root / "rgb").is_dir() and (root / "pose").is_dir()):
        return None
    paths, lens = files_in(root / "rgb"), cache(partial(_read_lens, root / "intrinsics.txt"))
    # Names start with their split's number. Without a third split, the second is the test set.
    splits: dict[str, Split] = {"1_": "val" if any(p.name.startswith("2_") for p in paths) else "test", "2_": "test"}

    def camera(path: Path, size: Size) -> Camera:
        pose_file = root / "pose" / f"{path.stem}.txt"
        with error_context(pose_file, f"It should hold the 4×4 camera-to-world matrix of {path.name}."):
            numbers = _numbers(pose_file)
            if len(numbers) != 16:
                raise ValueError(f"has {len(numbers)} numbers, not 16")
            return replace(lens(size), pose=numbers.reshape(4, 4))

    entries = [Entry(str(p), p.name, p, partial(camera, p), splits.get(p.name[:2], "train")) for p in paths]
    photos = photos_of(root, root / "pose", entries)
    for photo in photos:
        if photo.size != photos[0].size:
            raise CaptureError(
                f"{photo.path}: is not the size of {paths[0].name}.", "This layout has one lens for all photos."
            )
    box = root / "bbox.txt"
    return Capture(root, "NSVF", tuple(photos), _read_bounds(box) if box.exists() else None)


def _numbers(path: Path) -> NDArray[np.float64]:
    return np.array([number for row in read_rows(path) for number in row])


def _read_lens(path: Path, size: Size) -> Camera:
    with error_context(path, "It should hold a 3×3 or 4×4 camera matrix, or start with the line `focal cx cy 0`."):
        rows = read_rows(path)
        if len(rows) in (3, 4) and all(len(row) == len(rows[0]) >= 3 for row in rows) and rows[2][2] == 1:
            require_centre_within(rows[0][2], rows[1][2], size)
            return Camera(*size, rows[0][0], rows[1][1], rows[0][2], rows[1][2], np.eye(4))
        if not rows or len(rows[0]) < 3 or rows[0][1] == 0:
            raise ValueError("is cut short, or in neither of the two forms")
        focal, cx, cy = rows[0][:3]
        # This form ends with the height and width for which it was written.
        stated_height, stated_width = map(round, rows[4]) if len(rows) > 4 else size[::-1]
        return Camera(stated_width, stated_height, focal, focal, cx, cy, np.eye(4)).resized(*size)


def _read_bounds(path: Path) -> NDArray[np.float64]:
    with error_context(path, "It should hold the low and then the high corner of the object's box."):
        corners = _numbers(path)[:6]
        if len(corners) < 6 or not (np.isfinite(corners).all() and (corners[:3] < corners[3:]).all()):
            raise ValueError("does not describe a box")
        return corners.reshape(2, 3)
