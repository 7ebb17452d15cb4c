"""What the pipeline needs to open and hand on an octree. Nothing here loads PyTorch."""

from pathlib import Path

from bakelight.octree.svox import read_svox, write_svox
from bakelight.octree.tree import Octree, read_plain
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.interface import About

read_foreign = read_svox


def read_scene(section: Manifest, arrays: Arrays, about: About) -> Octree:
    return read_plain(section, arrays, about)
