"""The coarse and the fine MLP, and the basis that they share. Points are in the recipe's units."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from bakelight.compute import current_device, to_host
from bakelight.compute.dense import array_of, new_tensor
from bakelight.geometry.basis import Basis
from bakelight.geometry.harmonics import factor_table
from bakelight.octree.paper.config import MlpConfig
from bakelight.training.paper.rendering import positional_encoding


class Mlp(nn.Module):
    """An MLP from a point to its raw density and then its coefficients, channel by channel."""

    def __init__(self, config: MlpConfig, basis_size: int, random: np.random.Generator) -> None:
        super().__init__()
        self._config, encoding = config, 3 + 6 * config.frequencies
        inputs = [encoding] + [
            config.width + encoding * (layer == config.skip) for layer in range(1, config.layers + 1)
        ]

        def glorot(rows: int, columns: int) -> Tensor:
            return new_tensor(random.uniform(-1, 1, (rows, columns)) * math.sqrt(6 / (rows + columns)))

        heads = torch.cat([glorot(1, inputs[-1]), glorot(3 * basis_size, inputs[-1])])
        self.weights = nn.ParameterList([*(glorot(config.width, size) for size in inputs[:-1]), heads])
        self.biases = nn.ParameterList(weights.new_zeros(len(weights)) for weights in self.weights)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        values = encoding = positional_encoding(points, self._config.frequencies)
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = values.relu_() if layer else values
            values = torch.cat([values, encoding], dim=-1) if layer == self._config.skip else values
            values = nn.functional.linear(values, weights, biases)
        return values[..., 0], values[..., 1:].reshape(*points.shape[:-1], 3, -1)


class MlpNetworks(nn.Module):
    def __init__(self, config: MlpConfig, basis: str, random: np.random.Generator) -> None:
        super().__init__()
        self.config, self.size, self.device = config, Basis.named(basis).size, current_device().name
        self.coarse, self.fine = Mlp(config, self.size, random), Mlp(config, self.size, random)
        # A Gaussian's raw sharpness, polar angle and azimuth.
        lobes = np.column_stack([np.ones(self.size), random.random((self.size, 2)) * (math.pi, math.tau)])
        self.lobes = nn.Parameter(new_tensor(lobes)) if basis.startswith("sg") else None

    @property
    def basis(self) -> Basis:
        if self.lobes is None:
            return Basis(self.size)
        return Basis(self.size, to_host(array_of(torch.column_stack(_gaussians(self.lobes)))))

    def basis_at(self, directions: Tensor) -> Tensor:
        if self.lobes is None:
            table = new_tensor(factor_table(self.size))
            return (directions @ table[:, :3] + table[:, 3:]).prod(dim=0)
        sharpness, axes = _gaussians(self.lobes)
        return torch.exp(sharpness * (directions @ axes.T - 1)) / self.size


def _gaussians(lobes: Tensor) -> tuple[Tensor, Tensor]:
    raw, polar, azimuth = lobes.T
    axes = torch.column_stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()])
    return nn.functional.softplus(raw), axes
