"""COLMAP's files and lenses, against pycolmap's."""

import numpy as np
import pycolmap
import pytest
from capture.test_places import llff
from capture.test_reading import POSE, photo

from bakelight import BakelightError, BakelightWarning, read_capture
from bakelight.capture.layouts.colmap_lenses import MODELS, camera_from_model
from bakelight.compute import Buffer, broadcast, element, kernel, xyz
from bakelight.geometry.rays import camera_rays, camera_table, project

NAMES = ("a (1).png", "café 照片.png", "rig/3.png")
TERMS = {"f": 60, "fx": 60, "fy": 63, "cx": 47, "cy": 33, "k1": -0.08, "k2": 0.03, "k3": -0.01, "p1": 0.01, "p2": -0.02}
TERMS |= {
    "omega": 0.9,
    "division": -0.15,
    "alpha": 0.6,
    "beta": 1.1,
    "width": 96,
    "height": 64,
    "d1": 0.02,
    "sx1": 0.01,
}


def colmap(root, names=NAMES, text=False, model="sparse/0", images="images"):
    built = pycolmap.Reconstruction()
    built.add_camera_with_trivial_rig(
        pycolmap.Camera(camera_id=7, model="PINHOLE", width=16, height=12, params=[20, 22, 6, 4])
    )
    for number, name in enumerate(names):
        photo(root / images / name)
        image = pycolmap.Image(name, np.ones((2, 2)), 7, 90 - 3 * number)
        built.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(POSE)[:3]))
    built.add_point3D([1, 2, 3], pycolmap.Track([pycolmap.TrackElement(number, 0) for number in built.images]))
    (root / model).mkdir(parents=True, exist_ok=True)
    (built.write_text if text else built.write_binary)(root / model)
    return root


def assert_is_whole(capture):
    assert [photo.path.name for photo in capture.photos] == [name.split("/")[-1] for name in NAMES]
    for camera in (each.camera for each in capture.photos):
        np.testing.assert_allclose(camera.pose, POSE, atol=1e-9)
        assert (camera.fx, camera.fy, camera.cx, camera.cy) == (10, 11, 3, 2)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    ("model", "images", "given"),
    [
        ("sparse/0", "images", "."),
        ("sparse", "images_2", "."),
        ("colmap/sparse/0", ".", "."),
        (".", "images", "."),
        ("sparse/1", "images", "sparse/1"),
        ("sparse/0", "images", "sparse"),
    ],
)
def test_every_usual_arrangement(tmp_path, text, model, images, given):
    capture = read_capture(colmap(tmp_path, text=text, model=model, images=images) / given)
    assert_is_whole(capture)
    points, names = capture.sightings()
    assert points.tolist() == [[1, 2, 3]] and names[0] in [photo.name for photo in capture.photos]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: "\n".join(line for line in text.splitlines() if not line.startswith("1 1 ")),
    ],
)
def test_text_as_editors_and_scripts_leave_it(tmp_path, resave):
    for name in ("cameras.txt", "images.txt"):
        file = colmap(tmp_path, text=True) / "sparse/0" / name
        file.write_bytes(resave(file.read_text(encoding="utf-8")).encode())
        assert_is_whole(read_capture(tmp_path))


def test_the_largest_model_is_read(tmp_path):
    colmap(colmap(tmp_path, NAMES[:2]), model="sparse/1")
    with pytest.warns(BakelightWarning, match="largest of 2 models"):
        assert_is_whole(read_capture(tmp_path))


def test_llff_is_read_when_the_model_beside_it_names_other_photos(tmp_path):
    llff(colmap(tmp_path, images="elsewhere"), folder="images_4")
    with pytest.warns(BakelightWarning, match="Using the LLFF poses"):
        assert read_capture(tmp_path).layout == "LLFF"
    assert read_capture(colmap(tmp_path)).layout == "COLMAP"


def test_a_rigs_cameras_are_composed_with_its_frames(tmp_path):
    built, rig, frame = pycolmap.Reconstruction(), pycolmap.Rig(rig_id=1), pycolmap.Frame(frame_id=1, rig_id=1)
    cameras = [
        pycolmap.Camera(camera_id=n, model="SIMPLE_PINHOLE", width=8, height=6, params=[9, 4, 3]) for n in (1, 2)
    ]
    rig.add_ref_sensor(cameras[0].sensor_id)
    rig.add_sensor(cameras[1].sensor_id, pycolmap.Rigid3d(pycolmap.Rotation3d(), [-1, 0, 0]))
    frame.rig_from_world = pycolmap.Rigid3d(np.linalg.inv(POSE)[:3])
    images = [pycolmap.Image(name=f"{n}.png", camera_id=n, image_id=n, frame_id=1) for n in (1, 2)]
    for camera, image in zip(cameras, images, strict=True):
        built.add_camera(camera)
        frame.add_data_id(image.data_id)
        photo(tmp_path / "images" / image.name)
    built.add_rig(rig)
    built.add_frame(frame)
    for image in images:
        built.add_image(image)
    built.write_binary(tmp_path)
    left, right = (photo.camera.position for photo in read_capture(tmp_path).photos)
    np.testing.assert_allclose([left, right], [POSE[:3, 3], POSE[:3, 3] + POSE[:3, 0]], atol=1e-9)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "images.txt"])
def test_a_file_that_is_cut_anywhere_is_named(tmp_path, name):
    file = colmap(tmp_path, text=name.endswith("txt")) / "sparse/0" / name
    whole = file.read_bytes()
    cuts = range(len(whole)) if name.endswith("bin") else range(whole.index(b"\n90 ") + 2, whole.index(b"\n90 ") + 60)
    for length in cuts:
        file.write_bytes(whole[:length])
        with pytest.raises(BakelightError, match=name):
            read_capture(tmp_path)


def test_damaged_points_are_done_without(tmp_path):
    (colmap(tmp_path) / "sparse/0/points3D.bin").write_bytes(b"\xff" * 80)
    with pytest.warns(BakelightWarning, match="points3D.bin"):
        assert not read_capture(tmp_path).sightings().names


@kernel(grain=64)
def project_all(index: int, camera: Buffer, points: Buffer, places: Buffer) -> None:
    point = xyz(broadcast(points[index, 0], 1), broadcast(points[index, 1], 1), broadcast(points[index, 2], 1))
    x, y, _, _ = project(camera, point, 0.0)
    places[index, 0], places[index, 1] = element(x, 0), element(y, 0)


@pytest.mark.parametrize("model", MODELS)
def test_each_lens_bends_rays_as_colmaps_does(model):
    parameters = [TERMS.get(name, 0.002 * (index % 3 + 1)) for index, name in enumerate(MODELS[model])]
    theirs = pycolmap.Camera(model=model, width=96, height=64, params=parameters)
    ours, pixels = camera_from_model(model, 96, 64, parameters), np.mgrid[:64, :96][::-1].reshape(2, -1).T + 0.5
    assert int(theirs.model) == list(MODELS).index(model)
    directions = camera_rays(ours)[1].reshape(-1, 3)
    np.testing.assert_allclose(theirs.img_from_cam(directions), pixels, atol=0.02)
    places = np.empty(pixels.shape, np.float32)
    project_all(len(places), camera_table([ours])[0], directions, places)
    np.testing.assert_allclose(places, pixels, atol=0.02)


def test_a_fisheye_sees_behind_itself():
    directions = camera_rays(camera_from_model("SIMPLE_FISHEYE", 101, 1, [20, 50.5, 0.5]))[1][0]
    angles = np.arange(-50, 51) / 20
    np.testing.assert_allclose(directions, np.c_[np.sin(angles), 0 * angles, np.cos(angles)], atol=1e-5)
