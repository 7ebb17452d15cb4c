"""The capture: photos with cameras, whatever layout they were read from."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.capture.images import read_rgba
from bakelight.errors import BakelightError
from bakelight.geometry.camera import Camera

Split = Literal["train", "val", "test"]


class Picture(NamedTuple):
    rgba: NDArray[np.uint8]  # with straight alpha
    ignored: NDArray[np.bool_] | None = None  # pixels that say nothing about the scene


def fitted(camera: Camera, width: int, height: int) -> Camera:
    """The camera for a photo that may have been scaled since it was posed, but not cropped or turned."""
    if abs(camera.width * height / camera.height - width) > 2:
        raise ValueError(f"the camera's size is {camera.width}×{camera.height} but the photo's is {width}×{height}")
    return camera.resized(width, height)


@dataclass(frozen=True)
class Photo:
    name: str  # its path within the capture, with forward slashes
    path: Path
    camera: Camera
    split: Split = "train"

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    def read(self) -> NDArray[np.uint8]:
        """RGBA bytes at the camera's size."""
        return read_rgba(self.path, (self.camera.width, self.camera.height))

    def read_masked(self) -> Picture:
        return Picture(self.read())

    def fingerprint(self) -> str:
        """Identifies the photo by its content, so that it is recognised under any name."""
        return hashlib.sha256(self.path.read_bytes()).hexdigest()[:16]


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    root: Path
    layout: str
    photos: tuple[Photo, ...]
    bounds: NDArray[np.float64] | None = None  # the object's low and high corner, if the data set gives them

    def __repr__(self) -> str:
        return f"<Capture: {len(self.photos)} photos in the {self.layout} layout, from {self.root}>"

    def within(self, split: str) -> list[Photo]:
        """The photos of a split, or of "all". There may be none."""
        if split not in ("train", "val", "test", "all"):
            raise BakelightError(f"there is no split called {split!r}.\nChoose test, train, val or all.")
        return [photo for photo in self.photos if split in (photo.split, "all")]

    def select(self, split: str) -> list[Photo]:
        """As `within`, but there must be some."""
        if not (photos := self.within(split)):
            remedy = "Choose another --split, or set test views aside with --holdout 8."
            raise BakelightError(f"{self.root}: has no {split} views.\n{'List some.' if split == 'train' else remedy}")
        return photos

    def holding_out(self, every: int) -> "Capture":
        """Make every nth photo by sorted name a test view, from the first, unless the data set has its own."""
        if every < 2:
            raise BakelightError(f"a holdout of {every} leaves nothing to train on.\nUse 2 or more; 8 is usual.")
        if self.within("test"):
            return self
        held = set(sorted(photo.name for photo in self.within("train"))[::every])
        return replace(self, photos=tuple(replace(p, split="test") if p.name in held else p for p in self.photos))

    def downscaled(self, factor: int) -> "Capture":
        if factor < 1:
            raise BakelightError(f"photos cannot be downscaled by {factor}.\nUse 1 or more.")

        def smaller(camera: Camera) -> Camera:
            return camera.resized(max(1, round(camera.width / factor)), max(1, round(camera.height / factor)))

        return replace(self, photos=tuple(replace(photo, camera=smaller(photo.camera)) for photo in self.photos))
