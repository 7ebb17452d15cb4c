"""The first stage of the default recipe: framing the place, and finding its surfaces with the continuous field."""

from dataclasses import replace
from functools import partial

import numpy as np

from bakelight.errors import BakelightError
from bakelight.geometry.camera import face_one_way
from bakelight.merf import deferred
from bakelight.merf.allowing import cells_in_view, open_air
from bakelight.merf.field_training import FieldLearner
from bakelight.merf.framing import frame
from bakelight.merf.lattice import BLOCK_SHAPE, CHANNELS, Lattice
from bakelight.merf.lessons import Lessons
from bakelight.merf.planning import Plan, plan_for
from bakelight.merf.scene import Merf
from bakelight.progress import Report
from bakelight.scene.interface import About
from bakelight.training.attempts import CALIBRATION, train_field
from bakelight.training.calibration import Calibration
from bakelight.training.loop import Budget
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings
from bakelight.training.stereo import find_points

_MOST_GIVEN_POINTS = 2000


class Surfaces:
    def __init__(self, pixels: Pixels, about: About, settings: Settings) -> None:
        cloud = find_points(pixels.training_cameras, pixels.grey)[0]
        # The points that came with the poses are surer, but crowd where there is most texture.
        even = cloud.joined(pixels.cloud.some(_MOST_GIVEN_POINTS)) if pixels.cloud else cloud
        self.framing = framing = frame(pixels.training_cameras, even, np.array(about.view.up))
        self._cloud, self._seed = cloud.joined(pixels.cloud), settings.seed
        background = pixels.background(about.background)
        self.about = replace(about, view=framing.view, walk_through=framing.walk_through, background=background)
        self.calibration = Calibration(pixels, settings.corrections)

    def train(self, plan: Plan, budget: Budget, report: Report) -> FieldLearner:
        framing, views = self.framing, self._cloud.views
        points, known = framing.placement.points(self._cloud.points), partial(self.calibration.recorded_in, self.about)

        def learner_for(pixels: Pixels, part: Budget, name: str) -> FieldLearner:
            recipe = plan.field if part is budget else plan_for(framing, Settings(), part.effort(name)).field
            lessons = self._lessons(pixels)
            cameras = lessons.cameras[: pixels.training_views]
            allowed = cells_in_view(cameras, recipe.occupancy_level)
            if face_one_way(cameras) and not framing.walk_through:  # else real walls too are near, and seen by few
                allowed &= ~open_air(cameras, points, views, recipe.occupancy_level)
            learner = FieldLearner(lessons, allowed, framing, plan.grid, recipe, self._seed, known)
            if len(points):
                learner.start_from(points, views)
            return learner

        return train_field(learner_for, self.calibration, budget, report)

    def sampled(self, plan: Plan, budget: Budget, report: Report) -> tuple[Merf, Lessons]:
        """A lattice with the trained field's values, and the lessons to go on with."""
        journal, framing = budget.journal, self.framing
        if journal.has_passed("surfaces"):  # the next stage will put its own values in
            journal.pin(CALIBRATION, self.calibration)
            present, occupied = journal.kept("surfaces").values()
            shapes = (3, plan.planes, plan.planes, CHANNELS), (np.count_nonzero(present), *BLOCK_SHAPE)
            lattice = Lattice.of_bytes(np.zeros(shapes[0], np.uint8), np.zeros(shapes[1], np.uint8), present)
            blank = Merf(
                lattice, occupied, deferred.matte_weights(0), framing.placement, plan.step, framing.near, self.about
            )
            return blank, self._lessons(self.calibration.pixels())

        learner = self.train(plan, budget, report)
        sampled = learner.as_scene(plan.planes, plan.step).with_about(self.about)
        if not sampled.occupied.any():
            raise BakelightError(
                "training found no surface, so the scene is empty.\nTrain for longer, and check the poses."
            )
        journal.keep("surfaces", [sampled.lattice.present, sampled.occupied])
        journal.note_passed("surfaces")
        return sampled, learner.lessons

    def _lessons(self, pixels: Pixels) -> Lessons:
        matte = deferred.matte_weights(self._seed)
        return Lessons(pixels, self.framing.placement, self.about.background, matte, self._seed, self.calibration)
