import json
import shutil

import numpy as np
import pytest
from PIL import Image

from bakelight import BakelightError, BakelightWarning, Camera, read_capture

POSE = Camera.looking_at((1, 2, 3), (0, 0, 0), (0, 0, 1), 40, 8, 6).pose
MATRIX = "10 0 3 0\n0 11 2 0\n0 0 1 0\n0 0 0 1\n"


def photo(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((6, 8, 4), 200, np.uint8) if pixels is None else pixels).save(path)


def blender(root, count=3, frame=None, **keys):
    frames = [
        {"file_path": f"./train/r_{i}", "transform_matrix": (POSE * [1, -1, -1, 1]).tolist()} for i in range(count)
    ]
    frames[-1] |= frame or {}
    for index in range(count):
        photo(root / f"train/r_{index}.png")
    (root / "transforms_train.json").write_text(
        json.dumps({"camera_angle_x": 2 * np.arctan(0.4), "frames": frames} | keys)
    )
    return root


def nsvf(root, names=("0_a", "1_b"), intrinsics=MATRIX):
    (root / "pose").mkdir()
    for name in names:
        photo(root / f"rgb/{name}.png")
        np.savetxt(root / f"pose/{name}.txt", POSE)
    (root / "intrinsics.txt").write_text(intrinsics)
    (root / "bbox.txt").write_text("-1 -2 -3 1 2 3 0.4\n")
    return root


def lens_of(capture):
    camera = capture.photos[0].camera
    np.testing.assert_allclose(camera.pose, POSE, atol=1e-9)
    return pytest.approx((camera.fx, camera.fy, camera.cx, camera.cy))


def test_blender(tmp_path):
    capture = read_capture(blender(tmp_path))
    assert lens_of(capture) == (10, 10, 4, 3)
    assert [photo.name for photo in capture.photos] == [f"train/r_{i}.png" for i in range(3)]


def test_blender_intrinsics_follow_photos_that_were_resized(tmp_path):
    assert lens_of(read_capture(blender(tmp_path, w=16, h=12, fl_x=20, fl_y=22, cx=6, cy=4))) == (10, 11, 3, 2)


def test_files_saved_on_windows(tmp_path):
    file = blender(tmp_path, frame={"file_path": ".\\train\\r_2.png"}) / "transforms_train.json"
    file.write_text(json.dumps(json.loads(file.read_text()), indent=1), encoding="utf-8-sig", newline="\r\n")
    assert len(read_capture(tmp_path).photos) == 3


@pytest.mark.parametrize(
    ("intrinsics", "lens"),
    [
        (MATRIX, (10, 11, 3, 2)),
        ("# K\n10 0 3\n0 11 2\n0 0 1\n\n", (10, 11, 3, 2)),
        ("10 3 2 0.\n0. 0. 0.\n0.\n1.\n6 8\n", (10, 10, 3, 2)),
        ("20 6 4 0.\n0. 0. 0.\n0.\n1.\n12 16\n", (10, 10, 3, 2)),
    ],
)
def test_nsvf(tmp_path, intrinsics, lens):
    capture = read_capture(nsvf(tmp_path, intrinsics=intrinsics))
    assert lens_of(capture) == lens
    assert capture.bounds.tolist() == [[-1, -2, -3], [1, 2, 3]]


@pytest.mark.parametrize(
    ("names", "splits"), [(("0_a", "1_b"), "train test"), (("0_a", "1_b", "2_c"), "train val test")]
)
def test_nsvf_splits(tmp_path, names, splits):
    (nsvf(tmp_path, names) / "rgb/._0_a.png").write_bytes(b"left by a Mac")
    assert [photo.split for photo in read_capture(tmp_path).photos] == splits.split()


def test_holdout_takes_every_nth_by_sorted_name_unless_there_is_a_test_split(tmp_path, capture):
    assert [photo.stem for photo in read_capture(blender(tmp_path, 12), holdout=8).within("test")] == ["r_0", "r_6"]
    assert len(read_capture(capture, holdout=2).within("train")) == 40


def test_test_views_listed_again_for_validation_are_not_validated_on(tmp_path, capture):
    root = shutil.copytree(capture, tmp_path / "copy")
    shutil.copy(root / "transforms_test.json", root / "transforms_val.json")
    with pytest.warns(BakelightWarning, match="ignoring 5 validation views"):
        assert not read_capture(root).within("val")


def test_a_frames_own_lens_beats_the_files(tmp_path):
    camera = read_capture(blender(tmp_path, frame={"camera_angle_x": np.pi / 2}, fl_x=10, fl_y=11)).photos[-1].camera
    assert (camera.fx, camera.fy) == pytest.approx((4, 4))


def test_nsvf_photos_of_different_sizes_are_refused(tmp_path):
    photo(nsvf(tmp_path) / "rgb/1_b.png", np.zeros((3, 4), np.uint8))
    with pytest.raises(BakelightError, match=r"1_b\.png"):
        read_capture(tmp_path)


def test_downscaling_weighs_colour_by_alpha(tmp_path):
    pixels = np.zeros((6, 8, 4), np.uint8)
    pixels[:, ::2], pixels[:, 1::2] = (255, 0, 0, 255), (0, 255, 0, 0)
    photo(blender(tmp_path) / "train/r_0.png", pixels)
    capture = read_capture(tmp_path, downscale=2)
    assert lens_of(capture) == (5, 5, 2, 1.5)
    np.testing.assert_allclose(capture.photos[0].read(), np.full((3, 4, 4), (255, 0, 0, 128)), atol=1)


def test_16_bit_grey_is_scaled_and_not_clipped(tmp_path):
    photo(blender(tmp_path) / "train/r_0.png", np.full((6, 8), 100 * 257, np.uint16))
    assert (read_capture(tmp_path).photos[0].read() == (100, 100, 100, 255)).all()


def test_a_missing_photo_is_skipped_with_a_warning_and_none_at_all_is_an_error(tmp_path):
    (blender(tmp_path) / "train/r_1.png").unlink()
    with pytest.warns(BakelightWarning, match="r_1"):
        assert len(read_capture(tmp_path).photos) == 2
    shutil.rmtree(tmp_path / "train")
    with pytest.raises(BakelightError, match="none of its photos"):
        read_capture(tmp_path)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ({"transform_matrix": [[np.nan] * 4] * 4}, "NaN"),
        ({"transform_matrix": [[1, 0], [0, 1]]}, "4×4"),
        ({"transform_matrix": np.diag([1.0, 1, -1, 1]).tolist()}, "mirror"),
        ({"camera_angle_x": 40}, "radians"),
        ({"k1": float("nan")}, "distortion"),
        ({"w": 6, "h": 8}, "6×8"),
    ],
)
def test_a_bad_frame_is_named(tmp_path, frame, cause):
    with pytest.raises(BakelightError, match=rf"transforms_train.json: frame 2 \(train/r_2.png\): .*{cause}"):
        read_capture(blender(tmp_path, frame=frame))


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        (blender, "transforms_train.json"),
        (blender, "train/r_1.png"),
        (nsvf, "pose/0_a.txt"),
        (nsvf, "intrinsics.txt"),
        (nsvf, "bbox.txt"),
    ],
)
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_file_that_is_cut_short_is_named(tmp_path, layout, name, share):
    file = layout(tmp_path) / name
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(BakelightError, match=file.name):
        [photo.read() for photo in read_capture(tmp_path).photos]
