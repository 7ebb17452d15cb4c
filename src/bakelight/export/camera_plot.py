"""A drawing of cameras, from above and from the side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from bakelight.export.pictures import png_of
from bakelight.files import write_file
from bakelight.geometry.camera import Camera, spread_of, unit

_SIDE, _MARGIN, _SUPERSAMPLE = 720, 0.08, 2  # it is drawn finer and then shrunk, for smooth lines
_CAMERA_SIZE = 0.14  # of a camera, in spreads of them all
# Through the points of a frustum, and a peak above its top edge.
STROKES = ([0, 1, 2, 0, 3, 4, 0], [2, 3], [4, 1, 5, 2])


def camera_outlines(cameras: Sequence[Camera], up: ArrayLike) -> dict[str, NDArray[np.float64]]:
    """For each panel's title, the points of each camera that `STROKES` join, in a square of side 1 with y down."""
    size, up = _CAMERA_SIZE * spread_of(cameras) * min(1, (40 / len(cameras)) ** 0.3), unit(up)
    frusta = np.array([camera.frustum(size) for camera in cameras])
    peaks = (frusta[:, 1] + frusta[:, 2]) / 2 + 0.3 * (frusta[:, 1] - frusta[:, 4])
    points = np.concatenate([frusta, peaks[:, None]], axis=1) - frusta[:, 0].mean(axis=0)
    level = points.reshape(-1, 3) - np.outer(points.reshape(-1, 3) @ up, up)
    across = np.linalg.svd(level, full_matrices=False)[2][0]
    views = {"From above": points @ np.c_[across, -np.cross(up, across)], "From the side": points @ np.c_[across, -up]}
    scale = (1 - 2 * _MARGIN) / max(np.ptp(flat, axis=(0, 1)).max() for flat in views.values())
    return {
        title: (flat - (flat.min(axis=(0, 1)) + flat.max(axis=(0, 1))) / 2) * scale + 0.5
        for title, flat in views.items()
    }


def draw_cameras(cameras: Sequence[Camera], up: ArrayLike, path: Path) -> None:
    """Write a PNG of the cameras from above and from the side. Colours go from blue to red in their order."""
    views, side = camera_outlines(cameras, up), _SIDE * _SUPERSAMPLE
    image = Image.new("RGB", (len(views) * side, side), "white")
    draw = ImageDraw.Draw(image)
    for panel, (title, flat) in enumerate(views.items()):
        for index, shape in enumerate(flat * side + [panel * side, 0]):
            colour = ImageColor.getrgb(f"hsl({220 + 140 * index // len(cameras)}, 75%, 45%)")
            for stroke in STROKES:
                draw.line(shape[stroke].ravel().tolist(), colour, _SUPERSAMPLE)
        draw.text(
            (panel * side + 16 * _SUPERSAMPLE, 12 * _SUPERSAMPLE),
            title,
            "black",
            ImageFont.load_default(18 * _SUPERSAMPLE),
        )
    write_file(path, png_of(image.reduce(_SUPERSAMPLE)))
