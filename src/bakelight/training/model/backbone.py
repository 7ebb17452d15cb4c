"""A hash grid and the hidden layers after it: what the fields of both methods have in common."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute import device_zeros
from bakelight.compute.dense import dense_dtype, padded_rows, shared_zeros, tensor_of
from bakelight.training.model.hash_grid import HashGrid

HIDDEN = 64


def he_uniform(shape: tuple[int, ...], inputs: int, random: np.random.Generator) -> NDArray[np.float32]:
    """He-initialised weights for a layer with this many inputs."""
    return (random.uniform(-1, 1, shape) * math.sqrt(6 / inputs)).astype(np.float32)


def initialise(grid: HashGrid, depth: int, random: np.random.Generator) -> tuple[NDArray[np.float32], ...]:
    """Fill the grid with faint noise, and return layers of shape (inputs, HIDDEN) for it."""
    grid.table[:] = (random.random(grid.table.shape, np.float32) - 0.5) * 2e-4
    return tuple(he_uniform((inputs, HIDDEN), inputs, random) for inputs in [grid.width] + [HIDDEN] * (depth - 1))


class Backbone:
    """Evaluates the hash grid and hidden layers at up to `capacity` points, and keeps what `backward` needs.

    Layers have no biases, and a ReLU after each. The last ReLU is left to whoever reads `hidden`.
    """

    def __init__(self, grid: HashGrid, layers: Sequence[NDArray[np.float32]], capacity: int) -> None:
        self._grid, self._weights, rows = grid, layers, 2 * padded_rows(capacity)
        self.points = device_zeros((3, capacity))
        self._values = [shared_zeros(rows, width) for width in [grid.width] + [HIDDEN] * len(layers)]
        self._spare = shared_zeros(rows, HIDDEN).tensor
        self.hidden_tensor, self.hidden = self._values[-1]
        self.reload()

    def reload(self) -> None:
        """Refresh the layers' working copies after the weights have changed."""
        self._layers = [tensor_of(layer).to(dense_dtype()) for layer in self._weights]

    def forward(self, start: int, count: int) -> None:
        """Evaluate these columns of `points` into the same rows of `hidden`. Later rows are overwritten too."""
        self._grid.encode(self.points, start, count, self._values[0].array)
        rows = [values.tensor[start : start + padded_rows(count)] for values in self._values]
        for index, layer in enumerate(self._layers):
            torch.mm(rows[index].relu_() if index else rows[index], layer, out=rows[index + 1])

    def backward(self, count: int, contributes: NDArray[np.bool_], gradients: list[NDArray[np.float32]]) -> None:
        """Backpropagate the gradient in `hidden` into `gradients`: the hash table's, then each layer's."""
        rows = [values.tensor[: padded_rows(count)] for values in self._values]
        upstream, spare = rows[-1], self._spare[: len(rows[-1])]
        upstream[count:] = 0
        for index in reversed(range(len(self._layers))):
            tensor_of(gradients[index + 1]).copy_(rows[index].T @ upstream)
            if index:
                torch.mm(upstream, self._layers[index].T, out=spare)
                upstream = torch.ops.aten.threshold_backward(spare, rows[index], 0, grad_input=rows[index])
        torch.mm(upstream, self._layers[0].T, out=rows[0])
        self._grid.add_gradient(self.points, count, contributes, self._values[0].array, gradients[0])
