"""The trainer of the paper's preset."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bakelight.compute.dense import array_of, new_tensor, tensor_of
from bakelight.geometry.rays import IDENTITY_BOX
from bakelight.merf.grid.marching import SPAN
from bakelight.merf.grid.triplane_grid import DENSITY
from bakelight.merf.paper.config import VirtualGridConfig
from bakelight.merf.paper.field import VirtualGrid, chunk_size, density_of, step_alpha, trace, warped
from bakelight.merf.paper.histograms import distortion_loss, interlevel_loss
from bakelight.training.custom_loss import CustomLoss
from bakelight.training.data.images import PixelRays, TrainingImages
from bakelight.training.data.validation import Validation
from bakelight.training.loop import StepMetrics
from bakelight.training.paper.optimiser import StepRandom, TorchAdam
from bakelight.training.paper.rendering import expected_depth
from bakelight.training.state import StateDict, copy_all_into, numbered


def _chunks_of(config: VirtualGridConfig) -> tuple[int, int]:
    """The chunks in a micro-batch, and the rays in each."""
    rays = max(config.rays_per_step // config.micro_batches, 1)
    return -(-rays // chunk_size()), min(rays, chunk_size())


def chunks_per_step(config: VirtualGridConfig) -> int:
    return _chunks_of(config)[0] * config.micro_batches


class VirtualGridTrainer:
    """Trains the networks by one chunk of rays per `step`. Chunks make a micro-batch, and those an update."""

    def __init__(self, field: VirtualGrid, images: TrainingImages, seed: int, loss: CustomLoss | None = None) -> None:
        self._loss = loss
        self._field, self._networks, self._config = field, field.networks, field.networks.config
        self._seed, self._blocks = seed, images.blocks[images.training]
        transformed = replace(images, cameras=[field.transform.camera(camera) for camera in images.cameras])
        self._source = PixelRays(transformed, IDENTITY_BOX, field.about.background)
        self._validation = Validation(images, self._source, chunk_size())
        self._optimiser = TorchAdam(self._networks.parameters(), self._config.betas, 1e-15)
        self._sums = [array_of(torch.zeros_like(gradient)) for gradient in self._optimiser.gradients]
        self._chunks, self._rays = _chunks_of(self._config)
        self._done, self._losses = 0, dict[str, Tensor]()

    def state_dict(self) -> StateDict:
        return {"optimiser": self._optimiser.state_dict(), "sums": numbered(self._sums), "done": self._done}

    def load_state_dict(self, state: StateDict) -> None:
        self._optimiser.load_state_dict(state["optimiser"])
        copy_all_into(self._sums, state["sums"])
        self._done = state["done"]

    def step(self, progress: float) -> None:
        random, self._lr = StepRandom(self._seed, self._done), self._config.lr_at(progress)
        ray_losses, sparsity = self._ray_losses(progress, random), self._sparsity(random)
        self._losses["sparsity"] = sparsity.detach()
        loss = ray_losses + self._config.sparsity_weight * sparsity
        (loss / self._chunks).backward()  # type: ignore[no-untyped-call]
        self._done += 1
        if self._done % self._chunks == 0:
            self._finish_micro_batch()
        if self._done % chunks_per_step(self._config) == 0:
            self._update(self._lr)

    def metrics(self) -> StepMetrics:
        losses = {name: float(loss) for name, loss in self._losses.items()}
        return StepMetrics(losses, self._lr, sum(self._config.intervals)).with_custom(self._loss)

    def validate(self) -> float:
        return self._validation.psnr(lambda rays: array_of(self._field.trace(rays).pixels))

    def snapshot(self) -> VirtualGrid:
        return self._field

    def _ray_losses(self, progress: float, random: StepRandom) -> Tensor:
        config, corners = self._config, random.pixels(self._blocks, self._rays)
        rays, colours = self._source.batch(corners, 1)
        target, background = tensor_of(colours), random.uniform(self._rays, 3)
        clear = torch.where(target[:, 3:] >= 0, 1 - target[:, 3:], 0)
        target = target[:, :3] + clear * (background - new_tensor(self._field.about.background))

        traced = trace(self._networks, rays, progress, random.uniform(len(config.intervals), self._rays), background)
        *proposals, final = traced.rounds
        data = ((traced.pixels[:, :3] - target) ** 2 + config.charbonnier_epsilon**2).sqrt().mean()
        self._losses["photometric"] = data.detach()
        if self._loss:
            custom = self._loss.for_batch(self._source, corners, progress, depth_unit=self._field.transform.radius)
            targets = torch.cat([target, tensor_of(colours)[:, 3:]], dim=1)
            data = custom.added_to(data, traced.pixels, expected_depth(final.weights, traced.t), targets)
        interlevel = torch.stack([interlevel_loss(final, proposed) for proposed in proposals]).sum()
        distortion = distortion_loss(final)
        self._losses |= {"interlevel": interlevel.detach(), "distortion": distortion.detach()}
        return data + config.interlevel_weight * interlevel + config.distortion_weight * distortion

    def _sparsity(self, random: StepRandom) -> Tensor:
        points = random.uniform(self._config.sparsity_points // self._chunks, 3)
        directions = torch.nn.functional.normalize(new_tensor(random.random.standard_normal(points.shape, np.float32)))
        stretch = warped(warped((points - 0.5) * float(SPAN), directions)[1], directions)[2]
        return step_alpha(self._config, density_of(self._networks.raw_at(points)[:, DENSITY]), stretch).mean()

    def _finish_micro_batch(self) -> None:
        networks = self._networks
        for network in (networks.field, networks.proposal):
            network.add_decay(self._config.weight_decay)
        gradients = [gradient.nan_to_num_(0, 0, 0) for gradient in self._optimiser.gradients]
        for part in networks.children():
            torch.nn.utils.clip_grad_norm_(part.parameters(), self._config.max_gradient_norm)
        for summed, gradient in zip(self._sums, gradients, strict=True):
            tensor_of(summed).add_(gradient, alpha=1 / self._config.micro_batches)
            gradient.zero_()

    def _update(self, lr: float) -> None:
        for summed, gradient in zip(map(tensor_of, self._sums), self._optimiser.gradients, strict=True):
            gradient.copy_(summed)
            summed.zero_()
        self._optimiser.step(lr)
