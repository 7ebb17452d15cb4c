"""Writing the demo's photos as a data set in the Blender layout."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.demo.raytracer import photograph
from bakelight.files import atomic_write
from bakelight.geometry.basis import GOLDEN_ANGLE
from bakelight.progress import Progress, Report, silent

# The angle of view, and the sines of elevation between which the training and the test views lie.
_STUDIO = 0.68, (-0.25, 0.97), (0.05, 0.8)
_OUTDOORS = 1.1, (-0.2, 0.6), (0.0, 0.4)
_DISTANCE = 4.0
DEMO_FILES = {"train", "test", "transforms_train.json", "transforms_test.json"}


def write_demo_capture(
    folder: Path, size: int = 400, views: int = 80, outdoors: bool = False, report: Report = silent
) -> Path:
    """Photograph the orrery `views` times for training, and an eighth as often, from elsewhere, for testing."""
    angle, trained, tested = _OUTDOORS if outdoors else _STUDIO
    poses = {"train": _spiral(views, *trained, turn=0), "test": _spiral(max(views // 8, 1), *tested, turn=1)}
    done = 0
    for split, listed in poses.items():
        for index, pose in enumerate(listed):
            report(Progress("photograph", done / sum(map(len, poses.values()))))
            with atomic_write(folder / split / f"{index:03}.png") as path:
                Image.fromarray(photograph(pose, angle, size, outdoors)).save(path, "PNG", compress_level=1)
            done += 1
        frames = [{"file_path": f"./{split}/{i:03}", "transform_matrix": p.tolist()} for i, p in enumerate(listed)]
        with atomic_write(folder / f"transforms_{split}.json") as path:
            path.write_text(json.dumps({"camera_angle_x": angle, "frames": frames}, indent=1), encoding="utf-8")
    report(Progress("photograph", 1))
    return folder


def _spiral(count: int, lowest: float, highest: float, turn: float) -> list[NDArray[np.float64]]:
    """Poses spread evenly over a band of the sphere, between two sines of elevation."""
    poses = []
    for index, height in enumerate(np.linspace(lowest, highest, count)):
        angle = turn + index * GOLDEN_ANGLE
        back = np.array([math.cos(angle), math.sin(angle), 0]) * math.sqrt(1 - height**2) + [0, 0, height]
        right = np.array([-math.sin(angle), math.cos(angle), 0])
        poses.append(np.vstack([np.column_stack([right, np.cross(back, right), back, _DISTANCE * back]), [0, 0, 0, 1]]))
    return poses
