"""The points that a transforms.json names in `ply_file_path`."""

import json

import numpy as np
import pytest
import trimesh
from capture.test_reading import photo

from bakelight import BakelightWarning, Camera, read_capture
from bakelight.capture.layouts.transforms import frame_from_camera
from bakelight.training.data.images import TrainingImages

# Two cameras face a wall at z = 0 that is white above y = 0. A third is nearer to it, but looks away.
CAMERAS = [
    Camera.looking_at(position, target, (0, 1, 0), 90, 32, 32)
    for position, target in (((-1, 0, 3), (-1, 0, 0)), ((1, 0, 3), (1, 0, 0)), ((0, 0, 1), (0, 0, 5)))
]
POINTS = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 3)) * [1, 1, 0]


def write_points(root, points=POINTS, encoding="binary", coloured=True):
    colours = np.repeat(np.uint8(255) * (POINTS[:, 1:2] > 0), 3, axis=1) if coloured else None
    (root / "sparse.ply").write_bytes(trimesh.PointCloud(points, colours).export(file_type="ply", encoding=encoding))


@pytest.fixture
def root(tmp_path):
    for index in range(3):
        photo(
            tmp_path / f"{index}.png", np.broadcast_to(np.uint8(255) * (np.arange(32) < 16)[:, None, None], (32, 32, 3))
        )
    frames = [frame_from_camera(camera) | {"file_path": f"{index}.png"} for index, camera in enumerate(CAMERAS)]
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": frames, "ply_file_path": "sparse.ply"}))
    return tmp_path


@pytest.mark.parametrize(("encoding", "coloured"), [("ascii", True), ("binary", True), ("binary", False)])
def test_each_point_goes_with_the_nearest_photo_that_shows_it(root, encoding, coloured):
    write_points(root, encoding=encoding, coloured=coloured)
    cloud = TrainingImages.read(read_capture(root)).cloud
    np.testing.assert_allclose(cloud.points, POINTS, atol=1e-6)
    assert (cloud.views == (POINTS[:, 0] > 0)).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda root: (root / "sparse.ply").unlink(), "No such file"),
        (lambda root: (root / "sparse.ply").write_bytes((root / "sparse.ply").read_bytes()[:-99]), "cannot be read"),
        (lambda root: (root / "sparse.ply").write_bytes(b""), "cannot be read"),
        (lambda root: write_points(root, POINTS * np.nan), "no points"),
        (lambda root: write_points(root, POINTS + np.array([50, 0, 0])), "no photo's view"),
        (lambda root: write_points(root, POINTS[:, [1, 0, 2]]), "other coordinates"),
    ],
)
def test_training_goes_on_without_points_that_are_missing_damaged_or_elsewhere(root, spoil, cause):
    write_points(root)
    spoil(root)
    with pytest.warns(BakelightWarning, match=f"sparse.ply.*{cause}.*without its points"):
        assert not len(TrainingImages.read(read_capture(root)).cloud.points)
