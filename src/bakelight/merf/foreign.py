"""What a folder in MERF's reference format says about itself, read without its pictures or any kernel."""

import json
from pathlib import Path
from typing import Any

from bakelight.scene.container import reading


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_text(encoding="utf-8-sig")))


def resolutions(parameters: dict[str, Any]) -> tuple[int, int]:
    """Of the planes and the grid. The format gives −1 for a part that is left out."""
    return max(int(parameters["triplane_resolution"]), 0), max(int(parameters["sparse_grid_resolution"]), 0)


def describe(path: Path) -> dict[str, Any]:
    with reading(path):
        planes, grid = resolutions(read_json(path))
    size = sum(file.stat().st_size for file in [path, *path.parent.glob("*.png")])
    return {"bytes": size, "plane_resolution": planes, "grid_resolution": grid, "encoding": "merf"}
