"""The rule for replacing files, through every command that writes one."""

import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from plain import DATA

import bakelight
from bakelight import BakelightError, BakelightWarning
from bakelight.provenance import Origin, read_seal, sealed


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Two small compressed scenes, so that no test waits for the compressor."""
    folder, first = tmp_path_factory.mktemp("scenes"), bakelight.load(DATA / "version_1_packed.bake")
    first.save(folder / "first.bake")
    bakelight.edit(first, folder / "second.bake", background="#102030")
    return folder / "first.bake", folder / "second.bake"


# Each command, and the files that it writes into a folder.
COMMANDS = {
    "compress": (lambda scene, out, _, **o: bakelight.compress(scene, out / "a.bake", **o), ["a.bake"]),
    "page": (lambda scene, out, _, **o: bakelight.export_scene(scene, out / "a", format="html", **o), ["a"]),
    "site": (
        lambda scene, out, _, **o: bakelight.export_scene(scene, out, format="site", **o),
        ["index.html", "scene.bake", "preview.bake", "poster.webp", "bakelight.js"],
    ),
    "render": (
        lambda scene, out, photos, **o: bakelight.render(scene, photos, out, depth=True, downscale=8, **o),
        ["000.png", "000.depth.npy"],
    ),
}


def change(path):
    if path.suffix == ".bake":
        bakelight.edit(bakelight.load(path), title="mine").save(path)
    else:
        content = bytearray(path.read_bytes())
        content[len(content) // 3] ^= 1
        path.write_bytes(content)


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_unchanged_file_from_the_same_source_is_replaced_unasked(name, scenes, capture, tmp_path):
    (command, files), (first, second) = COMMANDS[name], scenes

    def assert_refused(scene, words):
        before = snapshot(tmp_path)
        with pytest.raises(BakelightError, match=words):
            command(scene, tmp_path, capture)
        assert snapshot(tmp_path) == before

    command(first, tmp_path, capture)
    command(bakelight.load(first), tmp_path, capture)
    assert_refused(second, "--force")
    for file in (tmp_path / name for name in files):
        own = file.read_bytes()
        change(file)
        assert_refused(first, "--force")
        shutil.copy(first, file)  # a scene is not a page, and nobody's array is a render's depth
        assert_refused(first, "--force")
        file.write_bytes(own)
    command(second, tmp_path, capture, force=True)
    assert_refused(first, "--force")


def test_a_render_without_depth_does_not_disown_the_earlier_depth(scenes, capture, tmp_path):
    for depth in (True, False, True):
        bakelight.render(scenes[0], capture, tmp_path, depth=depth, downscale=8)
    with pytest.raises(BakelightError, match="made from something else"):
        bakelight.render(scenes[0], capture, tmp_path, split="train", downscale=8)


@pytest.mark.parametrize(
    "arguments",
    [
        "compress {scene} -o {link}",
        "edit {scene} --title a -o {scene}",
        "tune {scene} {photos} --steps 1 -o {scene}",
        "tune {scene} {photos} --steps 1 -o {photos}/train/003.png",
        "bake {field} -o {field}",
        "bake {tmp} -o {field}",
        "compress {scene} --photos {photos} -o {photos}/transforms_test.json",
        "export {scene} --format html -o {scene}",
        "export {scene} --format site -o {tmp}",
        "info {photos} --draw {photos}/test/000.png",
        "render {scene} --path {tmp}/path.gif -o {tmp}/path.gif",
    ],
)
def test_force_never_replaces_an_input(run, made, capture, tmp_path, arguments):
    places = {"tmp": tmp_path, "photos": shutil.copytree(capture, tmp_path / "photos"), "link": tmp_path / "link.bake"}
    places |= {"scene": shutil.copy(made / "scene.bake", tmp_path), "field": shutil.copy(made / "field.ckpt", tmp_path)}
    places["link"].hardlink_to(places["scene"])
    camera = f'{{"camera_to_world": {np.eye(4).ravel().tolist()}, "fov": 40}}'
    (tmp_path / "path.gif").write_text(
        f'{{"camera_path": [{camera}], "render_height": 8, "render_width": 8, "fps": 1}}'
    )
    before = snapshot(tmp_path)
    assert "inputs" in run(*arguments.format(**places).split(), "--force", status=2).err
    assert snapshot(tmp_path) == before


def test_a_film_removes_its_own_later_frames_and_nobodys_photos(scenes, tmp_path):
    bakelight.render_film(scenes[0], tmp_path, size="16x16", seconds=4, fps=1, depth=True)
    Image.new("RGB", (4, 4)).save(tmp_path / "00003.png")
    np.save(tmp_path / "00002.depth.npy", [1])
    with pytest.warns(BakelightWarning, match="00002.depth.npy, 00003.depth.npy, 00003.png, which are not"):
        bakelight.render_film(scenes[0], tmp_path, size="16x16", seconds=1, fps=1, force=True)
    names = ["00000.png", "00002.depth.npy", "00003.depth.npy", "00003.png"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names


def test_a_large_frame_is_rendered_in_strips_to_the_same_picture(scenes, tmp_path, monkeypatch):
    def frame(name):
        folder = bakelight.render_film(scenes[0], tmp_path / name, size="40x30", seconds=1, fps=1, depth=True)
        return np.asarray(Image.open(folder / "00000.png"), int), np.load(folder / "00000.depth.npy")

    picture, depth = frame("whole")
    monkeypatch.setattr("bakelight.pipeline.render_film._RAYS_AT_ONCE", 900)
    in_strips = frame("strips")
    assert np.ptp(picture) > 50 and np.abs(in_strips[0] - picture).max() <= 1
    np.testing.assert_allclose(in_strips[1], depth, atol=1e-3)


def test_a_merf_export_claims_each_of_its_files(tmp_path):
    (tmp_path / "occupancy_grid_8.png").write_text("mine")
    with pytest.raises(BakelightError, match=r"occupancy_grid_8\.png: is already there"):
        bakelight.export_scene(DATA / "version_1_merf.bake", tmp_path, format="merf")


def test_a_longer_job_keeps_what_was_edited_and_pages_that_it_was_not_asked_for(capture, tmp_path):
    def make(steps, **options):
        return bakelight.make(capture, tmp_path, steps=steps, downscale=3, resolution=32, **options)

    scene, page = tmp_path / "scene.bake", tmp_path / "scene.html"
    make(20)
    first_page = page.read_bytes()
    with pytest.warns(BakelightWarning, match="does not show this scene"):
        make(50, page=False)
    assert page.read_bytes() == first_page and not list(tmp_path.glob("*.old*"))
    second = make(50)
    assert second.fingerprint() in read_seal(page).origin.sources

    change(scene), change(page)
    edited = {scene.read_bytes(), page.read_bytes()}
    with pytest.warns(BakelightWarning, match=r"kept as .*scene\.old"):
        assert make(120).about.title is None
    assert {path.read_bytes() for path in tmp_path.glob("*.old*")} == edited

    scene.write_bytes(damaged := scene.read_bytes().replace(b"coefficients.bin", b"coefficients.xyz"))
    with pytest.warns(BakelightWarning, match=r"kept as .*scene\.old1"), pytest.warns(match="does not show"):
        longest = make(130, page=False)
    assert (tmp_path / "scene.old1.bake").read_bytes() == damaged

    extra = replace(longest.about.trained_on[0], fingerprint="a photo from another day")
    longest.with_training_views([extra]).save(scene)
    make(130)  # the stale page is written again, from the photos that this job has
    assert longest.fingerprint() in read_seal(page).origin.sources


@pytest.mark.parametrize("syntax", ["png", "html", "javascript"])
def test_no_byte_of_a_sealed_file_changes_unnoticed(syntax, tmp_path):
    file, origin = tmp_path / "file", Origin("kind", ("source",))
    Image.new("L", (2, 2), 7).save(file, "PNG")
    content = sealed(file.read_bytes() if syntax == "png" else b"text", syntax, origin)
    file.write_bytes(content)
    assert read_seal(file).origin == origin
    assert syntax != "png" or (np.asarray(Image.open(file)) == 7).all()
    for index in range(len(content) + 1):
        file.write_bytes(content[:index] + b"!" + content[index:])
        assert (seal := read_seal(file)) is None or seal.origin != origin


def test_no_scene_holds_a_path_outside_its_capture_and_a_compressed_one_holds_none(scenes, tmp_path):
    scene = bakelight.load(DATA / "version_1.bake")
    names = "../home/ann/a.jpg", "/home/ann/b.jpg", "C:/Users/ann/c.jpg", "flat 7/d.jpg"
    views = tuple(replace(scene.about.trained_on[0], name=name) for name in names)
    about = replace(scene.about, trained_on=views, settings={"object_at": "flat 7/d.jpg:3,4"})
    scene.with_about(about).save(tmp_path / "whole.bake")
    assert bakelight.info(tmp_path / "whole.bake")["trained_on"] == ["a.jpg", "b.jpg", "c.jpg", "flat 7/d.jpg"]
    bakelight.compress(bakelight.load(scenes[0]).with_about(about), tmp_path / "small.bake")
    assert bakelight.info(tmp_path / "small.bake")["trained_on"] == ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]
    assert b"flat" not in zipfile.ZipFile(tmp_path / "small.bake").read("manifest.json")


def test_other_machines_are_served_no_more_than_a_page_holds(made, monkeypatch):
    monkeypatch.setattr("ipaddress.IPv4Address.is_loopback", False)
    with bakelight.serve(made) as server:
        shown = bakelight.load(server.scene)
    assert shown.about == bakelight.load(made).about.public() and shown.about.trained_on == ()
