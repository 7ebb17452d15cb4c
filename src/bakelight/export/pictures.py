"""Frames as picture files, and numbers as colours."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from bakelight.files import write_file
from bakelight.provenance import Origin, digest_of, read_seal, sealed
from bakelight.scene.frame import Frame

HEAT = "#000004", "#3b0f70", "#8c2981", "#de4968", "#fe9f6d", "#fcfdbf"  # steadily lighter, so it also reads in grey
_PALETTE = np.column_stack(
    [
        np.interp(np.linspace(0, 1, 256), np.linspace(0, 1, len(HEAT)), channel)
        for channel in zip(*map(ImageColor.getrgb, HEAT), strict=True)
    ]
).astype(np.uint8)
_FURTHEST_HEAT = 0.1  # so that the furthest surface differs from nothing at all


def png_of(picture: Image.Image, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=3, **options)
    return file.getvalue()


def depth_file(picture: Path) -> Path:
    return picture.with_suffix(".depth.npy")


def write_render(
    path: Path, picture: Image.Image, depth: NDArray[np.float32] | None, origin: Origin, **options: Any
) -> None:
    """Write a sealed PNG, and any `depth` beside it. The seal goes on vouching for an earlier render's depth."""
    earlier = read_seal(path) if depth is None and depth_file(path).exists() else None
    companions = earlier.companions if earlier and earlier.origin.matches(origin) else {}
    if depth is not None:
        np.save(file := io.BytesIO(), depth)
        write_file(depth_file(path), file.getvalue())
        companions = {depth_file(path).name: digest_of(file.getvalue())}
    write_file(path, sealed(png_of(picture, **options), "png", origin, companions))


def picture_of(values: NDArray[np.floating]) -> Image.Image:
    """An 8-bit image of grey or RGB values from 0 to 1."""
    return Image.fromarray((values.clip(0, 1) * 255 + 0.5).astype(np.uint8))


def heat_map(values: NDArray[np.floating]) -> Image.Image:
    """A false-colour image of values: from black at 0 to pale yellow at 1."""
    picture = picture_of(values)
    picture.putpalette(_PALETTE.tobytes())
    return picture.convert("RGB")


class DepthRange(NamedTuple):
    """The depths that a film's colours span.

    Colour follows inverse depth, so that a far horizon does not leave all the rest in one shade.
    """

    near: float
    far: float

    @classmethod
    def of(cls, frames: Iterable[Frame]) -> "DepthRange":
        depths = np.concatenate([frame.depth[(frame.alpha > 0.5) & (frame.depth > 0)] for frame in frames])
        near, far = np.percentile(depths, [0.5, 99]).tolist() if depths.size else (1.0, 2.0)
        return cls(near, max(far, 1.001 * near))

    def picture(self, frame: Frame, transparent: bool) -> Image.Image:
        """A frame's depth in false colour. Near is light, and a miss is black or transparent."""
        nearness = (1 / np.maximum(frame.depth, self.near) - 1 / self.far) / (1 / self.near - 1 / self.far)
        picture = heat_map(_FURTHEST_HEAT + (1 - _FURTHEST_HEAT) * np.maximum(nearness, 0))
        alpha = picture_of(frame.alpha)
        if not transparent:
            return Image.composite(picture, Image.new("RGB", picture.size), alpha)
        picture.putalpha(alpha)
        return picture
