"""A tree as a PyTorch module."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from bakelight.compute import device_full, device_zeros
from bakelight.compute.dense import array_of, tensor_of
from bakelight.errors import BakelightError
from bakelight.geometry.basis import Basis
from bakelight.geometry.camera import Camera
from bakelight.geometry.harmonics import BASIS_SIZES
from bakelight.geometry.rays import Rays
from bakelight.octree.bake.opening_view import frame_object
from bakelight.octree.tree.lookup import leaves_at
from bakelight.octree.tree.octree import Octree, box_within
from bakelight.octree.tree.refinement import Families, Leaves, merge, split
from bakelight.octree.tree.topology import MAX_LEVEL, Topology, cells_at, cubes_of, levels_of
from bakelight.octree.tree.visibility import visible
from bakelight.octree.tune import gradients
from bakelight.scene.frame import Framebuffer
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene
from bakelight.training.data.images import Batch
from bakelight.training.differentiable import SceneModule, Vectors, floats_on_host, rays_within
from bakelight.training.losses import Losses, Upstream

_RAYS = 1 << 16  # at a time, which bounds the records of the backward pass


class Tree(SceneModule):
    """A differentiable octree.

    Its parameters are `density` (leaves,), per world unit, and `coefficients` (leaves, 3, basis size). A leaf whose
    density is not positive is empty, and rays give it no gradient. Changing the number of leaves or the basis makes new
    parameters, so make a new optimiser afterwards.
    """

    def __init__(self, scene: Scene, *, stop_light: float | None = None) -> None:
        """Copy a baked octree's values into parameters. Rays stop once their transmittance falls to `stop_light`."""
        super().__init__()
        if not isinstance(scene, Octree):
            raise BakelightError(f"{scene!r} is not a baked octree.", "Give one that `bakelight.load` has opened.")
        self.about = scene.about
        self._set_tree(
            scene if stop_light is None else replace(scene, min_transmittance=stop_light), torch.device("cpu")
        )

    @classmethod
    def from_grid(cls, density: Vectors, coefficients: Vectors, bounds: ArrayLike) -> "Tree":
        """Build a tree from dense grids (R, R, R) and (R, R, R, 3, harmonics), indexed [x, y, z].

        Cells of positive density become leaves.
        """
        sigma, colours = floats_on_host(density), floats_on_host(coefficients)
        level = max(len(sigma) if sigma.ndim else 0, 2).bit_length() - 1
        if sigma.shape != (1 << level,) * 3 or colours.shape not in [(*sigma.shape, 3, size) for size in BASIS_SIZES]:
            raise BakelightError(
                f"a grid is (R, R, R) and (R, R, R, 3, B), not {sigma.shape} and {colours.shape}.",
                f"R is a power of two, and B one of {BASIS_SIZES}.",
            )
        filled, box = sigma > 0, box_within(bounds)
        order = np.argsort(cells := cells_at(np.argwhere(filled), level))
        values = sigma[filled][order], colours[filled][order]
        return cls(Octree(Topology.of_leaves(cells[order]), *values, box, About(frame_object(cells, box))))

    def extra_repr(self) -> str:
        return repr(self._shape).removeprefix("<Octree: ").removesuffix(">")

    def scene(self) -> Octree:
        density, coefficients = self.finite_values()
        return replace(
            self._shape, density=density.clip(0, 1e29), coefficients=coefficients.clip(-6e4, 6e4), about=self.about
        )

    @property
    def basis(self) -> Basis:
        return self._shape.basis

    @property
    def levels(self) -> Tensor:
        """The level of each leaf. One of level l spans 2^−l of the box."""
        return torch.from_numpy(levels_of(self._shape.topology.cells)).to(self.device)

    def points_in_leaves(self, places: Vectors = (0.5, 0.5, 0.5)) -> Tensor:
        """World points (leaves, 3), at these fractions of each leaf's sides: 0 and 1 give its corners."""
        cubes = cubes_of(self._shape.topology.cells).astype(np.float64)
        return self.density.new_tensor(self._shape.space.to_world(cubes[:, :3] + cubes[:, 3:] * floats_on_host(places)))

    def leaves_at(self, points: Vectors) -> Tensor:
        """The leaf that holds each world point (…, 3), or −1."""
        positions, space = self.vectors(points), self._shape.space
        if space.ndc is not None:
            positions = positions.new_tensor(space.ndc.of_world(positions.cpu().numpy()))
        with self.computing():
            unit = array_of(rays_within(space.box, positions.reshape(-1, 3), positions[..., :0])[0])
            return tensor_of(leaves_at(self._shape.topology, unit)).long().reshape(positions.shape[:-1])

    def query(self, points: Vectors) -> tuple[Tensor, Tensor]:
        """The density (…) and the coefficients (…, 3, B) at world points, with gradients. Empty space gives 0."""
        leaves = self.leaves_at(points)
        results = tuple(values.new_zeros((*leaves.shape, *values.shape[1:])) for values in self.parameters())
        for result, values in zip(results, self.parameters(), strict=True):
            result[leaves >= 0] = values[leaves[leaves >= 0]]
        return results[0], results[1]

    @torch.no_grad()
    def assign(self, points: Vectors, density: Vectors | None = None, coefficients: Vectors | None = None) -> None:
        """Set the leaves that hold these points, to one value or to one for each point."""
        if bool(((leaves := self.leaves_at(points)) < 0).any()):
            raise BakelightError("some of the points lie in no leaf.", "Keep those where `leaves_at` is not negative.")
        for values, new_values in ((self.density, density), (self.coefficients, coefficients)):
            if new_values is not None:
                values[leaves] = torch.as_tensor(new_values, dtype=values.dtype, device=self.device)

    def seen(self, cameras: Sequence[Camera], least_weight: float = 0.001) -> Tensor:
        """Flags for the leaves to which some ray of these cameras gives at least this weight."""
        with self.computing():
            flags = visible(
                self._with(self.values()).volume, self._shape.space, cameras, least_weight, rays_per_cell=1.5
            )
        return torch.from_numpy(flags).to(self.device)

    def refine(self, chosen: Vectors = True) -> None:
        """Split the flagged leaves into eight, which start with their values."""
        flags = self._flags(chosen)
        if (levels_of(self._shape.topology.cells[flags]) >= MAX_LEVEL).any():
            raise BakelightError(f"leaves of level {MAX_LEVEL} cannot be split")
        self._reshape(split(self._leaves(), flags, None))

    def merge(self, chosen: Vectors = True) -> None:
        """Where siblings are all leaves and all flagged, put one leaf of their mean opacity and colour instead."""
        if len((leaves := self._leaves()).cells):
            families = Families.of(leaves.cells)
            whole = families.mergeable & np.logical_and.reduceat(self._flags(chosen), families.starts)
            self._reshape(
                merge(leaves._replace(density=leaves.density.clip(0)), families, whole, self._shape.cube_side)
            )

    def prune(self, chosen: Vectors) -> None:
        """Remove the flagged leaves."""
        self._reshape(self._leaves().take(np.flatnonzero(~self._flags(chosen))))

    def change_basis(self, name: str) -> None:
        """Convert to a basis such as "sh9" or "sg25", with the nearest colours that it can represent."""
        self._set_tree(self._leaves().as_tree(self._shape).in_basis(Basis.named(name)), self.device)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"density": self._shape.density.shape, "coefficients": self._shape.coefficients.shape}

    @property
    def structure(self) -> Octree:
        return self._shape

    def rays(self, origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        return rays_within(self._shape.space.for_rays, origins, directions)

    def draw(self, values: Sequence[Tensor], rays: Rays) -> Framebuffer:
        return self._with(values).trace(rays)

    def add_gradients(
        self, values: Sequence[Tensor], rays: Rays, upstream: Upstream, losses: Losses, sums: list[Any]
    ) -> None:
        tree, records = self._with(values), gradients.Records.empty(_RAYS, 16 * _RAYS)
        for start in range(0, len(rays.origins), _RAYS):
            size = len(rays.origins[part := slice(start, start + _RAYS)])
            batch, weights = Batch(rays.part(part), device_zeros((size, 4))), device_full((size,), 1)
            records, _ = gradients.record(
                tree.volume, tree.colours, batch, weights, losses, records, extra=upstream.part(part)
            )
            gradients.add_up(records, batch.rays.directions, tree.colours, *sums)
        tensor_of(sums[0]).div_(tensor_of(tree.density).clamp_min(1e-30))

    def _with(self, values: Sequence[Tensor]) -> Octree:
        """The tree with these values. The coefficients are not copied."""
        density, coefficients = array_of(values[0].clamp_min(0)), array_of(values[1])
        return replace(self._shape, density=density, coefficients=coefficients, about=self.about)

    def _leaves(self) -> Leaves:
        cells = self._shape.topology.cells
        density, coefficients = self.finite_values()
        return Leaves(cells, density, coefficients, np.zeros((len(cells), 0), np.float32))

    def _flags(self, chosen: Vectors) -> NDArray[np.bool_]:
        flags = chosen.cpu().numpy() if isinstance(chosen, Tensor) else np.asarray(chosen)
        if flags.dtype != np.bool_ or flags.shape not in ((), self.density.shape):
            raise BakelightError(f"choose leaves with {len(self.density):,} flags, not {flags.dtype} {flags.shape}")
        return np.broadcast_to(flags, self.density.shape)

    def _reshape(self, leaves: Leaves) -> None:
        self._set_tree(leaves.as_tree(self._shape), self.device)

    def _set_tree(self, tree: Octree, device: torch.device) -> None:
        self.density, self.coefficients = (
            nn.Parameter(torch.tensor(values, dtype=torch.float32, device=device))
            for values in (tree.density, tree.coefficients)
        )
        blank = np.zeros((), np.float32)  # takes no memory
        density, coefficients = (np.broadcast_to(blank, values.shape) for values in (tree.density, tree.coefficients))
        self._shape = replace(tree, density=density, coefficients=coefficients, encoded=None)
