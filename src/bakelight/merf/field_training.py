"""The first stage of training: finding the surfaces with the continuous field."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import current_team, device_full, to_host
from bakelight.geometry.compositing import background_channels
from bakelight.geometry.rays import Rays
from bakelight.merf.field import Field
from bakelight.merf.flags import resampled
from bakelight.merf.framing import Framing
from bakelight.merf.lattice import BLOCK, CHANNELS, DENSITY, MIDDLE, Lattice
from bakelight.merf.lessons import LessonRecipe, Lessons
from bakelight.merf.marching import SPAN, Course
from bakelight.merf.rendering import Marks, mark_samples
from bakelight.merf.sampling import sample_blocks
from bakelight.merf.scene import CELL, TrainedLattice
from bakelight.merf.seeding import seed_field
from bakelight.merf.tracing import Tracer
from bakelight.scene.interface import About
from bakelight.training.adam import Adam
from bakelight.training.hash_grid import HashGrid, resolutions_between
from bakelight.training.occupancy import Occupancy
from bakelight.training.pruning import Pruner
from bakelight.training.schedules import FieldRates, between

_SETTLED = 0.5  # the progress by which the step has its final length, and from which the rate falls
_RATES = FieldRates(table=0.03, falling_from=_SETTLED, last_share=0.1)
_SEEDING_RATE = 0.5  # as a share of the first
_ROUGH_PLANES, _ROUGH_GRID = 512, 128  # of a field that is shown or baked before its time
_LESSON = LessonRecipe(distortion=0.035, least_weight=1e-4, deferred_rate=0.003)
_HAZE = 12  # bytes of density for each plane, where there is no grid to carry the field's


@dataclass(frozen=True)
class FieldRecipe:
    """Pairs go from the start of the stage to its end."""

    lesson: LessonRecipe = _LESSON
    levels: int = 8
    coarsest: int = 16  # cells a side
    finest: int = 1024
    row_bits: int = 19
    occupancy_level: int = 7
    rates: FieldRates = _RATES
    sharp_from: float = 0.25  # the progress by which the distortion loss has its full weight
    nearing: tuple[float, float] = (0.1, 0.4)  # the progress over which rays come to start at the near distance
    samples: tuple[int, int] = (1 << 16, 1 << 17)  # a batch
    # Long steps first: more rays find the near things before what lies behind them can explain their pixels away.
    steps_across: tuple[float, float] = (48, 512)  # the contracted cube
    # In thicker fog, each camera paints its picture on what is right in front of it. In thinner, on the far shell.
    fog: float = 2.2  # the first optical depth from a camera to what it sees
    least_opacity: tuple[float, float] = (0.3, 4)  # of an occupied cell: as a share of the fog's, then as it is
    samples_a_probe: tuple[float, float] = (1, 20)
    marks_from: float = 0.7  # the progress from which samples of some weight mark where the lattice is needed
    least_mark: float = 0.01
    spherical: bool = False


class FieldLearner:
    KEPT = ("lessons", "_optimisers", "_pruner", "_marks.cells", "_marks.blocks", "_steps", "_step", "_near")

    def __init__(
        self,
        lessons: Lessons,
        allowed: NDArray[np.bool_],
        framing: Framing,
        grid: int,
        recipe: FieldRecipe,
        seed: int,
        about: Callable[[], About],
    ) -> None:
        """`grid` is the resolution of the lattice that will follow."""
        self.lessons, self.validation, self._recipe = lessons, lessons.validation, recipe
        self._framing, self._about, self._random = framing, about, np.random.default_rng(seed)
        table = HashGrid.zeros(resolutions_between(recipe.coarsest, recipe.finest, recipe.levels), recipe.row_bits)
        fog = recipe.fog / framing.depth_in_fog
        self._least = fog * recipe.least_opacity[0], recipe.least_opacity[1]
        self._field = Field(table, max(2 * recipe.samples[1], 1 << 17), fog, self._random, recipe.spherical)
        self._optimisers = [Adam(values) for values in self._field.parameters]
        self._tracer = Tracer(self._field, lessons.deferred)
        self._pruner = Pruner(Occupancy.of_grid(allowed), recipe.samples_a_probe)
        self._marks = Marks.blank(len(allowed), grid // BLOCK, recipe.least_mark)
        self._steps, self._step, self._near = 0, float(SPAN) / recipe.steps_across[0], 0.0

    @property
    def _course(self) -> Course:
        return Course(self._pruner.occupancy, len(self._marks.cells), np.float32(self._step), np.float32(self._near))

    def restored(self) -> None:
        self._field.backbone.reload()

    def start_from(self, points: NDArray[np.float64], views: NDArray[np.intp]) -> None:
        """Take a head start from points, in the scene's frame, that these views saw."""

        def descend(count: int, by_values: NDArray[np.float32]) -> None:
            self._descend(count, by_values, device_full((count,), True, np.bool_), _SEEDING_RATE)

        seed_field(self._field, self.lessons.cameras, points, views, self._random, descend)
        self._optimisers = [Adam(values) for values in self._field.parameters]  # photos' gradients have another scale

    def step(self, progress: float) -> None:
        recipe, tracer = self._recipe, self._tracer
        self._steps += 1
        self._step = float(SPAN) / between(*recipe.steps_across, progress / _SETTLED)
        self._near = float(np.interp(progress, recipe.nearing, (self._framing.usually_clear, self._framing.near)))
        share = recipe.rates.share(self._steps, progress)
        lesson = replace(recipe.lesson, distortion=recipe.lesson.distortion * min(1, progress / recipe.sharp_from) ** 2)
        self.lessons.give(tracer, self._course, lesson, between(*recipe.samples, progress), share, progress / 2)
        samples, count = tracer.samples, tracer.sample_count
        self._descend(count, samples.values, samples.matters, share)
        if progress > recipe.marks_from:
            mark_samples(count, self._marks, samples.points, samples.weight)
        self._prune(between(*self._least, progress / _SETTLED))

    def validate(self) -> float:
        return self.lessons.score(self._tracer, self._course)

    def render(self, rays: Rays) -> NDArray[np.float32]:
        """RGBA for up to MAX_RAYS rays in the scene's frame."""
        return self._tracer.render(self._course, rays, background_channels(self._about().background))

    def so_far(self) -> TrainedLattice:
        occupied = to_host(self._pruner.occupancy).grid()
        return self._sampled(_ROUGH_PLANES, occupied, resampled(occupied, _ROUGH_GRID // BLOCK), step=2)

    def as_scene(self, planes: int, step: float) -> TrainedLattice:
        """With values wherever samples had some weight, for any member of the team."""
        cells, blocks = (to_host(current_team().joined(flags[None])).max(axis=0) for flags in self._marks[:2])
        return self._sampled(planes, cells, blocks, step)

    def _sampled(
        self, planes: int, cells: NDArray[np.bool_], present: NDArray[np.bool_], step: float
    ) -> TrainedLattice:
        """The field's values in the grid, under blank planes."""
        values, framing = self._tracer.samples.values, self._framing

        def raw_at(count: int) -> NDArray[np.float32]:
            self._field.evaluate(0, count, values)
            return values

        blank = np.full((3, planes, planes, CHANNELS), MIDDLE, np.uint8)
        if not len(present):
            blank[..., DENSITY] += _HAZE
        blocks = sample_blocks(present, self._field.points, raw_at, beside_planes=planes > 0)
        lattice, deferred = Lattice.of_bytes(blank, blocks, present), to_host(self.lessons.deferred)
        occupied = resampled(cells, max(planes, BLOCK * len(present)) // CELL)
        return TrainedLattice(lattice, occupied, deferred, framing.placement, step, framing.near, self._about())

    def _descend(self, count: int, by_values: NDArray[np.float32], matters: NDArray[np.bool_], share: float) -> None:
        self._field.backward(count, by_values, matters, [optimiser.gradient for optimiser in self._optimisers])
        self._recipe.rates.step(self._optimisers, share)
        self._field.backbone.reload()

    def _prune(self, least: float) -> None:
        samples = self._tracer.samples
        self._pruner.note(samples.points, self._tracer.sample_count, samples.tau, least * self._step)
        if self._pruner.is_due:
            self._pruner.refresh(samples.points, lambda probes: self._field.opacity_at(probes, samples.values), least)
