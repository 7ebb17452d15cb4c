"""What the pipeline needs to open and hand on a MERF scene. Nothing here loads PyTorch."""

from bakelight.merf.cropping import edited
from bakelight.merf.extents import extent
from bakelight.merf.packing.codec import read_packed
from bakelight.merf.packing.compressing import compress
from bakelight.merf.packing.previewing import preview
from bakelight.merf.scene import Merf
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.interface import About

__all__ = ["compress", "edited", "extent", "preview", "read_scene"]


def read_scene(section: Manifest, arrays: Arrays, about: About) -> Merf:
    if section["encoding"] == "packed":
        return read_packed(section, arrays, about)
    return Merf.read_plain(section, arrays, about)
