"""Surface normals from a depth map, by differences between the points that neighbouring pixels see.

Points are taken relative to the camera, so a world far from its origin loses no precision.
"""

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import unit

# On a smooth surface the chords to a pixel's two neighbours are about as long. One this much longer crosses a step.
_MAX_CHORD_RATIO = 1.5
# Depth that changes by this many pixel widths (76°) towards both neighbours alike marks a thin thing, or a thin gap.
_MAX_RIDGE_SLOPE = 4


def normals_from_depth(depth: NDArray[np.float32], directions: NDArray[np.float32]) -> NDArray[np.float32]:
    """Unit normals (height, width, 3) that face the camera, and 0 where the depth is 0.

    `depth` is measured along each pixel's unit direction, so any lens and any projection will do.
    """
    distance, rays = depth.astype(np.float64)[..., None], unit(directions)
    down = _tangents(distance, rays)
    across = _tangents(distance.swapaxes(0, 1), rays.swapaxes(0, 1)).swapaxes(0, 1)
    normals = unit(np.cross(down, across))
    facing = (normals * rays).sum(axis=-1, keepdims=True)
    normals = np.where(facing == 0, -rays, normals * -np.sign(facing))  # 0 in a picture that is one pixel wide
    return np.where(distance > 0, normals, 0).astype(np.float32)


def _tangents(distance: NDArray[np.float64], rays: NDArray[np.float64]) -> NDArray[np.float64]:
    """Tangents along the first axis: central differences, or one-sided at silhouettes, steps and borders."""

    def before_and_after(between: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        padded = np.pad(between, [(1, 1), (0, 0), (0, 0)])
        return padded[:-1], padded[1:]

    both_hit = (distance[1:] > 0) & (distance[:-1] > 0)
    chords = before_and_after(np.diff(distance * rays, axis=0) * both_hit)
    before, after = (np.linalg.norm(chord, axis=-1, keepdims=True) for chord in chords)
    use_before = (before > 0) & ((before <= _MAX_CHORD_RATIO * after) | (after == 0))
    use_after = (after > 0) & ((after <= _MAX_CHORD_RATIO * before) | (before == 0))
    tangents = chords[0] * use_before + chords[1] * use_after

    # With no neighbour on its own surface, a pixel is taken to be perpendicular to its ray along this axis.
    sideways = np.add(*before_and_after(np.diff(rays, axis=0)))
    pixel_width = distance * np.linalg.norm(sideways, axis=-1, keepdims=True) / 2
    is_ridge = np.multiply(*before_and_after(np.diff(distance, axis=0) * both_hit)) < 0
    is_ridge &= np.minimum(before, after) > _MAX_RIDGE_SLOPE * pixel_width
    return np.where(is_ridge | ~(use_before | use_after), sideways, tangents)
