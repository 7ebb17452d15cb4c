"""Baking any radiance field, by projecting its colours onto a basis."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bakelight.compute.dense import array_of, new_tensor, tensor_of
from bakelight.errors import BakelightError
from bakelight.geometry.basis import Basis, even_directions
from bakelight.geometry.ndc import Space
from bakelight.octree.bake.opening_view import frame_object
from bakelight.scene.metadata import About

RadianceField = Callable[[Any, Any], tuple[Any, Any]]
_MIN_COLOUR = 0.25 / 255  # keeps the logits of black and white finite


class ProjectedField:
    """A radiance field as a `PointField`. Logits are fitted by least squares: exactly, for whatever the basis spans."""

    def __init__(self, field: RadianceField, space: Space, basis: Basis, directions: int) -> None:
        self._field, self.space, self.basis = field, space, basis
        self.about = About(frame_object(np.arange(8, 16), space.box))
        self._directions = even_directions(directions)
        self._fit = new_tensor(basis.fit(self._directions))

    def values_at(self, points: Tensor, colours: bool) -> tuple[Tensor, Tensor]:
        world = new_tensor(self.space.to_world(array_of(points)))
        directions = self._directions[: None if colours else 1]
        samples = world.new_empty((len(directions), *world.shape))
        for direction, colour in zip(directions, samples, strict=True):
            density, colour[:] = self._query(world, direction)
        if bool(density.isnan().any() or samples.clamp_(_MIN_COLOUR, 1 - _MIN_COLOUR).sum().isnan()):
            raise BakelightError("the field gave a NaN.", "Return a density of 0 and any colour where it is undefined.")
        fitted = (samples.logit_().flatten(1).T @ self._fit).view(*world.shape, -1) if colours else world[..., None]
        return density.ravel().clamp(-1e20, 1e20), fitted

    def _query(self, points: Tensor, direction: NDArray[np.float64]) -> tuple[Tensor, Tensor]:
        arguments: list[Any] = [array_of(points).copy(), np.tile(direction.astype(np.float32), (len(points), 1))]
        if isinstance(self._field, torch.nn.Module):
            arguments = [tensor_of(vectors).to(next(self._field.parameters(), points)) for vectors in arguments]
        density, colour = (
            values.to(points) if isinstance(values, Tensor) else new_tensor(values)
            for values in self._field(*arguments)
        )
        if density.numel() != len(points) or colour.shape != points.shape:
            raise BakelightError(
                f"for {len(points):,} points the field gave {tuple(density.shape)} and {tuple(colour.shape)}.",
                "Return densities of shape (n,) and colours of shape (n, 3).",
            )
        return density, colour
