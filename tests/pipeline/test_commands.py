import base64
import io
import json
import re
import shutil
import subprocess
import sys
import urllib.request
import zipfile

import numpy as np
import pytest
from PIL import Image
from plain import DATA

from bakelight.demo import capture as demo_capture
from bakelight.pipeline import demo


def test_eval_scores_the_pictures_that_render_writes(run, made, capture, tmp_path):
    scores = json.loads(run("eval", made / "scene.bake", capture, "--json").out)
    run("render", made / "scene.bake", "--cameras", capture, "-o", tmp_path, "--depth")
    assert (len(scores["views"]), scores["resolution"]) == (5, [96, 96])
    for view in scores["views"]:
        rgba = np.asarray(Image.open(capture / view["file"])) / 255
        error = np.asarray(Image.open(tmp_path / f"{view['name']}.png")) / 255 - (
            rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:]
        )
        assert view["psnr"] == pytest.approx(-10 * np.log10(np.mean(error**2)), abs=1e-3)
        assert 0.85 < view["ssim"] < 1
        assert 3 < np.median(np.load(tmp_path / f"{view['name']}.depth.npy")[rgba[..., 3] == 1]) < 5
    assert scores["psnr"] == pytest.approx(np.mean([view["psnr"] for view in scores["views"]]))


def test_eval_labels_training_views(run, made, capture):
    printed = run("eval", made, capture, "--split", "train")
    assert printed.out.count("trained on") == 41
    assert "not a test score" in printed.err


def test_render_overwrites_neither_its_own_pictures_nor_the_photos(run, made, capture, tmp_path):
    run("render", made, "--cameras", capture, "-o", tmp_path, "--split", "all")
    assert len(list(tmp_path.rglob("*.png"))) == 45
    assert "photos" in run("render", made, "--cameras", capture, "-o", capture / "test", status=2).err


def test_the_demo_leaves_a_data_set_of_the_same_name_alone(run, tmp_path):
    (tmp_path / "garden/images").mkdir(parents=True)
    assert "other photos" in run("demo", "--no-view", "--method", "merf", "-o", tmp_path, status=2).err
    assert [path.name for path in (tmp_path / "garden").iterdir()] == ["images"]


def test_the_demo_leaves_a_data_set_of_its_own_layout_alone(run, capture, tmp_path):
    before = (shutil.copytree(capture, tmp_path / "orrery") / "train/000.png").read_bytes()
    assert "other photos" in run("demo", "--no-view", "-o", tmp_path, "--force", status=2).err
    assert (tmp_path / "orrery/train/000.png").read_bytes() == before


def test_bench_and_info(run, made, capture):
    assert json.loads(run("bench", made, "--cameras", capture, "--views", 3, "--json").out)["views"] == 3
    assert json.loads(run("info", capture, "--json").out)["splits"] == {"train": 40, "test": 5}
    assert json.loads(run("info", DATA / "balls_sh9.npz", "--json").out)["nodes"] == 1967
    assert re.search(r"trained on +40 photos", run("info", made / "scene.bake").out)
    assert "checkpoint" in run("info", made / "field.ckpt").out


def test_info_keeps_long_names_apart_from_their_values(run, made_place):
    printed = run("info", made_place).out
    assert re.search(r"^plane resolution  \d", printed, re.MULTILINE) and "corrections yes" in printed


@pytest.mark.parametrize(("method", "photos"), [("auto", "orrery"), ("merf", "garden")])
def test_the_stages_and_the_demo(run, tmp_path, monkeypatch, method, photos):
    monkeypatch.setattr(
        demo, "write_demo_capture", lambda folder, **given: demo_capture.write_demo_capture(folder, 48, 16, **given)
    )
    assert run("demo", "--no-view", "--method", method, "-o", tmp_path, "--steps", 40).out.strip() == str(
        tmp_path / "scene.bake"
    )
    assert "already made" in run("demo", "--no-view", "--method", method, "-o", tmp_path).err
    run("train", tmp_path / photos, "-o", tmp_path / "stages", "--steps", 40)
    run("bake", tmp_path / "stages/field.ckpt", "-o", tmp_path / "baked.bake")
    run("tune", tmp_path / "baked.bake", tmp_path / photos, "-o", tmp_path / "tuned.bake", "--steps", 5)
    assert "kB" in run("compress", tmp_path / "tuned.bake", "-o", tmp_path / "small.bake").out
    assert "--force" in run("make", tmp_path / photos, "-o", tmp_path, "--steps", 5, status=2).err


def test_exports_are_compressed_and_tell_nothing_of_the_photos_or_the_disk(run, made, tmp_path):
    title = "</title><script>alert(1)</script>"
    assert "<iframe" in run("export", made, "--format", "html", "-o", tmp_path / "a.html", "--title", title).out
    assert "<bake-light" in run("export", made, "--format", "site", "-o", tmp_path / "site").out
    assert title not in (tmp_path / "a.html").read_text()
    pages = [path.read_text() for path in (tmp_path / "a.html", made / "scene.html")]
    embedded = [base64.b64decode(re.search(r'type="text/plain">([^<]{99,})<', page)[1]) for page in pages]
    for data in [*embedded, *(path.read_bytes() for path in (tmp_path / "site").glob("*.bake"))]:
        manifest = json.loads(zipfile.ZipFile(io.BytesIO(data)).read("manifest.json"))
        assert (manifest["octree"]["encoding"], manifest["trained_on"], manifest["settings"]) == ("packed", [], {})
    assert not any(word in page for page in pages for word in ("secret-client", str(made.parent)))


def test_an_export_that_would_not_open_again_says_so(run, made, tmp_path):
    assert ".npz" in run("export", made, "--format", "svox", "-o", tmp_path / "tree").err
    assert not run("export", made, "--format", "svox", "-o", tmp_path / "tree.npz").err


def test_an_export_replaces_only_an_earlier_export(run, made, tmp_path):
    folder = shutil.copytree(made, tmp_path / "a")
    other = shutil.copytree(made, tmp_path / "b")
    run("compress", folder, "-o", folder / "scene.bake", status=2)
    run("export", folder, "--format", "site", "-o", folder, "--force", status=2)
    run("export", folder, "--format", "site", "-o", other, status=2)
    run("compress", folder, "-o", other / "scene.bake", status=2)
    (tmp_path / "index.html").write_text("my own page")
    run("export", folder, "--format", "html", "--no-compress", "-o", tmp_path / "index.html", status=2)
    run("export", folder, "--format", "html", "--no-compress", "-o", other / "scene.html")
    assert (tmp_path / "index.html").read_text() == "my own page"
    assert (
        (folder / "scene.bake").read_bytes()
        == (other / "scene.bake").read_bytes()
        == (made / "scene.bake").read_bytes()
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("info {tmp}/gone.bake", "gone.bake"),
        ("view {tmp}/text.bake", "text.bake"),
        ("eval {tmp}/text.bake {capture}", "text.bake"),
        ("eval {made} {tmp}", "is not a capture"),
        ("eval {made} {capture} --split val", "no val views"),
        ("make {tmp}/gone -o {tmp}/out", "gone"),
        ("make {capture} -o {tmp}/text.bake/out", "cannot be written"),
        ("make {capture} -o {tmp}/out --time soon", "not a time"),
        ("make {capture} -o {tmp}/out --device cuda", "no GPU can be used"),
        ("bake {made}/scene.bake -o {tmp}/a.bake", "already baked"),
        ("bake {made} -o {tmp}/a.npz", "would hold a .bake"),
        ("compress {made} -o {tmp}/a.npz", "would hold a .bake"),
        ("view {capture}", "has no scene in it"),
        ("export {made}/field.ckpt --format svox -o {tmp}/a.npz", "bakelight bake"),
        ("export {made} --format obj -o {tmp}/a.obj", "html, site, svox, volrend"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(run, made, capture, tmp_path, arguments, words):
    (tmp_path / "text.bake").write_text("not a scene")
    printed = run(*(word.format(tmp=tmp_path, made=made, capture=capture) for word in arguments.split()), status=2)
    assert (printed.out, printed.err.count("error: ")) == ("", 1)
    assert words in printed.err


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        ("--help", "numpy"),
        ("info {made}", "numba"),
        ("render {made} --cameras {capture} -o {tmp}", "torch"),
        ("export {made} --format site -o {tmp}", "torch"),
        ("export {place} --format site -o {tmp}", "torch"),
    ],
)
def test_light_commands_stay_light(made, made_place, capture, tmp_path, arguments, unneeded):
    words = [word.format(tmp=tmp_path, made=made, place=made_place, capture=capture) for word in arguments.split()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bakelight", *words], capture_output=True, text=True, check=True
    )
    assert "typer" in done.stderr
    assert not re.search(rf"\| +{unneeded}$", done.stderr, re.MULTILINE)


def test_view_serves_an_svox_tree_on_loopback():
    command = [sys.executable, "-m", "bakelight", "view", DATA / "balls_sh9.npz", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            data = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "scene.bake").read()
        finally:
            server.terminate()
    assert json.loads(zipfile.ZipFile(io.BytesIO(data)).read("manifest.json"))["octree"]["leaves"] == 4660
