"""From pixels to rays and back, in kernels.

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
PATCH = 4
_BAND = 16  # patches go down so many and then along, so that each finds much of its data in the cache
_UNTURNED = np.eye(3)


class Box(NamedTuple):
    """A box in the world, as the map `offset + scale ⊙ point` that takes it to the unit cube."""

    scale: NDArray[np.float64]
    offset: NDArray[np.float64]

    @classmethod
    def between(cls, low: ArrayLike, high: ArrayLike) -> "Box":
        scale = 1 / np.subtract(high, low, dtype=np.float64)
        return cls(scale, -np.asarray(low) * scale)

    @classmethod
    def cube_around(cls, low: ArrayLike, high: ArrayLike) -> "Box":
        centre, half = np.add(low, high) / 2, np.subtract(high, low).max() / 2
        return cls.between(centre - half, centre + half)

    def to_unit(self, points: ArrayLike) -> NDArray[np.float64]:
        return self.offset + self.scale * np.asarray(points, np.float64)

    def to_world(self, points: ArrayLike) -> NDArray[np.float64]:
        return np.asarray((np.asarray(points) - self.offset) / self.scale)


AS_GIVEN = Box(np.ones(3), np.zeros(3))  # leaves points where they are


class Rays(NamedTuple):
    origins: NDArray[np.float32]  # (n, 3), in a box's unit cube
    directions: NDArray[np.float32]  # (n, 3), unit vectors in the world

    def part(self, which: slice | NDArray[np.intp]) -> "Rays":
        return Rays(self.origins[which], self.directions[which])


def rays_in(box: Box, origins: ArrayLike, directions: ArrayLike, rotation: ArrayLike = _UNTURNED) -> Rays:
    """World rays of any shape (…, 3) as a flat list in the box's space, and then turned by `rotation`."""
    starts, ways = np.asarray(origins), np.asarray(directions)
    if ways.shape[-1:] != (3,) or starts.shape not in ((3,), ways.shape):
        raise BakelightError(f"rays need origins and directions of shape (…, 3), not {starts.shape} and {ways.shape}")
    starts, ways = _rows_of_floats(starts), _rows_of_floats(ways)
    rays, faults = Rays(*np.empty((2, len(ways), 3), np.float32)), np.zeros(1, np.bool_)
    if in_range := all(-1e30 < v.min(initial=0) <= v.max(initial=0) < 1e30 for v in (starts, ways)):
        _place_rays(len(ways), starts, ways, np.vstack([rotation, *box], dtype=np.float64), rays, faults)
    if faults[0] or not in_range:
        raise BakelightError("rays need finite origins, and finite directions that are not zero")
    return rays


def _rows_of_floats(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(vectors, np.float32 if vectors.dtype == np.float32 else np.float64).reshape(-1, 3)


@kernel(share=1 << 14)
def _place_rays(ray: int, starts: Buffer, ways: Buffer, frame: Buffer, rays: Rays, faults: Buffer) -> None:
    """In float64, on the host. The rows of `frame` are a rotation's, a scale and an offset."""
    start, scale, offset = starts[min(ray, len(starts) - 1)], frame[3], frame[4]
    x, y, z = offset[0] + scale[0] * start[0], offset[1] + scale[1] * start[1], offset[2] + scale[2] * start[2]
    u, v, w = np.float64(ways[ray, 0]), np.float64(ways[ray, 1]), np.float64(ways[ray, 2])
    length = math.sqrt(u * u + v * v + w * w)
    if length == 0:
        faults[0] = True
    for axis in range(3):
        rays.origins[ray, axis] = frame[axis, 0] * x + frame[axis, 1] * y + frame[axis, 2] * z
        rays.directions[ray, axis] = (frame[axis, 0] * u + frame[axis, 1] * v + frame[axis, 2] * w) / length


def camera_table(cameras: Sequence[Camera], box: Box = AS_GIVEN) -> NDArray[np.float32]:
    rows = [
        [*c.pose[:3, :3].T.ravel(), *box.to_unit(c.position), c.fx, c.fy, c.cx, c.cy, c.width, c.height]
        + [PROJECTIONS.index(c.projection), bool(c.distortion), *c.distortion]
        + [0] * (len(DISTORTION) - len(c.distortion))
        for c in cameras
    ]
    return np.array(rows, np.float32)


def poses_in(table: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The rotations and the positions of a `camera_table`, as views through which they can be changed."""
    return table[:, _RIGHT:_POSITION].reshape(-1, 3, 3).transpose(0, 2, 1), table[:, _POSITION:_FX]


@kernel_function
def vector_at(numbers: Buffer, start: int) -> Vec3:
    return xyz(numbers[start], numbers[start + 1], numbers[start + 2])


@kernel_function
def position_of(camera: Buffer) -> Vec3:
    return vector_at(camera, _POSITION)


@kernel_function
def put_vector(numbers: Buffer, start: int, vector: Vec3) -> None:
    """Store a vector of one lane."""
    store(numbers, start, vector.x)
    store(numbers, start + 1, vector.y)
    store(numbers, start + 2, vector.z)


@kernel_function
def gather_vectors(rows: Buffer, index: Ints, mask: Mask) -> Vec3:
    return xyz(gather(rows, index * 3, mask), gather(rows, index * 3 + 1, mask), gather(rows, index * 3 + 2, mask))


@kernel_function
def rays_of(tile: Tile, rays: Rays) -> tuple[Vec3, Vec3]:
    index = tile.first + tile.lane
    return gather_vectors(rays.origins, index, tile.live), gather_vectors(rays.directions, index, tile.live)


@kernel_function
def pixel_ray(camera: Buffer, column: Ints, row: Ints) -> tuple[Vec3, Vec3]:
    """The origin and the unit world direction of the rays through the centres of these pixels."""
    x = (column + (0.5 - camera[_CX])) / camera[_FX]
    y = (row + (0.5 - camera[_CY])) / camera[_FY]
    if camera[_DISTORTED]:
        x, y = undistorted(camera, _LENS, x, y)
    own = wide_direction(camera[_PROJECTION], x, y) if camera[_PROJECTION] else xyz(x, y, broadcast(1.0, x))
    direction = vector_at(camera, _RIGHT) * own.x + vector_at(camera, _DOWN) * own.y
    direction += vector_at(camera, _FORWARD) * own.z
    return position_of(camera), direction * (1.0 / norm(direction))


@kernel_function
def project(camera: Buffer, point: Vec3, radius: float) -> tuple[Floats, Floats, Floats, Mask]:
    """Where a ball in a cube's space lands: x, y and a bound on its radius in pixels, and whether it is in front."""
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
    reach = radius * max(camera[_FX], camera[_FY]) * stretch / (depth - radius)
    return x * camera[_FX] + camera[_CX], y * camera[_FY] + camera[_CY], reach, depth > 2.0 * radius


@kernel_function
def touches_picture(camera: Buffer, x: Floats, y: Floats, radius: Floats) -> Mask:
    return (x > -radius) & (x < camera[WIDTH] + radius) & (y > -radius) & (y < camera[HEIGHT] + radius)


@kernel_function
def patch_pixels(tile: Tile, patches_per_row: int) -> tuple[Ints, Ints]:
    """Column and row of a picture's pixels, numbered in 4×4 patches so that the lanes of a tile see the same things."""
    band, within = divmod(tile.first >> 4, _BAND * patches_per_row)
    index = tile.first + tile.lane
    return within // _BAND * PATCH + (index & 3), (band * _BAND + within % _BAND) * PATCH + ((index >> 2) & 3)


@kernel_function
def in_picture(camera: Buffer, column: Ints, row: Ints) -> Mask:
    return (column < camera[WIDTH]) & (row < camera[HEIGHT])


def patch_grid(camera: Camera) -> tuple[int, int]:
    """The items to launch for `patch_pixels` to cover the picture, and the patches in a row."""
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


@kernel(share=8192)
def _fill_directions(pixel: int, camera: Buffer, directions: Buffer) -> None:
    row, column = divmod(pixel, directions.shape[1])
    put_vector(directions, 3 * pixel, pixel_ray(camera, broadcast(column, 1), broadcast(row, 1))[1])


def pixels_of(camera: Camera, points: ArrayLike) -> NDArray[np.float32]:
    """Where world points (n, 3) land in the picture, as (n, 2). Those behind the camera land far outside it."""
    box = Box(np.ones(3), -camera.position)
    relative = np.ascontiguousarray(box.to_unit(points), np.float32)
    pixels = np.empty((len(relative), 2), np.float32)
    _project_points(len(relative), camera_table([camera], box)[0], relative, pixels)
    return pixels


@kernel(share=8192)
def _project_points(i: int, camera: Buffer, points: Buffer, pixels: Buffer) -> None:
    x, y, _, in_front = project(camera, vector_at(points[i], 0), 0.0)
    store(pixels, 2 * i, where(in_front, x, -1e6))
    store(pixels, 2 * i + 1, where(in_front, y, -1e6))
