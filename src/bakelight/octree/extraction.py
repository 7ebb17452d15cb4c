"""From a trained field to an octree, coarse to fine, so that memory follows the visible surface and not the volume."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bakelight.errors import BakelightError
from bakelight.geometry.camera import Camera
from bakelight.geometry.rays import Box
from bakelight.octree.cell_sampling import average_cells, density_for
from bakelight.octree.field import Field
from bakelight.octree.framing import frame_for_cameras
from bakelight.octree.topology import Cells, Topology, cells_at, children_of, coordinates_of
from bakelight.octree.tree import Octree
from bakelight.octree.visibility import visible
from bakelight.progress import Progress, Report

_LEAST_OPACITY = 0.004


def extract(field: Field, cameras: Sequence[Camera], level: int, report: Report, least_weight: float = 0.01) -> Octree:
    """A tree of 2^level cells a side round what the cameras see, with the cells that get `least_weight` in some ray."""
    report(Progress("extract", 0))
    coarse = min(field.occupancy.level, level - 1)
    cells = np.sort(cells_at(np.argwhere(field.occupancy.grid()), field.occupancy.level))
    cells = _reached(field, field.box, cells, field.occupancy.level, cameras)
    box, cells = _tighten(field.box, cells, field.occupancy.level, coarse)
    report(Progress("extract", 0.2))
    for finer in range(coarse + 1, level):
        cells = _reached(field, box, children_of(cells), finer, cameras)
    cells = children_of(cells)
    side = 0.5**level / box.scale[0]
    opacity = average_cells(field, box, cells, 4, colours=False).mean_opacity
    cells, opacity = cells[opacity >= least_weight], opacity[opacity >= least_weight]
    report(Progress("extract", 0.5))
    cells = _some(cells[visible(cells, density_for(opacity, side), box, cameras, least_weight, rays_a_cell=1)])
    report(Progress("extract", 0.75))
    opacity, _, coefficients = average_cells(field, box, cells, 8, colours=True)
    about = replace(field.about, view=frame_for_cameras(cells, box, cameras))
    report(Progress("extract", 1))
    density = density_for(np.maximum(opacity, _LEAST_OPACITY), side)
    return Octree(Topology.of_leaves(cells), density, coefficients, box, about)


def _some(cells: Cells) -> Cells:
    if not len(cells):
        raise BakelightError("training found nothing solid.\nGive it more time, and check that the poses fit the photos.")
    return cells


def _reached(field: Field, box: Box, cells: Cells, level: int, cameras: Sequence[Camera]) -> Cells:
    """The cells that are not empty, and that light reaches even if each cell blocks only as its clearest sample."""
    mean, least, _ = average_cells(field, box, cells, 8, colours=False)
    cells, least = cells[mean >= _LEAST_OPACITY], least[mean >= _LEAST_OPACITY]
    density = density_for(least, 0.5**level / box.scale[0])
    return _some(cells[visible(cells, density, box, cameras, 0, rays_a_cell=1)])


def _tighten(box: Box, cells: Cells, level: int, new_level: int) -> tuple[Box, Cells]:
    """The smallest cube round the cells, and its own cells of `new_level` that overlap them."""
    coordinates = coordinates_of(cells)
    coordinates -= (low := coordinates.min(axis=0))
    span = int(coordinates.max()) + 1
    grid: NDArray[np.bool_] = np.zeros([span] * 3, np.bool_)
    grid[tuple(coordinates.T)] = True
    edges = np.arange(2**new_level + 1) * span
    first, last = edges[:-1] >> new_level, (edges[1:] - 1) >> new_level
    for axis in range(3):
        grid = np.logical_or.reduceat(grid, first, axis) | grid.take(last, axis)
    tight = Box.between(box.to_world(low / 2**level), box.to_world((low + span) / 2**level))
    return tight, np.sort(cells_at(np.argwhere(grid), new_level))
