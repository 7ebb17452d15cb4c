"""Priors on which cells may hold density. Cameras and points are in the scene's frame, where y is up."""

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Mask,
    Tile,
    Vec3,
    abs,
    any_of,
    broadcast,
    kernel_function,
    masked_store,
    norm,
    tile_kernel,
    to_float,
    to_int,
)
from bakelight.geometry.camera import Camera, sample_indices
from bakelight.geometry.contraction import radius_of, uncontract
from bakelight.geometry.rays import camera_table, position_of, project, touches_picture
from bakelight.geometry.skipping import unravelled
from bakelight.merf.grid.marching import SPAN, from_unit_cube

_MAX_VIEWS, _MIN_POINTS = 32, 20
_NEAREST, _CLEARANCE = 10, 0.85  # a percentile of a view's points, and the fraction of that distance that is air
_WELL_SEEN = 0.6  # a cell that this fraction of the views face needs no prior


def cells_in_view(cameras: list[Camera], level: int) -> NDArray[np.bool_]:
    """The cells of the contracted cube that some camera faces."""
    faced = np.empty([1 << level] * 3, np.bool_)
    _test_cells(faced.size, camera_table(cameras), level, faced)
    return faced


def open_air(
    cameras: list[Camera], points: NDArray[np.float64], views: NDArray[np.intp], level: int
) -> NDArray[np.bool_]:
    """Cells above a camera, nearer than what it saw there, that few other cameras face.

    Nothing would keep a plain sky from being painted on them, where it hides the subject from other viewpoints.
    """
    chosen, clearances = sample_indices(len(cameras), _MAX_VIEWS), []
    for view in chosen:
        offsets = points[views == view] - cameras[view].position
        distances = np.linalg.norm(offsets[offsets[:, 1] > 0], axis=1)
        clearances.append(_CLEARANCE * np.percentile(distances, _NEAREST) if len(distances) >= _MIN_POINTS else 0)
    air, table = np.zeros([1 << level] * 3, np.bool_), camera_table([cameras[view] for view in chosen])
    _find_air(air.size, table, np.array(clearances, np.float32), round(_WELL_SEEN * len(chosen)), level, air)
    return air


@kernel_function
def _bounding_spheres(tile: Tile, level: int) -> tuple[Vec3, Floats, Mask]:
    """The cells' bounding spheres: their centres and radii, and whether contraction maps anything to them at all."""
    side = 1.0 / to_float(1 << level)
    contracted = from_unit_cube((unravelled(tile.first + tile.lane, level) + 0.5) * side)
    outer, centre = to_int(abs(contracted) > 1.0), uncontract(contracted)
    return centre, 1.5 * SPAN * side * radius_of(centre), outer.x + outer.y + outer.z < 2


@kernel_function
def _faces(camera: Buffer, centre: Vec3, radius: Floats) -> Mask:
    x, y, margin, in_front = project(camera, centre, radius)
    return in_front & touches_picture(camera, x, y, margin)


@tile_kernel(grain=1024)
def _test_cells(tile: Tile, cameras: Buffer, level: int, faced: Buffer) -> None:
    centre, radius, valid = _bounding_spheres(tile, level)
    unseen = valid
    for camera in range(len(cameras)):
        if not any_of(unseen):
            break
        unseen &= ~_faces(cameras[camera], centre, radius)
    masked_store(faced, tile.first, valid & ~unseen, tile.active)


@tile_kernel(grain=1024)
def _find_air(tile: Tile, cameras: Buffer, clearances: Buffer, well_seen: int, level: int, air: Buffer) -> None:
    centre, radius, valid = _bounding_spheres(tile, level)
    views, clear = broadcast(0, tile.lane), valid & ~valid
    for camera in range(len(cameras) if any_of(valid) else 0):
        offset, faced = centre - position_of(cameras[camera]), _faces(cameras[camera], centre, radius)
        views += to_int(faced)
        clear |= faced & (offset.y > radius) & (norm(offset) + radius < clearances[camera])
    masked_store(air, tile.first, clear & (views < well_seen), tile.active)
