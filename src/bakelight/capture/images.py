"""Reading photos, as bytes of red, green, blue and straight alpha."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.errors import BakelightError

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise BakelightError(f"{path}: has too many pixels to be a photo.\nReplace it or scale it down.") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is truncated, damaged or not an image"
        raise BakelightError(f"{path}: cannot be read ({cause}).\nCopy the photo again, or remove its pose.") from error


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with _opened(path) as image:
        return image.size


def read_rgba(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    """(height, width, 4), averaged down to `size` if the photo is larger."""
    with _opened(path) as image:
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
            image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
        return np.asarray(image.convert("RGBA").resize(size, Image.Resampling.BOX))


def on_background(rgba: NDArray[np.uint8], background: tuple[float, float, float]) -> NDArray[np.float32]:
    values = rgba / np.float32(255)
    alpha = values[..., 3:]
    return np.asarray(values[..., :3] * alpha + (1 - alpha) * np.array(background, np.float32), np.float32)


def images_in(folder: Path) -> list[Path]:
    """The photos in a folder by sorted name, without the hidden files that copying leaves."""
    return sorted(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
