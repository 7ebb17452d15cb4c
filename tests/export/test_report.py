import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

import bakelight
from bakelight.export.report.advice import advise
from bakelight.pipeline.reporting import write_report
from bakelight.scene.interface import About, Correction, TrainingView, View

LEVEL = [("train", second, 30 - 10 / second**2) for second in range(1, 20)]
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


def findings(count=60, arc=354, highest=3, correction=None, scores=(30, 31, 29, 30), curve=LEVEL):
    places = [
        (4 * np.cos(a), 4 * np.sin(a), highest * (i % 2)) for i, a in enumerate(np.radians(np.linspace(0, arc, count)))
    ]
    cameras = [replace(VIEW, position=place).camera(800) for place in places]
    views = tuple(TrainingView("a", "", camera, correction or Correction()) for camera in cameras)
    named = {str(index): score for index, score in enumerate(scores)}
    return [piece.finding for piece in advise(About(VIEW, trained_on=views), named, {}, curve)]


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
        ({"scores": (15, 16, 15, 16)}, "poorly"),
        ({"curve": [("train", second, 20 + second / 2) for second in range(20)]}, "still improving"),
    ],
)
def test_each_fault_gets_its_advice_and_no_other(fault, words):
    (finding,) = findings(**fault)
    assert words in finding
