from .capture.model import Capture
from .capture.reading import read_capture
from .compute.devices import on_device
from .errors import BakelightError, BakelightWarning, Stopped
from .events import FileWritten, Metrics, Note, PreviewStarted, Progress, StageFinished, StageStarted
from .geometry.camera import Camera
from .pipeline.bake import bake
from .pipeline.bake_field import bake_field
from .pipeline.compress import compress
from .pipeline.default_config import default_config
from .pipeline.demo import run_demo
from .pipeline.description import info
from .pipeline.editing import edit
from .pipeline.evaluation import evaluate
from .pipeline.export import export_scene
from .pipeline.filming import render_film
from .pipeline.loading import load
from .pipeline.make import make
from .pipeline.poses import poses
from .pipeline.serving import serve
from .pipeline.train import train
from .pipeline.tune import tune
from .pipeline.views import bench, render
from .scene.interface import Frame, Scene
from .version import __version__

__all__ = [
    "BakelightError",
    "BakelightWarning",
    "Camera",
    "Capture",
    "FileWritten",
    "Frame",
    "Metrics",
    "Note",
    "PreviewStarted",
    "Progress",
    "Scene",
    "StageFinished",
    "StageStarted",
    "Stopped",
    "__version__",
    "bake",
    "bake_field",
    "bench",
    "compress",
    "default_config",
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
