"""Writing the demo's photos as a data set in the Blender layout."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.demo.raytracer import photograph
from bakelight.errors import OutputRefused
from bakelight.events import Progress, Report, silent
from bakelight.files import atomic_write, write_file
from bakelight.geometry.basis import GOLDEN_ANGLE

# The angle of view, and the sines of elevation between which the training and the test views lie.
_STUDIO = 0.68, (-0.25, 0.97), (0.05, 0.8)
_OUTDOORS = 1.1, (-0.2, 0.6), (0.0, 0.4)
_DISTANCE = 4.0


def write_demo_capture(
    folder: Path, size: int = 400, views: int = 80, outdoors: bool = False, report: Report = silent
) -> Path:
    """Photograph the orrery `views` times for training, and an eighth as often, from elsewhere, for testing."""
    angle, trained, tested = _OUTDOORS if outdoors else _STUDIO
    poses = {"train": _spiral(views, *trained, turn=0), "test": _spiral(max(views // 8, 1), *tested, turn=1)}
    pose_files = {
        folder / f"transforms_{split}.json": _transforms(split, listed, angle) for split, listed in poses.items()
    }
    _require_demo_folder(folder, pose_files)
    for path, content in pose_files.items():  # first, since they show whose the photos are
        write_file(path, json.dumps(content, indent=1).encode())
    shots = {folder / split / f"{i:03}.png": pose for split, listed in poses.items() for i, pose in enumerate(listed)}
    for done, (path, pose) in enumerate(shots.items()):
        report(Progress("photograph", done / len(shots)))
        if not path.exists():
            with atomic_write(path) as temporary:
                Image.fromarray(photograph(pose, angle, size, outdoors)).save(temporary, "PNG", compress_level=1)
    report(Progress("photograph", 1))
    return folder


def _transforms(split: str, poses: list[NDArray[np.float64]], angle: float) -> dict[str, Any]:
    frames = [{"file_path": f"./{split}/{i:03}", "transform_matrix": pose.tolist()} for i, pose in enumerate(poses)]
    return {"camera_angle_x": angle, "frames": frames}


def _require_demo_folder(folder: Path, pose_files: dict[Path, dict[str, Any]]) -> None:
    """Refuse a folder that holds a user's data set, which may have the demo's name and layout but not its poses."""

    def rounded(text: str | bytes) -> Any:
        return json.loads(text, parse_float=lambda number: round(float(number), 6))

    present = [path for path in pose_files if path.is_file()]
    with suppress(ValueError):
        if all(rounded(path.read_bytes()) == rounded(json.dumps(pose_files[path])) for path in present) and (
            present or not any(folder.glob("[!.]*"))
        ):
            return
    raise OutputRefused(f"{folder}: holds other photos than the demo's.", "Choose another output.")


def _spiral(count: int, lowest: float, highest: float, turn: float) -> list[NDArray[np.float64]]:
    """Poses spread evenly over a band of the sphere, between two sines of elevation."""
    poses = []
    for index, height in enumerate(np.linspace(lowest, highest, count)):
        angle = turn + index * GOLDEN_ANGLE
        back = np.array([math.cos(angle), math.sin(angle), 0]) * math.sqrt(1 - height**2) + [0, 0, height]
        right = np.array([-math.sin(angle), math.cos(angle), 0])
        poses.append(np.vstack([np.column_stack([right, np.cross(back, right), back, _DISTANCE * back]), [0, 0, 0, 1]]))
    return poses
