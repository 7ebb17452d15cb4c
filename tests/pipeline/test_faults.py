"""Captures with the faults of real cameras, and with the mistakes of their converters."""

import json
import shutil

import faults
import numpy as np
import pytest
from PIL import Image

import bakelight
from bakelight import BakelightError, BakelightWarning
from bakelight.scene.metadata import Correction

FLIP = np.diag([1, -1, -1, 1])


def with_poses(capture, folder, change):
    file = shutil.copytree(capture, folder) / "transforms_train.json"
    (folder / "transforms_test.json").unlink()
    content = json.loads(file.read_text())
    poses = change(np.array([frame["transform_matrix"] for frame in content["frames"]]))
    for frame, pose in zip(content["frames"], poses, strict=True):
        frame["transform_matrix"] = pose.tolist()
    file.write_text(json.dumps(content))
    return folder


def test_clean_photos_are_left_alone(made, made_place):
    for scene in map(bakelight.load, (made, made_place)):
        assert {view.correction for view in scene.about.trained_on} == {Correction()}


def test_exposure_is_corrected_and_the_scene_remembers_how(garden, made_place, tmp_path):
    varied = faults.vary_exposure(garden, tmp_path / "varied")
    scene = bakelight.make(varied, tmp_path / "out", steps=500, page=False)
    plain = bakelight.make(varied, tmp_path / "plain", steps=500, page=False, corrections=False)
    scores = [bakelight.evaluate(each, garden).psnr for each in (made_place, scene, plain)]
    assert scores[1] > max(scores[0] - 1.5, scores[2] + 3)
    tuned = bakelight.tune(tmp_path / "out", varied, tmp_path / "tuned.bake", steps=50)
    assert [v.correction for v in tuned.about.trained_on] == [v.correction for v in scene.about.trained_on]
    assert bakelight.evaluate(tuned, garden).psnr > scores[1] - 0.2


@pytest.mark.filterwarnings("ignore:only .* details")
def test_poses_are_corrected(capture, tmp_path):
    shaken = faults.shake_poses(capture, tmp_path / "shaken", degrees=1)
    true, given = ([photo.camera for photo in bakelight.read_capture(c).select("train")] for c in (capture, shaken))
    found = bakelight.train(shaken, tmp_path / "out", steps=600).about.cameras
    assert faults.degrees_off(found, true) < faults.degrees_off(given, true) / 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda poses: poses @ FLIP, "axes are flipped"),
        (np.linalg.inv, "poses are inverted"),
        (lambda poses: np.linalg.inv(poses @ FLIP), "poses are inverted"),
    ],
)
def test_a_converters_mistake_is_named_before_training(garden, tmp_path, change, cause):
    wrong = with_poses(garden, tmp_path / "wrong", change)
    with pytest.raises(BakelightError, match=cause):
        bakelight.make(wrong, tmp_path / "out", steps=30)
    assert cause in bakelight.info(wrong)["problems"][-1]


def test_info_finds_nothing_wrong_with_a_good_capture_and_draws_it(garden, made, tmp_path):
    for name, path in (("a.png", garden), ("b.png", made)):
        assert not bakelight.info(path, draw=tmp_path / name).get("problems")
        assert np.asarray(Image.open(tmp_path / name)).std() > 5
    with pytest.raises(BakelightError, match="already there"):
        bakelight.info(garden, draw=tmp_path / "a.png")


def test_info_names_a_stray_camera(garden, tmp_path):
    def stray(poses):
        poses[7, :3, 3] *= 1000
        return poses

    assert "train/007.png" in bakelight.info(with_poses(garden, tmp_path / "wrong", stray))["problems"][0]


def test_training_that_learns_nothing_stops(garden, tmp_path):
    noise, random = shutil.copytree(garden, tmp_path / "noise"), np.random.default_rng(0)
    for path in (noise / "train").iterdir():
        Image.fromarray(random.integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    with pytest.warns(BakelightWarning, match="focal length"), pytest.raises(BakelightError, match="collapsed"):
        bakelight.make(noise, tmp_path / "out", steps=4000)


def test_ignored_pixels_are_neither_learnt_nor_scored(garden, tmp_path):
    root, random = shutil.copytree(garden, tmp_path / "passers-by"), np.random.default_rng(0)
    for photo in bakelight.read_capture(root).photos:
        rgb, kept, left = photo.read()[..., :3].copy(), np.ones((64, 64), bool), 8 * random.integers(7)
        rgb[:, left : left + 16], kept[:, left : left + 16] = (255, 0, 255), False
        Image.fromarray(rgb).save(photo.path)
        (root / "masks" / photo.name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(kept).save(root / "masks" / photo.name)
    scene = bakelight.make(root, tmp_path / "out", steps=500, page=False)
    assert bakelight.evaluate(scene, garden).psnr > 21 and bakelight.evaluate(scene, root).psnr > 21
    assert bakelight.evaluate(scene, root, masks="off").psnr < 14
