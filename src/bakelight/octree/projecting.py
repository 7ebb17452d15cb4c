"""Baking any radiance field, by projecting its colours onto a basis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from bakelight.compute import on_device
from bakelight.compute.dense import array_of, new_tensor, tensor_of
from bakelight.errors import BakelightError, choose
from bakelight.geometry.basis import Basis, even_directions
from bakelight.geometry.camera import Camera
from bakelight.geometry.ndc import Space
from bakelight.octree.framing import frame_object
from bakelight.octree.paper.extraction import extract_densely
from bakelight.octree.paper.recipe import Extraction
from bakelight.octree.tree import Octree, box_within
from bakelight.octree.variants import Variant
from bakelight.progress import Report, silent
from bakelight.public import public
from bakelight.scene.interface import About, View

RadianceField = Callable[[Any, Any], tuple[Any, Any]]
_VIEWS = 64
_LEAST_COLOUR = 0.25 / 255  # keeps the logits of black and white finite


@public
def bake_field(
    field: RadianceField,
    bounds: ArrayLike,
    *,
    resolution: int = 128,
    basis: str = "sh9",
    cameras: Sequence[Camera] | None = None,
    samples: int = 8,
    directions: int | None = None,
    report: Report = silent,
) -> Octree:
    """A tree of any `field(points, directions) -> (density, colour)`, within a low and a high corner.

    It is given world points (n, 3) and the unit directions (n, 3) in which rays travel: as tensors beside its
    parameters if it is a PyTorch module, and else as NumPy arrays. It returns densities (n,) per world unit and
    colours (n, 3) from 0 to 1. A leaf is the mean of `samples` points, each seen from so many `directions`. Cells
    that none of `cameras` sees are left out; by default those stand all round.
    """
    choose("resolution", resolution, tuple(1 << level for level in range(3, 11)))
    functions = Basis.named(basis)
    directions = 2 * functions.size + 14 if directions is None else directions
    if samples < 1 or directions < functions.size:
        raise BakelightError(f"{basis} needs at least one sample and {functions.size} directions")
    with on_device("cpu"):
        projected = _Projected(field, Space(box_within(bounds)), functions, directions)
        cameras = cameras or _all_round(projected.about.view, resolution)
        return extract_densely(projected, cameras, Extraction(resolution, samples=samples), Variant(loose=True), report)


def _all_round(view: View, size: int) -> list[Camera]:
    places = view.target + np.linalg.norm(np.subtract(view.position, view.target)) * even_directions(_VIEWS)
    return [Camera.looking_at(place, view.target, view.up, view.fov, size, size) for place in places]


class _Projected:
    """A `PointField`. Logits are fitted by least squares, which is exact for whatever the basis spans."""

    def __init__(self, field: RadianceField, space: Space, basis: Basis, directions: int) -> None:
        self._field, self.space, self.basis = field, space, basis
        self.about = About(frame_object(np.arange(8, 16), space.box))
        self._directions = even_directions(directions)
        self._fit = new_tensor(basis.fit(self._directions))

    def values_at(self, points: Tensor, colours: bool) -> tuple[Tensor, Tensor]:
        world = new_tensor(self.space.to_world(array_of(points)))
        directions = self._directions[: None if colours else 1]
        seen = world.new_empty((len(directions), *world.shape))
        for direction, colour in zip(directions, seen, strict=True):
            density, colour[:] = self._ask(world, direction)
        if bool(density.isnan().any() or seen.clamp_(_LEAST_COLOUR, 1 - _LEAST_COLOUR).sum().isnan()):
            raise BakelightError("the field gave a NaN.\nReturn a density of 0 and any colour where it is undefined.")
        fitted = (seen.logit_().flatten(1).T @ self._fit).view(*world.shape, -1) if colours else world[..., None]
        return density.ravel().clamp(-1e20, 1e20), fitted

    def _ask(self, points: Tensor, direction: NDArray[np.float64]) -> tuple[Tensor, Tensor]:
        given: list[Any] = [array_of(points).copy(), np.tile(direction.astype(np.float32), (len(points), 1))]
        if isinstance(self._field, torch.nn.Module):
            given = [tensor_of(vectors).to(next(self._field.parameters(), points)) for vectors in given]
        density, colour = (
            values.to(points) if isinstance(values, Tensor) else new_tensor(values) for values in self._field(*given)
        )
        if density.numel() != len(points) or colour.shape != points.shape:
            raise BakelightError(
                f"for {len(points):,} points the field gave {tuple(density.shape)} and {tuple(colour.shape)}.\n"
                "Return densities of shape (n,) and colours of shape (n, 3)."
            )
        return density, colour
