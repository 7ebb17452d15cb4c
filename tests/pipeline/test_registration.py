"""Photos that are posed in another frame than the scene's."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import bakelight
from bakelight import BakelightError, BakelightWarning
from bakelight.capture.capture import Sightings
from bakelight.events import silent
from bakelight.geometry.similarity import Matches, Similarity, fit_to_cameras, pose_gaps, resect
from bakelight.pipeline.registration.matching import photo_correlation, refined_camera
from bakelight.pipeline.registration.register import register
from bakelight.scene.metadata import Correction

ELSEWHERE = Similarity(2.5, Rotation.from_rotvec([0.4, -0.9, 0.7]).as_matrix(), np.array([30.0, -10, 8]))


def with_cameras(capture, change):
    return replace(capture, photos=tuple(replace(photo, camera=change(photo.camera)) for photo in capture.photos))


def cameras_of(capture):
    return [photo.camera for photo in capture.photos]


def knowing(scene, views):
    return scene.with_about(replace(scene.about, trained_on=tuple(views)))


@pytest.fixture(scope="module")
def scene(made):
    return bakelight.load(made)


@pytest.fixture(scope="module")
def given(capture):
    return bakelight.read_capture(capture)


def test_a_similarity_is_found_in_spite_of_misplaced_cameras(given):
    cameras = cameras_of(given)
    targets = list(map(ELSEWHERE.camera, cameras))
    found = fit_to_cameras(cameras, targets[:30] + targets[:29:-1])
    np.testing.assert_allclose(found.points(np.eye(3)), ELSEWHERE.points(np.eye(3)), atol=1e-6)
    assert fit_to_cameras(cameras, [targets[at] for at in np.random.default_rng(0).permutation(45)]) is None


def test_a_camera_is_resected_from_mostly_wrong_matches():
    random, motion = np.random.default_rng(0), ELSEWHERE._replace(scale=1)
    seen = random.uniform((-1, -1, 3), (1, 1, 5), (100, 3))
    distances, points = np.linalg.norm(seen, axis=1), motion.points(seen)
    points[30:] = points[:29:-1]
    found, inliers = resect(Matches(np.zeros((100, 3)), seen / distances[:, None], points), distances * 1.3, 0.003)
    assert inliers[:30].all() and inliers.sum() < 33
    np.testing.assert_allclose(found.translation, motion.translation, atol=0.01)


def test_a_scenes_own_photos_come_back_as_they_are(scene, given, tmp_path):
    cropped = bakelight.edit(scene, tmp_path / "crop.bake", box=(-9, -9, 0, 9, 9, 9), background=(0, 0, 0))
    bakelight.export_scene(scene, tmp_path / "tree.npz", format="svox")
    poor = bakelight.make(given, tmp_path / "poor", steps=30, page=False)
    for each in scene, cropped, poor, bakelight.load(tmp_path / "tree.npz"):
        assert register(each, given, silent) is given
    for each in cropped, poor:
        unrecorded = register(knowing(each, []), given, silent)
        assert pose_gaps(cameras_of(unrecorded), cameras_of(given)).max() < 0.5


@pytest.mark.parametrize("known_by", ["content", "name"])
def test_known_photos_bring_new_ones_with_them_and_bounds_and_points_too(scene, given, known_by):
    views = [replace(view, fingerprint=view.name) if known_by == "name" else view for view in scene.about.trained_on]
    views[0] = views[0].corrected(Correction(turn=(0.01, 0, 0)))
    points = Sightings(ELSEWHERE.points([[1, 2, 3]]), ["a"])
    bounds = np.add(points.points, [[-1], [1]])
    moved = replace(with_cameras(given, ELSEWHERE.camera), bounds=bounds, sightings=lambda: points)
    back = register(knowing(scene, views[:10]), moved, silent)
    np.testing.assert_allclose([c.pose for c in cameras_of(back)], [c.pose for c in cameras_of(given)], atol=1e-6)
    np.testing.assert_allclose([back.sightings().points[0], back.bounds.mean(axis=0)], [[1, 2, 3]] * 2, atol=1e-6)


@pytest.fixture(scope="module")
def new_photos(scene, given, tmp_path_factory):
    """Larger than the scene's own, and from other places."""
    folder, turn = tmp_path_factory.mktemp("new"), Similarity(1, Rotation.from_rotvec([0, 0, 0.2]).as_matrix(), 0)
    photos = []
    for photo in given.photos[:40:7]:
        camera, name = turn.camera(photo.camera).resized(190, 190), f"new {photo.stem}.png"
        scene.render(camera).image(transparent=True).save(folder / name)
        photos.append(replace(photo, name=name, path=folder / name, camera=camera))
    return replace(given, photos=tuple(photos))


def test_photos_with_none_in_common_are_placed_by_their_features(scene, new_photos):
    assert register(scene, new_photos, silent) is new_photos
    sharp = knowing(scene, [replace(v, camera=v.camera.resized(190, 190)) for v in scene.about.trained_on])
    back = register(sharp, with_cameras(new_photos, ELSEWHERE.camera), silent)
    assert pose_gaps(cameras_of(back), cameras_of(new_photos)).max() < 0.1


def test_a_pose_that_is_a_few_pixels_off_is_refined(scene, new_photos):
    photo = new_photos.photos[2]
    off = replace(photo, camera=Correction(turn=(0.008, -0.005, 0.01)).applied_to(photo.camera))
    assert (
        photo_correlation(scene, [off]) < 0.5
        and photo_correlation(scene, [replace(off, camera=refined_camera(scene, off))]) > 0.9
    )


def test_flipped_poses_are_refused(scene, given, tmp_path):
    flipped = with_cameras(given, lambda camera: replace(camera, pose=camera.pose * [1, -1, -1, 1]))
    with pytest.raises(BakelightError, match="do not show this scene"):
        bakelight.tune(knowing(scene, scene.about.trained_on[:6]), flipped, tmp_path / "out.bake", steps=10)
    assert not (tmp_path / "out.bake").exists()


def test_photos_of_something_else_are_refused_though_names_and_poses_agree(scene, capture, tmp_path):
    other, random = bakelight.read_capture(shutil.copytree(capture, tmp_path / "other")), np.random.default_rng(0)
    for photo in other.photos:
        Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).resize(photo.size).save(photo.path)
    for photos in other, with_cameras(other, ELSEWHERE.camera):
        with pytest.raises(BakelightError, match="do not show this scene"):
            bakelight.compress(knowing(scene, scene.about.trained_on[:6]), photos=photos)


def test_tuning_in_another_frame_is_tuning_in_the_scenes_own(scene, given, tmp_path):
    tuned = bakelight.tune(scene, with_cameras(given, ELSEWHERE.camera), tmp_path / "tuned.bake", steps=20)
    assert bakelight.evaluate(tuned, given).psnr > bakelight.evaluate(scene, given).psnr - 0.2
    assert pose_gaps(tuned.about.cameras, scene.about.cameras).max() < 1e-6


@pytest.mark.parametrize("retouched", [False, True])
def test_eval_says_that_it_changes_the_frame_and_scores_the_same(scene, capture, tmp_path, retouched):
    given = bakelight.read_capture(shutil.copytree(capture, tmp_path / "copy"))
    for photo in given.select("train") if retouched else ():
        Image.fromarray(photo.read()).save(photo.path, compress_level=0)
    with pytest.warns(BakelightWarning, match="another frame"):
        scores = bakelight.evaluate(scene, with_cameras(given, ELSEWHERE.camera))
    assert scores.psnr == pytest.approx(bakelight.evaluate(scene, given).psnr, abs=0.01)


def test_eval_tells_the_holdout_that_it_took_from_the_scene(scene, given):
    held = scene.with_about(replace(scene.about, settings={"holdout": 20}))
    assert bakelight.evaluate(held, given).settings["holdout"] == 20
