"""The interface through which extraction queries any field at points, and building a tree from the results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from bakelight.geometry.basis import Basis
from bakelight.geometry.camera import Camera
from bakelight.geometry.ndc import Space
from bakelight.geometry.rays import Box
from bakelight.octree.bake.opening_view import frame_for_cameras
from bakelight.octree.tree.octree import Octree
from bakelight.octree.tree.topology import Cells, Topology
from bakelight.scene.metadata import About


class PointField(Protocol):
    """A field that can be queried at points: tensors (n, 3) in the unit cube of its `space`, on the current device."""

    @property
    def space(self) -> Space: ...
    @property
    def basis(self) -> Basis: ...
    @property
    def about(self) -> About: ...

    def values_at(self, points: Tensor, colours: bool) -> tuple[Tensor, Tensor]:
        """The density in the units of its box, which counts as 0 where it is negative, and the coefficients (n, 3, B).

        Without `colours`, the second may be anything.
        """


def tree_from(
    field: PointField,
    box: Box,
    cells: Cells,
    density: NDArray[np.float32],
    coefficients: NDArray[np.float16],
    cameras: Sequence[Camera],
) -> Octree:
    """Build a tree of these leaves, in the field's basis. Unless it is in NDC, its opening view frames them."""
    about, ndc = field.about, field.space.ndc
    if ndc is None:
        about = replace(about, view=frame_for_cameras(cells, box, cameras, about.view.up))
    topology = Topology.of_leaves(cells)
    return Octree(topology, density, coefficients, box, about, gaussians=field.basis.gaussians, ndc=ndc)
