"""The LLFF layout: `poses_bounds.npy`, with a row for each photo of `images/` or `images_N/` by sorted name."""

from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from bakelight.capture.capture import Capture
from bakelight.capture.folders import files_in, scaled_copies
from bakelight.capture.images import Size
from bakelight.capture.layouts.entries import Entry, name_within, photos_of
from bakelight.capture.text_files import error_context
from bakelight.errors import CaptureError
from bakelight.geometry.camera import Camera

_POSES = "poses_bounds.npy"
_ROW = 17  # a 3×5 matrix, and two depth bounds


def read(path: Path) -> Capture | None:
    """Read an LLFF data set. None if `path` is not one."""
    file = path if path.name == _POSES else path / _POSES
    if not file.is_file():
        return None
    root = file.parent
    paths = next(filter(None, map(files_in, scaled_copies(root / "images"))), [])
    with error_context(file, "Export the poses again."):
        rows = _read_rows(file)
    if paths and len(paths) != len(rows):
        raise CaptureError(
            f"{file}: has {len(rows)} poses, but {paths[0].parent} has {len(paths)} photos.",
            "They are paired by order alone, so the folder must hold exactly the photos that were posed.",
        )
    entries = [
        Entry(f"{file}: the pose of {name_within(root, photo)}", photo.name, photo, partial(_camera, row))
        for row, photo in zip(rows, paths, strict=False)
    ]
    return Capture(root, "LLFF", tuple(photos_of(root, file, entries)))


def _read_rows(file: Path) -> NDArray[np.float64]:
    try:
        rows = np.lib.format.open_memmap(file, "r")  # mapped, so that a false header allocates nothing
    except (ValueError, SyntaxError, TokenError) as error:
        raise ValueError("is cut short, or not an array of numbers") from error
    if rows.ndim != 2 or rows.shape[1] != _ROW:
        raise ValueError(f"has shape {rows.shape}, not {_ROW} numbers for each photo")
    return np.array(rows, np.float64)


def _camera(row: NDArray[np.float64], _: Size) -> Camera:
    down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
    pose = np.column_stack([right, down, -back, position])
    return Camera(round(width), round(height), float(focal), float(focal), round(width) / 2, round(height) / 2, pose)
