"""Opening scenes and checkpoints."""

from os import PathLike
from pathlib import Path

from bakelight.errors import BakelightError
from bakelight.pipeline import methods
from bakelight.scene.container import read_arrays, read_manifest, reading
from bakelight.scene.interface import About, Scene

SceneLike = Scene | str | PathLike[str]

SCENE_FILE, CHECKPOINT_FILE, PAGE_FILE = "scene.bake", "field.ckpt", "scene.html"


def scene_file(source: str | PathLike[str]) -> Path:
    """The file that a path stands for: a folder that `make` or `train` wrote stands for its result."""
    path = Path(source)
    return next((path / name for name in (SCENE_FILE, CHECKPOINT_FILE) if (path / name).is_file()), path)


def load(source: SceneLike) -> Scene:
    """Open a .bake file, a checkpoint, or an svox or volrend .npz file."""
    if isinstance(source, Scene):
        return source
    path = scene_file(source)
    if method := methods.FOREIGN_SUFFIXES.get(path.suffix.lower()):
        return methods.using(method).read_foreign(path)
    manifest = read_manifest(path)
    with reading(path):
        method, checkpoint = manifest["method"], manifest["kind"] == "checkpoint"
        read = methods.making(method).read_checkpoint if checkpoint else methods.using(method).read_scene
        return read(manifest[method], read_arrays(path, manifest), About.from_manifest(manifest))


def load_baked(source: SceneLike) -> Scene:
    scene = load(source)
    if scene.kind != "scene":
        raise BakelightError(f"{source}: is a checkpoint, not a baked scene.\nRun `bakelight bake` on it first.")
    return scene
