"""`--object`, on photos whose true outlines are known."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import bakelight
from bakelight import BakelightError
from bakelight.capture.capture import Sightings
from bakelight.capture.images import Orientation
from bakelight.geometry.basis import even_directions
from bakelight.geometry.camera import OPENGL_AXES, Camera
from bakelight.geometry.rays import camera_rays
from bakelight.segmentation import dataset
from bakelight.segmentation.consensus import overlap
from bakelight.segmentation.object_search import read_prompt
from bakelight.segmentation.segmenter import Candidate, Segmenter

BALLS = {"middle": ((0, 0, 0), 0.6, (200, 40, 30)), "aside": ((0, 0, 1.25), 0.4, (30, 60, 200))}


def hits(camera, name):
    (origin, directions), (centre, radius, _) = camera_rays(camera), BALLS[name]
    return np.linalg.norm(np.cross(directions, centre - origin), axis=-1) < radius


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Two plain balls before a noisy wall."""
    folder, frames, random = tmp_path_factory.mktemp("balls"), [], np.random.default_rng(0)
    for index, side in enumerate(even_directions(16) * [1, 1, 0.25]):
        camera = Camera.looking_at(4 * side / np.linalg.norm(side), (0, 0, 0), (0, 0, 1), 55, 96, 96)
        picture = random.integers(100, 160, (96, 96, 3), np.uint8)
        for name, (*_, colour) in BALLS.items():
            picture[hits(camera, name)] = colour
        Image.fromarray(picture).save(folder / f"{index:02}.png")
        frames.append({"file_path": f"{index:02}.png", "transform_matrix": (camera.pose @ OPENGL_AXES).tolist()})
    (folder / "transforms.json").write_text(json.dumps({"fl_x": camera.fx, "frames": frames}))
    return folder


class ByColour:
    """A segmenter that offers a speck, the prompted colour, and everything. Its fourteenth answer is wrong."""

    def __init__(self, _):
        self.calls = 0

    def segment(self, picture, point, box=None):
        self.calls += 1
        rgb = np.asarray(picture.convert("RGB").resize((256, 256), Image.Resampling.NEAREST))
        x, y = (np.reshape(box, (2, 2)).mean(axis=0) if point is None else point) * 256
        near = np.hypot(*(np.indices((256, 256)) - [[[y]], [[x]]])) < 6
        masks = [near] if self.calls == 14 else [near, (rgb == rgb[int(y), int(x)]).all(axis=2), near | True]
        return [Candidate(mask * np.float32(2) - 1, score) for mask, score in zip(masks, (0.1, 0.9, 0.2), strict=False)]


def least_overlap(capture, name):
    return min(overlap(photo.read()[..., 3] > 0, hits(photo.camera, name)) for photo in capture.photos)


def test_make_gives_the_object_alone_and_mends_a_mask_that_disagrees(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "Segmenter", ByColour)
    scene = bakelight.make(photos, tmp_path, object=True, steps=150, page=False)
    capture = bakelight.read_capture(tmp_path / "object")
    assert len(capture.photos) == 16 and least_overlap(capture, "middle") > 0.8
    camera = Camera.looking_at((3, 2, 0.5), (0, 0, 0), (0, 0, 1), 55, 128, 128)
    assert overlap(scene.render(camera).alpha > 0.5, hits(camera, "middle")) > 0.8
    assert Image.open(tmp_path / "object/masks.jpg").width > 400

    monkeypatch.setattr(dataset, "Segmenter", None)
    assert bakelight.poses(photos, tmp_path, object=True).root == tmp_path / "object"
    with pytest.raises(BakelightError, match="holds another object"):
        bakelight.poses(photos, tmp_path, object_at="03:48,20")
    with pytest.raises(BakelightError, match="would be replaced"):
        bakelight.poses(tmp_path / "object", tmp_path, object=True, force=True)


@pytest.mark.parametrize("masks", ["ignore", "off"])
def test_the_meaning_of_masks_applies_to_the_given_photos_and_not_to_the_object(photos, tmp_path, monkeypatch, masks):
    monkeypatch.setattr(dataset, "Segmenter", ByColour)
    given = shutil.copytree(photos, tmp_path / "given")
    Image.fromarray(np.indices((96, 96))[0] < 52).save(given / "mask.png")  # hides the ball's lower half
    scene = bakelight.make(given, tmp_path / "out", object=True, masks=masks, steps=150, page=False)
    assert least_overlap(bakelight.read_capture(tmp_path / "out/object"), "middle") > 0.8
    camera = Camera.looking_at((3, 2, 0.5), (0, 0, 0), (0, 0, 1), 55, 128, 128)
    assert overlap(scene.render(camera).alpha > 0.5, hits(camera, "middle")) > 0.8
    with pytest.raises(BakelightError, match="holds another object"):
        bakelight.poses(given, tmp_path / "out", object=True, masks="empty")


def test_retouched_masks_are_kept_when_the_object_is_cut_again(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "Segmenter", ByColour)
    path = bakelight.poses(photos, tmp_path, object=True).photos[0].path
    Image.new("RGBA", (96, 96)).save(path)
    with pytest.warns(bakelight.BakelightWarning, match="kept as"):
        bakelight.poses(bakelight.read_capture(photos, holdout=4), tmp_path, object=True, force=True)
    assert not np.asarray(Image.open(tmp_path / "object.old/images" / path.name)).any()
    assert len(bakelight.read_capture(tmp_path / "object").select("test")) == 4


def lacking_a_part(calls):
    """A segmenter whose masks lack the ball's top in these calls, though they still overlap it well."""

    class Lacking(ByColour):
        def segment(self, picture, point, box=None):
            self.calls += self.calls == 13
            found = super().segment(picture, point, box)
            if self.calls in calls:
                found[1].logits[:78] = -1
            return found

    return Lacking


def test_masks_that_lack_a_part_are_made_again_and_left_out_if_that_fails(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "Segmenter", lacking_a_part({12, 20, 29}))  # two photos, and then the second again
    with pytest.warns(bakelight.BakelightWarning, match=r"1 of 16 photos are left out.*: 08\.png"):
        cut = bakelight.poses(photos, tmp_path, object=True)
    assert len(cut.photos) == 15 and least_overlap(cut, "middle") > 0.85
    assert (np.asarray(Image.open(tmp_path / "object/masks.jpg")) - np.array([255, 0, 0])).std(axis=2).min() < 10


@pytest.mark.filterwarnings("ignore:.*(left out|kept as)")
@pytest.mark.parametrize(("retouched", "finished"), [(False, False), (True, False), (True, True)])
def test_masks_that_were_retouched_before_the_cut_ended_are_kept(photos, tmp_path, monkeypatch, retouched, finished):
    def interrupt(progress):
        if progress.stage == "cut" and progress.fraction > 0.1:
            raise KeyboardInterrupt

    monkeypatch.setattr(dataset, "Segmenter", ByColour)
    with pytest.raises(KeyboardInterrupt):
        bakelight.poses(photos, tmp_path, object=True, report=interrupt)
    path = tmp_path / "object/images/000 00.png"
    if retouched:
        Image.new("RGBA", (96, 96)).save(path)
    if finished:
        bakelight.poses(photos, tmp_path, object=True)
    bakelight.poses(bakelight.read_capture(photos, holdout=4), tmp_path, object=True, force=finished)
    assert (tmp_path / "object.old").exists() == retouched
    assert not retouched or not np.asarray(Image.open(tmp_path / "object.old/images" / path.name)).any()


def test_the_object_holds_no_location_and_no_path(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "Segmenter", ByColour)
    exif, capture = Image.Exif(), bakelight.read_capture(shutil.copytree(photos, tmp_path / "given"))
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret"
    for photo in capture.photos:
        Image.fromarray(photo.read()).save(photo.path, exif=exif.tobytes())
    points = Sightings(0.6 * even_directions(100), ["07.png"] * 100)
    named = tuple(replace(photo, name=f"../secret/{photo.name}") for photo in capture.photos)
    capture = replace(capture, photos=named, sightings=lambda: points)
    cut = bakelight.poses(capture, tmp_path / "out", object_at="../secret/07.png:48,48")
    assert b"secret" in capture.photos[0].path.read_bytes()
    assert not any(b"secret" in path.read_bytes() for path in cut.root.rglob("*") if path.is_file())


@pytest.mark.parametrize("at", ["07:48,19", "07.png: 38,9, 58,29"])
def test_the_user_can_point_at_another_object(photos, tmp_path, monkeypatch, at):
    monkeypatch.setattr(dataset, "Segmenter", ByColour)
    capture = bakelight.read_capture(photos)
    points = Sightings(BALLS["aside"][0] + 0.4 * even_directions(100), ["07.png"] * 100)
    cut = bakelight.poses(replace(capture, sightings=lambda: points), tmp_path, object_at=at)
    assert least_overlap(cut, "aside") > 0.7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"object_at": "the can"}, "not a place"),
        ({"object_at": "07:1.2.3,4"}, "not a place"),
        ({"object_at": "99:1,1"}, "0 photos called"),
        ({"object_at": "07:500,1"}, "lies outside"),
        ({"object": True, "weights": "."}, "has no config.json"),
    ],
)
def test_a_bad_prompt_or_folder_is_refused(photos, tmp_path, options, cause):
    with pytest.raises(BakelightError, match=cause):
        bakelight.poses(photos, tmp_path, **options)


def test_the_real_model_finds_a_ball_from_a_point_and_from_a_box(photos):
    photo, segmenter = bakelight.read_capture(photos).photos[7], Segmenter(None)
    for prompt in (((0.5, 0.5), None), (None, (0.34, 0.34, 0.66, 0.66))):
        best = max(segmenter.segment(Image.fromarray(photo.read()), *prompt), key=lambda found: found.confidence)
        assert overlap(best.logits > 0, hits(photo.camera.resized(256, 256), "middle")) > 0.9


@pytest.mark.parametrize("tag", range(1, 9))
def test_a_prompt_counts_pixels_in_the_picture_that_people_see(photos, tag):
    capture, stored = bakelight.read_capture(photos), Image.new("L", (40, 30))
    stored.putpixel((7, 3), 255)
    stored.getexif()[ExifTags.Base.Orientation] = tag
    ((y, x),) = np.argwhere(ImageOps.exif_transpose(stored)) + 0.5
    photo = replace(capture.photos[0], camera=capture.photos[0].camera.resized(40, 30), orientation=Orientation(tag))
    prompt = read_prompt(f"{photo.name}:{x},{y}", replace(capture, photos=(photo,)))
    np.testing.assert_allclose(prompt.points * photo.size, [[7.5, 3.5]])
