"""Baking: finding what the training cameras see of a scene, and dropping the rest.

`survey` renders the training views to find the visible cells and blocks, without floaters. `trimmed` then drops the
other blocks and zeroes the values that no ray can read. A grid that has grown was surveyed then, and needs only
`dense_octants`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, kernel, kernel_function, to_host
from bakelight.compute.host.clock import seconds_taken
from bakelight.geometry.camera import Camera, sample_indices, within_pixels
from bakelight.merf.config import MerfBakeConfig
from bakelight.merf.grid.marching import SPAN
from bakelight.merf.grid.masks import block_values_in_use, blocks_of, texels_in_use
from bakelight.merf.grid.rendering import VisibilityGrid
from bakelight.merf.grid.scene import Merf
from bakelight.merf.grid.triplane_grid import ABSENT, DENSITY, DENSITY_RANGE, OCTANT, TriplaneGrid

_MAJORITY, _LINE = 14, 12  # flagged corners, of 3³, that make a surface and a line


class VisibleCells(NamedTuple):
    """Flags for the occupancy cells and the grid blocks that a scene keeps."""

    cells: NDArray[np.bool_]
    blocks: NDArray[np.bool_]


def surveying_cameras(
    cameras: list[Camera], cells: int, rays_per_cell: int = MerfBakeConfig.rays_per_cell
) -> list[Camera]:
    """The same views, with no more pixels than it takes to find every cell."""
    return within_pixels(cameras, rays_per_cell * cells**2)


def survey(
    scene: Merf,
    min_weight: float = MerfBakeConfig.min_weight,
    rays_per_cell: int = MerfBakeConfig.rays_per_cell,
    on_view: Callable[[float], None] = lambda _: None,
) -> VisibleCells:
    """The cells and blocks in which training rays meet a sample of some weight, floaters aside."""
    from scipy.ndimage import binary_dilation  # slow to import, and viewing does not need it

    cells = len(scene.occupied)
    visibility = VisibilityGrid.blank(2 * cells, len(scene.triplanes.table), min_weight)
    cameras = surveying_cameras(scene.about.cameras, cells, rays_per_cell)
    for view, camera in enumerate(cameras):
        on_view(view / len(cameras))
        scene.draw(camera, visibility)
    visibility = to_host(visibility)
    # Other views meet the same surfaces a little to the side. A margin of one cell keeps those, and adds no block.
    return VisibleCells(
        binary_dilation(without_floaters(visibility.cells, scene.occupied)) & scene.occupied, visibility.blocks
    )


def dense_octants(scene: Merf, min_alpha: float) -> VisibleCells:
    """The octants in which a sample can have this alpha. Those that no view sees went when the grid last grew."""
    triplanes, octants = scene.triplanes.rounded(), np.argwhere(scene.occupied)
    densest = np.empty(len(octants), np.uint8)
    _find_densest(len(octants), np.ascontiguousarray(octants), triplanes, densest)
    outermost = np.maximum(np.abs(octants - len(scene.occupied) / 2), np.abs(octants + 1 - len(scene.occupied) / 2))
    radius = 1 / (2 - np.clip(outermost.max(axis=1) * SPAN / len(scene.occupied), 1, 1.999))
    tau = np.exp((densest / 127.5 - 1) * DENSITY_RANGE - 1) * scene.march_params.step * radius**2
    kept = np.zeros_like(scene.occupied)
    kept[tuple(octants[tau > min_alpha].T)] = True
    return VisibleCells(kept, blocks_of(kept))


@kernel(grain=1024)
def _find_densest(index: int, octants: Buffer, triplanes: TriplaneGrid, densest: Buffer) -> None:
    i, j, k = octants[index]
    block, found = triplanes.table[i // 2, j // 2, k // 2], 0
    for x in range(OCTANT * (i % 2), OCTANT * (i % 2 + 1) + 1 if block != ABSENT else 0):
        for y in range(OCTANT * (j % 2), OCTANT * (j % 2 + 1) + 1):
            for z in range(OCTANT * (k % 2), OCTANT * (k % 2 + 1) + 1):
                found = max(found, triplanes.blocks[block, x, y, z, DENSITY])
    densest[index] = found


def seconds_to_survey(scene: Merf, rays_per_cell: int) -> float:
    """Estimate how long `survey` takes, by timing a few of the views."""
    if scene.has_octants:
        return 0
    cameras = surveying_cameras(scene.about.cameras, len(scene.occupied), rays_per_cell)
    timed = [cameras[view] for view in sample_indices(len(cameras), 1 + len(cameras) // 30)]
    scene.render(timed[0].resized(1, 1))  # builds what rendering needs
    return seconds_taken(lambda: [scene.render(camera) for camera in timed]) * len(cameras) / len(timed)


def without_floaters(visibility: NDArray[np.bool_], candidates: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The candidates that are marked and pass SMERF's median filter, given marks of twice their resolution.

    A mark flags its eight corners. A cell stays if one of its corners is flagged along with most of the 3³ around
    that, which any patch of surface achieves and a speck does not. These marks are coarser than SMERF's, so a line
    that is one mark wide, such as a pole, passes too.
    """
    kept, cells = np.zeros_like(candidates), np.ascontiguousarray(np.argwhere(candidates))
    _filter_cells(len(cells), cells, visibility, kept)
    return kept


@kernel_function
def _any_of_eight(visibility: Buffer, x: int, y: int, z: int) -> bool:
    """Whether any flag is set in the 2³ cube that starts at this index."""
    found, side = False, len(visibility)
    for i in range(max(x, 0), min(x + 2, side)):
        for j in range(max(y, 0), min(y + 2, side)):
            for k in range(max(z, 0), min(z + 2, side)):
                found |= visibility[i, j, k]
    return found


@kernel_function
def _passes_median(visibility: Buffer, x: int, y: int, z: int) -> bool:
    flagged = marked = 0
    for near in range(27):
        flagged += _any_of_eight(visibility, x + near // 9 - 2, y + near // 3 % 3 - 2, z + near % 3 - 2)
    if not _LINE <= flagged < _MAJORITY:
        return flagged >= _MAJORITY
    for near in range(64):
        i, j, k = x + near // 16 - 2, y + near // 4 % 4 - 2, z + near % 4 - 2
        marked += min(i, j, k) >= 0 and max(i, j, k) < len(visibility) and visibility[i, j, k]
    return marked >= 4


@kernel(grain=256)
def _filter_cells(index: int, cells: Buffer, visibility: Buffer, kept: Buffer) -> None:
    x, y, z = cells[index, 0], cells[index, 1], cells[index, 2]
    if _any_of_eight(visibility, 2 * x, 2 * y, 2 * z):
        for corner in range(13, 13 + 27):  # from the middle one
            if _passes_median(visibility, 2 * x + corner // 9 % 3, 2 * y + corner // 3 % 3, 2 * z + corner % 3):
                kept[x, y, z] = True
                return


def trimmed(trained: Merf, seen: VisibleCells) -> Merf:
    """The scene with only the `seen` cells and blocks. The values that remain are the trained ones, byte for byte."""
    rounded = trained.triplanes.rounded()
    present = seen.blocks & rounded.present
    triplanes = TriplaneGrid.of_bytes(rounded.planes.copy(), rounded.blocks[rounded.table[present]], present)
    _zero_unused(triplanes.planes, texels_in_use(seen.cells, triplanes.plane_resolution))
    _zero_unused(triplanes.blocks, block_values_in_use(seen.cells, triplanes))
    return replace(Merf.of(trained), triplanes=triplanes, occupied=seen.cells)


def _zero_unused(values: NDArray[np.uint8], used: NDArray[np.bool_]) -> None:
    """Zero the unused values, in place."""
    whole = values.view(np.int64)  # eight channels
    whole *= used[..., None]
