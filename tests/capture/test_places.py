"""LLFF, and the single transforms.json."""

import json

import numpy as np
import pytest
from capture.test_reading import POSE, lens_of, photo

from bakelight import BakelightError, read_capture


def llff(root, count=3, folder="images", stated=(24, 32, 40)):
    right, down, forward, position = POSE[:3].T
    np.save(
        root / "poses_bounds.npy", [[*np.column_stack([down, right, -forward, position, stated]).ravel(), 1, 9]] * count
    )
    for index in range(count):
        photo(root / folder / f"{index}.png")
    return root


def transforms(root, name="transforms.json", listed=range(3), **keys):
    frames = [{"file_path": f"images/{i}.png", "transform_matrix": (POSE * [1, -1, -1, 1]).tolist()} for i in listed]
    for index in listed:
        photo(root / f"images/{index}.png")
    (root / name).write_text(
        json.dumps({"fl_x": 20, "fl_y": 22, "cx": 6, "cy": 4, "w": 16.0, "h": 12.0, "frames": frames} | keys)
    )
    return root


def test_llff_scales_its_lens_to_the_largest_photos_that_are_there(tmp_path):
    (llff(tmp_path, folder="images_4") / "images").mkdir()
    photo(tmp_path / "images_16/0.png")
    (tmp_path / "images_4/._0.png").write_bytes(b"left by a copy")
    capture = read_capture(tmp_path)
    assert lens_of(capture) == (10, 10, 4, 3)
    assert [photo.name for photo in capture.photos] == [f"images_4/{i}.png" for i in range(3)]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: (root / "images/1.png").unlink(), "3 poses.*2 photos"),
        (lambda root: (root / "images").rename(root / "photos"), "no photos"),
        (lambda root: llff(root, stated=(32, 24, 40)), "24×32 but the photo's is 8×6"),
        (lambda root: llff(root, stated=(np.nan, 24, 40)), "poses_bounds.npy.*images/0.png"),
        (lambda root: np.save(root / "poses_bounds.npy", np.zeros((3, 15))), "not 17 numbers"),
        (lambda root: np.save(root / "poses_bounds.npy", [{}]), "not an array of numbers"),
        (
            lambda root: (root / "poses_bounds.npy").write_bytes((root / "poses_bounds.npy").read_bytes()[:300]),
            "cut short",
        ),
        (lambda root: (root / "poses_bounds.npy").write_bytes(b""), "cut short"),
    ],
)
def test_a_bad_llff_capture_names_the_cause(tmp_path, damage, cause):
    damage(llff(tmp_path))
    with pytest.raises(BakelightError, match=cause):
        read_capture(tmp_path)


def test_transforms_json_carries_distortion_through_downscaling(tmp_path):
    capture = read_capture(transforms(tmp_path, k1=0.1, k2=-0.2, p1=0.01, aabb_scale=4))
    assert lens_of(capture) == (10, 11, 3, 2)
    assert capture.downscaled(2).photos[0].camera.distortion == (0.1, -0.2, 0.01, 0, 0, 0)


def test_a_test_split_beside_transforms_json_is_not_trained_on(tmp_path):
    capture = read_capture(transforms(transforms(tmp_path), "transforms_test.json", [1]))
    assert [(photo.stem, photo.split) for photo in capture.photos] == [("0", "train"), ("2", "train"), ("1", "test")]


@pytest.mark.parametrize("keys", [{"camera_model": "FISHEYE624"}, {"equirectangular": True}, {"orthographic": True}])
def test_a_lens_that_would_be_misread_is_refused(tmp_path, keys):
    with pytest.raises(BakelightError, match="lens model"):
        read_capture(transforms(tmp_path, **keys))


@pytest.mark.parametrize(
    ("keys", "projection", "distortion"),
    [
        ({"camera_model": "OPENCV_FISHEYE", "k1": 0.1, "k4": 0.4, "p1": 9}, "fisheye", (0.1, 0, 0, 0, 0, 0.4)),
        ({"is_fisheye": True, "k1": None}, "fisheye", ()),
        ({"camera_model": "EQUIRECTANGULAR"}, "equirectangular", ()),
        ({"distortion_params": [1, 2, 3, 4, 5, 6]}, "perspective", (1, 2, 5, 6, 3, 4)),
    ],
)
def test_nerfstudios_lenses(tmp_path, keys, projection, distortion):
    camera = read_capture(transforms(tmp_path, **keys)).photos[0].camera
    assert (camera.projection, camera.distortion) == (projection, distortion)


@pytest.mark.parametrize(
    ("lists", "splits"),
    [
        ({"train": [0], "val": [1], "test": [2]}, "train val test"),
        ({"train": [0, 1], "val": [2], "test": [2]}, "train train test"),
        ({"val": [1]}, "train test train"),
        ({"train": [0, 1, 2], "test": [1]}, "train train train"),
    ],
)
def test_nerfstudios_split_lists(tmp_path, lists, splits):
    keys = {f"{split}_filenames": [f".\\images\\{i}.png" for i in listed] for split, listed in lists.items()}
    assert [photo.split for photo in read_capture(transforms(tmp_path, **keys)).photos] == splits.split()


@pytest.mark.parametrize(
    ("written", "saved"),
    [
        ("images/caf\u00e9.png", "images/cafe\u0301.png"),
        ("images/A.JPG", "images/a.jpg"),
        ("images/a.jpg", "images_2/a.png"),
        ("images/img.001", "images/img.001.TIF"),
        ("C:\\Users\\someone\\scan\\images\\a.png", "images/a.png"),
        ("/home/someone/scan/images/a.png", "images/a.png"),
    ],
)
def test_a_photo_is_found_as_copying_leaves_it(tmp_path, written, saved):
    frames = [{"file_path": written, "transform_matrix": np.eye(4).tolist()}]
    photo(transforms(tmp_path, listed=(), frames=frames) / saved, np.zeros((6, 8, 3), np.uint8))
    assert read_capture(tmp_path).photos[0].name == saved


def test_a_pose_file_or_the_folder_above_stands_for_the_data_set(tmp_path):
    root = transforms(transforms(tmp_path / "scan"), "other.json", [1])
    assert len(read_capture(tmp_path).photos) == len(read_capture(root / "transforms.json").photos) == 3
    assert len(read_capture(root / "other.json").photos) == 1
    transforms(tmp_path / "second")
    with pytest.raises(BakelightError, match="holds 2 data sets"):
        read_capture(tmp_path)
