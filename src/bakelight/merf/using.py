"""What the pipeline needs to open and hand on a MERF scene. Nothing here loads PyTorch."""

from pathlib import Path

from bakelight.merf.cropping import edited
from bakelight.merf.extents import extent
from bakelight.merf.packing.codec import read_packed
from bakelight.merf.packing.compressing import compress
from bakelight.merf.packing.previewing import preview
from bakelight.merf.reference import read_reference, reference_files, write_reference
from bakelight.merf.scene import Merf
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

FOREIGN_FORMATS = ("merf",)
read_foreign = read_reference


def foreign_files(scene: Merf, path: Path) -> list[Path]:
    return [path / name for name in reference_files(scene)]


def write_foreign(scene: Merf, format: str, path: Path) -> None:
    write_reference(scene, path)


def read_scene(section: Manifest, arrays: Arrays, about: About) -> Merf:
    if section["encoding"] == "packed":
        return read_packed(section, arrays, about)
    return Merf.read_plain(section, arrays, about)
