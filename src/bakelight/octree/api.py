"""What the pipeline needs to open, crop and compress an octree. Nothing here loads PyTorch."""

from bakelight.octree.compression.codec import read_compressed
from bakelight.octree.compression.compressor import compress, preview
from bakelight.octree.tree.cropping import edited, extent
from bakelight.octree.tree.octree import Octree, read_plain
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.metadata import About

__all__ = ["compress", "edited", "extent", "preview", "read_scene"]


def read_scene(section: Manifest, arrays: Arrays, about: About) -> Octree:
    return {"plain": read_plain, "packed": read_compressed}[section["encoding"]](section, arrays, about)
