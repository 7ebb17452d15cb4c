"""Cases in which the default must be right by itself, since a warning or a note in the docs would not mend it."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from export.test_films import write_path
from export.test_path_frames import keyframes, matrix, moved, normalisation, write_dataset
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

import bakelight
from bakelight import BakelightError, BakelightWarning
from bakelight.capture.location import without_location

ELSEWHERE = matrix((0.4, -0.9, 0.7), (30, -10, 8), 2.5)


def assert_same_pictures(paths, frames):
    for path, frame in zip(paths, frames, strict=True):
        assert np.abs(np.asarray(Image.open(path), float) - np.asarray(frame.image())).mean() < 0.5


def test_render_moves_cameras_of_another_frame_into_the_scenes(made, capture, tmp_path):
    given = bakelight.read_capture(capture)
    cameras = moved([photo.camera for photo in given.photos], ELSEWHERE)
    photos = tuple(replace(photo, camera=camera) for photo, camera in zip(given.photos, cameras, strict=True))
    with pytest.warns(BakelightWarning, match="another frame"):
        paths = bakelight.render(made, replace(given, photos=photos), tmp_path)
    assert_same_pictures(paths, map(bakelight.load(made).render, [photo.camera for photo in given.select("test")]))


@pytest.mark.parametrize("normalised", [False, True])
def test_a_camera_paths_crop_and_background_are_applied(made, tmp_path, normalised):
    scene = bakelight.load(made)
    views = [replace(view, name=f"images/{n}.png") for n, view in enumerate(scene.about.trained_on)]
    scene = scene.with_about(replace(scene.about, trained_on=tuple(views)))
    cameras = [bakelight.Camera.looking_at((3.5, y, 1.5), (0, 0, 0), (0, 0, 1), 40, 48, 32) for y in (-1, 0, 1)]
    to_path, scale = np.eye(4), 1
    if normalised:  # drawn in nerfstudio, on other poses of the same photos
        write_dataset(tmp_path, photos := moved(scene.about.cameras, ELSEWHERE))
        to_path = normalisation(photos) @ ELSEWHERE
        scale = np.linalg.norm(to_path[:3, 0])
    centre, sides = np.array([0.1, 0.3, -0.4]), np.array([2, 0.8, 1.2])
    turn = Rotation.from_euler("z", 0.6) * Rotation.from_euler("y", -0.2) * Rotation.from_euler("x", 0.3)
    crop = {
        "crop_center": (to_path @ [*centre, 1])[:3].tolist(),
        "crop_scale": (scale * sides).tolist(),
        "crop_rot": (Rotation.from_matrix(to_path[:3, :3] / scale) * turn).as_euler("xyz").tolist(),
        "crop_bg_color": {"r": 0, "g": 51, "b": 255},
    }
    drawn = moved(cameras, to_path)
    path = write_path(tmp_path / "path.json", drawn, crop=crop, **keyframes(drawn))
    folder = bakelight.render_film(scene, tmp_path / "frames", path=path, supersample=1)

    axes = turn.as_matrix().T
    box = [axes @ centre - sides / 2, axes @ centre + sides / 2]
    cropped = bakelight.edit(scene, box=box, box_axes=axes, background=(0, 0.2, 1))
    assert 0.02 < cropped.render(cameras[0]).alpha.mean() < 0.8 * scene.render(cameras[0]).alpha.mean()
    assert_same_pictures(sorted(folder.iterdir()), map(cropped.render, cameras))


@pytest.mark.parametrize(
    ("crop", "words"),
    [
        ({"crop_center": [50, 0, 0], "crop_scale": [1, 1, 1]}, "holds nothing"),
        ({"crop_center": [0, 0, 0], "crop_scale": [1, 0, 1]}, "not a box"),
        ({"crop_center": [0, 0, 0]}, "crop_scale"),
    ],
)
def test_a_crop_that_cannot_be_applied_is_refused(made, tmp_path, crop, words):
    with pytest.raises(BakelightError, match=f"path.json.*{words}"):
        bakelight.render_film(made, tmp_path / "frames", path=write_path(tmp_path / "path.json", crop=crop))
    assert not (tmp_path / "frames").exists()


@pytest.mark.parametrize("order", "<>")
def test_a_bigtiff_loses_its_location_and_nothing_else(tmp_path, order):
    def directory(*entries):
        return struct.pack(f"{order}Q", len(entries)) + b"".join(entries) + bytes(8)

    def entry(tag, kind, count, value):
        return struct.pack(f"{order}HHQ", tag, kind, count) + value.ljust(8, b"\0")

    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HHHQ", 43, 8, 0, 16)
    gps_start = len(header) + 56
    first = directory(
        entry(ExifTags.Base.Model, 2, 6, b"Drone"),
        entry(ExifTags.IFD.GPSInfo, 4, 1, struct.pack(f"{order}I", gps_start)),
    )
    gps = directory(
        entry(ExifTags.GPS.GPSLatitudeRef, 2, 2, b"N"),
        entry(ExifTags.GPS.GPSLatitude, 5, 3, struct.pack(f"{order}Q", gps_start + 56)),
    ) + struct.pack(f"{order}6I", 41, 1, 53, 1, 4177, 100)
    (tmp_path / "a.tif").write_bytes(header + first + gps + b"pixels")
    assert without_location(tmp_path / "a.tif") == header + first + bytes(len(gps)) + b"pixels"
