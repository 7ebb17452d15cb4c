"""Training NeRF-SH on photos."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bakelight.compute import to_device, to_host
from bakelight.geometry.ndc import Space
from bakelight.octree.field import Field, traced
from bakelight.octree.field_tracing import Tracer
from bakelight.octree.forward_facing import fit_frustum, frustum_cells
from bakelight.octree.network import Network
from bakelight.scene.interface import About
from bakelight.training.adam import Adam
from bakelight.training.batches import Batches
from bakelight.training.calibration import Calibration
from bakelight.training.hash_grid import HashGrid, resolutions_between
from bakelight.training.hull import carve, find_cube
from bakelight.training.losses import Losses
from bakelight.training.occupancy import Occupancy
from bakelight.training.pixels import Batch, PixelRays, Pixels
from bakelight.training.pruning import Pruner
from bakelight.training.residuals import Residuals
from bakelight.training.sampling import Draw
from bakelight.training.schedules import FieldRates, between
from bakelight.training.settings import Settings
from bakelight.training.validation import Validation

_VALIDATION_RAYS = 1 << 15
_YOUNG_STEPS = 100
SETTLED = 0.3  # the progress by which the step has its final length, and from which the rate falls
_RATES = FieldRates(table=0.02, falling_from=SETTLED, last_share=0.03)


@dataclass(frozen=True)
class FieldRecipe:
    """Pairs go from the start of training to its end. *A pixel* is the size of one at the object."""

    levels: int = 8
    coarsest: int = 16  # cells a side
    finest: float = 1.5  # cells a pixel
    row_bits: int = 18
    occupancy_level: int = 8
    hidden_layers: int = 1
    rates: FieldRates = _RATES
    samples: tuple[int, int] = (1 << 16, 1 << 18)  # a batch
    step: tuple[float, float] = (3.3, 1.1)  # pixels between samples
    least_density: float = 4  # of an occupied cell. Under that of an untrained field, so only evidence empties one
    samples_a_probe: tuple[float, float] = (0.4, 10)
    alpha: float = 0.25
    huber: float = 0.1
    sparsity: float = 1e-3
    distortion: float = 0.006
    least_weight: float = 1e-4
    unbias: float = 0.5  # 1 would weigh rays as if they were drawn uniformly, and 0 as they are drawn


def untrained_field(pixels: Pixels, about: About, settings: Settings, recipe: FieldRecipe) -> Field:
    """A thin fog that fills the hull."""
    space, about = fit_frustum(pixels, about) if settings.ndc else (Space(find_cube(pixels)), about)
    detail = _detail_of(pixels, space)
    resolutions = resolutions_between(recipe.coarsest, recipe.finest * detail, recipe.levels)
    grid = HashGrid.zeros(resolutions, min(recipe.row_bits, round(2.05 * math.log2(detail))))
    network = Network.random(grid, recipe.hidden_layers, settings.basis, np.random.default_rng(settings.seed))
    hull = _hull(pixels, space, min(round(math.log2(detail / 2)), recipe.occupancy_level))
    return Field(network, hull, space.box, recipe.step[0] / detail, about, space.ndc)


def _detail_of(pixels: Pixels, space: Space) -> float:
    return min(max(space.pixels_across(pixels.training_cameras), 32), 1400)


def _hull(pixels: Pixels, space: Space, level: int) -> Occupancy:
    return Occupancy.of_grid(carve(pixels, space.box, level) if space.ndc is None else frustum_cells(space, level))


class FieldLearner:
    KEPT = ("optimisers", "batches", "_pruner", "_step", "_steps")

    def __init__(
        self,
        start: Field,
        pixels: Pixels,
        calibration: Calibration,
        seed: int,
        recipe: FieldRecipe,
        trained: bool = False,
    ) -> None:
        """It changes `start`'s values. If that is `trained` already, it may grow again within the hull."""
        self._start, self._recipe, self._calibration = start, recipe, calibration
        self._detail, self._step, self._steps = _detail_of(pixels, start.space), start.step, 0
        self._network = network = to_device(start.network)
        self.optimisers = [Adam(values) for values in network.parameters]
        self._tracer = Tracer(network, 2 * recipe.samples[1], start.space)
        if trained:
            hull = _hull(pixels, start.space, start.occupancy.level)
            self._pruner = Pruner(hull, recipe.samples_a_probe, start.occupancy)
        else:
            self._pruner = Pruner(start.occupancy, recipe.samples_a_probe)

        # NDC reaches to infinity, so every ray meets something. Else a field may fade into its background for good.
        pixels = pixels if start.ndc is None else pixels.opaque()
        source = PixelRays(pixels, start.space.for_rays, start.about.background)
        calibration.follow(pixels, source, start.box.scale[0])
        self.batches = Batches(pixels, source, seed, calibration)
        self.validation = Validation(pixels, source, _VALIDATION_RAYS)
        self._losses = Losses.of(
            start.about.background,
            alpha=recipe.alpha,
            huber=recipe.huber,
            sparsity=recipe.sparsity,
            distortion=recipe.distortion,
            least_weight=recipe.least_weight,
        )

    def restored(self) -> None:
        self._tracer.activations.reload()

    def step(self, progress: float) -> None:
        recipe = self._recipe
        self._steps += 1
        self._step = between(*recipe.step, progress / SETTLED) / self._detail
        # Small photos have less to learn, and are served better by more steps.
        draw, batch = self.batches.next(between(*recipe.samples, progress) * min(self._detail / 600, 1), recipe.unbias)
        self.batches.learn(draw, self.find_gradients(draw, batch), self._tracer.sample_count, progress)
        recipe.rates.step(self.optimisers, recipe.rates.share(self._steps, progress))
        self._tracer.activations.reload()
        self._prune()

    def validate(self) -> float:
        tracing = partial(traced, self._tracer, self._pruner.occupancy, self._step)
        return self.validation.psnr(lambda rays: tracing(rays, self._start.about.background).pixels)

    def so_far(self) -> Field:
        network, occupancy = to_host((self._network, self._pruner.occupancy))
        about = self._calibration.recorded_in(self._start.about)
        return replace(self._start, network=network, occupancy=occupancy, step=self._step, about=about)

    def find_gradients(self, draw: Draw, batch: Batch) -> Residuals:
        """Leave those of the batch's mean loss with the optimisers."""
        draw.trust[self._tracer.trace(self._pruner.occupancy, batch.rays, self._step, draw.jitter, keep=True)] = 0
        gradients = [optimiser.gradient for optimiser in self.optimisers]
        return self._tracer.backward(
            self._losses, batch.colours, draw.trust * np.float32(1 / len(draw.trust)), gradients
        )

    def _prune(self) -> None:
        tracer, least = self._tracer, self._recipe.least_density
        if self._steps < _YOUNG_STEPS and tracer.sample_count:  # all the fog may thin before any of it thickens
            least = min(least, float(tracer.samples.density[: tracer.sample_count].mean()) / 2)
        self._pruner.note(tracer.activations.points, tracer.sample_count, tracer.samples.density, least)
        if self._pruner.is_due:
            self._pruner.refresh(tracer.activations.points, tracer.activations.density_at, least)
