"""What the pipeline needs to open and hand on an octree. Nothing here loads PyTorch."""

from pathlib import Path

from bakelight.octree.cropping import edited
from bakelight.octree.extents import extent
from bakelight.octree.packing.codec import read_packed
from bakelight.octree.packing.compressing import compress, preview
from bakelight.octree.svox import read_svox, write_svox, write_volrend
from bakelight.octree.tree import Octree, read_plain
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.interface import About

__all__ = [
    "FOREIGN_FORMATS",
    "compress",
    "edited",
    "extent",
    "foreign_files",
    "preview",
    "read_foreign",
    "read_scene",
    "write_foreign",
]

FOREIGN_FORMATS = {"svox": write_svox, "volrend": write_volrend}
read_foreign = read_svox


def foreign_files(tree: Octree, path: Path) -> list[Path]:
    return [path]


def write_foreign(tree: Octree, format: str, path: Path) -> None:
    FOREIGN_FORMATS[format](tree, path)


def read_scene(section: Manifest, arrays: Arrays, about: About) -> Octree:
    return {"plain": read_plain, "packed": read_packed}[section["encoding"]](section, arrays, about)
