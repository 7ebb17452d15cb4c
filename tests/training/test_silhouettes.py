"""The vote on masks."""

import shutil

import faults
import numpy as np
import pytest
from PIL import Image

import bakelight
from bakelight import BakelightError, BakelightWarning
from bakelight.capture.capture import Picture
from bakelight.geometry.basis import even_directions
from bakelight.geometry.camera import Camera
from bakelight.geometry.rays import camera_rays
from bakelight.training.data.images import TrainingImages
from bakelight.training.data.silhouettes import Silhouette, odd_views
from bakelight.training.init.hull import carve, find_cube

ROWS, COLUMNS = np.indices((96, 96))
SPOILERS = {
    "half": lambda alpha: alpha * (COLUMNS > 48),
    "no base": lambda alpha: alpha * (np.percentile(np.nonzero(alpha)[0], 70) > ROWS),
    "blank": np.zeros_like,
    "full": lambda alpha: np.full_like(alpha, 255),
    "inverted": lambda alpha: 255 - alpha,
    "misplaced": lambda alpha: np.roll(alpha.T, 8, axis=1),
}


@pytest.fixture(scope="module")
def views(capture):
    photos = bakelight.read_capture(capture).select("train")
    return [photo.camera for photo in photos], [photo.read() for photo in photos]


def pixels_with(views, bad, spoil):
    cameras, pictures = views[0], [picture.copy() for picture in views[1]]
    for view in bad:
        pictures[view][..., 3] = spoil(pictures[view][..., 3])
    return TrainingImages.of(cameras, lambda view: Picture(pictures[view]), len(cameras))


@pytest.mark.parametrize("bad", [[7], [3, 4, 5, 19, 30, 38]])
@pytest.mark.parametrize("fault", SPOILERS)
def test_bad_masks_are_found_and_no_others(views, fault, bad):
    assert pixels_with(views, bad, SPOILERS[fault]).odd_masks() == bad


def test_sound_masks_are_kept_however_few_and_however_rough_their_poses(capture, views, tmp_path):
    for count in 6, 12, 40:
        assert pixels_with([part[:count] for part in views], [], None).odd_masks() == []
    assert (
        TrainingImages.read(bakelight.read_capture(faults.shake_poses(capture, tmp_path / "c", degrees=2))).left_out
        == ()
    )


def test_the_one_view_that_shows_a_disc_to_be_thin_is_kept():
    def silhouette(eye):
        camera = Camera.looking_at(eye, (0, 0, 0), (0, 0, 1), 40, 100, 100)
        origin, directions = camera_rays(camera)
        start, ways = origin / (1, 1, 0.05), directions / (1, 1, 0.05)
        hit = np.linalg.norm(np.cross(ways, start), axis=2) < np.linalg.norm(ways, axis=2)
        return Silhouette.of(camera, hit * np.uint8(255))

    eyes = [(4, 0, 0), *(4 * side for side in even_directions(80) if side[2] > 0.5)]
    assert odd_views(list(map(silhouette, eyes))) == []


def test_a_hole_in_one_mask_bores_no_tunnel(views):
    sound, holed = (
        pixels_with(views, bad, lambda a: a * (np.hypot(ROWS - 48, COLUMNS - 48) > 14)) for bad in ([], [7])
    )
    cube = find_cube(sound)
    assert carve(holed, cube, 6)[carve(sound, cube, 6, strict=True)].all()


@pytest.mark.parametrize("kind", ["alpha", "files", "white"])
def test_odd_photos_are_named_and_left_out_of_everything(capture, tmp_path, kind):
    root, bad = shutil.copytree(capture, tmp_path / "capture"), (5, 6, 21, 33)
    for view, photo in enumerate(bakelight.read_capture(root).photos):
        image = Image.fromarray(photo.read())
        spoil = SPOILERS["inverted" if kind == "files" else "half"] if view in bad else np.copy
        image.putalpha(mask := Image.fromarray(spoil(photo.read()[..., 3])))
        if kind == "files":
            (root / "masks" / photo.name).parent.mkdir(parents=True, exist_ok=True)
            mask.save(root / "masks" / photo.name)
        on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        {"alpha": image, "files": image.convert("RGB"), "white": on_white}[kind].save(photo.path)
    with pytest.warns(BakelightWarning, match="4 of 40 .*: train/005.png, train/006.png, train/021.png, train/033.png"):
        pixels = TrainingImages.read(bakelight.read_capture(root))
    sound = TrainingImages.read(bakelight.read_capture(capture))
    cube = find_cube(sound)
    pixels = pixels.cut_from_white() if kind == "white" else pixels
    for sized in pixels, pixels.within_side(48):
        assert not np.isin(sized.blocks[sized.training | sized.validation, 0], bad).any()
        assert carve(sized, cube, 5)[carve(sound, cube, 5, strict=True)].all()
    (problem,) = bakelight.info(root)["problems"]
    assert "train/021.png" in problem


def test_a_capture_of_blank_masks_is_not_blamed_on_its_poses(views):
    with pytest.raises(BakelightError, match="30 of 40 are blank") as caught:
        find_cube(pixels_with(views, range(30), np.zeros_like))
    assert "pose" not in str(caught.value)


def test_validation_falls_back_on_training_pixels_if_its_own_photo_is_odd(views):
    pixels = TrainingImages.of(views[0], lambda view: Picture(views[1][view]), 39).without([39])
    assert pixels.validation.any() and not (pixels.validation & pixels.training).any()
    assert pixels.blocks[pixels.validation, 0].max() < 39
