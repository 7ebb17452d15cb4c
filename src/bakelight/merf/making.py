"""MERF's stages, as the pipeline calls them."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bakelight.errors import BakelightError
from bakelight.geometry.camera import face_one_way
from bakelight.merf import deferred
from bakelight.merf.allowing import cells_in_view, open_air
from bakelight.merf.baking import trimmed
from bakelight.merf.field_training import FieldLearner
from bakelight.merf.framing import Framing, frame
from bakelight.merf.lattice import BLOCK_SHAPE, CHANNELS, Lattice
from bakelight.merf.lessons import Lessons
from bakelight.merf.paper import making as paper
from bakelight.merf.paper.baking import materialise
from bakelight.merf.paper.field import VirtualLattice, read_virtual
from bakelight.merf.planning import Plan, plan_for
from bakelight.merf.scene import Merf, TrainedLattice
from bakelight.merf.survey import Seen, seconds_to_survey, survey
from bakelight.merf.tuning import Tuner, TuningRecipe
from bakelight.progress import Progress, Report
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.interface import About, Scene, triple
from bakelight.training.calibration import Calibration
from bakelight.training.fields import CALIBRATION, train_field
from bakelight.training.loop import Budget, run
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings
from bakelight.training.stereo import Cloud, find_points

_LEAST_TRAINING_SECONDS = 2
_MOST_GIVEN_POINTS = 2000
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
        as_found, anew = Calibration(pixels, correcting=False), replace(budget, schedule_from=0)
        return _train_lattice(earlier.with_about(about), lessons, _RETUNING, as_found, anew, report)

    cloud = find_points(pixels.training_cameras, pixels.grey)[0]
    # The points that came with the poses are surer, but crowd where there is most texture.
    even = cloud.joined(pixels.cloud.some(_MOST_GIVEN_POINTS)) if pixels.cloud else cloud
    framing = frame(pixels.training_cameras, even, np.array(about.view.up))
    cloud = cloud.joined(pixels.cloud) if pixels.cloud else cloud
    about = replace(about, view=framing.view, walk_through=framing.walk_through)
    if settings.published:
        return paper.train(pixels, about, settings, budget, report)
    if budget.seconds < _LEAST_TRAINING_SECONDS and not budget.journal.resuming:
        raise BakelightError("reading the photos left no time to train.\nAllow more --time, or use --downscale.")

    # What no photo saw is least wrong in the photos' mean colour.
    about = about if pixels.masked else replace(about, background=triple(pixels.mean_colour()))
    plan, calibration = plan_for(framing, settings, budget.effort("effort")), Calibration(pixels, settings.corrections)
    sampled, lessons = _find_surfaces(
        calibration, framing, cloud, about, plan, settings, budget.share(plan.field_share), report
    )
    report(Progress("train", 1, note=f"The scene has {sampled.parts()}."))
    steps = None if budget.steps is None else math.floor((1 - plan.field_share) * budget.steps)
    return _train_lattice(sampled, lessons, plan.tuning, calibration, replace(budget, steps=steps), report)


def _train_lattice(
    start: Merf, lessons: Lessons, recipe: TuningRecipe, calibration: Calibration, budget: Budget, report: Report
) -> TrainedLattice:
    def seconds_to_leave() -> float:
        """`make` goes on to bake, and writes the lattice twice."""
        baking = 1.3 * seconds_to_survey(start) + _seconds_to_write(start) if budget.seconds_after else 0
        return baking + _seconds_to_write(start)

    rest = budget.earlier(budget.journal.agreed("seconds to leave", seconds_to_leave))
    if rest.seconds < 0 and not budget.journal.resuming:
        raise BakelightError("baking would leave no time to tune.\nAllow more --time, or lower --planes and --grid.")
    tuner = Tuner(start, lessons, recipe, calibration.recorded_in)
    run("tune", tuner, rest, report)
    return tuner.finished()


def _find_surfaces(
    calibration: Calibration,
    framing: Framing,
    cloud: Cloud,
    about: About,
    plan: Plan,
    settings: Settings,
    budget: Budget,
    report: Report,
) -> tuple[Merf, Lessons]:
    points, journal = framing.placement.points(cloud.points), budget.journal
    matte = deferred.matte_weights(settings.seed)

    def lessons_from(pixels: Pixels) -> Lessons:
        return Lessons(pixels, framing.placement, about.background, matte, settings.seed, calibration)

    def learner_for(pixels: Pixels, part: Budget, name: str) -> FieldLearner:
        recipe = plan.field if part is budget else plan_for(framing, Settings(), part.effort(name)).field
        lessons = lessons_from(pixels)
        cameras = lessons.cameras[: pixels.training_views]
        allowed = cells_in_view(cameras, recipe.occupancy_level)
        if face_one_way(cameras) and not framing.walk_through:  # else real walls too are near, and seen by few
            allowed &= ~open_air(cameras, points, cloud.views, recipe.occupancy_level)
        known = partial(calibration.recorded_in, about)
        learner = FieldLearner(lessons, allowed, framing, plan.grid, recipe, settings.seed, known)
        if len(points):
            learner.start_from(points, cloud.views)
        return learner

    if journal.has_passed("surfaces"):  # the next stage will put its own values in
        journal.pin(CALIBRATION, calibration)
        present, occupied = journal.kept("surfaces").values()
        shapes = (3, plan.planes, plan.planes, CHANNELS), (np.count_nonzero(present), *BLOCK_SHAPE)
        lattice = Lattice.of_bytes(np.zeros(shapes[0], np.uint8), np.zeros(shapes[1], np.uint8), present)
        blank = Merf(lattice, occupied, matte, framing.placement, plan.step, framing.near, about)
        return blank, lessons_from(calibration.pixels())

    learner = train_field(learner_for, calibration, budget, report)
    sampled = learner.as_scene(plan.planes, plan.step).with_about(about)
    if not sampled.occupied.any():
        raise BakelightError(
            "training found no surface, so the scene is empty.\nTrain for longer, and check the poses."
        )
    journal.keep("surfaces", [sampled.lattice.present, sampled.occupied])
    journal.note_passed("surfaces")
    return sampled, learner.lessons


def _seconds_to_write(scene: Merf) -> float:
    return (scene.lattice.planes.nbytes + scene.lattice.blocks.nbytes) / _BYTES_A_SECOND


def finish(
    field: TrainedLattice | VirtualLattice, pixels: Pixels, settings: Settings, budget: Budget, report: Report
) -> Merf:
    """Training ends on the scene's own bytes, so there is nothing to tune."""
    return bake(field, settings, budget, report)


def bake(field: TrainedLattice | VirtualLattice, settings: Settings, budget: Budget, report: Report) -> Merf:
    if not field.about.trained_on:
        raise BakelightError("the checkpoint does not record its cameras, which baking needs.\nTrain it again.")
    if isinstance(field, VirtualLattice):
        trained = materialise(field, budget, report)
        return trimmed(trained, Seen(trained.occupied, trained.lattice.present))
    return trimmed(field, survey(field, on_view=lambda done: report(Progress("bake", done, budget.seconds_left()))))


def tune(scene: Merf, pixels: Pixels, settings: Settings, budget: Budget, report: Report) -> Merf:
    tuner = Tuner(
        scene, Lessons(pixels, scene.placement, scene.about.background, scene.deferred, settings.seed), _RETUNING
    )
    before = scene.with_about(scene.about.scored(tuner.validate()))
    run("tune", tuner, budget.earlier(_seconds_to_write(scene)), report)
    return max(Merf.of(tuner.finished()), before, key=lambda one: one.about.settings["validation_psnr"])
