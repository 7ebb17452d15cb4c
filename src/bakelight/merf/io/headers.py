"""Reading the metadata of a folder in MERF's reference format, without its pictures or any kernel."""

import json
from pathlib import Path
from typing import Any

from bakelight.scene.container import reading

# The reference viewer uploads textures with rows aligned to 4 bytes, and shows nothing if one is not. That binds
# its coarsest occupancy grid, of 128 texels a cell, and its block indices, of 8.
_OCCUPANCY_MULTIPLE, _GRID_MULTIPLE = 4 * 128, 4 * 8
_SPAN = 4  # of the contracted cube
PARTS = "triplane", "sparse_grid"


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_text(encoding="utf-8-sig")))


def padded_resolutions(planes: int, grid: int) -> tuple[int, int]:
    """The sizes at which the reference viewer can load them. Its occupancy grids follow the planes, or else the grid.

    It positions values by their voxel size, so what is added lies outside the contracted cube and is never drawn.
    """
    return planes + -planes % _OCCUPANCY_MULTIPLE, grid + -grid % (_GRID_MULTIPLE if planes else _OCCUPANCY_MULTIPLE)


def stored_resolutions(parameters: dict[str, Any]) -> tuple[int, int]:
    """The planes' and the grid's resolutions, with any padding. The format gives −1 for a missing part."""
    planes, grid = (max(int(parameters[f"{part}_resolution"]), 0) for part in PARTS)
    return planes, grid


def resolutions(parameters: dict[str, Any]) -> tuple[int, int]:
    """The planes' and the grid's resolutions across the contracted cube, without padding."""
    stored = stored_resolutions(parameters)
    planes, grid = (
        side and round(_SPAN / parameters.get(f"{part}_voxel_size", _SPAN / side))
        for part, side in zip(PARTS, stored, strict=True)
    )
    return (planes, grid) if padded_resolutions(planes, grid) == stored else stored


def describe(path: Path) -> dict[str, Any]:
    """The folder's size and resolutions, from the path of its parameters."""
    with reading(path):
        planes, grid = resolutions(read_json(path))
    size = sum(file.stat().st_size for file in [path, *path.parent.glob("*.png")])
    return {"bytes": size, "plane_resolution": planes, "grid_resolution": grid, "encoding": "merf"}
