"""The NeRF-SH network: a hash grid and a small MLP, from a point to its density and spherical harmonics."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute import aligned_zeros
from bakelight.compute.dense import dense_dtype, padded_rows, shared_zeros
from bakelight.geometry.harmonics import CONSTANT_HARMONIC
from bakelight.octree.field_kernels import HIDDEN, evaluate_density
from bakelight.training.hash_grid import HashGrid


@dataclass(frozen=True, eq=False)
class Network:
    """Layers have no biases, and a ReLU after each."""

    grid: HashGrid
    layers: tuple[NDArray[np.float32], ...]  # (inputs, HIDDEN)
    head: NDArray[np.float32]  # (basis, 4, HIDDEN): red, green, blue and density, which has only its first basis

    @classmethod
    def random(cls, grid: HashGrid, depth: int, basis_size: int, random: np.random.Generator) -> "Network":
        def uniform(shape: tuple[int, ...], inputs: int) -> NDArray[np.float32]:
            return (random.uniform(-1, 1, shape) * math.sqrt(6 / inputs)).astype(np.float32)

        grid.table[:] = (random.random(grid.table.shape, np.float32) - 0.5) * 2e-4
        layers = tuple(uniform((inputs, HIDDEN), inputs) for inputs in [grid.width] + [HIDDEN] * (depth - 1))
        head = uniform((basis_size, 4, HIDDEN), HIDDEN) * 2
        head[1:] = 0
        return cls(grid, layers, head)


class Activations:
    """Runs a network on up to `capacity` points, and keeps what its backward pass needs."""

    def __init__(self, network: Network, capacity: int) -> None:
        self.network, rows = network, 2 * padded_rows(capacity)
        self.points = aligned_zeros((3, capacity))
        self.density = aligned_zeros((capacity,))
        self._values = [shared_zeros(rows, width) for width in [network.grid.width] + [HIDDEN] * len(network.layers)]
        self._spare = shared_zeros(rows, HIDDEN).tensor
        self.hidden = self._values[-1].array
        self.reload()

    def reload(self) -> None:
        """Take up the network's current weights."""
        self._layers = [torch.from_numpy(layer).to(dense_dtype()) for layer in self.network.layers]
        self.head = torch.from_numpy(self.network.head).flatten(1).to(dense_dtype())

    def forward(self, start: int, count: int) -> None:
        """From these columns of `points` to the same rows of `hidden`. Rows after them are overwritten too."""
        self.network.grid.encode(self.points, start, count, self._values[0].array)
        rows = [values.tensor[start : start + padded_rows(count)] for values in self._values]
        for index, layer in enumerate(self._layers):
            torch.mm(rows[index].relu_() if index else rows[index], layer, out=rows[index + 1])

    def density_at(self, count: int) -> NDArray[np.float32]:
        """The density at the first `count` points, per unit of the field's cube."""
        self.forward(0, count)
        evaluate_density(count, self.hidden, self.network.head[0, 3] * CONSTANT_HARMONIC, self.density)
        return self.density[:count]

    def backward(self, count: int, matters: NDArray[np.uint8], gradients: list[NDArray[np.float32]]) -> None:
        """From the gradient that stands in `hidden` to those of the hash table and of each layer, in that order."""
        rows = [values.tensor[: padded_rows(count)] for values in self._values]
        upstream, spare = rows[-1], self._spare[: len(rows[-1])]
        upstream[count:] = 0
        for index in reversed(range(len(self._layers))):
            torch.from_numpy(gradients[index + 1]).copy_(rows[index].T @ upstream)
            if index:
                torch.mm(upstream, self._layers[index].T, out=spare)
                upstream = torch.ops.aten.threshold_backward(spare, rows[index], 0, grad_input=rows[index])
        torch.mm(upstream, self._layers[0].T, out=rows[0])
        self.network.grid.add_gradient(self.points, count, matters, self._values[0].array, gradients[0])
