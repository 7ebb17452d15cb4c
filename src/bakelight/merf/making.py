"""MERF's stages, as the pipeline calls them."""

import math
from dataclasses import replace

import numpy as np

from bakelight.errors import BakelightError
from bakelight.merf import deferred
from bakelight.merf.allowing import cells_in_view, open_air
from bakelight.merf.baking import trimmed
from bakelight.merf.field_training import FieldLearner
from bakelight.merf.framing import Framing, face_one_way, frame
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
from bakelight.training.fields import train_field
from bakelight.training.loop import Budget, run, working_time
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings
from bakelight.training.stereo import Cloud, find_points

TUNING_STEPS = 0  # training ends on the scene's own bytes

_LEAST_TRAINING_SECONDS = 2
_MOST_GIVEN_POINTS = 2000
_BYTES_A_SECOND = 150e6  # for rounding, copying and writing a lattice
_RETUNING = TuningRecipe(first_rate=0.4)


def training_share(seconds: float) -> float:
    """Nearly all. Training itself leaves the time that baking will take."""
    return 0.999


def read_checkpoint(section: Manifest, arrays: Arrays, about: About) -> Scene:
    return (read_virtual if section["encoding"] == "virtual" else TrainedLattice.read_plain)(section, arrays, about)


def train(pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report) -> Scene:
    cloud = find_points(pixels.training_cameras, pixels.grey)[0]
    # The points that came with the poses are surer, but crowd where there is most texture.
    even = cloud.joined(pixels.cloud.some(_MOST_GIVEN_POINTS)) if pixels.cloud else cloud
    framing = frame(pixels.training_cameras, even, np.array(about.view.up))
    cloud = cloud.joined(pixels.cloud) if pixels.cloud else cloud
    about = replace(about, view=framing.view, walk_through=framing.walk_through)
    if settings.preset == "paper":
        return paper.train(pixels, about, settings, budget, report)
    if budget.deadline - working_time() < _LEAST_TRAINING_SECONDS:
        raise BakelightError("reading the photos left no time to train.\nAllow more --time, or use --downscale.")
    # What no photo saw is least wrong in the photos' mean colour.
    about = about if pixels.masked else replace(about, background=triple(pixels.mean_colour()))
    plan = plan_for(framing, settings, budget)
    calibration = Calibration(pixels, settings.corrections)
    sampled, lessons = _find_surfaces(
        calibration, framing, cloud, about, plan, settings, budget.share(plan.field_share), report
    )
    report(Progress("train", 1, note=f"The scene has {sampled.parts()}."))
    steps = None if budget.steps is None else math.floor((1 - plan.field_share) * budget.steps)
    # `make` goes on to bake, and writes the lattice twice.
    baking = 1.3 * seconds_to_survey(sampled) + _seconds_to_write(sampled) if budget.seconds_after else 0
    rest = replace(budget, steps=steps).earlier(baking + _seconds_to_write(sampled))
    if rest.deadline < working_time():
        raise BakelightError("baking would leave no time to tune.\nAllow more --time, or lower --planes and --grid.")
    tuner = Tuner(sampled, lessons, plan.tuning)
    del sampled
    run("tune", tuner, rest, report)
    trained = tuner.scene().with_about(about.corrected(calibration.corrections()))
    return TrainedLattice.of(_with_score(trained, tuner.validate()))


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
    points = framing.placement.points(cloud.points)

    def learner_for(pixels: Pixels, part: Budget) -> FieldLearner:
        recipe = plan.field if part is budget else plan_for(framing, Settings(), part).field
        matte = deferred.matte_weights(settings.seed)
        lessons = Lessons(pixels, framing.placement, about.background, matte, settings.seed, calibration)
        cameras = lessons.cameras[: pixels.training_views]
        allowed = cells_in_view(cameras, recipe.occupancy_level)
        if face_one_way(cameras) and not framing.walk_through:  # else real walls too are near, and seen by few
            allowed &= ~open_air(cameras, points, cloud.views, recipe.occupancy_level)
        learner = FieldLearner(lessons, allowed, framing, plan.grid, recipe)
        if len(points):
            learner.start_from(points, cloud.views)
        return learner

    learner = train_field(learner_for, calibration, budget, report)
    lattice, occupied = learner.as_lattice(plan.planes)
    if not occupied.any():
        raise BakelightError(
            "training found no surface, so the scene is empty.\nTrain for longer, and check the poses."
        )
    lessons = learner.lessons
    return Merf(lattice, occupied, lessons.deferred, framing.placement, plan.step, framing.near, about), lessons


def _seconds_to_write(scene: Merf) -> float:
    return (scene.lattice.planes.nbytes + scene.lattice.blocks.nbytes) / _BYTES_A_SECOND


def _with_score(scene: Merf, psnr: float) -> Merf:
    return scene.with_about(replace(scene.about, settings=scene.about.settings | {"validation_psnr": round(psnr, 2)}))


def bake(field: TrainedLattice | VirtualLattice, settings: Settings, budget: Budget, report: Report) -> Merf:
    if not field.about.trained_on:
        raise BakelightError("the checkpoint does not record its cameras, which baking needs.\nTrain it again.")
    if isinstance(field, VirtualLattice):
        trained = materialise(field, budget, report)
        return trimmed(trained, Seen(trained.occupied, trained.lattice.present))
    return trimmed(field, survey(field, on_view=lambda done: report(Progress("bake", done, budget.seconds_left()))))


def tune(scene: Merf, field: Scene | None, pixels: Pixels, settings: Settings, budget: Budget, report: Report) -> Merf:
    lessons = Lessons(pixels, scene.placement, scene.about.background, np.array(scene.deferred), settings.seed)
    tuner = Tuner(Merf.of(scene), lessons, _RETUNING)
    before = tuner.validate()
    run("tune", tuner, budget.earlier(_seconds_to_write(scene)), report)
    tuned, after = tuner.scene(), tuner.validate()
    return _with_score(tuned if after >= before else scene, max(before, after))
