"""Normalised device coordinates, which put all that a forward-facing capture sees into a box.

A world point p is q = rotation·(p − centre)/near to a reference camera, and n = (a·qx/qz, b·qy/qz, 1 − 2/qz) in NDC.
So the near plane is at nz = −1, infinity is at nz = 1, and rays stay straight.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.compute import Buffer, Floats, Mask, Vec3, dot, kernel_function, maximum, norm, where, xyz
from bakelight.geometry.camera import Camera
from bakelight.geometry.rays import Box, pixels_across, vector_at

_FOCAL, _NEAR, _SCALE, _OFFSET = 9, 11, 12, 15  # in a `Space.table`, after the rotation
_NO_TABLE = np.zeros(0, np.float32)


class Ndc(NamedTuple):
    """The reference camera that defines normalised device coordinates."""

    rotation: NDArray[np.float64]  # its rows are the reference camera's right, down and forward
    centre: NDArray[np.float64]
    near: float
    focal: NDArray[np.float64]  # a and b

    def to_world(self, points: ArrayLike) -> NDArray[np.float64]:
        lateral, depth = np.split(np.asarray(points, np.float64), [2], axis=-1)
        on_near_plane = np.concatenate([lateral / self.focal, np.ones_like(depth)], axis=-1)
        return np.asarray(on_near_plane * (2 * self.near / np.maximum(1 - depth, 1e-4)) @ self.rotation + self.centre)

    def of_world(self, points: ArrayLike) -> NDArray[np.float64]:
        lateral, depth = np.split((np.asarray(points) - self.centre) @ self.rotation.T / self.near, [2], axis=-1)
        depth = np.maximum(depth, 1e-9)
        return np.concatenate([lateral / depth * self.focal, 1 - 2 / depth], axis=-1)


class Space(NamedTuple):
    """The map between the world and a unit cube. The cube fills `box`, which is in NDC if there is an `ndc`."""

    box: Box
    ndc: Ndc | None = None

    @property
    def for_rays(self) -> Box:
        """The box whose space kernels expect ray origins in."""
        return self.box if self.ndc is None else Box(np.full(3, 1 / self.ndc.near), -self.ndc.centre / self.ndc.near)

    @property
    def table(self) -> NDArray[np.float32]:
        """The NDC parameters, packed for kernels. It is empty if there is no `ndc`."""
        if (ndc := self.ndc) is None:
            return _NO_TABLE
        return np.array([*ndc.rotation.ravel(), *ndc.focal, ndc.near, *self.box.scale, *self.box.offset], np.float32)

    def to_unit(self, points: ArrayLike) -> NDArray[np.float64]:
        return self.box.to_unit(points if self.ndc is None else self.ndc.of_world(points))

    def to_world(self, points: ArrayLike) -> NDArray[np.float64]:
        return self.box.to_world(points) if self.ndc is None else self.ndc.to_world(self.box.to_world(points))

    def pixels_across(self, cameras: Sequence[Camera]) -> float:
        """How many pixels the cube's longest side spans in a typical photo."""
        if self.ndc is None:
            return pixels_across(cameras, self.box)
        return float(np.median([camera.fx for camera in cameras]) / (self.ndc.focal * self.box.scale[:2]).min())


@kernel_function
def _rotated(table: Buffer, vector: Vec3) -> Vec3:
    return xyz(dot(vector, vector_at(table, 0)), dot(vector, vector_at(table, 3)), dot(vector, vector_at(table, 6)))


@kernel_function
def _ray_in_ndc(table: Buffer, origin: Vec3, direction: Vec3) -> tuple[Vec3, Vec3, Any, Floats]:
    """A ray's origin and unit direction in NDC, and the z of both in the reference camera's axes."""
    origin, direction = _rotated(table, origin), _rotated(table, direction)
    slope, depth = direction / maximum(direction.z, 1e-6), maximum(origin.z, 1.0)
    start = (origin + slope * (depth - origin.z)) / depth
    start = xyz(start.x * table[_FOCAL], start.y * table[_FOCAL + 1], start.z - 2.0 / depth)
    heading = xyz(slope.x * table[_FOCAL], slope.y * table[_FOCAL + 1], 1.0) - start
    return start, heading / maximum(norm(heading), 1e-30), origin.z, direction.z


@kernel_function
def into_ndc(table: Buffer, origin: Vec3, direction: Vec3) -> tuple[Vec3, Vec3, Mask]:
    """A ray's origin in the unit cube, its unit direction in NDC, and whether it goes forwards at all."""
    start, heading, _, forwards = _ray_in_ndc(table, origin, direction)
    return start * vector_at(table, _SCALE) + vector_at(table, _OFFSET), heading, forwards > 1e-6


@kernel_function
def world_distance(table: Buffer, origin: Vec3, direction: Vec3, length: Floats) -> Floats:
    """Convert a `length` along a ray in NDC to the world distance from the ray's origin."""
    start, heading, depth, forwards = _ray_in_ndc(table, origin, direction)
    return table[_NEAR] * (2.0 / maximum(1.0 - start.z - heading.z * length, 1e-4) - depth) / maximum(forwards, 1e-6)


@kernel_function
def world_distance_slope(table: Buffer, origin: Vec3, direction: Vec3, length: Floats) -> Floats:
    """The derivative of `world_distance` by `length`. It is 0 where that is clamped, close to infinity."""
    start, heading, _, forwards = _ray_in_ndc(table, origin, direction)
    gap = maximum(1.0 - start.z - heading.z * length, 1e-4)
    return where(gap > 1e-4, table[_NEAR] * 2.0 * heading.z / (gap * gap * maximum(forwards, 1e-6)), 0.0)
