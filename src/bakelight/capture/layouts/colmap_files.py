"""The three files of a COLMAP model, in text and in binary.

pycolmap's readers cut names at a space and take a truncated file for a whole one. Rigs and frames need no reading,
because `images` holds each photo's composed pose.
"""

import mmap
import os
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bakelight.capture import limits
from bakelight.capture.layouts.colmap_lenses import MODELS, camera_from_model
from bakelight.capture.text_files import error_context, read_text
from bakelight.errors import warn
from bakelight.geometry.camera import Camera

Record = TypeVar("Record")

_REMEDY = "Export the model again."
_TRUNCATED = "is truncated or damaged"


class ColmapImage(NamedTuple):
    id: int
    pose: tuple[float, ...]  # world to camera: a quaternion w, x, y, z, and a translation
    camera_id: int
    name: str


class ColmapPoint(NamedTuple):
    position: tuple[float, ...]
    view: int | None  # the id of one image that shows it


def read_lenses(path: Path) -> dict[int, Camera]:
    """Read `cameras`, as a camera at the origin for each id."""
    return dict(_read(path, _binary_lens, _text_lenses))


def read_views(path: Path) -> list[ColmapImage]:
    return _read(path, _binary_view, _text_views)


def read_points(path: Path) -> list[ColmapPoint]:
    return _read(path, _binary_point, _text_points)


class _Cursor:
    """A read position in a binary file, which refuses to pass the end."""

    def __init__(self, content: mmap.mmap) -> None:
        self._content, self.offset = content, 0

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{layout}", self._content, self.skip(struct.calcsize(f"<{layout}")))

    def skip(self, count: int) -> int:
        """Skip `count` bytes, and return the offset at which they start."""
        if not 0 <= count <= len(self._content) - self.offset:
            raise ValueError(_TRUNCATED)
        self.offset += count
        return self.offset - count

    def name(self) -> str:
        start = self.skip(self._content.find(b"\0", self.offset) - self.offset)
        return os.fsdecode(self._content[start : self.skip(1)])


def _read(
    path: Path, binary: Callable[[_Cursor], Record], text: Callable[[Iterator[str]], Iterator[Record]]
) -> list[Record]:
    with error_context(path, _REMEDY):
        return _read_binary(path, binary) if path.suffix == ".bin" else _read_text(path, text)


def _read_binary(path: Path, record: Callable[[_Cursor], Record]) -> list[Record]:
    limits.require_size(path, limits.POSE_FILE_BYTES)
    if not path.stat().st_size:
        raise ValueError(_TRUNCATED)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        cursor = _Cursor(content)
        records = [record(cursor) for _ in range(cursor.unpack("Q")[0])]
        if cursor.offset != len(content):
            raise ValueError(_TRUNCATED)
        return records


def _read_text(path: Path, parse: Callable[[Iterator[str]], Iterator[Record]]) -> list[Record]:
    text, number = read_text(path), 0

    def lines() -> Iterator[str]:
        nonlocal number
        for line in map(str.strip, text.split("\n")):
            number += 1
            if line and not line.startswith("#"):
                yield line

    try:
        records = list(parse(lines()))
    except ValueError as error:
        raise ValueError(f"line {number} is cut short or wrong ({error})") from error
    stated = re.search(r"^# Number of \w+: (\d+)", text, re.MULTILINE)
    if stated and len(records) < int(stated[1]):
        if not text.endswith("\n"):
            raise ValueError(_TRUNCATED)
        warn(f"{path}: lists {len(records)} of the {stated[1]} entries that its header promises, and may be truncated")
    return records


def _binary_lens(cursor: _Cursor) -> tuple[int, Camera]:
    number, model, width, height = cursor.unpack("IIQQ")
    if model >= len(MODELS):
        raise ValueError(f"the lens model number {model} is not supported")
    name = list(MODELS)[model]
    return number, camera_from_model(name, width, height, cursor.unpack(f"{len(MODELS[name])}d"))


def _binary_view(cursor: _Cursor) -> ColmapImage:
    image_id, *pose, camera_id = cursor.unpack("I7dI")
    view = ColmapImage(image_id, tuple(pose), camera_id, cursor.name())
    cursor.skip(24 * cursor.unpack("Q")[0])
    return view


def _binary_point(cursor: _Cursor) -> ColmapPoint:
    number, x, y, z, length = cursor.unpack("Q3d11xQ")
    track = cursor.unpack(f"{2 * min(length, 1 << 24)}I")
    return ColmapPoint((x, y, z), track[number % length * 2] if length else None)


def _text_lenses(lines: Iterator[str]) -> Iterator[tuple[int, Camera]]:
    for number, model, width, height, *parameters in map(str.split, lines):
        size = round(float(width)), round(float(height))
        yield int(number), camera_from_model(model.upper(), *size, [float(parameter) for parameter in parameters])


def _text_views(lines: Iterator[str]) -> Iterator[ColmapImage]:
    """Parse images.txt. Each image's line of observations may be empty or missing, so it is told by its numbers."""
    after_view = False
    for line in lines:
        words = line.split(maxsplit=9)
        if after_view and re.fullmatch(r"[-+.\deE\s]*", line) and len(line.split(maxsplit=10)) != 10:
            after_view = False
        elif len(words) < 10:
            raise ValueError("a photo needs a number, seven of its pose, a camera and a name")
        else:
            after_view = True
            yield ColmapImage(int(words[0]), tuple(map(float, words[1:8])), int(words[8]), words[9])


def _text_points(lines: Iterator[str]) -> Iterator[ColmapPoint]:
    for number, x, y, z, *rest in map(str.split, lines):
        views = rest[4::2]
        yield ColmapPoint((float(x), float(y), float(z)), int(views[int(number) % len(views)]) if views else None)
