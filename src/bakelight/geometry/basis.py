"""Bases for a tree's view-dependent colour: spherical harmonics, or spherical Gaussians."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.compute import Buffer, Channels, Width, exp, kernel_function, length_of, load
from bakelight.errors import choose
from bakelight.geometry.harmonics import MAX_DEGREE, basis_at, degrees_of, factor_table
from bakelight.settings import BASIS_NAMES

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_FITTED_DIRECTIONS = 1024
_SHARPNESS_PER_LOBE = 0.16


def even_directions(count: int) -> NDArray[np.float64]:
    """Unit vectors that are spread evenly over the sphere, on a Fibonacci spiral."""
    height, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * GOLDEN_ANGLE
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


class Basis(NamedTuple):
    """A basis of `size` functions of direction. Gaussian b of B is exp(λ·(μ·d − 1))/B at the direction d."""

    size: int
    gaussians: NDArray[np.float32] | None = None  # (size, 4): λ and the unit vector μ. None for harmonics

    @classmethod
    def named(cls, name: str) -> "Basis":
        """The basis with a name such as "sh9". Gaussians are spread evenly, and overlap to add up to a constant."""
        choose("basis", name, BASIS_NAMES)
        if name.startswith("sh"):
            return cls(int(name[2:]))
        axes = even_directions(size := int(name[2:]))
        return cls(size, np.column_stack([np.full(size, _SHARPNESS_PER_LOBE * size), axes]).astype(np.float32))

    @property
    def name(self) -> str:
        return f"{'sh' if self.gaussians is None else 'sg'}{self.size}"

    @property
    def table(self) -> NDArray[np.float32]:
        """The table for `basis_vector`: the harmonics' linear factors, or the Gaussians' one linear exponent."""
        if self.gaussians is None:
            return factor_table(self.size)
        sharpness, axes = self.gaussians[:, 0], self.gaussians[:, 1:].T
        return np.ascontiguousarray([[*sharpness * axes, -sharpness - math.log(self.size)]], np.float32)

    def at(self, directions: ArrayLike) -> NDArray[np.float32]:
        """Evaluate the basis at unit directions (n, 3), as (n, size)."""
        if self.gaussians is None:
            return basis_at(directions, self.size)
        return np.asarray(np.exp(np.asarray(directions, np.float32) @ self.table[0, :3] + self.table[0, 3]))

    def fit(self, directions: ArrayLike) -> NDArray[np.float32]:
        """The least-squares matrix (n, size) that takes a function's values at these directions to coefficients."""
        return np.asarray(np.linalg.pinv(self.at(directions).astype(np.float64), 1e-4).T, np.float32)

    def matrix_to(self, other: "Basis") -> NDArray[np.float32]:
        """The matrix (size, other.size) that takes coefficients in this basis to the nearest in the other."""
        directions = even_directions(_FITTED_DIRECTIONS)
        return np.asarray(self.at(directions).T @ other.fit(directions))

    def lr_scales(self, falloff: float) -> NDArray[Any]:
        """A learning-rate scale for each coefficient.

        Each degree of harmonics gets `falloff` times the scale of the one before. Gaussians all get the scale at
        which a step changes a colour as much as it would with harmonics.
        """
        if self.gaussians is None:
            return np.asarray(falloff ** degrees_of(self.size), np.float32)
        harmonics = Basis(self.size).lr_scales(falloff).sum() / (4 * math.pi)
        energy = np.square(self.at(even_directions(64))).sum(axis=1).mean()
        return np.full(self.size, harmonics / max(energy, 1e-12), np.float32)


@kernel_function
def _linear(table: Buffer, factor: int, size: Width, x: float, y: float, z: float) -> Channels:
    n, row = length_of(size), 4 * length_of(size) * factor
    linear = load(table, row, size) * x + load(table, row + n, size) * y + load(table, row + 2 * n, size) * z
    return linear + load(table, row + 3 * n, size)


@kernel_function
def basis_vector(table: Buffer, size: Width, x: float, y: float, z: float) -> Channels:
    """Evaluate the whole basis at one unit direction, from its `Basis.table`."""
    basis = _linear(table, 0, size, x, y, z)
    if len(table) == 1:
        return exp(basis)
    for factor in range(1, MAX_DEGREE):
        basis *= _linear(table, factor, size, x, y, z)
    return basis
