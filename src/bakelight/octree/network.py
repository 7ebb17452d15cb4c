"""The NeRF-SH network: a hash grid and a small MLP, from a point to its density and spherical harmonics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import device_zeros
from bakelight.compute.dense import dense_dtype, tensor_of
from bakelight.geometry.harmonics import CONSTANT_HARMONIC
from bakelight.octree.field_kernels import evaluate_density
from bakelight.training.backbone import HIDDEN, Backbone, he_uniform, initialise
from bakelight.training.hash_grid import HashGrid


@dataclass(frozen=True, eq=False)
class Network:
    """Layers have no biases, and a ReLU after each."""

    grid: HashGrid
    layers: tuple[NDArray[np.float32], ...]  # (inputs, HIDDEN)
    head: NDArray[np.float32]  # (basis, 4, HIDDEN): red, green, blue and density, which has only its first basis

    @classmethod
    def random(cls, grid: HashGrid, depth: int, basis_size: int, random: np.random.Generator) -> "Network":
        layers = initialise(grid, depth, random)
        head = he_uniform((basis_size, 4, HIDDEN), HIDDEN, random) * 2
        head[1:] = 0
        return cls(grid, layers, head)


class Activations(Backbone):
    def __init__(self, network: Network, capacity: int) -> None:
        self.network, self.density = network, device_zeros((capacity,))
        super().__init__(network.grid, network.layers, capacity)

    def reload(self) -> None:
        super().reload()
        self.head = tensor_of(self.network.head).flatten(1).to(dense_dtype())

    def density_at(self, count: int) -> NDArray[np.float32]:
        """The density at the first `count` points, per unit of the field's cube."""
        self.forward(0, count)
        evaluate_density(count, self.hidden, self.network.head[0, 3] * CONSTANT_HARMONIC, self.density)
        return self.density[:count]
