"""MERF's stages, as the pipeline calls them."""

import math
from dataclasses import replace

from bakelight.compute import on_device
from bakelight.errors import BakelightError, warn
from bakelight.merf.baking import trimmed
from bakelight.merf.cropping import clear_outside
from bakelight.merf.gating import photos_for
from bakelight.merf.lessons import Lessons
from bakelight.merf.paper import making as paper
from bakelight.merf.paper.baking import materialise
from bakelight.merf.paper.field import VirtualLattice, read_virtual
from bakelight.merf.planning import plan_for
from bakelight.merf.scene import Merf, TrainedLattice
from bakelight.merf.surfaces import Surfaces
from bakelight.merf.survey import Seen, seconds_to_survey, survey
from bakelight.merf.tuning import Tuner, TuningRecipe
from bakelight.progress import Progress, Report
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.interface import About, Scene
from bakelight.training.calibration import Calibration
from bakelight.training.diagnosis import require_cameras
from bakelight.training.loop import Budget, run
from bakelight.training.pixels import Pixels
from bakelight.training.retouching import with_score_of
from bakelight.training.settings import Settings

_LEAST_TRAINING_SECONDS = 2
_MIN_TUNING_SHARE = 0.15  # of the whole budget
_BYTES_A_SECOND = 150e6  # for rounding, copying and writing a lattice
_RETUNING = TuningRecipe(first_rate=0.4)


def training_share(seconds: float) -> float:
    """Nearly all. Training itself leaves the time that baking will take."""
    return 0.999


def read_checkpoint(section: Manifest, arrays: Arrays, about: About) -> Scene:
    return (read_virtual if section["encoding"] == "virtual" else TrainedLattice.read_plain)(section, arrays, about)


def train(
    pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report, earlier: Scene | None = None
) -> Scene:
    if isinstance(earlier, VirtualLattice):
        return paper.train(pixels, about, settings, budget, report, earlier)
    if isinstance(earlier, Merf):
        lessons = Lessons(pixels, earlier.placement, about.background, earlier.deferred, settings.seed)
        recipe = replace(_RETUNING, quantised=settings.quantisation_aware)
        as_found, anew = Calibration(pixels, correcting=False), replace(budget, schedule_from=0)
        return _train_lattice(earlier.with_about(about), lessons, recipe, as_found, anew, report)

    surfaces = Surfaces(pixels, about, settings)
    if settings.published:
        return paper.train(pixels, surfaces.about, settings, budget, report)
    if budget.is_short_of(_LEAST_TRAINING_SECONDS):
        raise BakelightError("reading the photos left no time to train.\nAllow more --time, or use --downscale.")

    plan = plan_for(surfaces.framing, settings, budget.effort("effort"))
    sampled, lessons = surfaces.sampled(plan, budget.share(plan.field_share), report)
    report(Progress("train", 1, note=f"The scene has {sampled.parts()}."))
    steps = None if budget.steps is None else math.floor((1 - plan.field_share) * budget.steps)
    return _train_lattice(sampled, lessons, plan.tuning, surfaces.calibration, replace(budget, steps=steps), report)


def _train_lattice(
    start: Merf, lessons: Lessons, recipe: TuningRecipe, calibration: Calibration, budget: Budget, report: Report
) -> TrainedLattice:
    def seconds_to_leave() -> float:
        """`make` goes on to bake, and writes the lattice twice."""
        baking = 1.3 * seconds_to_survey(start) + _seconds_to_write(start) if budget.seconds_after else 0
        return baking + _seconds_to_write(start)

    rest = budget.leaving(seconds_to_leave)
    if rest.is_short_of(0):  # a late scene is better than none, after all that training
        warn("baking needs all the time that is left, so this will take longer than --time")
        extra = max(_MIN_TUNING_SHARE * budget.deadline, _LEAST_TRAINING_SECONDS)
        budget.journal.forgive(extra - rest.seconds)
    tuner = Tuner(start, lessons, recipe, calibration.recorded_in)
    run("tune", tuner, rest, report)
    return tuner.finished()


def _seconds_to_write(scene: Merf) -> float:
    return (scene.lattice.planes.nbytes + scene.lattice.blocks.nbytes) / _BYTES_A_SECOND


def finish(
    field: TrainedLattice | VirtualLattice, pixels: Pixels, settings: Settings, budget: Budget, report: Report
) -> Merf:
    """Training ends on the scene's own bytes, so there is nothing to tune."""
    return bake(field, settings, budget, report)


def bake(field: TrainedLattice | VirtualLattice, settings: Settings, budget: Budget, report: Report) -> Merf:
    require_cameras(field.about)
    if isinstance(field, VirtualLattice):
        with on_device(field.networks.device):
            trained = materialise(field, budget, report)
        return trimmed(trained, Seen(trained.occupied, trained.lattice.present))
    if settings.published:
        raise BakelightError(
            "MERF's own baking needs the network that its own recipe trains, and this field has none.\n"
            "Leave out --preset, or train with --preset paper."
        )
    return trimmed(field, survey(field, on_view=lambda done: report(Progress("bake", done, budget.seconds_left()))))


def tune(scene: Merf, pixels: Pixels, settings: Settings, budget: Budget, report: Report) -> Merf:
    photos = photos_for(scene, pixels)
    tuner = Tuner(
        scene, Lessons(photos, scene.placement, scene.about.background, scene.deferred, settings.seed), _RETUNING
    )
    before = scene.with_about(scene.about.scored(tuner.validate()))
    run("tune", tuner, budget.earlier(_seconds_to_write(scene)), report)
    tuned = Merf.of(tuner.finished())
    for crop in scene.about.crops:
        clear_outside(tuned, crop.region)
    best = max(tuned, before, key=lambda one: one.about.settings["validation_psnr"])
    return best if photos is pixels else with_score_of(scene, best)
