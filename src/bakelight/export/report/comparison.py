"""Photos beside the scene's pictures from the same cameras."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from bakelight import metrics
from bakelight.capture.capture import Photo
from bakelight.capture.images import on_background
from bakelight.export.pictures import heat_map, picture_of
from bakelight.scene.metadata import TrainingView
from bakelight.scene.scene import Scene

FULL_ERROR = 0.25  # the error that is drawn palest
_SHOWN_SIDE, _PATCH = 720, 192
_MIN_DETAIL = 1e-5
_BLANK = 0.02  # a pixel this near the background's colour, in the photo and in the picture, shows nothing

Colours = NDArray[np.float32]


class ReportPhoto(NamedTuple):
    """A photo with the pose and exposure corrections that training found for it."""

    photo: Photo
    gains: tuple[float, float, float] = (1, 1, 1)

    @classmethod
    def of(cls, photo: Photo, trained: TrainingView | None, max_side: int) -> "ReportPhoto":
        camera = photo.camera.within_side(max_side)
        if trained is None:
            return cls(replace(photo, camera=camera))
        return cls(replace(photo, camera=trained.correction.applied_to(camera)), trained.correction.gains)

    def read(self, scene: Scene) -> tuple[Colours, NDArray[np.bool_] | None]:
        """The photo's colours on the scene's background, and the pixels to ignore."""
        rgba, ignored = self.photo.read_masked()
        if self.gains != (1, 1, 1):
            rgba = np.minimum(rgba * np.array([*self.gains, 1], np.float32) + 0.5, 255).astype(np.uint8)
        return on_background(rgba, scene.about.background), ignored


class Comparison(NamedTuple):
    """A photo, the scene's render from its camera, and the error between them."""

    photo: Photo
    psnr: float
    background_gain: float  # the dB of that which are owed to blank background
    target: Image.Image
    render: Image.Image
    errors: NDArray[np.float16]

    def pictures(self) -> dict[str, Image.Image]:
        """The photo, the render and the error map: upright, and no larger than the page shows them."""
        pictures = {"Photo": self.target, "Scene": self.render, "Error": heat_map(self.errors / np.float32(FULL_ERROR))}
        for picture in pictures.values():
            picture.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
        stored = self.photo.orientation
        return {kind: stored.turn(picture, stored._replace(applied=True)) for kind, picture in pictures.items()}


def compare(scene: Scene, shot: ReportPhoto) -> Comparison | None:
    """Render a photo's view and score it as `eval` does. None if a mask hides all of the photo."""
    target, ignored = shot.read(scene)
    if ignored is not None and ignored.all():
        return None
    render = scene.render(shot.photo.camera).image()
    rendered = np.asarray(render, np.float32) / 255
    errors = np.sqrt(np.square(rendered - target) @ np.full(3, 1 / 3, np.float32)) * (
        1 if ignored is None else ~ignored
    )
    subject = (np.abs(target - np.array(scene.about.background, np.float32)).max(axis=2) > _BLANK) | (errors > _BLANK)
    subject_fraction = float((subject if ignored is None else subject[~ignored]).mean()) or 1
    psnr, gain = metrics.psnr(rendered, target, ignored), -10 * math.log10(subject_fraction)
    return Comparison(shot.photo, psnr, gain, picture_of(target), render, errors.astype(np.float16))


def sharpness(scene: Scene, shot: ReportPhoto) -> float | None:
    """The fine detail in the middle of a photo, over that in the scene's picture of the same things.

    The scene is what all the photos agree on, so this tells a blurred photo from one of something plain.
    None where there is too little detail to tell.
    """
    (target, ignored), camera = shot.read(scene), shot.photo.camera
    width, height = min(camera.width, _PATCH), min(camera.height, _PATCH)
    left, top = (camera.width - width) // 2, (camera.height - height) // 2
    patch = np.s_[top : top + height, left : left + width]
    rendered = scene.render(replace(camera, width=width, height=height, cx=camera.cx - left, cy=camera.cy - top))
    if (ignored is not None and ignored[patch].any()) or (expected := _detail(rendered.rgb)) < _MIN_DETAIL:
        return None
    return _detail(target[patch]) / expected


def _detail(colours: Colours) -> float:
    """The energy in a band above noise and aliasing."""
    grey = colours.mean(axis=2)
    return float(np.mean(np.square(gaussian_filter(grey, 0.7) - gaussian_filter(grey, 1.6))))
