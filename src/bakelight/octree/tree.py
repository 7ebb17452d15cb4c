"""The PlenOctree: a sparse octree whose leaves hold a density and spherical harmonics."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.compute import for_kernel, once_a_device, static_width, to_device
from bakelight.errors import BakelightError
from bakelight.geometry.camera import Camera
from bakelight.geometry.compositing import STOP_LIGHT
from bakelight.geometry.harmonics import BASIS_SIZES, factor_table
from bakelight.geometry.rays import Box, Rays, camera_table, patch_grid, rays_in
from bakelight.octree import rendering
from bakelight.octree.marching import Colours, Volume, volume_of
from bakelight.octree.topology import Topology
from bakelight.scene.container import Arrays, Manifest, checked
from bakelight.scene.interface import About, Scene, Target, triple

FLOAT16_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True, eq=False, repr=False)
class Octree(Scene):
    method: ClassVar[str] = "octree"

    topology: Topology
    density: NDArray[np.float32]  # (leaves,), per world unit
    coefficients: NDArray[Any]  # (leaves, 3, basis size), float16 or float32
    box: Box
    about: About
    stop_light: float = STOP_LIGHT
    packed: tuple[Manifest, Arrays] | None = None  # the compressed form that these values were decoded from

    def __post_init__(self) -> None:
        leaves = self.topology.leaf_count
        if self.density.shape != (leaves,) or self.coefficients.shape[:-1] != (leaves, 3):
            raise ValueError(f"the tree has {leaves} leaves, and values for another number")
        if self.basis_size not in BASIS_SIZES:
            raise ValueError(f"{self.basis_size} coefficients a channel are not spherical harmonics of degree 0 to 4")

    def __repr__(self) -> str:
        return f"<Octree: {self.topology.leaf_count:,} leaves, up to {1 << self.topology.depth}³, SH{self.basis_size}>"

    @property
    def basis_size(self) -> int:
        return int(self.coefficients.shape[-1])

    @property
    def cube_side(self) -> float:
        """The mean side of its box, in world units."""
        return float(np.mean(1 / self.box.scale))

    @property
    def compressed(self) -> bool:
        return self.packed is not None

    def require_leaves(self) -> None:
        if not self.topology.leaf_count:
            raise BakelightError("the scene is empty.\nGive one that shows something.")

    @once_a_device
    def volume(self) -> Volume:
        return volume_of(self.topology, self.density, self.box, self.stop_light)

    @once_a_device
    def colours(self) -> Colours:
        return Colours(
            for_kernel(to_device(self.coefficients)), factor_table(self.basis_size), static_width(self.basis_size)
        )

    def draw(self, camera: Camera) -> Target:
        (count, patches_a_row), row = patch_grid(camera), camera_table([camera], self.box)[0]
        target = Target.blank(camera.width * camera.height, self.about.background)
        rendering.render_camera(count, self.volume, self.colours, row, patches_a_row, target)
        return target

    def draw_rays(self, origins: ArrayLike, directions: ArrayLike) -> Target:
        return self.trace(to_device(rays_in(self.box, origins, directions)))

    def trace(self, rays: Rays) -> Target:
        target = Target.blank(len(rays.origins), self.about.background)
        rendering.render_rays(len(rays.origins), self.volume, self.colours, rays, target)
        return target

    def contents(self) -> tuple[Manifest, Arrays]:
        if self.packed is not None:
            return self.packed
        # A world measured in large units has densities beyond float16.
        unit = 2.0 ** math.ceil(math.log2(max(float(self.density.max(initial=0)) / FLOAT16_MAX, 1)))
        arrays: Arrays = {
            "nodes": self.topology.nodes,
            "density": (self.density / unit).astype(np.float16),
            "coefficients": self.coefficients.astype(np.float16, copy=False),
        }
        return self.section("plain") | {"density_unit": unit}, arrays

    def section(self, encoding: str) -> Manifest:
        return {
            "scale": triple(self.box.scale),
            "offset": triple(self.box.offset),
            "basis": f"sh{self.basis_size}",
            "encoding": encoding,
            "leaves": self.topology.leaf_count,
            "resolution": 1 << self.topology.depth,
        }


def checked_box(scale: ArrayLike, offset: ArrayLike) -> Box:
    box = Box(np.array(triple(scale)), np.array(triple(offset)))
    if not ((box.scale > 1e-12) & (box.scale < 1e12)).all():
        raise ValueError("the scale of its box is out of range")
    return box


def read_plain(section: Manifest, arrays: Arrays, about: About) -> Octree:
    topology = Topology(checked(arrays["nodes"], "nodes", np.uint8, -1, 2))
    density = checked(arrays["density"], "density", np.float16, -1) * np.float32(section["density_unit"])
    if not ((density >= 0) & (density < 1e30)).all():
        raise ValueError("a density is negative or absurd")
    coefficients = checked(arrays["coefficients"], "coefficients", np.float16, -1, 3, -1)
    return Octree(topology, density, coefficients, checked_box(section["scale"], section["offset"]), about)
