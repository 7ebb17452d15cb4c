"""The paper's extraction, from any `PointField`: fit the box, mask a dense grid by weight, and average in leaves."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute import current_device, to_host
from bakelight.compute.dense import array_of, new_tensor
from bakelight.errors import TrainingError
from bakelight.events import Progress, Report
from bakelight.geometry.camera import Camera
from bakelight.geometry.ndc import Space
from bakelight.geometry.rays import Box
from bakelight.octree.bake.point_field import PointField, tree_from
from bakelight.octree.config import Variant
from bakelight.octree.paper.config import DenseExtractConfig
from bakelight.octree.tree.marching import volume_of
from bakelight.octree.tree.octree import FLOAT16_MAX, Octree
from bakelight.octree.tree.topology import Cells, Topology, children_of, cubes_of, sibling_runs
from bakelight.octree.tree.visibility import visible

_POINTS = 1 << 15  # at a time
_CENTRE = np.full((1, 1, 3), 0.5, np.float32)


def extract_densely(
    field: PointField, cameras: Sequence[Camera], config: DenseExtractConfig, variant: Variant, report: Report
) -> Octree:
    """Extract a tree from a dense grid of the field's densities, as the paper does."""
    level = config.resolution.bit_length() - 1 - variant.coarser
    box = field.space.box if variant.loose else _fitted_box(field, level - 1, config.min_opacity, report)
    space, min_weight = Space(box, field.space.ndc), config.strict_min_weight if variant.strict else config.min_weight

    # No ray can give that weight to a cell that is any clearer.
    cells, density = _dense_cells(field, box, level, min_weight * 2**level / np.linalg.norm(1 / box.scale), report)
    volume = volume_of(Topology.of_leaves(cells), density, space, min_transmittance=0)
    cells = cells[visible(volume, space, cameras, min_weight, max(space.pixels_across(cameras) / 2**level, 1))]
    cells = children_of(sibling_runs(_require_cells(cells))[0])

    random = np.random.default_rng(0)
    density, coefficients = np.empty(len(cells), np.float32), np.empty((len(cells), 3, field.basis.size), np.float16)
    for part in _chunks(len(cells), config.samples, "fill", report):
        offsets = random.random((len(cells[part]), config.samples, 3), np.float32)
        density[part], coefficients[part] = _means(field, box, cells[part], offsets, colours=True)

    kept = density > 0
    return tree_from(field, box, _require_cells(cells[kept]), density[kept], coefficients[kept], cameras)


def _fitted_box(field: PointField, level: int, min_opacity: float, report: Report) -> Box:
    """The bounding box of the field's opaque cells.

    The paper's threshold takes its box to be about 3 across, and a cell as 2/2^level long.
    """
    box = field.space.box
    min_density = -math.log1p(-min_opacity) * 1.5 * 2**level * box.scale.mean()
    cubes = cubes_of(_require_cells(_dense_cells(field, box, level, min_density, report)[0]))
    return Box.between(box.to_world(cubes[:, :3].min(axis=0)), box.to_world(cubes[:, :3].max(axis=0) + cubes[0, 3]))


def _dense_cells(
    field: PointField, box: Box, level: int, min_density: float, report: Report
) -> tuple[Cells, NDArray[np.float32]]:
    """The cells of a level whose centres have at least `min_density`, and their densities."""
    found = []
    for part in _chunks(8**level, 1, f"grid {1 << level}³", report):
        cells = 8**level + np.arange(part.start, min(part.stop, 8**level))
        density = _means(field, box, cells, _CENTRE, colours=False)[0]
        found.append((cells[density >= min_density], density[density >= min_density]))
    return np.concatenate([cells for cells, _ in found]), np.concatenate([density for _, density in found])


def _chunks(count: int, samples: int, stage: str, report: Report) -> Iterator[slice]:
    size = max(_POINTS * current_device().batch_scale // samples, 1)
    for start in range(0, count, size):
        report(Progress(stage, start / count))
        yield slice(start, start + size)


@torch.no_grad()
def _means(
    field: PointField, box: Box, cells: Cells, offsets: NDArray[np.float32], colours: bool
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The mean raw density and coefficients in each cell, over `offsets` (cells or 1, samples, 3) within it."""
    cubes, (low, high) = new_tensor(cubes_of(cells))[:, None], field.space.box.to_unit(box.to_world([[0] * 3, [1] * 3]))
    points = new_tensor(low) + new_tensor(high - low) * (cubes[..., :3] + cubes[..., 3:] * new_tensor(offsets))
    density, coefficients = field.values_at(points.flatten(0, 1), colours)
    if colours:
        coefficients = coefficients.reshape(*points.shape[:2], 3, -1).mean(dim=1).clamp(-FLOAT16_MAX, FLOAT16_MAX)
    means = density.reshape(len(cells), -1).mean(dim=1), coefficients[: len(cells) * colours]
    return to_host((array_of(means[0]), array_of(means[1])))


def _require_cells(cells: Cells) -> Cells:
    if not len(cells):
        raise TrainingError("the field has nothing solid in view.", "Train it for longer, or check its bounds.")
    return cells
