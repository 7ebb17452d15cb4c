"""Training the MLPs by the published recipe."""

import torch
from torch import Tensor

from bakelight.compute.dense import tensor_of
from bakelight.octree.paper.field import MlpField
from bakelight.training.paper.learning import Chance, TorchAdam
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.validation import Validation

_VALIDATION_RAYS = 1024


class MlpLearner:
    KEPT = ("_optimiser", "_steps")

    def __init__(self, field: MlpField, pixels: Pixels, seed: int) -> None:
        self._field, self._recipe, self._seed, self._steps = field, field.networks.recipe, seed, 0
        self._blocks = [own for own in map(pixels.training_blocks, range(pixels.training_views)) if len(own)]
        self._source = PixelRays(pixels, field.units, field.about.background)
        self._validation = Validation(pixels, self._source, _VALIDATION_RAYS)
        self._optimiser = TorchAdam(field.networks.parameters(), (0.9, 0.999), 1e-8)

    def step(self, progress: float) -> None:
        chance, self._steps = Chance(self._seed, self._steps), self._steps + 1
        blocks = self._blocks[chance.random.integers(len(self._blocks))]
        rays, colours = chance.batch(self._source, blocks, self._recipe.rays)
        coarse, fine = (
            (rgba - tensor_of(colours))[:, :3].square().mean() for rgba in self._field.trace(rays, chance)[:2]
        )
        (coarse + fine + self._sparsity(chance)).backward()  # type: ignore[no-untyped-call]
        self._optimiser.step(self._recipe.rate(progress))

    def validate(self) -> float:
        return self._validation.psnr(lambda rays: self._field.draw_in_units(rays).pixels)

    def so_far(self) -> MlpField:
        return self._field

    def _sparsity(self, chance: Chance) -> Tensor:
        recipe = self._recipe
        raw, _ = self._field.networks.fine((2 * chance.uniform(recipe.sparsity_points, 3) - 1) * recipe.sparsity_radius)
        return -recipe.sparsity * torch.expm1(-recipe.sparsity_length * raw.relu()).mean()
