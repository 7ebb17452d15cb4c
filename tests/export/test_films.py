import json
from dataclasses import replace

import av
import numpy as np
import psutil
import pytest
from lattices import random_scene
from PIL import Image

import bakelight
from bakelight import BakelightError, BakelightWarning, Camera
from bakelight.export.video.camera_path import read_camera_path
from bakelight.export.video.encoder import writing_video
from bakelight.export.video.tours import orbit, spiral
from bakelight.geometry.camera import OPENGL_AXES
from bakelight.pipeline.render_film import render_film
from bakelight.scene.metadata import About, TrainingView, View

CAMERAS = [Camera.looking_at((3, y, 1), (0, 0, 0), (0, 0, 1), 40, 48, 32) for y in (-1, 0, 2)]


def write_path(file, cameras=CAMERAS, **changes):
    frames = [{"camera_to_world": (c.pose @ OPENGL_AXES).ravel().tolist(), "fov": 40, "aspect": 1.5} for c in cameras]
    listed = {"camera_type": "perspective", "render_width": 48, "render_height": 32, "fps": 6, "seconds": 0.5}
    file.write_text(json.dumps(listed | {"camera_path": frames} | changes))
    return file


def decoded(file, decoder=None):
    with av.open(str(file)) as film:
        stream = film.streams.video[0]
        codec = av.CodecContext.create(decoder, "r") if decoder else stream.codec_context
        frames = [frame for packet in film.demux(stream) for frame in codec.decode(packet)]
        return frames, np.array([frame.to_ndarray(format="rgba") for frame in frames], float)


def test_frames_are_what_the_paths_cameras_see(run, made, tmp_path):
    path = write_path(tmp_path / "path.json")
    run("render", made, "--path", path, "-o", tmp_path / "frames", "--supersample", 1, "--depth", "--transparent")
    for index, frame in enumerate(map(bakelight.load(made).render, CAMERAS)):
        assert np.allclose(Image.open(tmp_path / f"frames/{index:05}.png"), frame.image(transparent=True), atol=1)
        assert np.allclose(np.load(tmp_path / f"frames/{index:05}.depth.npy"), frame.depth, atol=1e-3)
    assert "--force" in run("render", made, "--path", path, "-o", tmp_path / "frames", status=2).err
    run("render", made, "--path", path, "-o", tmp_path / "frames", "--fps", 2, "--force")
    assert [file.name for file in (tmp_path / "frames").iterdir()] == ["00000.png"]


def test_an_mp4_has_even_sides_and_tags_that_give_its_colours_back(tmp_path):
    scene = random_scene()
    scene = replace(scene, occupied=scene.occupied & False, about=replace(scene.about, background=(0.7, 0.1, 0.2)))
    with pytest.warns(BakelightWarning, match="34x26"):
        file = render_film(scene, tmp_path / "a:b.mp4", size="33x25", seconds=0.5, fps=8)
    frames, pixels = decoded(file)
    assert pixels.shape == (4, 26, 34, 4) and [frame.time for frame in frames] == [0, 0.125, 0.25, 0.375]
    assert (frames[0].format.name, frames[0].colorspace, frames[0].color_range) == ("yuv420p", 1, 1)
    wanted = np.mean(scene.render(scene.about.view.camera(34, 26)).image(), axis=(0, 1))
    assert np.allclose(pixels[0, ..., :3].mean(axis=(0, 1)), wanted, atol=3)


@pytest.mark.parametrize(("name", "decoder"), [("a.webm", "libvpx-vp9"), ("a.mov", None), ("a.gif", None)])
def test_transparency_survives(made, tmp_path, name, decoder):
    file = render_film(made, tmp_path / name, path=write_path(tmp_path / "path.json"), transparent=True)
    wanted = [bakelight.load(made).render(camera).alpha for camera in CAMERAS]
    assert np.abs(decoded(file, decoder)[1][..., 3] / 255 - wanted).mean() < 0.06


def test_a_gif_holds_no_frames_in_memory_and_its_still_parts_do_not_flicker(tmp_path):
    still, used = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8), []
    with writing_video(tmp_path / "a.gif", (512, 512), 25, False, None) as append:
        for index in range(60):
            picture = Image.new("RGB", (512, 512), (4 * index, 0, 255 - 4 * index))
            picture.paste(Image.fromarray(still))
            append(picture)
            used.append(psutil.Process().memory_info().rss)
    assert used[-1] - used[9] < 15e6  # those frames are 52 MB
    assert [file.name for file in tmp_path.iterdir()] == ["a.gif"]
    with av.open(str(tmp_path / "a.gif")) as film:
        corners = np.array([frame.to_ndarray(format="rgb24")[:64, :64].copy() for frame in film.decode()], int)
    assert (corners[:, :32, :32] == corners[0, :32, :32]).all()
    assert np.abs(corners[:, 32:, 32:, 0].mean(axis=(1, 2)) - 4 * np.arange(60)).max() < 12


def test_a_depth_film_has_one_range(made, tmp_path):
    cameras = [Camera.looking_at((x, 0, 0.3), (0, 0, 0.3), (0, 0, 1), 40, 48, 32) for x in (2, 3, 5)]
    file = render_film(made, tmp_path / "a.gif", path=write_path(tmp_path / "path.json", cameras), depth=True)
    near, middle, far = decoded(file)[1][:, 16, 24, :3].sum(axis=1)
    assert near > middle > far > 0


def test_supersampling_comes_nearer_to_the_mean_over_each_pixel(made, tmp_path):
    def picture(rays):
        folder = render_film(made, tmp_path / str(rays), size=(32, 32), seconds=1, fps=1, supersample=rays)
        return np.asarray(Image.open(folder / "00000.png"), float)

    truth = picture(8)
    assert np.square(picture(2) - truth).mean() < np.square(picture(1) - truth).mean() / 3


@pytest.mark.parametrize("tour", [orbit, spiral])
@pytest.mark.parametrize("arc", [(-20, 35), (0, 350)])
def test_tours_loop_from_the_opening_view_and_stay_where_the_photos_were(tour, arc):
    view, angles = View((4.0, 0.0, 1.0), (0.0, 0.0, 0.0), (0.0, 0.0, 1.0), 50), np.radians(np.linspace(*arc, 24))
    places = np.column_stack([4 * np.cos(angles), 4 * np.sin(angles), 1 + np.arange(24) % 3 / 2 - 0.5])
    photos = [TrainingView("", "", Camera.looking_at(p, view.target, view.up, 50, 8, 8)) for p in places]
    path = np.array([step.position for step in tour(About(view, trained_on=tuple(photos)), 240)])
    assert np.allclose(path[0], view.position)
    assert np.linalg.norm(path - np.roll(path, 1, axis=0), axis=1).max() < 0.25
    assert np.linalg.norm(path[:, None] - places, axis=2).min(axis=1).max() < 1.2
    assert np.degrees(np.ptp(np.arctan2(path[:, 1], path[:, 0]))) > 0.6 * (arc[1] - arc[0])


def test_a_path_keeps_its_move_and_lens_at_another_rate_and_size(tmp_path):
    cameras = read_camera_path(write_path(tmp_path / "a.json", camera_type="fisheye")).sampled(5, (64, 64))
    assert np.allclose([camera.pose for camera in cameras[::2]], [camera.pose for camera in CAMERAS])
    assert (cameras[1].projection, cameras[1].fx) == ("fisheye", pytest.approx(2 * CAMERAS[0].fy))
    panorama = read_camera_path(write_path(tmp_path / "a.json", camera_type="equirectangular")).sampled(3, (64, 32))[0]
    assert panorama.width / panorama.fx == pytest.approx(2 * np.pi)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"camera_path": []}, "lists no cameras"),
        ({"camera_type": "omnidirectional"}, "camera_type"),
        ({"seconds": 0}, "seconds"),
        ({"camera_path": [{"camera_to_world": CAMERAS[0].pose.T.ravel().tolist(), "fov": 40}]}, "camera 0.*row by row"),
        ({"camera_path": [{"camera_to_world": np.eye(4).tolist()}]}, "camera 0: lacks 'fov'"),
    ],
)
def test_a_bad_path_is_named(tmp_path, changes, words):
    with pytest.raises(BakelightError, match=f"a.json.*{words}"):
        read_camera_path(write_path(tmp_path / "a.json", **changes))


@pytest.mark.parametrize(
    ("options", "name", "words"),
    [
        ("", "a.mp4", "--cameras or --path"),
        ("--path orbit --transparent", "a.mp4", ".webm"),
        ("--path orbit", "a.avi", ".mp4"),
        ("--path orbit --size 720", "a.mp4", "1280x720"),
        ("--path orbit --fps nan", "a.mp4", "--fps"),
        ("--path orbit --supersample 0", "a.mp4", "1 to 8"),
        ("--path circle", "a.mp4", "orbit, spiral"),
    ],
)
def test_bad_options_write_nothing(run, made, tmp_path, options, name, words):
    assert words in run("render", made, *options.split(), "-o", tmp_path / name, status=2).err
    assert not list(tmp_path.iterdir())
