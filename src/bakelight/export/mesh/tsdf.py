"""Fusing depth pictures into a truncated signed distance (Curless and Levoy), and colour pictures into colours.

Lengths are in voxels. Distances are positive in front of a surface.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Ints,
    Mask,
    Tile,
    Vec3,
    abs,
    any_of,
    clamp,
    gather,
    kernel_function,
    masked_load,
    masked_store,
    maximum,
    minimum,
    mix,
    norm,
    tile_kernel,
    to_int,
    where,
)
from bakelight.geometry.camera import Camera
from bakelight.geometry.rays import HEIGHT, WIDTH, camera_rays, camera_table, gather_vectors, position_of, project
from bakelight.scene.frame import Frame

_SOLID, _CLEAR = 0.9, 0.3  # alphas. Between them a pixel is fog or an outline, and says nothing
_MISS, _MISS_CONFIDENCE = 1e9, 0.5
_MIN_FACING = 0.15  # the cosine of the most glancing view that is trusted. A jump in depth looks like a lower one
_MAX_BEND = 0.25  # in truncations: how far a depth may be from its neighbours' mean


class DepthScan(NamedTuple):
    """One camera's depth and colour pictures, ready to fuse."""

    camera: NDArray[np.float32]  # a row of a `camera_table`
    depth: NDArray[np.float32]
    confidence: NDArray[np.float32]  # the cosine between the ray and the surface's normal, or 0 to ignore the pixel
    colours: NDArray[np.uint8]  # (height, width, 4)
    truncation: np.float32  # depths that differ by less are taken for the same surface

    @classmethod
    def of(cls, camera: Camera, frame: Frame, depth: NDArray[np.float32], truncation: float) -> "DepthScan":
        """Make a scan from a frame's colour and alpha, and a depth picture.

        A rendered depth is a mean along each ray. Where a ray meets two things, or fog, that lies between them and
        differs from pixel to pixel, so only depths that continue their neighbours' slope are believed.
        """
        clear = frame.alpha < _CLEAR
        around, pixel = np.pad(depth, 1, "reflect", reflect_type="odd"), depth / np.float32(camera.fx) + 1e-9
        left, right, above, below = around[1:-1, :-2], around[1:-1, 2:], around[:-2, 1:-1], around[2:, 1:-1]
        facing = 2 * pixel / np.sqrt(4 * pixel**2 + (right - left) ** 2 + (below - above) ** 2)
        bend = np.maximum(np.abs(left + right - 2 * depth), np.abs(above + below - 2 * depth)) / 2
        solid = (frame.alpha > _SOLID) & (facing > _MIN_FACING) & (bend < np.maximum(pixel, _MAX_BEND * truncation))
        depth = np.where(clear, np.float32(_MISS), depth)
        confidence = np.where(clear, np.float32(_MISS_CONFIDENCE), facing * solid)
        return cls(
            camera_table([camera])[0],
            depth,
            confidence,
            np.array(frame.image(transparent=True)),
            np.float32(truncation),
        )

    def points(self, camera: Camera) -> NDArray[np.float32]:
        """The end points (n, 3) of the rays whose depth is trusted."""
        (origin, directions), hit = camera_rays(camera), (self.confidence > 0) & (self.depth < _MISS)
        return np.asarray(origin.astype(np.float32) + directions[hit] * self.depth[hit, None])


def fused_distances(points: NDArray[np.float32], scans: Iterable[DepthScan]) -> tuple[NDArray[np.float32], ...]:
    """For points of shape (n, 3): the mean distance, and the total weight behind it."""
    rows, sums = np.ascontiguousarray(points, np.float32), np.zeros((2, len(points)), np.float32)
    for scan in scans:
        _add_distances(len(points), rows, scan, sums)
    return sums[0] / np.maximum(sums[1], 1e-9), sums[1]


def fused_colours(points: NDArray[np.float32], scans: Iterable[DepthScan]) -> NDArray[np.float32]:
    """sRGB in [0, 1], mostly from the cameras that see each point squarely and from near by."""
    rows, sums = np.ascontiguousarray(points, np.float32), np.zeros((4, len(points)), np.float32)
    for scan in scans:
        _add_colours(len(points), rows, scan, sums)
    return np.asarray(sums[:3] / np.maximum(255 * sums[3], 1e-30)).T


@kernel_function
def _look_up(scan: DepthScan, point: Vec3, active: Mask) -> tuple[Ints, Floats, Floats, Mask]:
    """The pixel that shows a point, its confidence, how far its depth is behind the point, and whether there is one."""
    x, y, _, ahead = project(scan.camera, point, 0.0)
    width, height = scan.camera[WIDTH], scan.camera[HEIGHT]
    seen = active & ahead & (x > 0.5) & (x < width - 0.5) & (y > 0.5) & (y < height - 0.5)
    pixel, row = to_int(y) * to_int(width) + to_int(x), to_int(width)
    corner = to_int(y - 0.5) * row + to_int(x - 0.5)
    across, down = x - 0.5 - to_int(x - 0.5), y - 0.5 - to_int(y - 0.5)
    upper = mix(gather(scan.depth, corner, seen), gather(scan.depth, corner + 1, seen), across)
    lower = mix(gather(scan.depth, corner + row, seen), gather(scan.depth, corner + row + 1, seen), across)
    nearest, between = gather(scan.depth, pixel, seen), mix(upper, lower, down)
    depth = where(abs(between - nearest) < scan.truncation, between, nearest)  # never across a jump
    return pixel, gather(scan.confidence, pixel, seen), depth - norm(point - position_of(scan.camera)), seen


@kernel_function
def _accumulate(sums: Buffer, row: int, tile: Tile, value: Floats, mask: Mask) -> None:
    start = row * sums.shape[1] + tile.first
    masked_store(sums, start, masked_load(sums, start, mask) + value, mask)


@tile_kernel(grain=8192)
def _add_distances(tile: Tile, points: Buffer, scan: DepthScan, sums: Buffer) -> None:
    _, confidence, along_ray, seen = _look_up(
        scan, gather_vectors(points, tile.first + tile.lane, tile.active), tile.active
    )
    if any_of(seen):
        # Behind a surface nothing is known, and guessing far would thicken thin things.
        weight = confidence * clamp(2.0 + along_ray * (2.0 / scan.truncation), 0.0, 1.0)
        _accumulate(sums, 0, tile, weight * minimum(along_ray * maximum(confidence, 0.5), 0.5 * scan.truncation), seen)
        _accumulate(sums, 1, tile, weight, seen)


@tile_kernel(grain=8192)
def _add_colours(tile: Tile, points: Buffer, scan: DepthScan, sums: Buffer) -> None:
    point = gather_vectors(points, tile.first + tile.lane, tile.active)
    pixel, confidence, along_ray, seen = _look_up(scan, point, tile.active)
    seen &= abs(along_ray) < 1e6
    # Weights fall steeply but never to 0, so that a point which no camera sees well still gets a likely colour.
    sharpness = (confidence + 0.05) / ((1.0 + along_ray * along_ray * 0.25) * norm(point - position_of(scan.camera)))
    weight = sharpness * sharpness
    for channel in range(3):
        _accumulate(sums, channel, tile, weight * gather(scan.colours, 4 * pixel + channel, seen), seen)
    _accumulate(sums, 3, tile, weight, seen)
