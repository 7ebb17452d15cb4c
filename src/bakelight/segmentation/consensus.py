"""The solid that several views' masks agree on, and how well each of them agrees with it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bakelight.geometry.camera import Camera
from bakelight.geometry.rays import Box, camera_rays, pixels_of

SIDE = 128  # of masks and outlines, which are stretched to squares
_CELLS = 56
_QUORUM = 0.8  # of the views that have a cell in frame
_ROUNDS = 3

Mask = NDArray[np.bool_]


class Solid(NamedTuple):
    cells: NDArray[np.bool_]
    box: Box

    @classmethod
    def agreed(cls, cameras: Sequence[Camera], masks: Sequence[Mask], box: Box) -> "Solid":
        """The largest connected part of what most of the masks hold."""
        centres = box.to_world((np.indices([_CELLS] * 3).reshape(3, -1).T + 0.5) / _CELLS)
        framed, held = np.zeros((2, len(centres)))
        for camera, mask in zip(cameras, masks, strict=True):
            places = np.floor(pixels_of(camera.resized(SIDE, SIDE), centres)).astype(np.intp)
            inside = ((places >= 0) & (places < SIDE)).all(axis=1)
            framed += inside
            held[inside] += mask[places[inside, 1], places[inside, 0]]
        parts = ndimage.label(((held >= _QUORUM * framed) & (2 * framed >= len(cameras))).reshape([_CELLS] * 3))[0]
        return cls(parts == np.bincount(parts.ravel(), minlength=2)[1:].argmax() + 1, box)

    def points(self) -> NDArray[np.float64]:
        return self.box.to_world((np.argwhere(self.cells) + 0.5) / len(self.cells))

    def outline(self, camera: Camera) -> Mask:
        origin, directions = camera_rays(camera.resized(SIDE, SIDE))
        start, count = self.box.to_unit(origin).astype(np.float32), len(self.cells)
        met, padded = np.zeros((SIDE, SIDE), np.bool_), np.pad(self.cells, 1)
        for distance in np.linalg.norm(start - 0.5) + np.linspace(-0.8, 0.8, 2 * count, dtype=np.float32):
            cells = ((start + max(distance, 0) * directions) * count + 1).astype(np.int32).clip(0, count + 1)
            met |= padded[cells[..., 0], cells[..., 1], cells[..., 2]]
        return met


def overlap(first: Mask, second: Mask) -> float:
    """Intersection over union."""
    return float((first & second).sum() / max((first | second).sum(), 1))


def settle(
    cameras: Sequence[Camera], choices: Sequence[Sequence[Mask]], start: Sequence[Mask], box: Box
) -> tuple[Solid, float]:
    """Let each view take the choice that is most like the common solid. Returns that, and the median overlap."""
    masks = list(start)
    for _ in range(_ROUNDS):
        solid = Solid.agreed(cameras, masks, box)
        outlines = [solid.outline(camera) for camera in cameras]
        masks = [max(own, key=partial(overlap, outline)) for own, outline in zip(choices, outlines, strict=True)]
    return solid, float(np.median(list(map(overlap, masks, outlines))))
