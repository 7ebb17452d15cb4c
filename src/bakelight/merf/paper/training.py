"""Training by the published recipe."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bakelight.geometry.contraction import warp
from bakelight.geometry.rays import AS_GIVEN
from bakelight.merf.lattice import DENSITY
from bakelight.merf.marching import SPAN
from bakelight.merf.paper.field import CHUNK, VirtualLattice, density_of, step_alpha, trace
from bakelight.merf.paper.histograms import distortion_loss, interlevel_loss
from bakelight.training.pixels import BLOCK, PixelRays, Pixels
from bakelight.training.validation import Validation


class PaperLearner:
    """Its `step` is one chunk of rays. Chunks add up to a micro-batch, and micro-batches to an update."""

    def __init__(self, field: VirtualLattice, pixels: Pixels, seed: int) -> None:
        self._field, self._networks, self._recipe = field, field.networks, field.networks.recipe
        self._random, self._blocks = np.random.default_rng(seed), pixels.blocks[pixels.training]
        placed = replace(pixels, cameras=[field.placement.camera(camera) for camera in pixels.cameras])
        self._source = PixelRays(placed, AS_GIVEN, field.about.background)
        self._validation = Validation(pixels, self._source, CHUNK)
        self._parameters = list(self._networks.parameters())
        self._sums = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._optimiser = torch.optim.Adam(self._parameters, betas=self._recipe.betas, eps=1e-15, fused=True)
        micro_batch = self._recipe.rays // self._recipe.micro_batches
        self._chunks, self._rays, self._done = -(-micro_batch // CHUNK), min(micro_batch, CHUNK), 0
        self.chunks_a_step = self._chunks * self._recipe.micro_batches

    def step(self, progress: float) -> None:
        ((self._ray_losses(progress) + self._recipe.sparsity * self._sparsity()) / self._chunks).backward()  # type: ignore[no-untyped-call]
        self._done += 1
        if self._done % self._chunks == 0:
            self._finish_micro_batch()
        if self._done % self.chunks_a_step == 0:
            self._update(self._recipe.rate(progress))

    def validate(self) -> float:
        return self._validation.psnr(lambda rays: self._field.trace(rays).pixels.numpy())

    def _uniform(self, *shape: int) -> Tensor:
        return torch.from_numpy(self._random.random(shape, np.float32))

    def _ray_losses(self, progress: float) -> Tensor:
        recipe, corners = self._recipe, self._random.choice(self._blocks, self._rays)
        corners[:, 1:] += self._random.integers(0, BLOCK, (self._rays, 2), np.int32)
        rays, colours = self._source.batch(corners, 1)
        truth, background = torch.from_numpy(colours), self._uniform(self._rays, 3)
        clear = torch.where(truth[:, 3:] >= 0, 1 - truth[:, 3:], 0)
        truth = truth[:, :3] + clear * (background - torch.tensor(self._field.about.background))
        traced = trace(self._networks, rays, progress, self._uniform(len(recipe.intervals), self._rays), background)
        *proposals, final = traced.rounds
        data = ((traced.pixels[:, :3] - truth) ** 2 + recipe.charbonnier**2).sqrt().mean()
        interlevel = torch.stack([interlevel_loss(final, proposed) for proposed in proposals]).sum()
        return data + recipe.interlevel * interlevel + recipe.distortion * distortion_loss(final)

    def _sparsity(self) -> Tensor:
        points = self._uniform(self._recipe.sparsity_points // self._chunks, 3)
        directions = torch.nn.functional.normalize(
            torch.from_numpy(self._random.standard_normal(points.shape, np.float32))
        )
        world = warp(((points - 0.5) * float(SPAN)).numpy(), directions.numpy()).uncontracted
        stretch = torch.from_numpy(warp(world, directions.numpy()).stretch)
        return step_alpha(self._recipe, density_of(self._networks.raw_at(points)[:, DENSITY]), stretch).mean()

    def _finish_micro_batch(self) -> None:
        networks = self._networks
        for network in (networks.field, networks.proposal):
            network.add_decay(self._recipe.decay)
        gradients = [
            parameter.grad.nan_to_num_(0, 0, 0) for parameter in self._parameters if parameter.grad is not None
        ]
        for part in networks.children():
            torch.nn.utils.clip_grad_norm_(part.parameters(), self._recipe.most_gradient)
        for summed, gradient in zip(self._sums, gradients, strict=True):
            summed.add_(gradient, alpha=1 / self._recipe.micro_batches)
            gradient.zero_()

    def _update(self, rate: float) -> None:
        self._optimiser.param_groups[0]["lr"] = rate
        for parameter, summed in zip(self._parameters, self._sums, strict=True):
            parameter.grad, summed.data = summed.data, torch.as_tensor(parameter.grad)
        self._optimiser.step()
        self._optimiser.zero_grad(set_to_none=False)
