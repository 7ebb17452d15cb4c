"""A capture, the settings to use it with, and the clock: what `make`, `train` and `tune` work from."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

from bakelight.capture.footage import Footage
from bakelight.capture.model import Capture
from bakelight.capture.reading import CaptureLike, look_at, read_capture
from bakelight.compute import current_device, on_device
from bakelight.compute.host.clock import excluding_pauses
from bakelight.compute.team import ALONE, LostProcess, Team, launched_team
from bakelight.errors import BakelightError, warn
from bakelight.geometry.camera import point_looked_at, up_direction
from bakelight.pipeline import methods
from bakelight.pipeline.loading import load
from bakelight.pipeline.outputs import Outputs
from bakelight.pipeline.photos import digest_of, for_training, object_in, posed, training_views
from bakelight.pipeline.places import CAPTURE_FOLDER, CHECKPOINT_FILE, JOURNAL_FILE, OBJECT_FOLDER, SCENE_FILE
from bakelight.pipeline.starting import Request, how_to_start
from bakelight.pipeline.stopping import stopping_cleanly
from bakelight.pipeline.workspace import occupying
from bakelight.progress import Progress, Report, silent
from bakelight.scene.interface import About, Scene, TrainingView, View, triple
from bakelight.spoken import spoken_time
from bakelight.training.diagnosis import pose_fault
from bakelight.training.journal import Journal, read_journal
from bakelight.training.loop import Budget, Learner
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings
from bakelight.version import __version__

_USUAL_SECONDS, _USUAL_PIXELS = 600, 100 * 800 * 800


class Job:
    """The clock starts here."""

    def __init__(self, source: CaptureLike, settings: Settings, report: Report, journal: Journal) -> None:
        self.report, self.journal = journal.off_the_clock(report), journal
        downscale = 1 if settings.downscale is None and settings.published else settings.downscale
        self.capture, downscale = for_training(source, report, settings.holdout, settings.masks, downscale)
        self.settings, self.done = replace(settings, downscale=downscale), 0.0

    @cached_property
    def views(self) -> tuple[TrainingView, ...]:
        return training_views(self.capture)

    def choose_time(self, usual_share: float = 1) -> None:
        if self.settings.time is None and self.settings.steps is None:
            self.settings = replace(self.settings, time=max(30, usual_share * _suitable_seconds(self.capture)))

    def announce(self, team: Team = ALONE) -> None:
        budget, device = self.budget(), current_device().spoken
        length = spoken_time(budget.deadline) if budget.steps is None else f"{budget.steps:,} steps"
        where = device if team.size == 1 else f"{team.size} processes, this one with {device}"
        plan = f"Learning from {len(self.capture.select('train'))} photos for {length} on {where}."
        self.report(Progress("read", 0, budget.seconds_left(), note=plan))

    def budget(self, time_share: float = 1) -> Budget:
        """For a stage that takes this share of the time that is left."""
        if self.settings.seconds is None:
            return Budget(steps=round((self.settings.steps or 0) - self.done), journal=self.journal)
        return Budget(deadline=self.settings.seconds - self.done, journal=self.journal).share(time_share)


class FolderJob(Job):
    """One that trains a field into a folder. It can be resumed, extended, and shared by a team."""

    def __init__(
        self,
        source: CaptureLike,
        folder: Path,
        results: tuple[str, ...],
        settings: Settings,
        force: bool,
        report: Report,
    ) -> None:
        self.folder, self.team, self.outputs = folder, launched_team(), Outputs(force)
        self._source = source
        super().__init__(source, settings, report, Journal(folder / JOURNAL_FILE if self.team.leads else None))
        command = "make" if SCENE_FILE in results else "train"
        given = {"time": settings.seconds, "version": __version__, "command": command}
        identity = asdict(self.settings) | given | {"photos": digest_of(self.capture, self.views)}
        request = Request(identity, results, force, partial(self._is_equivalent, command))
        start = how_to_start(folder, request) if self.team.leads else None
        self.how, leaders = self.team.told(start[:2] if start else ("new", {}))
        if leaders["photos"] != identity["photos"]:
            raise BakelightError(f"{self.capture.root}: differs from the first process's.\nGive each the same capture.")

        self.settings = replace(self.settings, time=leaders["time"], steps=leaders["steps"])
        if settings.published and leaders["time"] is None and leaders["steps"] is None:
            raise BakelightError(
                "a paper's recipe is too long for a default budget.\n"
                "Give --time, or --steps: PlenOctrees took 2000000, and MERF 25000."
            )
        self.choose_time()
        self.settings = replace(self.settings, time=self.team.told(self.settings.seconds))
        self.identity: dict[str, Any] = identity | {"time": self.settings.time, "steps": self.settings.steps}
        self.done = leaders.get("done", 0)
        if self.how == "resumed":
            self.identity = {name: leaders.get(name, value) for name, value in self.identity.items()}
            with self.team.copy_of(folder / JOURNAL_FILE) as path:
                self.journal.resume(start.saved if start and start.saved else read_journal(path))
            report(Progress("read", 0, note=f"Resuming the unfinished job in {folder}."))
        elif self.how == "finished":
            report(Progress("read", 0, note=f"{folder / results[0]} is made. A longer --time would improve it."))
        else:
            self.journal.begin(self.identity | {"done": self.done})
        self.journal.on_stop = self._keep_what_there_is

    def _is_equivalent(self, command: str, name: str, value: Any) -> bool:
        """Whether a setting would have the same effect on this job if it had that value."""
        settings = self.settings
        if name == "masks":
            return read_capture(self._source, masks=value).ignored_photos() == self.capture.ignored_photos()
        if name == "method" and "auto" in (value, settings.method):
            automatic = methods.suited_to(self.pixels, replace(settings, method="auto"))[0]
            return automatic in (value, settings.method)
        ineffective = {
            "corrections": settings.published or settings.ndc,
            "resolution": command == "train",
            "object": bool(settings.object_at),
        }
        return ineffective.get(name, False)

    @cached_property
    def pixels(self) -> Pixels:
        pixels = Pixels.read(self.capture)
        fault = pose_fault(pixels.training_cameras, pixels.grey)
        if fault and not self.settings.corrections:
            warn(f"{self.capture.root}: {fault}")
        elif fault:
            raise BakelightError(
                f"{self.capture.root}: {fault}.\nCorrect the poses, or give its photos alone to find new ones."
            )
        return pixels

    def pixels_for(self, scene: Scene) -> Pixels:
        return self.pixels.corrected([view.correction for view in scene.about.trained_on])

    def shared(self, name: str) -> Scene:
        """One of the results, for every member of the team."""
        with self.team.copy_of(self.folder / name) as path:
            return load(path)

    def train(self, whole_time: bool) -> Scene:
        """The field, which is on disk by then."""
        if self.how == "finished" or self.journal.has_passed("train"):
            return self.shared(CHECKPOINT_FILE)
        self.announce(self.team)
        earlier = self.shared(CHECKPOINT_FILE) if self.done else None
        name, note = methods.suited_to(self.pixels, self.settings)
        self.report(Progress("read", 1, note=note))
        self.journal.note_passed("read")
        method, length = methods.making(name), self.settings.seconds or self.settings.steps or 1
        share = 1 if whole_time else method.training_share(self.budget().deadline)
        budget = replace(self.budget(share), schedule_from=self.done / length)
        if earlier:
            pixels, about = self.pixels_for(earlier), replace(earlier.about, settings=self.identity)
        else:
            pixels, about = self.pixels, first_about(self.capture, self.views, self.identity)
        with self.team.training():
            field = method.train(pixels, about, self.settings, budget, self.report, earlier)
        if self.team.leads:
            field.save(self.folder / CHECKPOINT_FILE)
        self.note_passed("train")
        return field

    def note_passed(self, stage: str) -> None:
        self.journal.note_passed(stage)
        self.journal.save()

    def _keep_what_there_is(self, learner: Learner) -> None:
        """A finished field that is being extended stays as it is."""
        if self.team.leads and not self.done and not self.journal.has_passed("train"):
            field = learner.so_far()
            about = replace(field.about, settings=field.about.settings | {"unfinished": True})
            field.with_about(about).save(self.folder / CHECKPOINT_FILE)


def first_about(capture: Capture, views: tuple[TrainingView, ...], settings: dict[str, Any]) -> About:
    cameras = [photo.upright_camera() for photo in capture.select("train")]
    view = View(triple(cameras[0].position), triple(point_looked_at(cameras)), triple(up_direction(cameras)), 40)
    return About(view, trained_on=views, settings=settings)


@contextmanager
def working_in(
    folder: Path,
    results: tuple[str, ...],
    source: CaptureLike,
    settings: Settings,
    weights: str | PathLike[str] | None,
    force: bool,
    report: Report,
) -> Iterator[FolderJob]:
    """Find the poses and the object, as need be, and keep a journal in the folder until the block ends well."""
    methods.asked_for(settings)  # refuses settings that clash, before any work
    with (
        on_device(settings.device, launched_team()),
        ExitStack() as stack,
        excluding_pauses(),
        stopping_cleanly() as journals,
    ):
        found, team = look_at(source), launched_team()
        report = report if team.leads else silent
        derived = OBJECT_FOLDER if settings.cuts_out else CAPTURE_FOLDER if isinstance(found, Footage) else None
        try:
            if team.leads:
                stack.enter_context(occupying(folder))
                outputs = Outputs(force or not derived or (folder / derived).exists())
                for name in results:  # before the long work of finding poses. `how_to_start` has the last word
                    outputs.claim(folder / name)
                whole = posed(found, folder, settings.frames, settings.masks, force, report)
                if settings.cuts_out:
                    masked = read_capture(whole, masks=settings.masks)
                    object_in(masked, folder, settings.object_at, weights, force, report)
            if team.told(device := current_device().name) != device:  # which also waits for the data set
                raise BakelightError(
                    f"this process would use the {device}, unlike the first.\nGive all the same --device."
                )
            capture = found if isinstance(found, Capture) and not derived else folder / str(derived)
            if settings.cuts_out:  # --masks was about the given photos. Round the object there is empty space
                settings = replace(settings, masks=None)
            job = FolderJob(capture, folder, results, settings, force, report)
            journals.append(job.journal)
            yield job
        except (KeyboardInterrupt, LostProcess):
            bake = f", or bake what there is with `bakelight bake {folder} -o FILE`"
            note = f"Stopped. Run the same command again to go on{bake * (folder / CHECKPOINT_FILE).exists()}."
            report(Progress("stop", 1, note=note))
            raise
        except BakelightError:
            for journal in journals:
                journal.end(finished=False)
            raise
        job.journal.end()


def _suitable_seconds(capture: Capture) -> float:
    """More pixels deserve more time and a faster device needs less."""
    pixels = sum(photo.camera.width * photo.camera.height for photo in capture.within("train"))
    seconds = _USUAL_SECONDS * math.sqrt(pixels / _USUAL_PIXELS) / current_device().speed
    return 30 * round(min(max(seconds, 60), 2 * _USUAL_SECONDS) / 30)
