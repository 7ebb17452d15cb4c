"""Training the MLPs by the published recipe."""

import torch
from torch import Tensor

from bakelight.compute.dense import tensor_of
from bakelight.octree.paper.field import MlpField
from bakelight.training.config import log_lerp
from bakelight.training.custom_loss import CustomLoss
from bakelight.training.data.images import PixelRays, TrainingImages
from bakelight.training.data.validation import Validation
from bakelight.training.loop import StepMetrics
from bakelight.training.paper.optimiser import StepRandom, TorchAdam
from bakelight.training.paper.rendering import expected_depth
from bakelight.training.state import StateDict

_VALIDATION_RAYS = 1024


class MlpTrainer:
    """Trains the coarse and the fine MLP with Adam, on rays from one photo a step."""

    def __init__(self, field: MlpField, images: TrainingImages, seed: int, loss: CustomLoss | None = None) -> None:
        """`loss` acts on the fine network, which is the one that is baked."""
        self._loss = loss
        self._field, self._config, self._seed, self._steps = field, field.networks.config, seed, 0
        self._blocks = [blocks for blocks in map(images.training_blocks, range(images.training_views)) if len(blocks)]
        self._source = PixelRays(images, field.units, field.about.background)
        self._validation = Validation(images, self._source, _VALIDATION_RAYS)
        self._optimiser = TorchAdam(field.networks.parameters(), (0.9, 0.999), 1e-8)

    def state_dict(self) -> StateDict:
        return {"optimiser": self._optimiser.state_dict(), "steps": self._steps}

    def load_state_dict(self, state: StateDict) -> None:
        self._optimiser.load_state_dict(state["optimiser"])
        self._steps = state["steps"]

    def step(self, progress: float) -> None:
        step_random, self._steps = StepRandom(self._seed, self._steps), self._steps + 1
        blocks = self._blocks[step_random.random.integers(len(self._blocks))]
        corners = step_random.pixels(blocks, self._config.rays_per_step)
        rays, colours = self._source.batch(corners, 1)
        coarse, fine, weights, t = self._field.trace(rays, step_random)
        coarse_loss, fine_loss = ((rgba - tensor_of(colours))[:, :3].square().mean() for rgba in (coarse, fine))
        self._losses = {"coarse": coarse_loss.detach(), "photometric": fine_loss.detach()}
        if self._loss:
            custom = self._loss.for_batch(self._source, corners, progress, depth_unit=1 / self._field.units.scale[0])
            fine_loss = custom.added_to(fine_loss, fine, expected_depth(weights, t), tensor_of(colours))
        sparsity = self._sparsity(step_random)
        (coarse_loss + fine_loss + sparsity).backward()  # type: ignore[no-untyped-call]
        self._losses["sparsity"], self._lr = sparsity.detach(), log_lerp(*self._config.lr, progress)
        self._optimiser.step(self._lr)

    def metrics(self) -> StepMetrics:
        losses, samples = {name: float(loss) for name, loss in self._losses.items()}, self._config.coarse_samples
        return StepMetrics(losses, self._lr, 2 * samples + self._config.fine_samples).with_custom(self._loss)

    def validate(self) -> float:
        return self._validation.psnr(lambda rays: self._field.draw_in_units(rays).pixels)

    def snapshot(self) -> MlpField:
        return self._field

    def _sparsity(self, step_random: StepRandom) -> Tensor:
        config = self._config
        raw, _ = self._field.networks.fine(
            (2 * step_random.uniform(config.sparsity_points, 3) - 1) * config.sparsity_radius
        )
        return -config.sparsity_weight * torch.expm1(-config.sparsity_length * raw.relu()).mean()
