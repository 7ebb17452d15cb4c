"""The second stage of training, which is also what tunes a baked scene: the lattice's own bytes learn from photos."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bakelight.compute import to_device, to_host
from bakelight.merf.descent import LearningLattice, Rates
from bakelight.merf.lessons import LessonRecipe, Lessons
from bakelight.merf.scene import Merf, TrainedLattice
from bakelight.merf.tracing import Tracer
from bakelight.scene.interface import About

_LESSON = LessonRecipe(distortion=0.015, least_weight=2e-3, deferred_rate=0.002)


@dataclass(frozen=True)
class TuningRecipe:
    lesson: LessonRecipe = _LESSON
    samples: int = 1 << 17  # a batch
    plane_rates: tuple[float, float, float] = (0.6, 1.2, 0.6)  # colour, density and features
    grid_rates: tuple[float, float, float] = (0.8, 1.6, 0.8)
    floors: tuple[float, float, float] = (0.03, 0.03, 0.003)  # keep a value that few rays meet near where it started
    first_rate: float = 1  # shares of the rates
    last_rate: float = 0.02
    quantised: bool = True
    steps_a_join: int = 200


class Tuner:
    KEPT = ("_lessons", "_values", "_steps")

    def __init__(
        self, scene: Merf, lessons: Lessons, recipe: TuningRecipe, about: Callable[[About], About] = lambda about: about
    ) -> None:
        """`about` brings what the scene knows up to date."""
        self._lessons, self._recipe, self._about = lessons, recipe, about
        self._values, self._course = (
            LearningLattice(scene.lattice, 2 * recipe.samples, recipe.quantised),
            to_device(scene.course),
        )
        self._scene = replace(TrainedLattice.of(scene), lattice=self._values.lattice)
        self._tracer, self._steps = Tracer(self._values, lessons.deferred), 0

    def step(self, progress: float) -> None:
        recipe, tracer = self._recipe, self._tracer
        share = float(np.interp(progress, (0, 1), (recipe.first_rate, recipe.last_rate)))
        self._lessons.give(tracer, self._course, recipe.lesson, recipe.samples, share, (1 + progress) / 2)
        planes, grid = (Rates.of(rates, recipe.floors, share) for rates in (recipe.plane_rates, recipe.grid_rates))
        self._values.descend(tracer.samples.values, tracer.samples.matters[: tracer.sample_count], planes, grid)
        self._steps += 1
        if self._steps % recipe.steps_a_join == 0:
            self._values.join_blocks()

    def validate(self) -> float:
        return self._lessons.score(self._tracer, self._course)

    def so_far(self) -> TrainedLattice:
        deferred, about = to_host(self._lessons.deferred).copy(), self._about(self._scene.about)
        return replace(self._scene, lattice=self._values.as_seen(), deferred=deferred, about=about)

    def finished(self) -> TrainedLattice:
        self._values.join_blocks()
        scene = self.so_far()
        return scene.with_about(scene.about.scored(self.validate()))
