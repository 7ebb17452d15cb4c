"""The solid that several views' masks agree on, and how well each of them agrees with it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bakelight.geometry.camera import Camera
from bakelight.geometry.rays import Box, camera_rays, project_points

SIDE = 128  # of masks and outlines, which are stretched to squares
_CELLS = 56
_QUORUM = 0.8  # of the views that have a cell in frame
_ROUNDS = 3

Mask = NDArray[np.bool_]


class Solid(NamedTuple):
    """A voxel model of the object: which cells of `box` it fills."""

    cells: NDArray[np.bool_]
    box: Box

    @classmethod
    def agreed(cls, cameras: Sequence[Camera], masks: Sequence[Mask], box: Box) -> "Solid":
        """Carve the solid: the largest connected set of cells that most of the masks cover."""
        centres = box.to_world((np.indices([_CELLS] * 3).reshape(3, -1).T + 0.5) / _CELLS)
        framed, votes = np.zeros((2, len(centres)))
        for camera, mask in zip(cameras, masks, strict=True):
            pixels = np.floor(project_points(camera.resized(SIDE, SIDE), centres)).astype(np.intp)
            inside = ((pixels >= 0) & (pixels < SIDE)).all(axis=1)
            framed += inside
            votes[inside] += mask[pixels[inside, 1], pixels[inside, 0]]
        parts = ndimage.label(((votes >= _QUORUM * framed) & (2 * framed >= len(cameras))).reshape([_CELLS] * 3))[0]
        return cls(parts == np.bincount(parts.ravel(), minlength=2)[1:].argmax() + 1, box)

    def points(self) -> NDArray[np.float64]:
        """The world positions (n, 3) of the filled cells' centres."""
        return self.box.to_world((np.argwhere(self.cells) + 0.5) / len(self.cells))

    def outline(self, camera: Camera) -> Mask:
        """The solid's silhouette from a camera, as a mask (SIDE, SIDE)."""
        origin, directions = camera_rays(camera.resized(SIDE, SIDE))
        start, count = self.box.to_unit(origin).astype(np.float32), len(self.cells)
        hit, padded = np.zeros((SIDE, SIDE), np.bool_), np.pad(self.cells, 1)
        for distance in np.linalg.norm(start - 0.5) + np.linspace(-0.8, 0.8, 2 * count, dtype=np.float32):
            cells = ((start + max(distance, 0) * directions) * count + 1).astype(np.int32).clip(0, count + 1)
            hit |= padded[cells[..., 0], cells[..., 1], cells[..., 2]]
        return hit


def overlap(first: Mask, second: Mask) -> float:
    """Intersection over union."""
    return float((first & second).sum() / max((first | second).sum(), 1))


def find_consensus(
    cameras: Sequence[Camera], choices: Sequence[Sequence[Mask]], start: Sequence[Mask], box: Box
) -> tuple[Solid, float]:
    """Alternate between carving a solid and giving each view the one of its `choices` that is most like it.

    Returns the solid, and the median overlap of its outlines with the chosen masks.
    """
    masks = list(start)
    for _ in range(_ROUNDS):
        solid = Solid.agreed(cameras, masks, box)
        outlines = [solid.outline(camera) for camera in cameras]
        masks = [
            max(candidates, key=partial(overlap, outline))
            for candidates, outline in zip(choices, outlines, strict=True)
        ]
    return solid, float(np.median(list(map(overlap, masks, outlines))))
