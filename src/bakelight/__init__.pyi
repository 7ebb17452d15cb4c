from .capture.capture import Capture
from .capture.reader import read_capture
from .compute.devices import on_device
from .errors import BakelightError, BakelightWarning, Stopped
from .events import FileWritten, Metrics, Note, PreviewStarted, Progress, StageFinished, StageStarted
from .geometry.camera import Camera
from .pipeline.bake import bake
from .pipeline.bake_field import bake_field
from .pipeline.bench import bench
from .pipeline.compress import compress
from .pipeline.default_config import default_config
from .pipeline.demo import run_demo
from .pipeline.edit import edit
from .pipeline.evaluate import evaluate
from .pipeline.export import export_scene
from .pipeline.info import info
from .pipeline.load import load
from .pipeline.make import make
from .pipeline.poses import poses
from .pipeline.render import render
from .pipeline.render_film import render_film
from .pipeline.serve import serve
from .pipeline.train import train
from .pipeline.tune import tune
from .scene.frame import Frame
from .scene.scene import Scene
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
