"""Photos in, a real-time 3D scene out."""

import importlib
from typing import TYPE_CHECKING, Any

from bakelight.errors import BakelightError, BakelightWarning
from bakelight.version import __version__

if TYPE_CHECKING:
    from bakelight.capture.model import Capture
    from bakelight.capture.reading import read_capture
    from bakelight.compute.devices import on_device
    from bakelight.geometry.camera import Camera
    from bakelight.octree.projecting import bake_field
    from bakelight.pipeline.demo import run_demo
    from bakelight.pipeline.description import info
    from bakelight.pipeline.editing import edit
    from bakelight.pipeline.evaluation import evaluate
    from bakelight.pipeline.filming import render_film
    from bakelight.pipeline.loading import load
    from bakelight.pipeline.photos import poses
    from bakelight.pipeline.serving import serve
    from bakelight.pipeline.sharing import compress, export_scene
    from bakelight.pipeline.stages import bake, make, train, tune
    from bakelight.pipeline.views import bench, render
    from bakelight.progress import Progress
    from bakelight.scene.interface import Frame, Scene

# Imported on first use, so that `--help` loads no library and viewing never loads PyTorch.
_HOMES = {
    "capture.model": ("Capture",),
    "capture.reading": ("read_capture",),
    "compute.devices": ("on_device",),
    "geometry.camera": ("Camera",),
    "octree.projecting": ("bake_field",),
    "pipeline.demo": ("run_demo",),
    "pipeline.description": ("info",),
    "pipeline.editing": ("edit",),
    "pipeline.filming": ("render_film",),
    "pipeline.evaluation": ("evaluate",),
    "pipeline.loading": ("load",),
    "pipeline.photos": ("poses",),
    "pipeline.sharing": ("compress", "export_scene"),
    "pipeline.serving": ("serve",),
    "pipeline.views": ("bench", "render"),
    "pipeline.stages": ("bake", "make", "train", "tune"),
    "progress": ("Progress",),
    "scene.interface": ("Frame", "Scene"),
}

__all__ = [
    "BakelightError",
    "BakelightWarning",
    "Camera",
    "Capture",
    "Frame",
    "Progress",
    "Scene",
    "__version__",
    "bake",
    "bake_field",
    "bench",
    "compress",
    "edit",
    "evaluate",
    "export_scene",
    "info",
    "load",
    "make",
    "on_device",
    "poses",
    "read_capture",
    "render",
    "render_film",
    "run_demo",
    "serve",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"bakelight.{home}"), name)
    raise AttributeError(f"module 'bakelight' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
