"""Tuning a tree's leaves on pictures."""

from dataclasses import dataclass, replace

import numpy as np

from bakelight.compute import device_empty, device_zeros, duplicate, to_device, to_host
from bakelight.geometry.compositing import background_channels
from bakelight.geometry.rays import PATCH
from bakelight.octree import gradients
from bakelight.octree.gradients import Records, Step
from bakelight.octree.refining import Leaves
from bakelight.octree.tree import Octree
from bakelight.training.losses import Losses
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.sampling import ErrorSampler
from bakelight.training.state import State
from bakelight.training.validation import Validation

RAYS = 1 << 15  # a step
_VALIDATION_RAYS = 1 << 18
_MOST_TAU = 20  # across the smallest cell
_HUBER = 0.2
_LAST_RATE = 0.05  # as a share of the first
# Gradients well under this move a leaf in proportion, so that what the photos barely see keeps the field's values.
_DAMPING = np.array([0.005, 0.005, 0.005, 0.004], np.float32) ** 2
_LEAST_WEIGHT = np.float32(1e-3)


@dataclass(frozen=True)
class TuningRecipe:
    colour_rate: float = 0.6
    density_rate: float = 0.5
    alpha: float = 0.25  # the weight of its error, against 1 for each colour
    band: float = 0.75  # each degree of the harmonics moves this much slower than the one before
    memory: float = 0.99  # of a leaf's squared gradients, from one hit to the next
    unbias: float = 0.2  # 1 would weigh rays as if they were drawn uniformly, and 0 as they are drawn


class Tuner:
    """Tunes the values of its own copy of a tree. That copy, `working`, has them on the current device."""

    KEPT = ("leaf_arrays", "_sampler")

    def __init__(self, tree: Octree, pixels: Pixels, seed: int, recipe: TuningRecipe) -> None:
        self._recipe, self.working = recipe, copy_of(tree)
        self.history = device_zeros((len(tree.density), 4))
        self._source = PixelRays(pixels, tree.space.for_rays, tree.about.background)
        self._sampler = ErrorSampler(pixels, seed, memory=0.5)
        self._validation = Validation(pixels, self._source, _VALIDATION_RAYS)
        background = background_channels(tree.about.background)
        self._losses = Losses(background, np.float32(recipe.alpha), np.float32(_HUBER))
        self._records = Records.empty(RAYS, 16 * RAYS)

    @property
    def tree(self) -> Octree:
        return on_host(self.working)

    @property
    def leaves(self) -> Leaves:
        return to_host(Leaves.of(self.working, self.history))

    @property
    def leaf_arrays(self) -> State:
        return self.leaves._asdict()

    @leaf_arrays.setter
    def leaf_arrays(self, arrays: State) -> None:
        self.reshape(Leaves(**arrays))

    def reshape(self, leaves: Leaves) -> None:
        leaves = Leaves(leaves.cells, *to_device(leaves[1:]))
        self.working, self.history = leaves.as_tree(self.working), leaves.notes

    def restart(self, recipe: TuningRecipe) -> None:
        self._recipe = recipe
        self.history[:] = 0

    def step(self, progress: float) -> None:
        recipe, tree = self._recipe, self.working
        draw, trust = self._sampler.draw(RAYS // PATCH**2, PATCH, recipe.unbias), device_empty((RAYS,))
        batch, trust.reshape(-1, PATCH**2)[:] = self._source.batch(draw.corners, PATCH), draw.trust[:, None]
        self._records, errors = gradients.record(tree.volume, tree.colours, batch, trust, self._losses, self._records)
        self._sampler.learn(draw, errors)

        rates = np.array([recipe.colour_rate] * 3 + [recipe.density_rate], np.float32)
        step = Step(
            history=self.history,
            rates=rates * np.float32(1 - progress * (1 - _LAST_RATE)),
            damping=_DAMPING,
            bands=tree.basis.rates(recipe.band),
            memory=np.float32(recipe.memory),
            most_density=np.float32(_MOST_TAU * tree.box.scale.max() * 2**tree.topology.depth),
            least_weight=_LEAST_WEIGHT,
        )
        gradients.apply(self._records, batch.rays.directions, tree.density, tree.colours, step)

    def validate(self) -> float:
        return self.score(self.working)

    def score(self, tree: Octree) -> float:
        return self._validation.psnr(lambda rays: tree.trace(rays).pixels)


def copy_of(tree: Octree) -> Octree:
    """With its values on the current device."""
    return replace(tree, density=duplicate(tree.density), coefficients=duplicate(tree.coefficients), packed=None)


def on_host(tree: Octree) -> Octree:
    return replace(tree, density=to_host(tree.density), coefficients=to_host(tree.coefficients))
