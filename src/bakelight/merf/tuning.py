"""The second stage of training, which is also what tunes a baked scene: the lattice's own bytes learn from photos."""

from dataclasses import dataclass, replace

import numpy as np

from bakelight.merf.descent import LearningLattice, Rates
from bakelight.merf.lessons import LessonRecipe, Lessons
from bakelight.merf.scene import Merf
from bakelight.merf.survey import survey
from bakelight.merf.tracing import Tracer


@dataclass(frozen=True)
class TuningRecipe:
    lesson: LessonRecipe = LessonRecipe(patch=1, distortion=0.003, sparsity=0, least_weight=2e-3, deferred_rate=0.002)
    samples: int = 1 << 17  # a batch
    plane_rates: tuple[float, float, float] = (0.1, 0.3, 0.1)  # colour, density and features
    grid_rates: tuple[float, float, float] = (0.2, 0.6, 0.2)
    floor: float = 0.01
    last_rate: float = 0.1
    joins: int = 4
    surveys: tuple[float, ...] = ()
    least_mark: float = 0.01


class Tuner:
    def __init__(self, scene: Merf, lessons: Lessons, recipe: TuningRecipe) -> None:
        self._lessons, self._recipe = lessons, recipe
        self._values = LearningLattice(scene.lattice, 2 * recipe.samples)
        self._scene = replace(scene, lattice=self._values.lattice, deferred=lessons.deferred)
        self._tracer = Tracer(self._values, lessons.deferred)
        self._joins, self._surveys = 0, list(recipe.surveys)

    def step(self, progress: float) -> None:
        recipe, tracer = self._recipe, self._tracer
        share = float(np.interp(progress, (0, 1), (1, recipe.last_rate)))
        self._lessons.give(tracer, self._scene.volume.course, recipe.lesson, recipe.samples, share)
        planes, grid = (Rates.of(*(share * rate for rate in rates), recipe.floor) for rates in (recipe.plane_rates, recipe.grid_rates))
        self._values.descend(tracer.samples.values, tracer.samples.matters[: tracer.sample_count], planes, grid)
        if progress * recipe.joins >= self._joins + 1:
            self._joins = int(progress * recipe.joins)
            self._values.join_blocks()
        if self._surveys and progress >= self._surveys[0]:
            del self._surveys[0]
            marks = survey(self._scene, recipe.least_mark)
            self._values.keep_blocks(marks.blocks)
            self._scene = replace(self._scene, lattice=self._values.lattice, occupied=marks.cells)

    def validate(self) -> float:
        return self._lessons.score(self._tracer, self._scene.volume.course)

    def scene(self) -> Merf:
        self._values.join_blocks()
        return replace(self._scene, lattice=self._values.rounded(), deferred=self._lessons.deferred.copy())
