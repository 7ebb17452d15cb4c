"""What the pipeline needs to open and hand on an octree. Nothing here loads PyTorch."""

from bakelight.octree.cropping import edited
from bakelight.octree.extents import extent
from bakelight.octree.packing.codec import read_packed
from bakelight.octree.packing.compressing import compress, preview
from bakelight.octree.tree import Octree, read_plain
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.interface import About

__all__ = ["compress", "edited", "extent", "preview", "read_scene"]


def read_scene(section: Manifest, arrays: Arrays, about: About) -> Octree:
    return {"plain": read_plain, "packed": read_packed}[section["encoding"]](section, arrays, about)
