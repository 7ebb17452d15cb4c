"""Formats, EXIF rotations, masks and limits."""

import io
import json
import os
import struct
import warnings
import zlib
from unittest.mock import Mock

import numpy as np
import pillow_heif
import pytest
from capture.test_colmap import colmap
from capture.test_places import transforms
from capture.test_reading import blender, photo
from PIL import Image, ImageCms, ImageOps

from bakelight import BakelightError, BakelightWarning, read_capture
from bakelight.capture import memory_budget
from bakelight.capture.footage import find_footage
from bakelight.capture.images import Orientation, read_header, read_rgba
from bakelight.geometry.camera import up_direction
from bakelight.pipeline.photos import read_for_training

pillow_heif.register_heif_opener()

RAMP = np.dstack([*np.mgrid[:6, :8] * 30, np.full((6, 8), 99)]).astype(np.uint8)
LOSSLESS = {
    "JPEG": {"quality": 100, "subsampling": 0},
    "WEBP": {"lossless": True},
    "HEIF": {"quality": -1, "chroma": 444},
}


def tagged(path, tag, pixels=RAMP, format=None):
    exif = Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(pixels).save(path, format, exif=exif.tobytes(), **LOSSLESS.get(format, {}))
    return path


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP"])
def test_a_format_is_told_by_its_content(tmp_path, format):
    Image.fromarray(RAMP).save(tmp_path / "a.jpg", format, **LOSSLESS.get(format, {}))
    np.testing.assert_allclose(read_rgba(tmp_path / "a.jpg", (8, 6))[..., :3], RAMP, atol=4)
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-40])
    with pytest.raises(BakelightError, match=r"a\.jpg.*truncated"):
        read_rgba(tmp_path / "a.jpg", (8, 6))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "1", "CMYK", "RGBA"])
def test_modes(tmp_path, mode):
    image = Image.fromarray(RAMP).convert(mode)
    image.save(tmp_path / "a.tif")
    assert (read_rgba(tmp_path / "a.tif", (8, 6)) == np.asarray(image.convert("RGBA"))).all()


@pytest.mark.parametrize("factor", [2, 3, 4, 6, 8, 16])
def test_a_jpeg_is_shrunk_without_a_shift(tmp_path, factor):
    ramp = np.broadcast_to(np.arange(240, dtype=np.uint8)[:, None], (96, 240, 3))
    Image.fromarray(ramp).save(tmp_path / "a.jpg", quality=100)
    small = read_rgba(tmp_path / "a.jpg", (240 // factor, 96 // factor))
    np.testing.assert_allclose(small[0, :, 0], ramp[0, :, 0].reshape(-1, factor).mean(axis=1), atol=1.01)


def test_a_colour_profile_is_converted_to_srgb(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    for embedded, expected in ((swapped, RAMP[..., ::-1]), (b"damaged", RAMP)):
        Image.fromarray(RAMP).save(tmp_path / "a.png", icc_profile=embedded)
        np.testing.assert_allclose(read_rgba(tmp_path / "a.png", (8, 6))[..., :3], expected, atol=3)


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [
        (1, 13, (184, 56, 42), (184, 56, 42)),
        (12, 13, (184, 56, 42), (200, 40, 30)),  # Display P3
        (9, 16, (110, 110, 110), (128, 128, 128)),  # PQ, at 45 cd/m²
    ],
)
def test_a_heics_own_way_of_naming_colours_is_followed(tmp_path, primaries, transfer, stored, expected):
    named = {"color_primaries": primaries, "transfer_characteristics": transfer}
    Image.new("RGBA", (8, 6), (*stored, 99)).save(tmp_path / "a.heic", **LOSSLESS["HEIF"], **named)
    np.testing.assert_allclose(read_rgba(tmp_path / "a.heic", (8, 6))[0, 0], (*expected, 99), atol=3)


def test_a_heic_is_shrunk_from_its_picture_and_not_from_its_thumbnail(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8))
    noise.save(tmp_path / "a.heic", thumbnails=[96], **LOSSLESS["HEIF"])
    np.testing.assert_allclose(read_rgba(tmp_path / "a.heic", (64, 64))[..., :3], noise.reduce(4), atol=3)


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
def test_either_format_may_have_the_brand_that_they_share(tmp_path, format):
    Image.new("RGB", (8, 6), (200, 40, 30)).save(file := io.BytesIO(), format)
    (tmp_path / "a.heif").write_bytes(file.getvalue()[:8] + b"mif1" + file.getvalue()[12:])
    np.testing.assert_allclose(read_rgba(tmp_path / "a.heif", (8, 6))[0, 0], (200, 40, 30, 255), atol=4)


def test_a_heic_is_always_upright(tmp_path):
    path = tagged(tmp_path / "a.heic", 6, format="HEIF")
    assert read_header(path)[:2] == ((6, 8), 1)
    np.testing.assert_allclose(read_rgba(path, (6, 8))[..., :3], np.rot90(RAMP, -1), atol=4)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_a_photo_can_be_read_as_stored_or_upright(tmp_path, format, tag):
    path = tagged(tmp_path / "a", tag, format=format)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tagged(io.BytesIO(), tag, format="PNG"))))
    assert read_header(path)[:2] == ((8, 6), tag)
    for applied, expected in ((False, RAMP), (True, upright)):
        read = read_rgba(path, expected.shape[1::-1], Orientation(tag, applied))
        np.testing.assert_allclose(read[..., :3], expected, atol=4)


def test_sizes_prove_that_poses_follow_the_tag_also_for_photos_whose_own_size_cannot(tmp_path):
    tagged(transforms(tmp_path) / "images/0.png", 6, np.rot90(RAMP))
    tagged(tmp_path / "images/1.png", 3, np.rot90(RAMP, 2))
    with warnings.catch_warnings(action="error"):
        assert all((photo.read()[..., :3] == RAMP).all() for photo in read_capture(tmp_path).photos[:2])


@pytest.mark.parametrize(("layout", "name", "tag"), [(transforms, "images/0.png", 3), (blender, "train/r_0.png", 6)])
def test_a_tag_that_nothing_decides_on_is_reported(tmp_path, layout, name, tag):
    tagged(layout(tmp_path) / name, tag)
    with pytest.warns(BakelightWarning, match="EXIF rotation"):
        assert (read_capture(tmp_path).photos[0].read()[..., :3] == RAMP).all()


@pytest.mark.parametrize(("tag", "top"), [(1, (0, -1)), (3, (0, 1)), (6, (-1, 0)), (8, (1, 0))])
def test_colmap_poses_stored_pixels_and_up_follows_the_tag(tmp_path, tag, top):
    tagged(colmap(tmp_path, ["a.png"]) / "images/a.png", tag)
    with warnings.catch_warnings(action="error"):
        (only,) = read_capture(tmp_path).photos
    assert (only.read()[..., :3] == RAMP).all()
    np.testing.assert_allclose(up_direction([only.upright_camera()]), only.camera.pose[:3, :2] @ top, atol=1e-6)


KEPT = np.pad(np.ones((2, 4), bool), 2)


def masked(root, name="masks/{}.png", kept=KEPT, encode=lambda kept: kept * np.uint8(255)):
    transforms(root)
    for index in range(3):
        photo(root / f"images/{index}.png", RAMP)
        photo(root / name.format(index), encode(np.roll(kept, index - 1, axis=1)))
    return root


@pytest.mark.parametrize(
    "name", ["masks/{}.png", "masks/{}.png.png", "Mask/images/{}_mask.tif", "masks_2/{}.bmp", "images/{}.mask.png"]
)
@pytest.mark.parametrize(
    "encode",
    [
        lambda kept: kept,
        lambda kept: kept.astype(np.uint8),
        lambda kept: kept * np.uint8(200),
        lambda kept: np.dstack([kept * 128, 0 * kept, 0 * kept]).astype(np.uint8).repeat(2, 0).repeat(2, 1),
    ],
)
def test_masks_are_found_and_read_as_programs_write_them(tmp_path, name, encode):
    capture = read_capture(masked(tmp_path, name, encode=encode))
    assert capture.masks == "empty" and (capture.photos[1].read()[..., 3] == 255 * KEPT).all()


def test_a_mask_of_sixteen_bits(tmp_path):
    root = masked(tmp_path, encode=lambda kept: np.where(kept, 40_000, 10).astype(np.uint16))
    assert (read_capture(root).photos[1].read()[..., 3] == 255 * KEPT).all()


def test_a_masks_alpha_counts_before_its_colour(tmp_path):
    root = masked(tmp_path, encode=lambda kept: np.dstack([RAMP, kept * np.uint8(255)]))
    assert (read_capture(root).photos[1].read()[..., 3] == 255 * KEPT).all()


@pytest.mark.parametrize(
    ("options", "asked", "meaning"),
    [
        ({"kept": ~KEPT}, None, "ignore"),
        ({"name": "mask.png"}, None, "ignore"),
        ({}, "ignore", "ignore"),
        ({}, "off", "off"),
    ],
)
def test_what_masks_mean(tmp_path, options, asked, meaning):
    capture = read_capture(masked(tmp_path, **options), masks=asked)
    rgba, ignored = capture.photos[1].read_masked()
    assert capture.masks == meaning and (rgba[..., 3] == 255).all()
    assert ignored is None if meaning == "off" else ignored.sum() in (8, 40)


def test_masks_that_do_not_fit_are_named(tmp_path):
    (masked(tmp_path) / "masks/2.png").unlink()
    with pytest.warns(BakelightWarning, match="no mask for 1 of 3 photos, such as images/2.png"):
        read_capture(tmp_path)
    photo(tmp_path / "masks/2.png", np.zeros((80, 20), np.uint8))
    with pytest.raises(BakelightError, match=r"masks/2\.png: its size"):
        read_capture(tmp_path)
    content = json.loads((tmp_path / "transforms.json").read_text())
    content["frames"][0]["mask_path"] = "masks/gone.png"
    (tmp_path / "transforms.json").write_text(json.dumps(content))
    with pytest.raises(BakelightError, match=r"gone\.png, is missing"):
        read_capture(tmp_path)


def claim_size(path, width, height):
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">2I", width, height) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_size_is_judged_by_headers_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_budget, "usable_memory", lambda: 2e9)
    for path in (blender(tmp_path) / "train").iterdir():
        claim_size(path, 16320, 12240)  # a phone's 200 megapixels
    notes = []
    assert read_for_training(tmp_path, notes.append, None, None)[1] == 3
    assert "5440×4080 (--downscale 3)" in notes[0].note
    with pytest.raises(BakelightError, match="need 2 GB of memory"):
        read_for_training(tmp_path, notes.append, None, None, downscale=1)
    claim_size(path, 30_000, 30_000)
    with pytest.raises(BakelightError, match="too many pixels"):
        read_capture(tmp_path)


def test_linear_images_are_refused_by_name(tmp_path):
    (blender(tmp_path) / "train/r_0.png").rename(tmp_path / "train/r_0.exr")
    with pytest.raises(BakelightError, match=r"r_0\.exr: is a raw or high-dynamic-range"):
        read_capture(tmp_path)


def test_an_ignoring_mask_leaves_alpha_as_empty_space(tmp_path):
    photo(masked(tmp_path, "images/dynamic_mask_{}.png") / "images/1.png")
    rgba, ignored = read_capture(tmp_path).photos[1].read_masked()
    assert (rgba[..., 3] == 200).all() and (ignored == KEPT).all()


def test_masks_of_photos_on_their_side_tell_how_those_of_photos_upside_down_were_drawn(tmp_path):
    corner = np.pad(np.ones((2, 3), bool), [(0, 4), (0, 5)])
    colmap(tmp_path, ["a.png", "b.png"])
    for name, tag, turns in (("a.png", 3, 2), ("b.png", 6, -1)):
        tagged(tmp_path / "images" / name, tag)
        photo(tmp_path / "masks" / name, np.rot90(corner, turns))
    assert all((photo.read_mask(photo.size) == 255 * corner).all() for photo in read_capture(tmp_path).photos)


def test_damaged_exif_does_not_spoil_a_photo(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert (read_rgba(tmp_path / "a.png", (8, 6))[..., :3] == RAMP).all()


def test_a_lens_for_larger_photos_that_does_not_say_so_is_refused(tmp_path):
    with pytest.raises(BakelightError, match=r"principal point \(16, 12\) does not suit a photo of 8×6"):
        read_capture(blender(tmp_path, fl_x=40, cx=16, cy=12))


@pytest.mark.filterwarnings("ignore::bakelight.BakelightWarning")
@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("zip/scan/images/{}.png", ["zip/scan/images_2/{}.png", "zip/scan/masks/{}.png"]),
        ("{}.png", ["{}.tif", "{}_mask.png", "._{}.png", "rejects/{}.png"]),
        ("day {}/a.png", ["day {}/masks/a.png", "__MACOSX/{}.png"]),
        ("images/{}.png", ["preview.png"]),
    ],
)
def test_which_files_of_a_folder_are_its_photos(tmp_path, wanted, others):
    for pattern in (wanted, *others):
        for index in range(3):
            photo(tmp_path / pattern.format(index))
    assert find_footage(tmp_path).photos == tuple(tmp_path / wanted.format(index) for index in range(3))


def test_a_folder_of_many_folders_is_not_listed_again_for_each(tmp_path, monkeypatch):
    for index in range(40):
        photo(tmp_path / f"{index}/a.png")
    monkeypatch.setattr(os, "scandir", scandir := Mock(wraps=os.scandir))
    assert len(find_footage(tmp_path).photos) == 40
    assert 0 < [call.args for call in scandir.call_args_list].count((tmp_path,)) < 20


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")
def test_links_are_followed_unless_they_lead_nowhere(tmp_path):
    photo(tmp_path / "0.png")
    for name, target in (("1.png", "0.png"), ("2.png", "0.png"), ("gone.png", "3.png"), ("loop.png", "loop.png")):
        (tmp_path / name).symlink_to(target)
    assert [path.name for path in find_footage(tmp_path).photos] == ["0.png", "1.png", "2.png"]
