"""Camera paths that were drawn in nerfstudio's normalised coordinates, and those that were not."""

import json
from dataclasses import replace

import numpy as np
import pytest
from export.test_films import write_path
from scipy.spatial.transform import Rotation

from bakelight import BakelightError, BakelightWarning, Camera
from bakelight.capture.layouts.transforms import frame_from_camera
from bakelight.export.video.plan import film_cameras
from bakelight.geometry.camera import OPENGL_AXES, unit
from bakelight.scene.metadata import About, TrainingView, View

pytestmark = pytest.mark.filterwarnings("error")

APPLIED = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def matrix(turn=(0, 0, 0), shift=(0, 0, 0), scale=1):
    return np.vstack([np.column_stack([scale * Rotation.from_rotvec(turn).as_matrix(), shift]), [0, 0, 0, 1]])


def moved(cameras, transform):
    return [replace(camera, pose=transform @ camera.pose) for camera in cameras]


def ring(count, radius, height, world, start=0.0):
    angles = start + np.linspace(0, 5.5, count)
    places = np.column_stack([radius * np.cos(angles), radius * np.sin(angles), height + 0.1 * np.sin(3 * angles)])
    return moved([Camera.looking_at(place, (0, 0, 0), (0, 0, 1), 40, 48, 32) for place in places], world)


def about_of(photos, world, every=1):
    views = [TrainingView(f"images/{n}.png", "", camera) for n, camera in enumerate(photos)]
    view = View(tuple(photos[0].position), tuple(world[:3, 3]), tuple(unit(world[:3, 2])), 40)
    return About(view, trained_on=tuple(views[::every]))


def normalisation(photos):
    """As nerfstudio's defaults: the shortest turn of the mean up to +z, about the mean position, into ±1."""
    up, positions = unit(-sum(c.pose[:3, 1] for c in photos)), np.array([c.position for c in photos])
    turn = matrix(unit(np.cross(up, (0, 0, 1))) * np.arccos(up[2])) @ matrix(shift=-positions.mean(axis=0))
    return matrix(scale=1 / np.abs(positions @ turn[:3, :3].T + turn[:3, 3]).max()) @ turn


def keyframes(cameras):
    return {"keyframes": [{"matrix": (cameras[0].pose @ OPENGL_AXES).ravel().tolist()}]}


def write_dataset(folder, photos, **keys):
    frames = [frame_from_camera(camera) | {"file_path": f"images/{n}.jpg"} for n, camera in enumerate(photos)]
    (folder / "transforms.json").write_text(json.dumps({"frames": frames, **keys}))


def assert_read_as(wanted, about, folder, listed, **keys):
    (folder / "camera_paths").mkdir(exist_ok=True)
    file = write_path(folder / "camera_paths/a.json", listed, seconds=len(listed) / 6, **keys)
    cameras, _ = film_cameras(about, file, folder / "frames", None, None, None, False)
    np.testing.assert_allclose([c.pose for c in cameras], [c.pose for c in wanted], atol=1e-5, rtol=0)


WORLDS = [matrix(), matrix((2, 0.3, -1), (1, 2, 3), 0.3), matrix((0, 0, 1), (5e5, 5e6, 300), 20)]


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("radius", [2, 3.5, 7])
def test_a_path_from_nerfstudios_viewer_is_brought_back(tmp_path, world, radius):
    photos, path = ring(30, 4, 2, world), ring(9, radius, 0.4 * radius, world, 1)
    drawn = moved(path, normalisation(photos))
    assert_read_as(path, about_of(photos, world), tmp_path, drawn, **keyframes(drawn))


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("radius", [1, 3.5, 12])
def test_a_path_in_the_scenes_coordinates_stays_as_it_is(tmp_path, world, radius):
    photos, path = ring(30, 4, 2, world), ring(9, radius, 0.4 * radius, world, 1)
    about = about_of(photos, world)
    for known in (about, about.public()):
        assert_read_as(path, known, tmp_path, path)
        assert_read_as(path, known, tmp_path, path, **keyframes(moved(path, normalisation(photos))))
        if radius > 1:  # converted whole, or drawn on a data set that nerfstudio does not normalise
            assert_read_as(path, known, tmp_path, path, **keyframes(path))


@pytest.mark.parametrize("world", WORLDS)
def test_a_normalised_path_without_keyframes_is_told_by_its_fit(tmp_path, world):
    photos, path = ring(30, 4, 2, world), ring(9, 3.8, 2, world, 1)
    with pytest.warns(BakelightWarning, match="nerfstudio's normalised"):
        assert_read_as(path, about_of(photos, world), tmp_path, moved(path, normalisation(photos)))


def test_the_data_set_beside_a_path_makes_up_for_held_out_photos_other_poses_and_no_record(tmp_path):
    world, other = WORLDS[1], matrix((0.5, 1, 0), (4, 0, 0), 3)
    photos, path = ring(30, 4, 2, world), ring(9, 3.5, 1.5, world, 1)
    drawn = moved(path, normalisation(photos))
    with pytest.raises(BakelightError, match="does not record the cameras"):
        assert_read_as(path, about_of(photos, world).public(), tmp_path, drawn, **keyframes(drawn))
    write_dataset(tmp_path, photos)
    assert_read_as(path, about_of(photos, world).public(), tmp_path, drawn, **keyframes(drawn))
    posed_again = about_of(moved(photos, other), other @ world, every=4)
    assert_read_as(moved(path, other), posed_again, tmp_path, drawn, **keyframes(drawn))


@pytest.mark.parametrize("applied_scale", [None, 2.5])
def test_a_runs_own_transform_is_used_and_a_path_that_fits_nothing_is_refused(tmp_path, applied_scale):
    world, unusual = WORLDS[1], matrix((1, 1, 0), (3, 0, 1))
    photos, path = ring(30, 4, 2, world), ring(9, 3.5, 1.5, world, 1)
    about, drawn = about_of(photos, world), moved(path, matrix(scale=5) @ unusual)
    with pytest.raises(BakelightError, match=r"(?s)a.json: does not look at this scene.*dataparser_transforms.json"):
        assert_read_as(path, about, tmp_path, drawn, **keyframes(drawn))
    assert_read_as(drawn, about, tmp_path, drawn, **keyframes(drawn), coordinates="scene")
    with pytest.warns(BakelightWarning, match="far from every photo"):
        assert_read_as(drawn, about, tmp_path, drawn)

    if applied_scale:
        write_dataset(tmp_path, photos, applied_transform=APPLIED[:3].tolist(), applied_scale=applied_scale)
    saved = {"transform": (unusual @ APPLIED)[:3].tolist(), "scale": 5 * (applied_scale or 1)}
    (tmp_path / "dataparser_transforms.json").write_text(json.dumps(saved))
    assert_read_as(path, about, tmp_path, drawn, **keyframes(drawn))
    (tmp_path / "dataparser_transforms.json").write_text(json.dumps(saved | {"scale": 0}))
    with pytest.raises(BakelightError, match=r"dataparser_transforms.json.*positive scale"):
        assert_read_as(path, about, tmp_path, drawn, **keyframes(drawn))
