"""The contact sheet that shows what was cut out of each photo."""

import math
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from bakelight.capture.capture import Photo
from bakelight.compute import map_on_threads
from bakelight.files import atomic_write
from bakelight.geometry.rays import project_points
from bakelight.segmentation.pngs import read_alpha

_SIDE, _LABEL = 256, 18
_VEIL = (40, 0, 60, 170)


def draw_sheet(cutouts: dict[Photo, Path], kept: Container[Photo], centre: NDArray[np.float64], path: Path) -> None:
    """Write a JPEG of every photo, with all but the object veiled.

    Each label gives the marked point as --object-at would take it. A photo that is not `kept` has a red frame.
    """

    def tile(photo: Photo) -> Image.Image:
        small = replace(photo, camera=photo.camera.within_side(2 * _SIDE))
        picture, orientation = Image.fromarray(small.read()), photo.orientation
        picture.thumbnail((_SIDE, _SIDE))
        shown = Image.alpha_composite(picture, Image.new("RGBA", picture.size, _VEIL))
        if cutouts[photo].is_file():
            shown.paste(picture, mask=read_alpha(cutouts[photo]).resize(picture.size))
        shown = orientation.turn(shown, orientation.upright)
        x, y = (
            orientation.move(project_points(photo.camera, [centre])[0] / photo.size, orientation.upright)
            * photo.upright_size
        )
        labelled = Image.new("RGB", (shown.width, shown.height + _LABEL), "white")
        labelled.paste(shown, (0, 0))
        draw, zoom = ImageDraw.Draw(labelled), shown.width / photo.upright_size[0]
        draw.circle((x * zoom, y * zoom), 3, "yellow", "black")
        if photo not in kept:
            draw.rectangle((0, 0, shown.width - 1, shown.height - 1), outline="red", width=4)
        text = f"{photo.stem}:{x:.0f},{y:.0f}" if photo in kept else f"{photo.stem} left out"
        draw.text(
            (2, shown.height + 2),
            text.encode(errors="replace").decode(),
            "black" if photo in kept else "red",
            ImageFont.load_default(11),
        )
        return labelled

    tiles = map_on_threads(tile, cutouts)
    width, height = (max(sides) + 4 for sides in zip(*(tile.size for tile in tiles), strict=True))
    columns = math.ceil(math.sqrt(1.6 * len(tiles) * height / width))
    sheet = Image.new("RGB", (columns * width, -(-len(tiles) // columns) * height), "white")
    for index, picture in enumerate(tiles):
        sheet.paste(picture, (index % columns * width + 2, index // columns * height + 2))
    with atomic_write(path) as temporary:
        sheet.save(temporary, "JPEG", quality=88)
