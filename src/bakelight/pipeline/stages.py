"""`make`, and its stages one at a time."""

import math
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from bakelight.capture.model import Capture
from bakelight.capture.reading import CaptureLike, look_at
from bakelight.compute import thread_count
from bakelight.errors import BakelightError, warn
from bakelight.export import web
from bakelight.files import claim_output
from bakelight.geometry.camera import point_looked_at, up_direction
from bakelight.pipeline import methods
from bakelight.pipeline.loading import SceneLike, load, load_baked
from bakelight.pipeline.photos import for_training, posed, show_photos, training_views
from bakelight.pipeline.places import CAPTURE_FOLDER, CHECKPOINT_FILE, PAGE_FILE, SCENE_FILE
from bakelight.progress import Progress, Report, silent, spoken_size, spoken_time
from bakelight.scene.interface import About, Scene, View, triple
from bakelight.training.diagnosis import pose_fault
from bakelight.training.loop import Budget, working_time
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings
from bakelight.version import __version__

Output = str | PathLike[str]

_RESULTS = SCENE_FILE, CHECKPOINT_FILE, PAGE_FILE
_USUAL_SECONDS, _USUAL_PIXELS, _USUAL_THREADS = 600, 100 * 800 * 800, 2


def make(
    capture: CaptureLike,
    output: Output,
    *,
    force: bool = False,
    page: bool = True,
    report: Report = silent,
    **settings: Any,
) -> Scene:
    """Train, bake and tune a scene, and write `scene.bake`, `field.ckpt` and `scene.html` into the folder `output`.

    A video or photos without poses are posed first, into `capture` in that folder.
    The keyword settings are those of `Settings`: `time` or `steps`, `holdout`, `downscale`, `seed` and so on.
    """
    folder = Path(output)
    job = _Job.starting(capture, folder, _RESULTS, Settings(**settings), force, report)
    pixels = job.read_pixels()
    method = job.method(pixels)
    budget = job.budget(time_share=method.training_share(job.settings.seconds or math.inf))
    field = method.train(pixels, job.about(), job.settings, budget, report)
    field.save(folder / CHECKPOINT_FILE)
    pixels = pixels.corrected([view.correction for view in field.about.trained_on])
    rest = job.budget(step_share=method.TUNING_STEPS)
    scene = method.bake(field, job.settings, rest, report)
    if method.TUNING_STEPS:
        scene = method.tune(scene, field, pixels, job.settings, rest, report)
    scene.save(folder / SCENE_FILE)
    (folder / PAGE_FILE).unlink(missing_ok=True)  # it shows the scene that was just replaced
    report(Progress("write", 1, note=f"Made {folder / SCENE_FILE} in {spoken_time(working_time() - job.start)}."))
    if page:
        del field
        small = methods.using(scene.method).compress(scene, None, pixels, report)
        web.write_page(small, folder / PAGE_FILE, title=_title(capture, job.capture))
        size = spoken_size((folder / PAGE_FILE).stat().st_size)
        report(Progress("write", 1, note=f"Made {folder / PAGE_FILE} ({size}), which opens in any browser."))
    return scene


def _title(source: CaptureLike, capture: Capture) -> str:
    """The data set's name, or that of the footage which it was made from."""
    given = capture.root if isinstance(source, Capture) else Path(source)
    if capture.root.name != CAPTURE_FOLDER or given == capture.root:
        return capture.root.resolve().name
    return given.stem if given.is_file() else given.resolve().name


def claim_results(folder: Path, force: bool, names: tuple[str, ...] = _RESULTS) -> None:
    for name in names:
        claim_output(folder / name, force)


def train(
    capture: CaptureLike, output: Output, *, force: bool = False, report: Report = silent, **settings: Any
) -> Scene:
    """Train a field for the whole budget, and write it to `field.ckpt` in the folder `output`."""
    job = _Job.starting(capture, Path(output), (CHECKPOINT_FILE,), Settings(**settings), force, report)
    pixels = job.read_pixels()
    field = job.method(pixels).train(pixels, job.about(), job.settings, job.budget(), report)
    field.save(Path(output) / CHECKPOINT_FILE)
    return field


def bake(
    checkpoint: SceneLike,
    output: Output,
    *,
    resolution: int | None = None,
    force: bool = False,
    report: Report = silent,
) -> Scene:
    """Turn a trained field into a scene, untuned, and write it to the file `output`."""
    settings = Settings(resolution=resolution)
    beside = None if isinstance(checkpoint, Scene) else Path(checkpoint) / CHECKPOINT_FILE
    field = load(beside if beside and beside.is_file() else checkpoint)
    if field.kind != "checkpoint":
        raise BakelightError(f"{checkpoint}: is already baked.\nGive the {CHECKPOINT_FILE} that `train` wrote.")
    methods.asked_for(replace(settings, method=field.method))
    claim_output(Path(output), force)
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
    job = _Job(capture, Settings(**given.about.reading_options(**settings)), report, usual_share=0.25)
    claim_output(Path(output), force)
    job.announce()
    given, pixels = show_photos(given, job.capture)
    read_with = {"holdout": job.settings.holdout, "masks": job.settings.masks}
    given = given.with_about(replace(given.about, settings=given.about.settings | read_with))
    tuned = methods.making(given.method).tune(given, None, pixels, job.settings, job.budget(), report)
    tuned.save(output)
    return tuned


class _Job:
    """A capture, the settings to use it with, and the clock, which starts here."""

    def __init__(self, source: CaptureLike, settings: Settings, report: Report, usual_share: float = 1) -> None:
        self.start, self._report = working_time(), report
        methods.asked_for(settings)  # refuses settings that clash, before any work
        downscale = 1 if settings.downscale is None and settings.preset == "paper" else settings.downscale
        self.capture, downscale = for_training(source, report, settings.holdout, settings.masks, downscale)
        settings = replace(settings, downscale=downscale)
        self._photos = self.capture.select("train")
        if settings.time is None and settings.steps is None:
            settings = replace(settings, time=max(30, usual_share * _suitable_seconds(self.capture)))
        self.settings = settings

    @classmethod
    def starting(
        cls,
        source: CaptureLike,
        folder: Path,
        results: tuple[str, ...],
        settings: Settings,
        force: bool,
        report: Report,
    ) -> "_Job":
        """For a job that writes these results into a folder, and first the poses, if the capture has none."""
        methods.asked_for(settings)
        found = look_at(source)
        claim_results(folder, force, results)
        return cls(posed(found, folder, settings.frames, settings.masks, force, report), settings, report)

    def announce(self) -> None:
        seconds = self.settings.seconds
        length = f"{self.settings.steps:,} steps" if seconds is None else spoken_time(seconds)
        plan = f"Learning from {len(self._photos)} photos for {length} on {thread_count()} CPU threads."
        self._report(Progress("read", 0, seconds, note=plan))

    def read_pixels(self) -> Pixels:
        self.announce()
        pixels = Pixels.read(self.capture)
        fault = pose_fault(pixels.training_cameras, pixels.grey)
        if fault and not self.settings.corrections:
            warn(f"{self.capture.root}: {fault}")
        elif fault:
            raise BakelightError(
                f"{self.capture.root}: {fault}.\nCorrect the poses, or give its photos alone to find new ones."
            )
        return pixels

    def method(self, pixels: Pixels) -> methods.Making:
        name, note = methods.suited_to(pixels, self.settings)
        self._report(Progress("read", 1, note=note))
        return methods.making(name)

    def about(self) -> About:
        cameras = [photo.upright_camera() for photo in self._photos]
        view = View(triple(cameras[0].position), triple(point_looked_at(cameras)), triple(up_direction(cameras)), 40)
        settings = asdict(self.settings) | {"time": self.settings.seconds, "version": __version__}
        return About(view, trained_on=training_views(self.capture), settings=settings)

    def budget(self, time_share: float = 1, step_share: float = 1) -> Budget:
        """For a stage that takes this share of the time that is left, or of the steps."""
        if self.settings.seconds is None:
            return Budget(steps=math.ceil(step_share * (self.settings.steps or 0)))
        return Budget(deadline=self.start + self.settings.seconds).share(time_share)


def _suitable_seconds(capture: Capture) -> float:
    """More pixels deserve more time and more cores need less, though neither in proportion."""
    pixels = sum(photo.camera.width * photo.camera.height for photo in capture.within("train"))
    seconds = _USUAL_SECONDS * math.sqrt(pixels / _USUAL_PIXELS * _USUAL_THREADS / thread_count())
    return 30 * round(min(max(seconds, 60), 2 * _USUAL_SECONDS) / 30)
