"""The first stage of training: finding the surfaces with the continuous field."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, Tile, load_where, tile_kernel
from bakelight.merf.field import Field
from bakelight.merf.lessons import LessonRecipe, Lessons
from bakelight.merf.marching import SPAN, Course
from bakelight.merf.rendering import Marks, mark
from bakelight.merf.tracing import Tracer
from bakelight.training.adam import Adam
from bakelight.training.hash_grid import HashGrid, load_points
from bakelight.training.loop import between
from bakelight.training.occupancy import Occupancy
from bakelight.training.pruning import Pruner

_WARM_UP_STEPS = 20
_SETTLED_PROBES = 16


@dataclass(frozen=True)
class FieldRecipe:
    """Pairs go from the start of the stage to its end."""

    lesson: LessonRecipe = LessonRecipe(patch=1, distortion=0.01, sparsity=0, least_weight=1e-4, deferred_rate=0.003)
    levels: int = 8
    coarsest: int = 16  # cells a side
    finest: int = 512
    row_bits: int = 18
    rate: float = 0.02  # of the hash grid
    layer_rate: float = 0.01
    last_rate: float = 0.1  # as a share of the first
    settled: float = 0.4  # the progress by which the step has its final length, and from which the rate falls
    samples: tuple[int, int] = (1 << 16, 1 << 17)  # a batch
    steps_across: tuple[float, float] = (64, 256)  # the contracted cube
    fog: tuple[float, float] = (1.5, 1)
    least_opacity: tuple[float, float] = (0.3, 1)  # of an occupied cell, for a unit of contracted length
    samples_a_probe: tuple[float, float] = (1, 10)
    sharp_from: float = 0.4
    hold: int = 0
    marks_from: float = 0.7
    least_mark: float = 0.005


class FieldLearner:
    def __init__(self, lessons: Lessons, allowed: NDArray[np.bool_], near: float, marks: Marks, recipe: FieldRecipe) -> None:
        self._lessons, self._recipe = lessons, recipe
        resolutions = np.geomspace(recipe.coarsest, recipe.finest, recipe.levels).round()
        grid = HashGrid.zeros(tuple(map(int, resolutions)), recipe.row_bits)
        self.field = Field(grid, max(2 * recipe.samples[1], 1 << 17), recipe.fog, lessons.random)
        self._optimisers = [Adam(values) for values in self.field.parameters]
        self._tracer = Tracer(self.field, lessons.deferred)
        self.course = Course.through(allowed, SPAN / recipe.steps_across[0], near)
        self._pruner = Pruner(self.course.occupancy)
        self.marks = marks
        self._steps = self._probes = self._samples_since_probe = 0

    def step(self, progress: float) -> None:
        recipe, tracer, (table, *layers) = self._recipe, self._tracer, self._optimisers
        self._steps += 1
        self.course = self.course._replace(step=SPAN / np.float32(between(*recipe.steps_across, progress / recipe.settled)))
        share = min(1, self._steps / _WARM_UP_STEPS) * float(np.interp(progress, (recipe.settled, 1), (1, recipe.last_rate)))
        lesson = replace(recipe.lesson, distortion=recipe.lesson.distortion * min(1, progress / recipe.sharp_from) ** 2)
        self._lessons.give(tracer, self.course, lesson, between(*recipe.samples, progress), share)
        samples, count = tracer.samples, tracer.sample_count
        self.field.backward(count, samples.values, samples.matters, [o.gradient for o in self._optimisers])
        table.step(recipe.rate * share)
        for layer in layers:
            layer.step(recipe.layer_rate * share)
        self.field.backbone.reload()
        if progress > recipe.marks_from:
            _mark_samples(count, self.marks, samples.points, samples.weight)
        self._prune(between(*recipe.least_opacity, progress / recipe.settled))

    def validate(self) -> float:
        return self._lessons.score(self._tracer, self.course)

    def _prune(self, least: float) -> None:
        """Probe often while the fog clears, and then seldom enough to cost a few percent."""
        samples, count = self._tracer.samples, self._tracer.sample_count
        self._pruner.note(samples.points, count, samples.tau, least * float(self.course.step))
        self._samples_since_probe += count
        due = self._pruner.occupied_cells * between(*self._recipe.samples_a_probe, self._probes / _SETTLED_PROBES)
        if self._samples_since_probe > due and self._steps > self._recipe.hold:
            occupancy: Occupancy = self._pruner.refresh(
                samples.points, lambda probes: self.field.opacity_at(probes, samples.values), least, self._steps
            )
            self.course = self.course._replace(occupancy=occupancy)
            self._probes, self._samples_since_probe = self._probes + 1, 0


@tile_kernel(share=1 << 14)
def _mark_samples(tile: Tile, marks: Marks, points: Buffer, weights: Buffer) -> None:
    mark(marks, load_points(points, tile.first, tile.live), load_where(weights, tile.first, tile.live))
