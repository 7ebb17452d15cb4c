"""`make`, and its stages one at a time."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from bakelight.capture.model import Capture
from bakelight.capture.reading import CaptureLike
from bakelight.compute import on_device
from bakelight.errors import BakelightError, warn
from bakelight.export import web
from bakelight.pipeline import methods
from bakelight.pipeline.job import FolderJob, Job, working_in
from bakelight.pipeline.loading import SceneLike, claim_scene, load, load_baked
from bakelight.pipeline.photos import show_photos
from bakelight.pipeline.places import (
    CAPTURE_FOLDER,
    CHECKPOINT_FILE,
    OBJECT_FOLDER,
    PAGE_FILE,
    REPORT_FILE,
    RESULTS,
    SCENE_FILE,
)
from bakelight.pipeline.reporting import write_report
from bakelight.pipeline.watching import watching
from bakelight.progress import Progress, Report, silent
from bakelight.scene.interface import Scene
from bakelight.spoken import spoken_size, spoken_time
from bakelight.training.journal import Journal
from bakelight.training.loop import Budget
from bakelight.training.settings import Settings

Output = str | PathLike[str]

_STAGES = {
    "read": "read",
    "surfaces": "find surfaces",
    "train": "train",
    "extract": "extract",
    "scene": "finish",
    "page": "compress",
}
_PRODUCT_BYTES = 3_400_000  # a page of a cut-out object stays under 5 MB, for shops and listings


def make(
    capture: CaptureLike,
    output: Output,
    *,
    force: bool = False,
    page: bool = True,
    watch: bool = False,
    weights: str | PathLike[str] | None = None,
    report: Report = silent,
    **settings: Any,
) -> Scene:
    """Train, bake and tune a scene, and write `scene.bake`, `field.ckpt`, `scene.html` and `report.html` into `output`.

    A video or photos without poses are posed first, into `capture` in that folder.
    The keyword settings are those of `Settings`: `time` or `steps`, `holdout`, `downscale`, `seed` and so on.
    The same call again resumes an unfinished job, and one with a longer `time` or more `steps` extends a finished one.
    """
    with working_in(Path(output), RESULTS, capture, Settings(**settings), weights, force, report) as job:
        made = job.how == "not at all" or job.journal.has_passed("scene")
        title = _title(capture, job.capture)
        if made:
            scene = job.shared(SCENE_FILE)
        elif watch and job.team.leads:
            with watching(job.journal, title) as watcher:
                job.report(Progress("read", 0, note=f"Watch it train at {watcher.url}", url=watcher.url))
                watcher.show(scene := _make_scene(job))
        else:
            scene = _make_scene(job)
        if page and job.team.leads:
            _write_pages(job, scene, title)
        return scene


def _write_pages(job: FolderJob, scene: Scene, title: str) -> None:
    if not (path := job.folder / PAGE_FILE).exists():
        with on_device("cpu"):
            compress = partial(
                methods.using(scene.method).compress, scene, photos=job.pixels_for(scene), report=job.report
            )
            small = compress(None)
            if job.settings.cuts_out and len(small.to_bytes()) > _PRODUCT_BYTES:
                small = compress(_PRODUCT_BYTES)
            web.write_page(small, path, title)
        job.journal.note_passed("page")
        job.report(
            Progress("write", 1, note=f"Made {path} ({spoken_size(path.stat().st_size)}), which opens in any browser.")
        )
    if not (path := job.folder / REPORT_FILE).exists():
        ends = job.journal.passed if job.journal.curve else {}
        stages = {spoken: ends[stage] for stage, spoken in _STAGES.items() if stage in ends}
        files = [job.folder / name for name in RESULTS[:-1]]
        write_report(
            scene,
            job.capture,
            path,
            curve=job.journal.curve,
            stage_ends=stages,
            files=files,
            title=title,
            report=job.report,
        )
        job.report(Progress("write", 1, note=f"Made {path}, which compares the scene with the photos."))


def _make_scene(job: FolderJob) -> Scene:
    field, path = job.train(whole_time=False), job.folder / SCENE_FILE
    if not job.team.leads:
        return job.shared(SCENE_FILE)
    scene = methods.making(field.method).finish(field, job.pixels_for(field), job.settings, job.budget(), job.report)
    if job.done and _score(earlier := load(path)) > _score(scene):
        warn("the added time did not improve the scene, so it stays as it was")
        scene = earlier.with_about(replace(earlier.about, settings=job.identity).scored(_score(earlier)))
    for name in (PAGE_FILE, REPORT_FILE):  # they show the scene that is being replaced
        (job.folder / name).unlink(missing_ok=True)
    scene.save(path)
    job.note_passed("scene")
    job.report(Progress("write", 1, note=f"Made {path} in {spoken_time(job.journal.now())}."))
    return job.shared(SCENE_FILE) if job.team.size > 1 else scene


def _score(scene: Scene) -> float:
    return float(scene.about.settings.get("validation_psnr", 0))


def _title(source: CaptureLike, capture: Capture) -> str:
    """The data set's name, or that of the footage which it was made from."""
    given = capture.root if isinstance(source, Capture) else Path(source)
    if capture.root.name not in (CAPTURE_FOLDER, OBJECT_FOLDER) or given == capture.root:
        return capture.root.resolve().name
    return given.stem if given.is_file() else given.resolve().name


def train(
    capture: CaptureLike,
    output: Output,
    *,
    force: bool = False,
    weights: str | PathLike[str] | None = None,
    report: Report = silent,
    **settings: Any,
) -> Scene:
    """Train a field for the whole budget, and write it to `field.ckpt` in the folder `output`."""
    with working_in(Path(output), (CHECKPOINT_FILE,), capture, Settings(**settings), weights, force, report) as job:
        return job.train(whole_time=True)


def bake(
    checkpoint: SceneLike,
    output: Output,
    *,
    resolution: int | None = None,
    preset: str = "default",
    device: str = "auto",
    force: bool = False,
    report: Report = silent,
) -> Scene:
    """Turn a trained field into a scene, untuned, and write it to the file `output`."""
    settings = Settings(resolution=resolution, preset=preset)
    beside = None if isinstance(checkpoint, Scene) else Path(checkpoint) / CHECKPOINT_FILE
    with on_device(device):
        field = load(beside if beside and beside.is_file() else checkpoint)
        if field.kind != "checkpoint":
            raise BakelightError(f"{checkpoint}: is already baked.\nGive the {CHECKPOINT_FILE} that `train` wrote.")
        methods.asked_for(replace(settings, method=field.method))
        claim_scene(Path(output), force)
        scene = methods.making(field.method).bake(field, settings, Budget(), report)
    scene.save(output)
    return scene


def tune(
    scene: SceneLike,
    capture: CaptureLike,
    output: Output,
    *,
    force: bool = False,
    report: Report = silent,
    **settings: Any,
) -> Scene:
    """Tune a baked scene on photos, and write it to the file `output`. The scene's own holdout stays held out."""
    given = load_baked(scene)
    chosen = Settings(**given.about.reading_options(**settings))
    methods.asked_for(replace(chosen, method=given.method))
    with on_device(chosen.device):
        job = Job(capture, chosen, report, Journal())
        claim_scene(Path(output), force)
        job.choose_time(usual_share=0.25)
        job.announce()
        given, pixels = show_photos(given, job.capture)
        read_with = {"holdout": job.settings.holdout, "masks": job.settings.masks}
        given = given.with_about(replace(given.about, settings=given.about.settings | read_with))
        tuned = methods.making(given.method).tune(given, pixels, job.settings, job.budget(), report)
    tuned.save(output)
    return tuned
