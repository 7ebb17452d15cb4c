"""The photos in memory, as bytes, and the rays through their pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.capture.model import Capture
from bakelight.compute import Buffer, element, filled, kernel, load, map_on_threads, minimum, store, to_int
from bakelight.errors import BakelightError
from bakelight.geometry.camera import Camera
from bakelight.geometry.compositing import background_channels, on_background, with_alpha
from bakelight.geometry.rays import HEIGHT, WIDTH, Box, Rays, camera_table, pixel_ray, put_vector
from bakelight.scene.interface import Scene
from bakelight.training.losses import UNKNOWN_ALPHA

BLOCK = 8  # photos are sampled, held out and masked in squares of this many pixels
_HELD_OUT = 0.01
_WHITE = 245

Picture = Callable[[int], NDArray[np.uint8]]  # a view's straight RGBA


class Batch(NamedTuple):
    rays: Rays
    colours: NDArray[np.float32]  # (n, 4): on the background, and alpha or UNKNOWN_ALPHA


class _Bytes(NamedTuple):
    rgba: NDArray[np.uint8]  # every photo's pixels, one after the other
    starts: NDArray[np.int64]
    masked: NDArray[np.bool_]  # by photo: whether any pixel is transparent


@dataclass(frozen=True, eq=False)
class Pixels:
    """The training and validation photos of a capture. Its test views are never read."""

    cameras: list[Camera]  # of the training photos, then of any validation photos
    training_views: int
    stored: _Bytes
    blocks: NDArray[np.int32]  # (n, 3): view, column and row of each block's first pixel
    filled: NDArray[np.bool_]  # blocks that are not wholly transparent
    validation: NDArray[np.bool_]  # blocks that are not trained on
    masked: bool  # whether most photos tell the object from its background by alpha
    bounds: NDArray[np.float64] | None  # the capture's

    @classmethod
    def read(cls, capture: Capture) -> "Pixels":
        training = capture.select("train")
        if len(training) < 2:
            raise BakelightError(f"{capture.root}: has one training photo.\nA scene needs views from many sides.")
        photos = training + capture.within("val")
        return cls.of([p.camera for p in photos], lambda view: photos[view].read(), len(training), capture.bounds)

    @classmethod
    def of(
        cls, cameras: list[Camera], picture: Picture, training_views: int, bounds: NDArray[np.float64] | None = None
    ) -> "Pixels":
        stored, filled = _store(cameras, picture)
        blocks = np.concatenate([_blocks_of(view, camera) for view, camera in enumerate(cameras)])
        validation = blocks[:, 0] >= training_views
        if not validation.any():
            # Always the same ones, so that tuning never validates on pixels that the field has seen.
            count = max(1, round(_HELD_OUT * len(blocks)))
            validation[np.random.default_rng(0).choice(len(blocks), count, replace=False)] = True
        masked = bool(stored.masked[:training_views].mean() > 0.5)
        return cls(cameras, training_views, stored, blocks, filled, validation, masked, bounds)

    @classmethod
    def rendered(cls, scene: Scene, cameras: list[Camera], transparent: bool) -> "Pixels":
        """A scene's own pictures, in place of photos."""

        def picture(view: int) -> NDArray[np.uint8]:
            return np.asarray(scene.render(cameras[view]).image(transparent).convert("RGBA"))

        scene.render(cameras[0].resized(1, 1))  # builds its lookup structure here, and not in several threads at once
        return cls.of(cameras, picture, len(cameras))

    @property
    def training_cameras(self) -> list[Camera]:
        return self.cameras[: self.training_views]

    def mean_colour(self) -> NDArray[np.float64]:
        return np.asarray(self.stored.rgba[: self.stored.starts[self.training_views] : 211, :3].mean(axis=0) / 255)

    def on_white(self) -> bool:
        """Whether the photos' borders are mostly plain white, as round an object that was cut out."""
        pictures = map(self.picture, range(self.training_views))
        borders = np.concatenate([edge for p in pictures for edge in (p[0], p[-1], p[:, 0], p[:, -1])])
        return bool((borders[:, :3].min(axis=1) >= _WHITE).mean() > 0.6)

    def picture(self, view: int) -> NDArray[np.uint8]:
        """(height, width, 4)."""
        start, end = self.stored.starts[view : view + 2]
        return self.stored.rgba[start:end].reshape(self.cameras[view].height, -1, 4)


class PixelRays:
    """Makes batches from pixels, for a model that lives in `box`."""

    def __init__(self, pixels: Pixels, box: Box, background: Sequence[float]) -> None:
        self._stored, self._cameras = pixels.stored, camera_table(pixels.cameras, box)
        self._background = background_channels(background)

    def batch(self, corners: NDArray[np.int32], side: int) -> Batch:
        """The rays of squares of `side` pixels, a power of two, that start at these (view, column, row)."""
        count = len(corners) * side**2
        origins, directions, colours = (np.empty((count, width), np.float32) for width in (3, 3, 4))
        batch = Batch(Rays(origins, directions), colours)
        _fill_batch(count, corners, side.bit_length() - 1, self._cameras, self._stored, self._background, batch)
        return batch


def _store(cameras: Sequence[Camera], picture: Picture) -> tuple[_Bytes, NDArray[np.bool_]]:
    starts = np.cumsum([0] + [camera.width * camera.height for camera in cameras])
    try:
        rgba = np.empty((starts[-1], 4), np.uint8)
    except MemoryError as error:
        raise BakelightError(f"the photos need {4e-9 * starts[-1]:.0f} GB of memory.\nUse --downscale.") from error

    def decode(view: int) -> tuple[bool, NDArray[np.bool_]]:
        image = picture(view)
        rgba[starts[view] : starts[view + 1]] = image.reshape(-1, 4)
        alpha = np.pad(image[..., 3], [(0, -length % BLOCK) for length in image.shape[:2]], mode="edge")
        columns = alpha.reshape(-1, BLOCK, alpha.shape[1]).max(axis=1)
        return bool(alpha.min() < 255), columns.reshape(-1, BLOCK).any(axis=1)

    masked, filled = zip(*map_on_threads(decode, range(len(cameras))), strict=True)
    return _Bytes(rgba, starts, np.array(masked)), np.concatenate(filled)


def _blocks_of(view: int, camera: Camera) -> NDArray[np.int32]:
    rows, columns = np.mgrid[: camera.height : BLOCK, : camera.width : BLOCK].reshape(2, -1)
    return np.column_stack([np.full_like(rows, view), columns, rows]).astype(np.int32)


@kernel(share=2048)
def _fill_batch(
    ray: int, corners: Buffer, side_bits: int, cameras: Buffer, stored: _Bytes, background: Buffer, batch: Batch
) -> None:
    square, last = ray >> 2 * side_bits, (1 << side_bits) - 1
    view = corners[square, 0]
    camera = cameras[view]
    width, height = to_int(camera[WIDTH]), to_int(camera[HEIGHT])
    column = minimum(corners[square, 1] + (ray & last), width - 1)
    row = minimum(corners[square, 2] + (ray >> side_bits & last), height - 1)
    origin, direction = pixel_ray(camera, filled(column, 1), filled(row, 1))
    put_vector(batch.rays.origins, 3 * ray, origin)
    put_vector(batch.rays.directions, 3 * ray, direction)
    straight = load(stored.rgba, 4 * (stored.starts[view] + row * width + column), 4) * (1.0 / 255.0)
    premultiplied = with_alpha(straight, 1.0) * element(straight, 3)
    colour = on_background(premultiplied, load(background, 0, 4))
    store(batch.colours, 4 * ray, colour if stored.masked[view] else with_alpha(colour, UNKNOWN_ALPHA))
