import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageFilter

import bakelight
from bakelight.export.report.advice import advise
from bakelight.export.report.charts import camera_paths
from bakelight.export.report.measurements import Measurements, public_name
from bakelight.export.report.verdict import judge
from bakelight.pipeline.report import write_report
from bakelight.scene.metadata import About, Correction, TrainingView, View

LEVEL = [("train", second, 30 - 10 / second**2) for second in range(1, 20)]
RISING = [("train", second, 20 + second / 2) for second in range(20)]
VIEW = View((4.0, 0.0, 1.0), (0.0, 0.0, 0.0), (0.0, 0.0, 1.0), 40)


def test_the_report_scores_as_eval_does_and_needs_no_other_file(made, capture, tmp_path):
    scene, file = bakelight.load(made), tmp_path / "report.html"
    scene = scene.with_about(replace(scene.about, title="<script>"))
    made_with = {"curve": LEVEL, "stage_ends": {"train": 20, "tune": 85}, "files": [made / "scene.bake", made / "none"]}
    write_report(scene, bakelight.read_capture(capture), file, **made_with)
    page, views = file.read_text(), sorted(bakelight.evaluate(scene, capture).views, key=lambda view: view.psnr)
    shown = re.findall(r"<h3>(test/.*?)</h3>.*?<b>(.*?) dB", page, re.DOTALL)
    assert shown == [(view.file, f"{view.psnr:.2f}") for view in views]
    assert "<script" not in page and all(source.startswith("data:") for source in re.findall('src="(.*?)"', page))
    assert "1 min 5 s" in page and "<polyline" in page and "blurred" not in page


def test_training_views_are_labelled_and_a_blurred_one_is_found(made, capture, tmp_path):
    copy = shutil.copytree(capture, tmp_path / "capture")
    Image.open(copy / "train/017.png").filter(ImageFilter.GaussianBlur(2)).save(copy / "train/017.png")
    read = bakelight.read_capture(copy)
    write_report(bakelight.load(made), replace(read, photos=tuple(read.within("train"))), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "was trained on these photos" in page and "1 had under half the usual fine detail: train/017.png" in page


def placed(count, total=100):
    return SimpleNamespace(placed=count, total=total, unit="frames", gaps="0:03.0 to 0:09.5 of <b>.mp4")


def measured(count=60, arc=354, highest=3, correction=None, scores=(30, 31, 29, 30), curve=LEVEL, tested=True, **rest):
    places = [
        (4 * np.cos(a), 4 * np.sin(a), highest * (i % 2)) for i, a in enumerate(np.radians(np.linspace(0, arc, count)))
    ]
    cameras = [replace(VIEW, position=place).camera(800) for place in places]
    views = tuple(TrainingView("a", "", camera, correction or Correction()) for camera in cameras)
    named = {str(index): score for index, score in enumerate(scores)}
    return Measurements(About(VIEW, trained_on=views), named, tested, curve=curve, **rest)


def findings(**case):
    return [piece.finding for piece in advise(measured(**case))]


def verdict(**case):
    return judge(measurements := measured(**case), advise(measurements))


def test_a_sound_capture_gets_no_advice():
    assert findings() == findings(arc=60, highest=0.5) == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"count": 20}, "few photos"),
        ({"arc": 270}, "One side"),
        ({"highest": 0.5}, "from above"),
        ({"correction": Correction(gains=(1.2, 1, 1))}, "Exposure"),
        ({"correction": Correction(turn=(0.005, 0, 0))}, "Poses"),
        ({"scores": (30, 31, 22, 30)}, "far below"),
        ({"scores": (15, 16, 15, 16), "curve": ()}, "poorly"),
        ({"scores": (17, 17, 17, 17), "curve": RISING, "count": 20}, "needs more photos"),
        ({"scores": (18, 18, 18, 18), "curve": (), "count": 12}, "few photos"),
        ({"placement": placed(80)}, "could not be placed"),
        ({"curve": RISING}, "still improving"),
    ],
)
def test_each_fault_gets_its_advice_and_no_other(fault, words):
    (finding,) = findings(**fault)
    assert words in finding


@pytest.mark.parametrize(
    ("case", "headline", "next_step"),
    [
        ({}, "Excellent", "ready to share"),
        ({"placement": placed(100)}, "Excellent", "ready to share"),
        ({"background_gain": 5}, "Good", "ready to share"),
        ({"scores": (22, 22), "curve": [(s, t, p - 7) for s, t, p in RISING]}, "Fair", "longer `--time`"),
        ({"scores": (17, 17), "curve": [(s, t, p + 3.5) for s, t, p in RISING]}, "Poor", "Take more photos"),
        ({"tested": False}, "Good (untested)", "Look round it"),
        ({"tested": False, "count": 12, "curve": RISING}, "Fair (untested)", "Take more photos"),
        ({"tested": False, "scores": (17, 17), "curve": ()}, "Poor (untested)", "nothing moved"),
        ({"placement": placed(95)}, "Good", "ready to share"),
        ({"placement": placed(75), "curve": RISING}, "Fair", "Film the missing stretches"),
        ({"placement": placed(50)}, "Poor", "Film the missing stretches"),
        ({"scores": ()}, "Not graded", "yourself"),
    ],
)
def test_the_verdict_gives_a_grade_and_the_step_that_would_help(case, headline, next_step):
    found = verdict(**case)
    assert found.headline == headline and next_step in found.next_step


@pytest.mark.parametrize("rising", ["train", "tune"])
def test_a_place_is_still_improving_only_if_its_lattice_is(made_place, garden, tmp_path, rising):
    curve = [
        (stage, second, psnr)
        for stage in ("train", "tune")
        for _, second, psnr in (RISING if stage == rising else LEVEL)
    ]
    read = bakelight.read_capture(garden)
    write_report(bakelight.load(made_place), replace(read, photos=read.photos[:4]), tmp_path / "r.html", curve=curve)
    assert ("still improving" in (tmp_path / "r.html").read_text()) == (rising == "tune")


def test_training_photos_that_are_listed_as_test_views_test_nothing(made, capture, tmp_path):
    read = bakelight.read_capture(capture)
    training = read.within("train")[:4]
    photos = (*training, *(replace(photo, name=f"again/{photo.name}", split="test") for photo in training))
    assert "(untested)" in write_report(bakelight.load(made), replace(read, photos=photos), tmp_path / "r.html")


def test_the_page_opens_with_the_verdict_links_the_scene_and_holds_no_path(made, capture, tmp_path):
    read, file = bakelight.read_capture(capture), tmp_path / "report.html"
    outside = tuple(replace(photo, name=f"../..{photo.path}") for photo in read.photos)
    given = {"placement": placed(50), "page": "javascript:a #1.html", "files": [made / "scene.bake"]}
    line = write_report(bakelight.load(made), replace(read, photos=outside), file, **given)
    page = file.read_text()
    assert line.startswith("Poor. ") and "50 of 100 frames" in line and re.search("<h2>(.*?)</h2>", page)[1] == "Poor"
    assert re.findall('href="(.*?)"', page) == ["javascript%3Aa%20%231.html"] and "&lt;b&gt;.mp4" in page
    assert "000.png" in page and capture.parent.name not in page and made.name not in page


def test_only_names_within_the_capture_keep_their_folders():
    names = "train/a.png", "../../home/me/a.png", "/home/me/a.png", "D:/me/a.png"
    assert list(map(public_name, names)) == ["train/a.png", "a.png", "a.png", "a.png"]


def test_the_drawing_of_the_cameras_does_not_tell_where_on_earth_they_were():
    cameras, shift = measured(count=9, arc=200).about.cameras, np.eye(4)
    shift[:3, 3] = 512_345, 5_412_345, 321
    surveyed = [replace(camera, pose=shift @ camera.pose) for camera in cameras]
    assert camera_paths({"train": surveyed}, VIEW.up) == camera_paths({"train": cameras}, VIEW.up)
