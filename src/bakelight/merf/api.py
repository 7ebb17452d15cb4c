"""What the pipeline needs to open and hand on a MERF scene. Nothing here loads PyTorch."""

from bakelight.merf.compression.codec import read_compressed
from bakelight.merf.compression.compressor import compress
from bakelight.merf.compression.preview import preview
from bakelight.merf.edit.cropping import edited
from bakelight.merf.edit.extent import extent
from bakelight.merf.grid.scene import Merf
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.metadata import About

__all__ = ["compress", "edited", "extent", "preview", "read_scene"]


def read_scene(section: Manifest, arrays: Arrays, about: About) -> Merf:
    """Open a stored scene, compressed or plain."""
    if section["encoding"] == "packed":
        return read_compressed(section, arrays, about)
    return Merf.read_plain(section, arrays, about)
