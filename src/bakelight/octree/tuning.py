"""Tuning a tree's leaves on photos."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import thread_count, aligned_zeros
from bakelight.geometry.harmonics import degrees_of
from bakelight.geometry.rays import PATCH
from bakelight.octree import gradients, rendering
from bakelight.octree.gradients import Records, Step
from bakelight.octree.topology import *
from bakelight.octree.tree import Octree
from bakelight.scene.interface import Frame
from bakelight.training.loop import between
from bakelight.training.losses import Losses
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.sampling import ErrorSampler
from bakelight.training.validation import Validation


@dataclass(frozen=True)
class TuningRecipe:
    rays: int = 1 << 15
    side: int = 4
    colour_rate: float = 0.2
    density_rate: float = 0.15
    colour_damping: float = 0.01
    density_damping: float = 0.01
    band: float = 0.7
    memory: float = 0.99
    last_rate: float = 0.05
    alpha: float = 0.25
    huber: float = 0.2
    floor: float = 0.15
    unbias: float = 0.5
    half: bool = False


class TreeLearner:
    def __init__(self, tree: Octree, pixels: Pixels, seed: int, recipe: TuningRecipe) -> None:
        self._recipe = recipe
        self.adopt(tree)
        self._source = PixelRays(pixels, tree.box, tree.about.background)
        self._sampler = ErrorSampler(pixels, np.random.default_rng(seed), recipe.floor, 0.5)
        self._validation = Validation(pixels, self._source, 1 << 19)
        background = np.array([*tree.about.background, 0], np.float32)
        self._losses = Losses(background, np.float32(recipe.alpha * pixels.masked), np.float32(recipe.huber))
        self._records = Records.empty(recipe.rays, 16 * recipe.rays)
        self.rays = self.hits = 0

    def adopt(self, tree):
        coefficients = aligned_zeros(tree.coefficients.shape, np.float16 if self._recipe.half else np.float32)
        coefficients[:] = tree.coefficients
        self.tree = replace(tree, density=tree.density.copy(), coefficients=coefficients)
        self.history = np.zeros((len(tree.density), 4), np.float32)

    def step(self, progress: float) -> None:
        recipe, tree, area = self._recipe, self.tree, self._recipe.side**2
        corners, odds = self._sampler.draw(recipe.rays // area, recipe.side)
        batch = self._source.batch(corners, recipe.side)
        trust, errors = np.repeat(odds ** np.float32(-recipe.unbias), area), np.empty(recipe.rays, np.float32)
        while True:
            self._records.used[0] = 0
            gradients.record_gradients(recipe.rays, tree.volume, tree.colours, batch, trust, self._losses, self._records, errors)
            if self._records.used[0] <= len(self._records.leaf):
                break
            self._records = Records.empty(recipe.rays, int(1.5 * self._records.used[0]))
        self.rays += recipe.rays; self.hits += int(self._records.used[0])
        self._sampler.learn(np.sqrt(np.square(errors).reshape(-1, area).mean(axis=1)))
        decay = 1 - progress * (1 - recipe.last_rate)
        step = Step(
            self.history,
            np.array([recipe.colour_rate] * 3 + [recipe.density_rate], np.float32) * np.float32(decay),
            np.array([recipe.colour_damping] * 3 + [recipe.density_damping], np.float32) ** 2,
            (4*recipe.band ** degrees_of(tree.basis_size)).astype(np.float32),
            np.float32(recipe.memory),
            np.float32(20 * tree.box.scale.max() * 2**tree.topology.depth),
        )
        groups = thread_count()
        gradients.apply_records(
            recipe.rays, groups, self._records, batch.rays.directions, tree.density, tree.colours, step, groups=groups, in_order=True
        )

    def validate(self) -> float:
        frame = Frame.blank((len(self._validation),), self.tree.about.background)
        rendering.render_rays(len(self._validation), self.tree.volume, self.tree.colours, self._validation.rays, frame.flat())
        return self._validation.psnr(frame.pixels)
