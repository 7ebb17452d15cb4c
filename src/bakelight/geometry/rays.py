"""Ray generation and projection: from pixels to rays and back, in kernels.

Kernels see cameras as a table with a row each, already moved into the space that the kernel works in: rounding a
far-off world position to float32 first would lose the detail.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Ints,
    Mask,
    Tile,
    Vec3,
    broadcast,
    dot,
    gather,
    kernel,
    kernel_function,
    norm,
    store,
    where,
    xyz,
)
from bakelight.errors import BakelightError
from bakelight.geometry.camera import DISTORTION, PROJECTIONS, Camera
from bakelight.geometry.lens import distorted, undistorted, wide_direction, wide_point

_RIGHT, _DOWN, _FORWARD, _POSITION, _FX, _FY, _CX, _CY = 0, 3, 6, 9, 12, 13, 14, 15
WIDTH, HEIGHT, _PROJECTION, _DISTORTED, _LENS = 16, 17, 18, 19, 20
PATCH = 4  # the side of a patch of pixels: 16 pixels fill a CPU's lanes
_BAND = 16  # patches are ordered down a band this many high and then across, for cache locality
_IDENTITY = np.eye(3)


class Box(NamedTuple):
    """A box in the world, as the map `offset + scale ⊙ point` that takes it to the unit cube."""

    scale: NDArray[np.float64]
    offset: NDArray[np.float64]

    @classmethod
    def between(cls, low: ArrayLike, high: ArrayLike) -> "Box":
        """The box with these two corners."""
        scale = 1 / np.subtract(high, low, dtype=np.float64)
        return cls(scale, -np.asarray(low) * scale)

    @classmethod
    def cube_around(cls, low: ArrayLike, high: ArrayLike) -> "Box":
        """The smallest cube that holds the box with these corners, and has the same centre."""
        centre, half = np.add(low, high) / 2, np.subtract(high, low).max() / 2
        return cls.between(centre - half, centre + half)

    def to_unit(self, points: ArrayLike) -> NDArray[np.float64]:
        return self.offset + self.scale * np.asarray(points, np.float64)

    def to_world(self, points: ArrayLike) -> NDArray[np.float64]:
        return np.asarray((np.asarray(points) - self.offset) / self.scale)


IDENTITY_BOX = Box(np.ones(3), np.zeros(3))  # the identity map


class Rays(NamedTuple):
    """A flat batch of rays, as kernels take it."""

    origins: NDArray[np.float32]  # (n, 3), in a box's unit cube
    directions: NDArray[np.float32]  # (n, 3), unit vectors in the world

    def part(self, which: slice | NDArray[np.intp]) -> "Rays":
        return Rays(self.origins[which], self.directions[which])


def rays_in(box: Box, origins: ArrayLike, directions: ArrayLike, rotation: ArrayLike = _IDENTITY) -> Rays:
    """Validate and flatten world rays (…, 3), move them into the box's space, and rotate them by `rotation`."""
    origins, directions = np.asarray(origins), np.asarray(directions)
    if directions.shape[-1:] != (3,) or origins.shape not in ((3,), directions.shape):
        raise BakelightError(
            f"rays need origins and directions of shape (…, 3), not {origins.shape} and {directions.shape}"
        )
    origins, directions = _rows_of_floats(origins), _rows_of_floats(directions)
    rays, invalid = Rays(*np.empty((2, len(directions), 3), np.float32)), np.zeros(1, np.bool_)
    if in_range := all(-1e30 < v.min(initial=0) <= v.max(initial=0) < 1e30 for v in (origins, directions)):
        transform = np.vstack([rotation, *box], dtype=np.float64)
        _transform_rays(len(directions), origins, directions, transform, rays, invalid)
    if invalid[0] or not in_range:
        raise BakelightError("rays need finite origins, and finite directions that are not zero")
    return rays


def _rows_of_floats(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(vectors, np.float32 if vectors.dtype == np.float32 else np.float64).reshape(-1, 3)


@kernel(grain=1 << 14)
def _transform_rays(
    ray: int, origins: Buffer, directions: Buffer, transform: Buffer, rays: Rays, invalid: Buffer
) -> None:
    """Transform one ray in float64, on the host. The rows of `transform` are a rotation, a scale and an offset."""
    origin, scale, offset = origins[min(ray, len(origins) - 1)], transform[3], transform[4]
    x, y, z = offset[0] + scale[0] * origin[0], offset[1] + scale[1] * origin[1], offset[2] + scale[2] * origin[2]
    u, v, w = np.float64(directions[ray, 0]), np.float64(directions[ray, 1]), np.float64(directions[ray, 2])
    length = math.sqrt(u * u + v * v + w * w)
    if length == 0:
        invalid[0] = True
    for axis in range(3):
        rays.origins[ray, axis] = transform[axis, 0] * x + transform[axis, 1] * y + transform[axis, 2] * z
        rays.directions[ray, axis] = (transform[axis, 0] * u + transform[axis, 1] * v + transform[axis, 2] * w) / length


def camera_table(cameras: Sequence[Camera], box: Box = IDENTITY_BOX) -> NDArray[np.float32]:
    """Pack cameras for kernels, a row each: axes, position in the box's unit cube, intrinsics and distortion."""
    rows = [
        [*c.pose[:3, :3].T.ravel(), *box.to_unit(c.position), c.fx, c.fy, c.cx, c.cy, c.width, c.height]
        + [PROJECTIONS.index(c.projection), bool(c.distortion), *c.distortion]
        + [0] * (len(DISTORTION) - len(c.distortion))
        for c in cameras
    ]
    return np.array(rows, np.float32)


def poses_in(table: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Writable views of the rotations (n, 3, 3) and the positions (n, 3) in a `camera_table`."""
    return table[:, _RIGHT:_POSITION].reshape(-1, 3, 3).transpose(0, 2, 1), table[:, _POSITION:_FX]


@kernel_function
def vector_at(buffer: Buffer, start: int) -> Vec3:
    """Load `buffer[start : start + 3]` as a vector of one lane."""
    return xyz(buffer[start], buffer[start + 1], buffer[start + 2])


@kernel_function
def position_of(camera: Buffer) -> Vec3:
    return vector_at(camera, _POSITION)


@kernel_function
def store_vector(buffer: Buffer, start: int, vector: Vec3) -> None:
    """Store a vector of one lane in `buffer[start : start + 3]`."""
    store(buffer, start, vector.x)
    store(buffer, start + 1, vector.y)
    store(buffer, start + 2, vector.z)


@kernel_function
def gather_vectors(rows: Buffer, index: Ints, mask: Mask) -> Vec3:
    """Load `rows[index]` from an (n, 3) array where `mask` holds, and 0 elsewhere."""
    return xyz(gather(rows, index * 3, mask), gather(rows, index * 3 + 1, mask), gather(rows, index * 3 + 2, mask))


@kernel_function
def load_rays(tile: Tile, rays: Rays) -> tuple[Vec3, Vec3]:
    """Load the origins and the directions of a tile's rays."""
    index = tile.first + tile.lane
    return gather_vectors(rays.origins, index, tile.active), gather_vectors(rays.directions, index, tile.active)


@kernel_function
def pixel_ray(camera: Buffer, column: Ints, row: Ints) -> tuple[Vec3, Vec3]:
    """The origin and the unit world direction of the rays through the centres of these pixels."""
    x = (column + (0.5 - camera[_CX])) / camera[_FX]
    y = (row + (0.5 - camera[_CY])) / camera[_FY]
    if camera[_DISTORTED]:
        x, y = undistorted(camera, _LENS, x, y)
    local = wide_direction(camera[_PROJECTION], x, y) if camera[_PROJECTION] else xyz(x, y, broadcast(1.0, x))
    direction = vector_at(camera, _RIGHT) * local.x + vector_at(camera, _DOWN) * local.y
    direction += vector_at(camera, _FORWARD) * local.z
    return position_of(camera), direction * (1.0 / norm(direction))


@kernel_function
def project(camera: Buffer, point: Vec3, radius: float) -> tuple[Floats, Floats, Floats, Mask]:
    """Project a sphere that is given in the space of the camera table.

    Returns its centre's x and y and a bound on its radius, all in pixels, and whether it is in front of the camera.
    """
    offset = point - position_of(camera)
    depth = dot(offset, vector_at(camera, _FORWARD))
    x, y = dot(offset, vector_at(camera, _RIGHT)), dot(offset, vector_at(camera, _DOWN))
    if camera[_PROJECTION]:
        x, y, stretch = wide_point(camera[_PROJECTION], xyz(x, y, depth))
        depth = norm(offset)
    else:
        x, y, stretch = x / depth, y / depth, norm(offset) / depth
    if camera[_DISTORTED]:
        x, y = distorted(camera, _LENS, x, y)
    pixel_radius = radius * max(camera[_FX], camera[_FY]) * stretch / (depth - radius)
    return x * camera[_FX] + camera[_CX], y * camera[_FY] + camera[_CY], pixel_radius, depth > 2.0 * radius


@kernel_function
def touches_picture(camera: Buffer, x: Floats, y: Floats, radius: Floats) -> Mask:
    """Whether a disc, in pixels, may overlap the camera's picture."""
    return (x > -radius) & (x < camera[WIDTH] + radius) & (y > -radius) & (y < camera[HEIGHT] + radius)


@kernel_function
def patch_pixels(tile: Tile, patches_per_row: int) -> tuple[Ints, Ints]:
    """The column and row of a tile's pixels. Pixels are numbered in 4×4 patches, so a tile's rays are coherent."""
    band, within = divmod(tile.first >> 4, _BAND * patches_per_row)
    index = tile.first + tile.lane
    return within // _BAND * PATCH + (index & 3), (band * _BAND + within % _BAND) * PATCH + ((index >> 2) & 3)


@kernel_function
def in_picture(camera: Buffer, column: Ints, row: Ints) -> Mask:
    return (column < camera[WIDTH]) & (row < camera[HEIGHT])


def patch_grid(camera: Camera) -> tuple[int, int]:
    """The number of items to launch for `patch_pixels` to cover the picture, and the patches per row."""
    columns, rows = -(-camera.width // PATCH), -(-camera.height // (_BAND * PATCH)) * _BAND
    return columns * rows * PATCH**2, columns


def pixels_across(cameras: Sequence[Camera], box: Box) -> float:
    """How many pixels the box's longest side spans in a typical photo: the finest detail that they can show."""
    centre = box.to_world([0.5, 0.5, 0.5])
    side = 1 / box.scale.min()
    return float(np.median([side * c.fx / max(np.linalg.norm(c.position - centre), side / 4) for c in cameras]))


def camera_rays(camera: Camera) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """The camera's position, and the unit direction of each pixel as (height, width, 3)."""
    directions = np.empty((camera.height, camera.width, 3), np.float32)
    _fill_directions(camera.height * camera.width, camera_table([camera])[0], directions)
    return camera.position, directions


@kernel(grain=8192)
def _fill_directions(pixel: int, camera: Buffer, directions: Buffer) -> None:
    row, column = divmod(pixel, directions.shape[1])
    store_vector(directions, 3 * pixel, pixel_ray(camera, broadcast(column, 1), broadcast(row, 1))[1])


def project_points(camera: Camera, points: ArrayLike) -> NDArray[np.float32]:
    """Project world points (n, 3) to pixel coordinates (n, 2). Points behind the camera land far outside."""
    box = Box(np.ones(3), -camera.position)
    relative = np.ascontiguousarray(box.to_unit(points), np.float32)
    pixels = np.empty((len(relative), 2), np.float32)
    _project_points(len(relative), camera_table([camera], box)[0], relative, pixels)
    return pixels


@kernel(grain=8192)
def _project_points(i: int, camera: Buffer, points: Buffer, pixels: Buffer) -> None:
    x, y, _, in_front = project(camera, vector_at(points[i], 0), 0.0)
    store(pixels, 2 * i, where(in_front, x, -1e6))
    store(pixels, 2 * i + 1, where(in_front, y, -1e6))
