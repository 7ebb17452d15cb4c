"""Training NeRF-SH on photos."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.compositing import background_channels
from bakelight.geometry.rays import Box, Rays, pixels_across
from bakelight.octree.field import Field, render_into
from bakelight.octree.field_tracing import MAX_RAYS, Tracer
from bakelight.octree.network import Network
from bakelight.scene.interface import About, Frame
from bakelight.training.adam import Adam
from bakelight.training.calibration import Calibration
from bakelight.training.hash_grid import HashGrid
from bakelight.training.hull import carve
from bakelight.training.loop import between
from bakelight.training.losses import Losses
from bakelight.training.occupancy import Occupancy
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.pruning import Pruner
from bakelight.training.sampling import ErrorSampler
from bakelight.training.validation import Validation

_VALIDATION_RAYS = 1 << 15
_WARM_UP_STEPS = 20
_SETTLED = 0.3  # the progress by which the step has its final length, and from which the rate falls
_SETTLED_PROBES = 16


@dataclass(frozen=True)
class FieldRecipe:
    """Pairs go from the start of training to its end. *A pixel* is the size of one at the object."""

    levels: int = 8
    coarsest: int = 16  # cells a side
    finest: float = 1.5  # cells a pixel
    row_bits: int = 18
    occupancy_level: int = 8
    hidden_layers: int = 1
    rate: float = 0.02  # of the hash grid
    layer_rate: float = 0.01
    last_rate: float = 0.03  # as a share of the first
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


class FieldLearner:
    def __init__(
        self,
        pixels: Pixels,
        cube: Box,
        calibration: Calibration,
        about: About,
        basis_size: int,
        seed: int,
        recipe: FieldRecipe,
    ) -> None:
        self._recipe, self._cube, self._about = recipe, cube, about
        self._random = np.random.default_rng(seed)
        self._detail = detail = min(max(pixels_across(pixels.training_cameras, cube), 32), 1400)
        resolutions = np.geomspace(recipe.coarsest, recipe.finest * detail, recipe.levels).round()
        grid = HashGrid.zeros(tuple(map(int, resolutions)), min(recipe.row_bits, round(2.05 * math.log2(detail))))
        self._network = network = Network.random(grid, recipe.hidden_layers, basis_size, self._random)
        self._optimisers = [Adam(grid.table), *map(Adam, network.layers), Adam(network.head)]
        self._tracer = Tracer(network, 2 * recipe.samples[1])
        self._occupancy = Occupancy.of_grid(
            carve(pixels, cube, min(round(math.log2(detail / 2)), recipe.occupancy_level))
        )
        self._pruner = Pruner(self._occupancy)
        self._source = PixelRays(pixels, cube, about.background)
        self._calibration = calibration
        calibration.follow(pixels, self._source, cube.scale[0])
        self._sampler = ErrorSampler(pixels, self._random, memory=0.75)
        self.validation = Validation(pixels, self._source, _VALIDATION_RAYS)
        weights = recipe.alpha, recipe.huber, recipe.sparsity, recipe.distortion, recipe.least_weight
        self._losses = Losses(background_channels(about.background), *map(np.float32, weights))
        self._step, self._samples_a_ray = recipe.step[0] / detail, 128.0
        self._steps = self._probes = self._samples_since_probe = 0

    def step(self, progress: float) -> None:
        self._steps += 1
        self._step = between(*self._recipe.step, progress / _SETTLED) / self._detail
        # Small photos have less to learn, and are served better by more steps.
        self._find_gradients(between(*self._recipe.samples, progress) * min(self._detail / 600, 1), progress)
        self._update_weights(progress)
        self._prune()

    def validate(self) -> float:
        def render(rays: Rays) -> NDArray[np.float32]:
            frame = Frame.blank((len(rays.origins),), self._about.background)
            render_into(frame, self._tracer, self._occupancy, self._step, rays)
            return frame.pixels

        return self.validation.psnr(render)

    def field(self) -> Field:
        return Field(
            self._network,
            self._occupancy,
            self._cube,
            self._step,
            self._about.corrected(self._calibration.corrections()),
        )

    def _find_gradients(self, samples: float, progress: float) -> None:
        tracer, count = self._tracer, min(max(round(samples / self._samples_a_ray), 64), MAX_RAYS)
        corners, odds = self._sampler.draw(count, 1)
        rays, truth = self._source.batch(corners, 1)
        unfinished = tracer.trace(self._occupancy, rays, self._step, self._random.random(count, np.float32), keep=True)
        trust = odds ** np.float32(-self._recipe.unbias) / np.float32(count)
        trust[unfinished] = 0
        gradients = [optimiser.gradient for optimiser in self._optimisers]
        residuals = tracer.backward(self._losses, truth, trust, gradients)
        self._sampler.learn(residuals.errors)
        self._calibration.observe(corners, trust, residuals, progress)
        self._samples_a_ray += 0.5 * (max(tracer.sample_count / count, 1) - self._samples_a_ray)

    def _update_weights(self, progress: float) -> None:
        recipe, (table, *layers) = self._recipe, self._optimisers
        share = min(1, self._steps / _WARM_UP_STEPS) * float(np.interp(progress, (_SETTLED, 1), (1, recipe.last_rate)))
        table.step(recipe.rate * share)
        for layer in layers:
            layer.step(recipe.layer_rate * share)
        self._tracer.activations.reload()

    def _prune(self) -> None:
        """Probe often while the fog clears, and then seldom enough to cost a few percent."""
        tracer, least = self._tracer, self._recipe.least_density
        points = tracer.activations.points
        self._pruner.note(points, tracer.sample_count, tracer.samples.density, least)
        self._samples_since_probe += tracer.sample_count
        due = self._pruner.occupied_cells * between(*self._recipe.samples_a_probe, self._probes / _SETTLED_PROBES)
        if self._samples_since_probe > due:
            self._occupancy = self._pruner.refresh(points, tracer.activations.density_at, least, self._steps)
            self._probes, self._samples_since_probe = self._probes + 1, 0
