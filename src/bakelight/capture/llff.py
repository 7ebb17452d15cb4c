"""The LLFF layout: `poses_bounds.npy`, with a row for each photo of `images/` or `images_N/` by sorted name."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bakelight.capture.images import image_size, images_in
from bakelight.capture.model import Capture, Photo, fitted
from bakelight.capture.text import blaming
from bakelight.errors import BakelightError
from bakelight.geometry.camera import Camera

_POSES = "poses_bounds.npy"
_ROW = 17  # a 3×5 matrix, and two depth bounds


def recognises(root: Path) -> bool:
    return (root / _POSES).is_file()


def read(root: Path) -> Capture:
    file, paths = root / _POSES, _largest_photos(root)
    with blaming(file, "Export the poses again."):
        rows = _read_rows(file)
    if paths and len(paths) != len(rows):
        raise BakelightError(
            f"{file}: has {len(rows)} poses, but {paths[0].parent} has {len(paths)} photos.\n"
            "They are paired by order alone, so the folder must hold exactly the photos that were posed."
        )
    photos = []
    for row, path in zip(rows, paths, strict=False):
        name, size = f"{path.parent.name}/{path.name}", image_size(path)
        with blaming(f"{file}: the pose of {name}", "Export the poses again."):
            photos.append(Photo(name, path, fitted(_camera(row), *size)))
    return Capture(root, "LLFF", tuple(photos))


def _read_rows(file: Path) -> NDArray[np.float64]:
    try:
        rows = np.lib.format.open_memmap(file, "r")  # mapped, so that a false header allocates nothing
    except ValueError as error:
        raise ValueError("is cut short, or not an array of numbers") from error
    if rows.ndim != 2 or rows.shape[1] != _ROW:
        raise ValueError(f"has shape {rows.shape}, not {_ROW} numbers for each photo")
    return np.array(rows, np.float64)


def _largest_photos(root: Path) -> list[Path]:
    """Those of the least shrunken folder that has any."""
    matches = [re.fullmatch(r"images(?:_(\d+))?", folder.name) for folder in root.iterdir() if folder.is_dir()]
    names = sorted((int(match[1] or 0), match[0]) for match in matches if match)
    return next((paths for _, name in names if (paths := images_in(root / name))), [])


def _camera(row: NDArray[np.float64]) -> Camera:
    down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
    pose = np.column_stack([right, down, -back, position])
    return Camera(round(width), round(height), float(focal), float(focal), round(width) / 2, round(height) / 2, pose)
