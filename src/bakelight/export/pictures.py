"""Frames as picture files, and numbers as colours."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from PIL.PngImagePlugin import PngInfo

from bakelight.files import atomic_write
from bakelight.scene.interface import Frame

HEAT = "#000004", "#3b0f70", "#8c2981", "#de4968", "#fe9f6d", "#fcfdbf"  # steadily lighter, so it also reads in grey
_PALETTE = np.column_stack(
    [
        np.interp(np.linspace(0, 1, 256), np.linspace(0, 1, len(HEAT)), channel)
        for channel in zip(*map(ImageColor.getrgb, HEAT), strict=True)
    ]
).astype(np.uint8)
_SIGNATURE = "Software", "Bakelight"
_FURTHEST_HEAT = 0.1  # so that the furthest surface differs from nothing at all


def write_picture(path: Path, picture: Image.Image, **options: Any) -> None:
    texts = PngInfo()
    texts.add_text(*_SIGNATURE)
    with atomic_write(path) as temporary:
        picture.save(temporary, "PNG", compress_level=3, pnginfo=texts, **options)


def is_render(path: Path) -> bool:
    with suppress(OSError), Image.open(path, formats=["PNG"]) as picture:
        return _SIGNATURE in picture.info.items()
    return False


def depth_file(picture: Path) -> Path:
    return picture.with_suffix(".depth.npy")


def write_depth(picture: Path, frame: Frame) -> None:
    with atomic_write(depth_file(picture)) as temporary, temporary.open("wb") as file:
        np.save(file, frame.depth)


def picture_of(values: NDArray[np.floating]) -> Image.Image:
    """Grey or RGB, from 0 to 1."""
    return Image.fromarray((values.clip(0, 1) * 255 + 0.5).astype(np.uint8))


def heat_map(values: NDArray[np.floating]) -> Image.Image:
    """From black at 0 to pale yellow at 1."""
    picture = picture_of(values)
    picture.putpalette(_PALETTE.tobytes())
    return picture.convert("RGB")


class DepthRange(NamedTuple):
    """Colour follows inverse depth, so that a far horizon does not leave all the rest in one shade."""

    near: float
    far: float

    @classmethod
    def of(cls, frames: Iterable[Frame]) -> "DepthRange":
        depths = np.concatenate([frame.depth[(frame.alpha > 0.5) & (frame.depth > 0)] for frame in frames])
        near, far = np.percentile(depths, [0.5, 99]).tolist() if depths.size else (1.0, 2.0)
        return cls(near, max(far, 1.001 * near))

    def picture(self, frame: Frame, transparent: bool) -> Image.Image:
        """Near is light, and a miss is black or transparent."""
        nearness = (1 / np.maximum(frame.depth, self.near) - 1 / self.far) / (1 / self.near - 1 / self.far)
        picture = heat_map(_FURTHEST_HEAT + (1 - _FURTHEST_HEAT) * np.maximum(nearness, 0))
        alpha = picture_of(frame.alpha)
        if not transparent:
            return Image.composite(picture, Image.new("RGB", picture.size), alpha)
        picture.putalpha(alpha)
        return picture
