"""Training NeRF-SH on photos."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.rays import Box, pixels_across
from bakelight.octree.field import Field, render_into
from bakelight.octree.field_tracing import MAX_RAYS, Tracer
from bakelight.octree.network import Network
from bakelight.scene.interface import About, Frame
from bakelight.training.adam import Adam
from bakelight.training.hash_grid import HashGrid
from bakelight.training.hull import carve
from bakelight.training.loop import between
from bakelight.training.losses import Losses
from bakelight.training.occupancy import Occupancy
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.pruning import Pruner
from bakelight.training.sampling import ErrorSampler
from bakelight.training.validation import Validation


@dataclass(frozen=True)
class FieldRecipe:
    levels: int = 8
    coarsest: int = 16
    finest: float = 1.5
    row_bits: int = 18
    depth: int = 1
    rate: float = 0.03
    last_rate: float = 0.03
    hold: float = 0.3
    layer_rate: float = 0.5
    first_batch: int = 1 << 16
    last_batch: int = 1 << 18
    steps_a_pixel: float = 0.9
    coarse_step: float = 3
    least_density: float = 4.0
    alpha: float = 0.25
    huber: float = 0.1
    sparsity: float = 1e-3
    distortion: float = 0.01
    least_weight: float = 1e-4
    floor: float = 0.15
    memory: float = 0.75
    unbias: float = 0.5
    probe_every: float = 10


class FieldLearner:
    def __init__(self, pixels: Pixels, cube: Box, about: About, basis_size: int, seed: int, recipe: FieldRecipe) -> None:
        self._recipe, self._cube, self._about = recipe, cube, about
        self._random = np.random.default_rng(seed)
        detail = min(max(pixels_across(pixels.training_cameras, cube), 32), 1400)
        resolutions = np.geomspace(recipe.coarsest, recipe.finest * detail, recipe.levels).round()
        grid = HashGrid.zeros(tuple(map(int, resolutions)), min(recipe.row_bits, round(2.25 * math.log2(detail))))
        self._network = network = Network.random(grid, recipe.depth, basis_size, self._random)
        self._optimisers = [Adam(values) for values in (grid.table, *network.layers, network.head)]
        self._tracer = Tracer(network, 2 * recipe.last_batch)
        self._step = self._finest_step = 1 / (recipe.steps_a_pixel * detail)
        self._occupancy = Occupancy.of_grid(carve(pixels, cube, min(round(math.log2(detail / 2)), 8)))
        self._pruner = Pruner(self._occupancy)
        self._source = PixelRays(pixels, cube, about.background)
        self._sampler = ErrorSampler(pixels, self._random, recipe.floor, recipe.memory)
        self._validation = Validation(pixels, self._source, 1 << 15)
        weights = recipe.alpha * pixels.masked, recipe.huber, recipe.sparsity, recipe.distortion, recipe.least_weight
        self._losses = Losses(np.array([*about.background, 0], np.float32), *map(np.float32, weights))
        self._probes = self._steps = self._samples_since_probe = self.samples = self.rays = 0
        self._samples_a_ray = 128.0

    def step(self, progress: float) -> None:
        recipe, tracer = self._recipe, self._tracer
        self._step = self._finest_step * between(recipe.coarse_step, 1, progress / 0.3)
        samples = between(recipe.first_batch, recipe.last_batch, progress)
        count = min(max(round(samples / self._samples_a_ray), 64), MAX_RAYS)
        corners, odds = self._sampler.draw(count, 1)
        rays, truth = self._source.batch(corners, 1)
        unfinished = tracer.trace(self._occupancy, rays, self._step, self._random.random(count, np.float32), keep=True)
        trust = odds ** np.float32(-recipe.unbias) / np.float32(count)
        trust[unfinished] = 0
        self._pruner.note(tracer.activations.points, tracer.sample_count, tracer.samples.density, recipe.least_density)
        gradients = [optimiser.gradient for optimiser in self._optimisers]
        self._sampler.learn(tracer.backward(self._losses, truth, trust, gradients))
        self._steps += 1
        decay = max(0, (progress - recipe.hold) / (1 - recipe.hold))
        rate = recipe.rate * min(1, self._steps / 20) * (1 - decay * (1 - recipe.last_rate))
        for index, optimiser in enumerate(self._optimisers):
            optimiser.step(rate * (recipe.layer_rate if index else 1))
        tracer.activations.reload()
        self._samples_a_ray += 0.5 * (max(tracer.sample_count / count, 1) - self._samples_a_ray)
        self._samples_since_probe += tracer.sample_count
        self.samples += tracer.sample_count; self.rays += count
        if self._samples_since_probe > self._pruner.occupied_cells * between(0.4, recipe.probe_every, self._probes / 16):
            self._probes += 1
            activations = tracer.activations
            self._occupancy = self._pruner.refresh(
                activations.points, activations.density_at, recipe.least_density, self._steps
            )
            self._samples_since_probe = 0

    def validate(self) -> float:
        frame = Frame.blank((len(self._validation),), self._about.background)
        render_into(frame, self._tracer, self._occupancy, self._step, self._validation.rays)
        return self._validation.psnr(frame.pixels)

    def field(self) -> Field:
        return Field(self._network, self._occupancy, self._cube, self._step, self._about)
