"""The names of results, and what a path that a user gives stands for."""

from os import PathLike
from pathlib import Path

FOREIGN_SUFFIXES = {".npz": "octree"}  # other programs' files, and the method that reads them
SCENE_FILE, CHECKPOINT_FILE, PAGE_FILE = "scene.bake", "field.ckpt", "scene.html"


def scene_file(source: str | PathLike[str]) -> Path:
    """The file that a path stands for: a folder that `make` or `train` wrote stands for its result."""
    path = Path(source)
    return next((path / name for name in (SCENE_FILE, CHECKPOINT_FILE) if (path / name).is_file()), path)
