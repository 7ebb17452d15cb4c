"""Baking the virtual triplane grid: evaluating its bytes wherever training rays meet something."""

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute import to_device, to_host
from bakelight.compute.dense import array_of, new_tensor
from bakelight.compute.host.clock import seconds_taken
from bakelight.geometry.rays import Rays, camera_rays
from bakelight.merf.bake import surveying_cameras
from bakelight.merf.config import MerfBakeConfig
from bakelight.merf.grid.rendering import VisibilityGrid, mark_samples
from bakelight.merf.grid.scene import CELL, TrainedGrid
from bakelight.merf.grid.triplane_grid import BLOCK, BLOCK_SHAPE, CHANNELS, SIDE, TriplaneGrid, corners_of
from bakelight.merf.paper.field import VirtualGrid, chunk_size
from bakelight.training.stage import Context

_POINTS = 1 << 16


def seconds_to_evaluate(field: VirtualGrid) -> tuple[float, float]:
    """Estimate the time to evaluate the planes, and each block, by timing a few points."""
    points = np.random.default_rng(0).random((_POINTS, 3), np.float32)
    per_point = seconds_taken(lambda: _bytes_at(field, points)) / _POINTS
    return per_point * 3 * field.networks.config.planes**2, per_point * SIDE**3


def materialise(field: VirtualGrid, context: Context) -> TrainedGrid:
    """Evaluate the planes and the visible blocks into a stored scene."""
    config = field.networks.config
    visibility = _survey(field, context)
    planes = np.empty((3, config.planes, config.planes, CHANNELS), np.uint8)
    texels = np.indices(planes.shape[1:3], np.int32).reshape(2, -1).T
    for omitted, plane in enumerate(planes if config.planes else ()):
        plane.reshape(-1, CHANNELS)[:] = _bytes_at(field, (np.insert(texels, omitted, 0, axis=1) + 0.5) / config.planes)
    corners, within = corners_of(visibility.blocks), np.indices(BLOCK_SHAPE[:3]).reshape(3, -1).T
    blocks, chunk = np.empty((len(corners), *BLOCK_SHAPE), np.uint8), _POINTS // len(within)
    for start in range(0, len(corners), chunk):
        context.progress("bake", start / len(corners))
        points = (corners[start : start + chunk, None] + within + 0.5).reshape(-1, 3) / config.grid
        blocks[start : start + chunk] = _bytes_at(field, points).reshape(-1, *BLOCK_SHAPE)
    triplanes = TriplaneGrid.of_bytes(planes, blocks, visibility.blocks)
    weights = to_host(array_of(field.networks.deferred[0])).copy()
    return TrainedGrid(triplanes, visibility.cells, weights, field.transform, 1, config.near, field.about)


@torch.no_grad()
def _bytes_at(field: VirtualGrid, points: NDArray[np.floating]) -> NDArray[np.uint8]:
    chunks = torch.split(new_tensor(points), _POINTS)
    return to_host(array_of(torch.cat([field.networks.bytes_at(chunk).round().byte() for chunk in chunks])))


def _survey(field: VirtualGrid, context: Context) -> VisibilityGrid:
    """Find the cells and blocks that training rays meet. A sample marks the eight finest grid points around it.

    Rays go in a random order, so that those for which there is time are spread over all the views.
    """
    config = field.networks.config
    cells = max(config.planes, config.grid) // CELL
    visibility = VisibilityGrid.blank(cells, config.grid // BLOCK, MerfBakeConfig.min_weight)
    offsets = new_tensor((np.indices((2, 2, 2)).reshape(3, -1, 1).swapaxes(0, 1) - 0.5) / (CELL * cells))
    views = [field.transform.rays(*camera_rays(camera)) for camera in surveying_cameras(field.about.cameras, cells)]
    rays = Rays(*map(np.concatenate, zip(*views, strict=True)))
    order = np.random.default_rng(0).permutation(len(rays.origins))
    planes_seconds, block_seconds = seconds_to_evaluate(field)
    for start in range(0, len(order), chunk_size()):
        context.progress("survey", start / len(order))
        traced = field.trace(to_device(rays.part(order[start : start + chunk_size()])))
        weights = array_of(traced.rounds[-1].weights.flatten())
        for offset in offsets:
            mark_samples(len(weights), visibility, array_of(traced.points.flatten(0, 1).T + offset), weights)
        if 2 * (planes_seconds + block_seconds * int(visibility.blocks.sum())) > context.seconds:
            break
    return to_host(visibility)
