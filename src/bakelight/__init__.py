"""Photos in, a real-time 3D scene out."""

import importlib
from typing import TYPE_CHECKING, Any

from bakelight.errors import BakelightError, BakelightWarning
from bakelight.version import __version__

if TYPE_CHECKING:
    from bakelight.geometry.camera import Camera
    from bakelight.pipeline.loading import load
    from bakelight.scene.interface import Frame, Scene

# Imported on first use, so that `--help` loads no library and viewing never loads PyTorch.
_HOMES = {
    "Camera": "geometry.camera",
    "Frame": "scene.interface",
    "Scene": "scene.interface",
    "Capture": "capture.model",
    "Progress": "progress",
    "Settings": "training.settings",
    "read_capture": "capture.reading",
    "load": "pipeline.loading",
    "info": "pipeline.description",
    "run_demo": "pipeline.demo",
    **dict.fromkeys(("make", "train", "bake", "tune"), "pipeline.stages"),
    **dict.fromkeys(("evaluate", "render", "bench"), "pipeline.evaluation"),
    **dict.fromkeys(("compress", "export_scene", "serve"), "pipeline.sharing"),
}

__all__ = ["BakelightError", "BakelightWarning", "Camera", "Frame", "Scene", "__version__", "load"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bakelight' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bakelight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
