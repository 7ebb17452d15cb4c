"""`make`, and its stages one at a time."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from bakelight.capture.model import Capture
from bakelight.capture.reading import CaptureLike
from bakelight.capture.records import placement_of
from bakelight.compute import on_device
from bakelight.compute.host.clock import excluding_pauses
from bakelight.errors import BakelightError, warn
from bakelight.export import web
from bakelight.files import write_file
from bakelight.pipeline import methods
from bakelight.pipeline.job import FolderJob, Job, working_in
from bakelight.pipeline.loading import SceneLike, files_of, load, load_baked, require_scene_name
from bakelight.pipeline.outputs import Outputs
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
from bakelight.provenance import Origin, read_seal, sealed
from bakelight.public import public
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
_PAGES = {PAGE_FILE: "page", REPORT_FILE: "report"}
_PRODUCT_BYTES = 3_400_000  # a page of a cut-out object stays under 5 MB, for shops and listings


@public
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
    results = RESULTS if page else (SCENE_FILE, CHECKPOINT_FILE)
    with working_in(Path(output), results, capture, Settings.of(settings), weights, force, report) as job:
        made = job.how == "finished" or job.journal.has_passed("scene")
        title = _title(capture, job.capture)
        if made:
            scene = job.shared(SCENE_FILE)
        elif watch and job.team.leads:
            with watching(job.journal, title) as watcher:
                job.report(Progress("read", 0, note=f"Watch it train at {watcher.url}", url=watcher.url))
                watcher.show(scene := _make_scene(job, page))
        else:
            scene = _make_scene(job, page)
        if page and job.team.leads:
            _write_pages(job, scene, title)
        if job.team.leads:
            _warn_of_stale_pages(job.folder, scene)
        return scene


def _origin(kind: str, job: FolderJob, scene: Scene) -> Origin:
    """`make` makes its results from the photos, and `export` makes the same page from the scene."""
    return Origin(kind, (job.identity["photos"], scene.fingerprint()))


def _is_wanted(path: Path, origin: Origin) -> bool:
    """Whether a page is missing, or is this job's own and shows an earlier scene."""
    seal = read_seal(path)
    return not path.exists() or bool(
        seal and seal.origin.matches(origin) and origin.sources[-1] not in seal.origin.sources
    )


def _warn_of_stale_pages(folder: Path, scene: Scene) -> None:
    for name in _PAGES:
        if (seal := read_seal(folder / name)) and scene.fingerprint() not in seal.origin.sources:
            warn(f"{folder / name}: does not show this scene. Delete it, and `make` will write it again")


def _write_pages(job: FolderJob, scene: Scene, title: str) -> None:
    if _is_wanted(path := job.folder / PAGE_FILE, origin := _origin("page", job, scene)):
        with on_device("cpu"):
            compress = partial(
                methods.using(scene.method).compress, scene, photos=job.pixels_for(scene), report=job.report
            )
            small = compress(None)
            if job.settings.cuts_out and len(small.to_bytes()) > _PRODUCT_BYTES:
                small = compress(_PRODUCT_BYTES)
            web.write_page(small, path, title, origin)
        job.journal.note_passed("page")
        job.report(
            Progress("write", 1, note=f"Made {path} ({spoken_size(path.stat().st_size)}), which opens in any browser.")
        )
    if _is_wanted(path := job.folder / REPORT_FILE, origin := origin._replace(kind="report")):
        ends = job.journal.passed if job.journal.curve else {}
        stages = {spoken: ends[stage] for stage, spoken in _STAGES.items() if stage in ends}
        files = [job.folder / name for name in RESULTS[:-1]]
        verdict = write_report(
            scene,
            job.capture,
            path,
            curve=job.journal.curve,
            stage_ends=stages,
            files=files,
            title=title,
            placement=placement_of(job.folder / CAPTURE_FOLDER) if job.capture.root.parent == job.folder else None,
            page=PAGE_FILE,
            report=job.report,
        )
        write_file(path, sealed(path.read_bytes(), "html", origin))
        job.report(Progress("write", 1, note=f"Made {path}, which compares the scene with the photos."))
        job.report(Progress("write", 1, note=verdict))


def _make_scene(job: FolderJob, page: bool) -> Scene:
    field, path = job.train(whole_time=False), job.folder / SCENE_FILE
    if not job.team.leads:
        return job.shared(SCENE_FILE)
    scene = methods.making(field.method).finish(field, job.pixels_for(field), job.settings, job.budget(), job.report)
    photos = (job.identity["photos"],)
    if job.done and path.is_file() and _score(earlier := load(path)) > _score(scene):
        warn("the added time did not improve the scene, so it stays as it was")
        scene = earlier.with_about(replace(earlier.about, settings=job.identity).scored(_score(earlier)))
    else:
        scene = scene.sealed(Origin("scene", photos))
        job.outputs.make_way(path, Origin("scene", photos))
    for name, kind in _PAGES.items() if page else ():  # they show the scene that is being replaced
        job.outputs.make_way(job.folder / name, Origin(kind, photos))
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


@public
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
    with working_in(Path(output), (CHECKPOINT_FILE,), capture, Settings.of(settings), weights, force, report) as job:
        return job.train(whole_time=True)


@public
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
    settings = Settings.of({"resolution": resolution, "preset": preset})
    beside = None if isinstance(checkpoint, Scene) else Path(checkpoint) / CHECKPOINT_FILE
    with on_device(device):
        field = load(checkpoint := beside if beside and beside.is_file() else checkpoint)
        if field.kind != "checkpoint":
            raise BakelightError(f"{checkpoint}: is already baked.\nGive the {CHECKPOINT_FILE} that `train` wrote.")
        methods.asked_for(replace(settings, method=field.method))
        require_scene_name(Path(output))
        Outputs(force, files_of(checkpoint)).claim(Path(output))
        scene = methods.making(field.method).bake(field, settings, Budget(), report)
    scene.save(output)
    return scene


@public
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
    chosen = Settings.of(given.about.reading_options(**settings))
    methods.asked_for(replace(chosen, method=given.method))
    methods.require_tuning_recipe(given.method, chosen)
    with on_device(chosen.device), excluding_pauses():
        job = Job(capture, chosen, report, Journal())
        require_scene_name(Path(output))
        Outputs(force, files_of(scene), job.capture.files()).claim(Path(output))
        job.choose_time(usual_share=0.25)
        job.announce()
        given, pixels = show_photos(given, job.capture)
        read_with = {"holdout": job.settings.holdout, "masks": job.settings.masks}
        given = given.with_about(replace(given.about, settings=given.about.settings | read_with))
        tuned = methods.making(given.method).tune(given, pixels, job.settings, job.budget(), job.report)
    tuned.save(output)
    return tuned
