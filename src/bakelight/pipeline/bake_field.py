"""`bake_field`: an octree of any radiance field."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

import bakelight.pipeline.notebook  # noqa: F401  so that Jupyter shows the tree
from bakelight.compute import on_device
from bakelight.errors import SettingError, choose
from bakelight.events import Report, silent
from bakelight.geometry.basis import Basis
from bakelight.geometry.camera import Camera
from bakelight.geometry.ndc import Space
from bakelight.octree.bake.projection import ProjectedField, RadianceField
from bakelight.octree.config import Variant
from bakelight.octree.paper.config import DenseExtractConfig
from bakelight.octree.paper.extraction import extract_densely
from bakelight.octree.tree.octree import Octree, box_within
from bakelight.public import public
from bakelight.scene.viewpoints import cameras_around

_VIEWS = 64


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
    """Bake any radiance field into an octree, and return that as a `Scene`.

    `field(points, directions)` is given world points (n, 3) and the unit directions (n, 3) in which rays travel: as
    tensors beside its parameters if it is a PyTorch module, and else as NumPy arrays. It returns densities (n,) per
    world unit and colours (n, 3) from 0 to 1.

    `bounds` is the low and the high corner of the region to bake, and `resolution` the cells along a side. `basis` is
    the view-dependent colour, such as "sh9". A leaf is the mean of `samples` points, each seen from so many
    `directions`. Cells that none of `cameras` sees are left out; by default those stand all round.
    """
    choose("resolution", resolution, tuple(1 << level for level in range(3, 11)))
    functions = Basis.named(basis)
    directions = 2 * functions.size + 14 if directions is None else directions
    if samples < 1 or directions < functions.size:
        raise SettingError(f"{basis} needs at least one sample and {functions.size} directions")
    with on_device("cpu"):
        projected = ProjectedField(field, Space(box_within(bounds)), functions, directions)
        cameras = cameras or cameras_around(projected.about.view, _VIEWS, resolution)
        return extract_densely(
            projected, cameras, DenseExtractConfig(resolution=resolution, samples=samples), Variant(loose=True), report
        )
