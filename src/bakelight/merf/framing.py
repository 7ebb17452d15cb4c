"""Choosing where the core lies, how near the cameras anything may be, and how fine the lattice should be."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from bakelight.compute import Buffer, Tile, any_of, filled, magnitude, norm, store_where, tile_kernel, to_float, to_int, where, xyz
from bakelight.geometry.camera import Camera, point_looked_at, unit, up_direction
from bakelight.geometry.contraction import reach_of, uncontract
from bakelight.geometry.rays import HEIGHT, WIDTH, camera_position, camera_table, project
from bakelight.merf.marching import SPAN, from_unit_cube
from bakelight.merf.placement import Placement
from bakelight.scene.interface import View, triple
from bakelight.training.stereo import Cloud, spread_of

_LEAST_POINTS = 30
_DEPTH_SHARE = 0.5
_SKY = np.float32(1.9)  # contracted


class Framing(NamedTuple):
    placement: Placement
    near: float  # nothing is nearer than this to a camera that faces it, in the scene's frame
    pixels_across: float  # the resolution at which a texel is the size of a typical pixel
    view: View


def frame(cameras: list[Camera], cloud: Cloud) -> Framing:
    if len(cloud.points) < _LEAST_POINTS:
        cloud = _guessed_cloud(cameras)
    typical, up = float(np.median(cloud.distances)), up_direction(cameras)
    rotation = _upright_rotation(cameras, up)
    middle = np.median(cloud.points, axis=0)
    points = (cloud.points - middle) @ rotation.T / typical
    footprints = cloud.distances / typical / np.array([camera.fx for camera in cameras])[cloud.views]

    def coarseness(core: NDArray[np.float64]) -> float:
        """The mean log size of a texel at the points: across the line from the core, and in part along it."""
        radius = np.exp(core[3])
        return float(core[3] + (1 + _DEPTH_SHARE) * np.log(np.maximum(np.abs(points - core[:3]).max(axis=1) / radius, 1)).mean())

    core = minimize(coarseness, np.array([0, 0, 0, -1.0]), method="Powell", bounds=[(-9, 9)] * 3 + [(-2.5, 2.5)]).x
    radius = float(np.exp(core[3]))
    texels = float(SPAN) * np.maximum(np.abs(points - core[:3]).max(axis=1), radius)
    placement = Placement(rotation, middle + core[:3] @ rotation * typical, radius * typical)
    near = min(0.25 * typical, 0.3 * float(np.percentile(cloud.distances, 2)))
    view = _opening_view(cameras, up, typical)
    return Framing(placement, near / placement.radius, float(np.median(texels / footprints)), view)


def _guessed_cloud(cameras: list[Camera]) -> Cloud:
    """Without texture or parallax, take it that the cameras look at things about as far away as they are apart."""
    distance = spread_of(cameras)
    points = [camera.position + distance * camera.forward for camera in cameras]
    return Cloud(np.array(points), np.arange(len(cameras)), np.full(len(cameras), distance))


def _upright_rotation(cameras: list[Camera], up: NDArray[np.float64]) -> NDArray[np.float64]:
    """Up is y, and z is the level axis along which the cameras mostly look, or else have their tops."""
    axes = np.array([c.forward for c in cameras] + [0.1 * c.pose[:3, 1] for c in cameras])
    back = np.linalg.svd(axes - np.outer(axes @ up, up), full_matrices=False)[2][0]
    return np.array([np.cross(up, back), up, back])


def _opening_view(cameras: list[Camera], up: NDArray[np.float64], typical: float) -> View:
    """From the camera that faces the usual way, turning round what the cameras converge on, or else what it faces."""
    forwards, target = np.array([camera.forward for camera in cameras]), point_looked_at(cameras)
    camera = cameras[int(np.argmax(forwards @ forwards.mean(axis=0) - np.abs(forwards @ up) / 2))]
    offsets = target - np.array([c.position for c in cameras])
    converge = np.median(np.sum(unit(offsets) * forwards, axis=1)) > 0.95
    if not (converge and 0.3 < np.median(np.linalg.norm(offsets, axis=1)) / typical < 1.5):
        target = camera.position + typical * camera.forward
    if np.linalg.norm(np.cross(unit(target - camera.position), up)) < 0.05:
        up = -camera.pose[:3, 1]
    fov = 2 * np.degrees(np.arctan(min(camera.width / camera.fx, camera.height / camera.fy) / 2))
    return View(triple(camera.position), triple(target), triple(up), float(fov))


def possible_cells(cameras: list[Camera], near: float, level: int, least_views: int) -> NDArray[np.bool_]:
    """The cells of the contracted cube that enough of these cameras face, and that lie right in front of none."""
    possible = np.empty([1 << level] * 3, np.bool_)
    _test_cells(possible.size, camera_table(cameras), np.float32(near), level, least_views, possible)
    return possible


@tile_kernel(share=1024)
def _test_cells(tile: Tile, cameras: Buffer, near: float, level: int, least_views: int, possible: Buffer) -> None:
    number, side = tile.first + tile.lane, 1.0 / to_float(1 << level)
    contracted = from_unit_cube(((xyz(number >> 2 * level, number >> level, number) & ((1 << level) - 1)) + 0.5) * side)
    size = magnitude(contracted)
    in_cross = to_int(size.x > 1.0) + to_int(size.y > 1.0) + to_int(size.z > 1.0) < 2
    centre, views, free = uncontract(contracted), filled(0, tile.lane), in_cross & ~in_cross
    radius = 1.5 * SPAN * side * reach_of(centre)
    if any_of(in_cross):
        for view in range(len(cameras)):
            camera = cameras[view]
            x, y, margin, in_front = project(camera, centre, radius)
            faced = in_front & (x > -margin) & (x < camera[WIDTH] + margin) & (y > -margin) & (y < camera[HEIGHT] + margin)
            views += to_int(faced)
            free |= (faced | ~in_front & (norm(centre - camera_position(camera)) < 3.0 * radius)) & (norm(centre - camera_position(camera)) < near)
    store_where(possible, tile.first, in_cross & (~free | (2 * views > len(cameras))) & (views >= where(reach_of(contracted) > _SKY, 1, least_views)), tile.live)
