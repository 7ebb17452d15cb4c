"""The cut-out photos on disk. Each holds a digest of its pixels, which tells whether someone has retouched it."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from bakelight.capture.images import Orientation, opened
from bakelight.errors import BakelightError
from bakelight.files import atomic_write

_KEY = "bakelight-pixels"


def write_cutout(path: Path, rgba: NDArray[np.uint8], orientation: Orientation) -> None:
    """Write a cut-out with its digest. Of the photo's tags only the orientation is kept, so no location is."""
    image, text = Image.fromarray(rgba), PngInfo()
    text.add_text(_KEY, _digest(image))
    with atomic_write(path) as temporary:
        image.save(temporary, "PNG", compress_level=1, exif=orientation.exif(), pnginfo=text)


def read_alpha(path: Path) -> Image.Image:
    with opened(path) as image:
        return image.convert("RGBA").getchannel("A")


def is_as_written(path: Path) -> bool:
    """Whether the file is a cut-out that nobody has changed."""
    try:
        with opened(path) as image:
            return bool(_KEY in image.info and image.info[_KEY] == _digest(image))
    except BakelightError:
        return False


def _digest(image: Image.Image) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()[:16]
