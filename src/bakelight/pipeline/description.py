"""What a scene or a capture is, found without importing or reading more than it takes."""

from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from bakelight.pipeline import methods
from bakelight.pipeline.places import scene_file
from bakelight.scene.container import read_manifest, reading


def info(path: str | PathLike[str]) -> dict[str, Any]:
    """Facts about a scene, a checkpoint or a capture, fit for JSON."""
    file = scene_file(path)
    return _of_capture(file) if file.is_dir() else _of_scene(file)


def _of_scene(path: Path) -> dict[str, Any]:
    if method := methods.reader_of(path):
        facts = methods.describe_foreign(method, path)
        return {"kind": "scene", "method": method, "bytes": path.stat().st_size} | facts
    manifest = read_manifest(path)
    with reading(path):
        facts = {"kind": manifest["kind"], "method": manifest["method"], "bytes": path.stat().st_size}
        facts |= manifest[manifest["method"]] | {key: manifest[key] for key in ("background", "settings")}
        return facts | {"trained_on": [view["name"] for view in manifest["trained_on"]]}


def _of_capture(path: Path) -> dict[str, Any]:
    from bakelight.capture.reading import read_capture

    capture = read_capture(path)
    return {
        "kind": "capture",
        "layout": capture.layout,
        "photos": len(capture.photos),
        "splits": dict(Counter(photo.split for photo in capture.photos)),
        "sizes": dict(Counter(f"{photo.camera.width}x{photo.camera.height}" for photo in capture.photos)),
    }
