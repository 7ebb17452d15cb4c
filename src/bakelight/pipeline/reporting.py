"""The report on a scene that was made. It looks at a bounded sample of the photos, however many there are."""

import statistics
from collections.abc import Iterable, Mapping
from itertools import pairwise
from os import PathLike
from pathlib import Path

from bakelight.capture.model import Capture, Photo
from bakelight.compute import map_on_threads, on_device
from bakelight.export.report.advice import Curve, advise
from bakelight.export.report.charts import camera_paths, training_chart
from bakelight.export.report.comparing import Comparison, Shot, compare, sharpness
from bakelight.export.report.page import write_page
from bakelight.geometry.camera import Camera, some_of
from bakelight.progress import Progress, Report, silent
from bakelight.scene.interface import Scene

_MOST_SIDE = 1200
_SCORED_PIXELS, _READ_PIXELS = 6e6, 20e6  # that are rendered, and that are only decoded
_FEWEST, _MOST = 6, 60  # photos of either kind
_SHOWN, _MARKED = 8, 3


def write_report(
    scene: Scene,
    capture: Capture,
    path: str | PathLike[str],
    *,
    curve: Curve = (),
    stage_ends: Mapping[str, float] | None = None,
    files: Iterable[str | PathLike[str]] = (),
    title: str | None = None,
    report: Report = silent,
) -> None:
    """Write one HTML file that compares the scene with its photos, tells how it was made, and advises.

    `curve` lists (stage, seconds, PSNR), and `stage_ends` the second at which each stage ended, in order.
    Of `files`, the first is the headline, and those that are not there are left out.
    """
    trained = {view.name: view for view in scene.about.trained_on}
    tests, training = capture.within("test"), capture.within("train")

    def sample(photos: list[Photo], pixels: float) -> list[Shot]:
        shots = [Shot.of(photos[i], trained.get(photos[i].name), _MOST_SIDE) for i in some_of(len(photos), _MOST)]
        each = max((shot.photo.camera.width * shot.photo.camera.height for shot in shots), default=1)
        return [shots[index] for index in some_of(len(shots), max(int(pixels / each), _FEWEST))]

    scored, checked = sample(tests or training, _SCORED_PIXELS), sample(training, _READ_PIXELS)
    report(Progress("report", 0))
    with on_device("cpu"):
        scene.render(scene.about.view.camera(1))  # builds its lookup structure here, and not in several threads at once
        views = sorted(filter(None, map_on_threads(lambda shot: compare(scene, shot), scored)), key=lambda v: v.psnr)
        report(Progress("report", 0.6))
        measured = map_on_threads(lambda shot: (shot.photo.name, sharpness(scene, shot)), checked)
    sharp, scores = {name: s for name, s in measured if s is not None}, {v.photo.name: v.psnr for v in views}
    sizes, ends = {photo.name: photo.size for photo in capture.photos}, stage_ends or {}
    write_page(
        Path(path),
        views[:_SHOWN],
        title=title or scene.about.title or capture.root.resolve().name,
        psnr=statistics.fmean(scores.values()) if scores else None,
        scored=len(views),
        candidates=len(tests or training),
        trained_on=not tests,
        shrunk=any(view.photo.size != sizes[view.photo.name] for view in views),
        photos=len(trained or training),
        advice=advise(scene.about, scores, sharp, curve),
        cameras=camera_paths(_camera_groups(capture, views), scene.about.view.up),
        chart=training_chart(curve),
        stages={stage: end - start for stage, (start, end) in zip(ends, pairwise([0, *ends.values()]), strict=True)},
        sizes={file.name: file.stat().st_size for file in map(Path, files) if file.is_file()},
    )
    report(Progress("report", 1))


def _camera_groups(capture: Capture, views: list[Comparison]) -> dict[str, list[Camera]]:
    worst = {view.photo.name for view in views[: min(_MARKED, len(views) // 2)]}
    groups: dict[str, list[Camera]] = {"train": [], "test": [], "worst": []}
    for photo in capture.photos:
        kind = "worst" if photo.name in worst else "train" if photo.split == "train" else "test"
        groups[kind].append(photo.upright_camera())
    return groups
