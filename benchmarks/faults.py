"""Copies of captures with the faults of real cameras, for `run.py`."""

import json
import shutil

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import bakelight


def vary_exposure(capture, folder, spread=0.2):
    """Multiply the stored values of each training photo by 1 ± `spread`, uniformly at random."""
    shutil.copytree(capture, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    random = np.random.default_rng(0)
    for photo in bakelight.read_capture(folder, holdout=8).select("train"):
        exposed = photo.read()[..., :3] * random.uniform(1 - spread, 1 + spread)
        Image.fromarray(exposed.round().clip(0, 255).astype(np.uint8)).save(photo.path, quality=98, subsampling=0)
    return folder


def shake_poses(capture, folder, degrees=0.5, moved=True):
    """Turn each training camera of a Blender capture at random, with this deviation about each axis.

    If `moved`, also move it along each axis by as much as that angle spans at the origin.
    """
    shutil.copytree(capture, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    random, file = np.random.default_rng(0), folder / "transforms_train.json"
    content = json.loads(file.read_text())
    for frame in content["frames"]:
        pose, (turn, shift) = np.array(frame["transform_matrix"]), random.normal(0, np.radians(degrees), (2, 3))
        pose[:3, :3] = Rotation.from_rotvec(turn).as_matrix() @ pose[:3, :3]
        pose[:3, 3] += moved * shift * np.linalg.norm(pose[:3, 3])
        frame["transform_matrix"] = pose.tolist()
    file.write_text(json.dumps(content))
    return folder
