"""Tuning a tree's leaves on pictures."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import aligned_zeros
from bakelight.geometry.compositing import background_channels
from bakelight.geometry.harmonics import degrees_of
from bakelight.geometry.rays import PATCH, Rays
from bakelight.octree import gradients, rendering
from bakelight.octree.gradients import Records, Step
from bakelight.octree.refining import Leaves
from bakelight.octree.tree import Octree
from bakelight.scene.interface import Frame
from bakelight.training.losses import Losses
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.sampling import ErrorSampler
from bakelight.training.validation import Validation

RAYS = 1 << 15  # a step
_VALIDATION_RAYS = 1 << 18
_MOST_TAU = 20  # across the smallest cell
_ALPHA_WEIGHT, _HUBER = 0.25, 0.2
_LAST_RATE = 0.05  # as a share of the first
# Gradients well under this move a leaf in proportion, so that what the photos barely see keeps the field's values.
_DAMPING = np.array([0.005, 0.005, 0.005, 0.004], np.float32) ** 2
_LEAST_WEIGHT = np.float32(1e-3)


@dataclass(frozen=True)
class TuningRecipe:
    colour_rate: float = 0.6
    density_rate: float = 0.5
    band: float = 0.75  # each degree of the harmonics moves this much slower than the one before
    memory: float = 0.99  # of a leaf's squared gradients, from one hit to the next
    unbias: float = 0.2  # 1 would weigh rays as if they were drawn uniformly, and 0 as they are drawn


class Tuner:
    """Tunes the values of its own copy of a tree."""

    def __init__(self, tree: Octree, pixels: Pixels, seed: int, recipe: TuningRecipe) -> None:
        self._recipe, self.tree = recipe, copy_of(tree)
        self.history = aligned_zeros((len(tree.density), 4))
        self._source = PixelRays(pixels, tree.box, tree.about.background)
        self._sampler = ErrorSampler(pixels, np.random.default_rng(seed), memory=0.5)
        self._validation = Validation(pixels, self._source, _VALIDATION_RAYS)
        background = background_channels(tree.about.background)
        self._losses = Losses(background, np.float32(_ALPHA_WEIGHT), np.float32(_HUBER))
        self._records = Records.empty(RAYS, 16 * RAYS)

    @property
    def leaves(self) -> Leaves:
        return Leaves.of(self.tree, self.history)

    def reshape(self, leaves: Leaves) -> None:
        self.tree, self.history = leaves.as_tree(self.tree), leaves.notes

    def restart(self, recipe: TuningRecipe) -> None:
        self._recipe = recipe
        self.history[:] = 0

    def step(self, progress: float) -> None:
        recipe, tree = self._recipe, self.tree
        corners, odds = self._sampler.draw(RAYS // PATCH**2, PATCH)
        batch = self._source.batch(corners, PATCH)
        trust = np.repeat(odds ** np.float32(-recipe.unbias), PATCH**2)
        self._records, errors = gradients.record(tree.volume, tree.colours, batch, trust, self._losses, self._records)
        self._sampler.learn(np.sqrt(np.square(errors).reshape(-1, PATCH**2).mean(axis=1)))
        rates = np.array([recipe.colour_rate] * 3 + [recipe.density_rate], np.float32)
        step = Step(
            history=self.history,
            rates=rates * np.float32(1 - progress * (1 - _LAST_RATE)),
            damping=_DAMPING,
            bands=(recipe.band ** degrees_of(tree.basis_size)).astype(np.float32),
            memory=np.float32(recipe.memory),
            most_density=np.float32(_MOST_TAU * tree.box.scale.max() * 2**tree.topology.depth),
            least_weight=_LEAST_WEIGHT,
        )
        gradients.apply(self._records, batch.rays.directions, tree.density, tree.colours, step)

    def validate(self) -> float:
        return self.score(self.tree)

    def score(self, tree: Octree) -> float:
        def render(rays: Rays) -> NDArray[np.float32]:
            frame = Frame.blank((len(rays.origins),), tree.about.background)
            rendering.render_rays(len(rays.origins), tree.volume, tree.colours, rays, frame.flat())
            return frame.pixels

        return self._validation.psnr(render)


def copy_of(tree: Octree) -> Octree:
    coefficients = aligned_zeros(tree.coefficients.shape, tree.coefficients.dtype)
    coefficients[:] = tree.coefficients
    return replace(tree, density=tree.density.copy(), coefficients=coefficients, packed=None)
