"""The three networks, in PyTorch. Points are in the unit cube."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bakelight.compute import current_device, device_full, to_device
from bakelight.compute.dense import array_of, new_tensor, tensor_of
from bakelight.merf.grid import deferred
from bakelight.merf.grid.triplane_grid import CHANNELS, DENSITY, DENSITY_RANGE, FEATURE_RANGE
from bakelight.merf.paper.config import HashEncoderConfig, VirtualGridConfig
from bakelight.training.model.backbone import HIDDEN, he_uniform
from bakelight.training.model.hash_grid import HashGrid, resolutions_between
from bakelight.training.paper.rendering import positional_encoding

_TABLE_GAIN = 10
_RANGES = np.where(np.arange(CHANNELS) == DENSITY, DENSITY_RANGE, FEATURE_RANGE)


class _Encode(torch.autograd.Function):
    """The hash encoding. Its gradient goes straight into `table.grad`, which saves a table of zeros for each call."""

    @staticmethod
    def forward(context: Any, table: Tensor, grid: HashGrid, points: Tensor) -> Tensor:
        context.table, context.grid, context.points = table, grid, array_of(points.T)
        features = points.new_empty(len(points), grid.width)
        grid.encode(context.points, 0, len(points), array_of(features))
        return features

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[None, None, None]:
        table, count = context.table, len(upstream[0])
        if table.grad is None:
            table.grad = torch.zeros_like(table)
        everything = device_full((count,), True, np.bool_)
        context.grid.add_gradient(context.points, count, everything, array_of(upstream[0]), array_of(table.grad))
        return None, None, None


class HashNetwork(nn.Module):
    """A hash encoding and an MLP with one hidden layer."""

    def __init__(self, encoder: HashEncoderConfig, outputs: int, random: np.random.Generator) -> None:
        super().__init__()
        resolutions = resolutions_between(encoder.coarsest_resolution, encoder.finest_resolution, encoder.levels)
        grid = HashGrid.zeros(resolutions, encoder.log2_table_size, encoder.features, np.float32)
        grid.table[:] = (random.random(grid.table.shape, np.float32) - 0.5) * 2e-5
        self.grid, self._level_starts = to_device(grid), grid.level_starts
        self.table = nn.Parameter(tensor_of(self.grid.table))
        sizes = (self.grid.width, HIDDEN), (HIDDEN, outputs)
        self.weights = nn.ParameterList(new_tensor(he_uniform(size, size[0], random)) for size in sizes)
        self.biases = nn.ParameterList(new_tensor(np.zeros(size[1])) for size in sizes)

    def forward(self, points: Tensor) -> Tensor:
        features = _Encode.apply(self.table, self.grid, points.reshape(-1, 3))  # type: ignore[no-untyped-call]
        hidden = torch.addmm(self.biases[0], features, _TABLE_GAIN * self.weights[0]).relu_()
        return torch.addmm(self.biases[1], hidden, self.weights[1]).reshape(*points.shape[:-1], -1)

    def add_decay(self, weight: float) -> None:
        """Add the weight decay's gradient: that of the sum over the levels of mean(½θ²)."""
        assert self.table.grad is not None
        ends = self._level_starts[1:]
        for gradient, level in zip(
            self.table.grad.tensor_split(ends), self.table.detach().tensor_split(ends), strict=True
        ):
            gradient.add_(level, alpha=weight / level.numel())


class MerfNetworks(nn.Module):
    """The field, the proposal network and the deferred MLP."""

    def __init__(self, config: VirtualGridConfig, random: np.random.Generator) -> None:
        super().__init__()
        self.config, self.device = config, current_device().name
        self.field, self.proposal = HashNetwork(config.field, CHANNELS, random), HashNetwork(config.proposal, 1, random)
        self.deferred = nn.ParameterList([new_tensor(deferred.random_weights(random))])

    def bytes_at(self, points: Tensor) -> Tensor:
        """The bytes that would be stored at these points. The gradient passes straight through the rounding."""
        exact = 255 * torch.sigmoid(self.field(points))
        return exact + (exact.round() - exact).detach()

    def raw_at(self, points: Tensor) -> Tensor:
        """The sum of the virtual planes and grid, each interpolated between its own grid points."""
        config, flat = self.config, points.reshape(-1, 3)
        arrays = [(config.planes, omitted) for omitted in range(3)] + [(config.grid, None)]
        parts = [self._interpolate(flat, side, omitted) for side, omitted in arrays if side]
        return sum(parts[1:], parts[0]).reshape(*points.shape[:-1], -1)

    def _interpolate(self, points: Tensor, side: int, omitted: int | None) -> Tensor:
        """Interpolate the grid, or the plane that omits an axis.

        A plane's texel is the point with index 0 on that axis. Shared corners are evaluated once.
        """
        kept = [axis != omitted for axis in range(3)]
        last = side - 1 if omitted is None else side - 2
        position = (points * side - 0.5).clamp(0, last + 1) * new_tensor(kept)
        low = position.long().clamp_max(last)
        offsets = new_tensor(list(itertools.product(*((0, 1) if keep else (0,) for keep in kept))), np.int64)
        weights = (1 - ((position - low)[:, None] - offsets).abs()).prod(dim=2)
        strides = new_tensor([(side + 1) ** 2, side + 1, 1], np.int64)
        numbers, which = torch.unique((low * strides).sum(1)[:, None] + (offsets * strides).sum(1), return_inverse=True)
        values = self.bytes_at((numbers[:, None] // strides % (side + 1) + 0.5) / side)
        mixed = nn.functional.embedding_bag(which, values, per_sample_weights=weights, mode="sum")
        return (mixed * (2 / 255) - 1) * new_tensor(_RANGES)

    def specular(self, colour: Tensor, features: Tensor, directions: Tensor) -> Tensor:
        """The deferred MLP's view-dependent colour, (rays, 3)."""
        values = torch.cat([colour, features, positional_encoding(directions, deferred.OCTAVES)], dim=1)
        *hidden, (weights, biases) = deferred.layers_of(self.deferred[0])
        for layer, bias in hidden:
            values = torch.relu(values @ layer + bias)
        return torch.sigmoid(values @ weights + biases)
