"""NeRF-SH as a scene: the trained field before it is baked, which is what a checkpoint holds."""

import functools
import threading
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bakelight.geometry.camera import Camera
from bakelight.geometry.harmonics import BASIS_SIZES
from bakelight.geometry.rays import Box, Rays, camera_rays, rays_in
from bakelight.octree.field_kernels import finish_rays
from bakelight.octree.field_tracing import MAX_RAYS, Tracer
from bakelight.octree.network import Network
from bakelight.octree.tree import checked_box
from bakelight.scene.container import Arrays, Manifest, checked
from bakelight.scene.interface import About, Frame, Scene, triple
from bakelight.training.backbone import HIDDEN
from bakelight.training.hash_grid import FEATURES, HashGrid
from bakelight.training.occupancy import Occupancy

_CAPACITY = 1 << 17
_ONE_AT_A_TIME = threading.Lock()  # a tracer has one set of buffers
_CHUNK = MAX_RAYS // 2


@dataclass(frozen=True, eq=False, repr=False)
class Field(Scene):
    method: ClassVar[str] = "octree"
    kind: ClassVar[str] = "checkpoint"

    network: Network
    occupancy: Occupancy
    box: Box  # a cube
    step: float  # between samples, in the unit cube
    about: About

    def __repr__(self) -> str:
        return f"<Field: NeRF-SH{len(self.network.head)}, up to {self.network.grid.resolutions[-1]}³>"

    @functools.cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.network, _CAPACITY)

    def render(self, camera: Camera) -> Frame:
        return self.render_rays(*camera_rays(camera))

    def render_rays(self, origins: ArrayLike, directions: ArrayLike) -> Frame:
        frame = Frame.blank(np.shape(directions)[:-1], self.about.background)
        with _ONE_AT_A_TIME:
            render_into(frame, self.tracer, self.occupancy, self.step, rays_in(self.box, origins, directions))
        frame.depth[...] /= self.box.scale[0]
        return frame

    def contents(self) -> tuple[Manifest, Arrays]:
        grid = self.network.grid
        section = {
            "scale": triple(self.box.scale),
            "offset": triple(self.box.offset),
            "basis": f"sh{len(self.network.head)}",
            "step": self.step,
            "resolutions": grid.resolutions,
            "row_bits": grid.row_bits,
            "layers": len(self.network.layers),
        }
        layers = {f"layer_{index}": layer for index, layer in enumerate(self.network.layers)}
        return section, {"table": grid.table, **layers, "head": self.network.head, "occupancy": self.occupancy.flags}


def render_into(frame: Frame, tracer: Tracer, occupancy: Occupancy, step: float, rays: Rays) -> None:
    """Depths come out in the unit cube."""
    pixels, depth, background = frame.flat()
    for start in range(0, len(depth), _CHUNK):
        part = slice(start, start + _CHUNK)
        jitter = np.full(len(depth[part]), 0.5, np.float32)
        tracer.trace(occupancy, rays.part(part), step, jitter, keep=False)
        finish_rays(len(jitter), tracer.sums, background, pixels[part], depth[part])


def read_field(section: Manifest, arrays: Arrays, about: About) -> Field:
    grid = HashGrid.zeros(tuple(map(int, section["resolutions"])), int(section["row_bits"]))
    grid.table[:] = checked(arrays["table"], "table", np.float16, len(grid.table), FEATURES)
    widths = enumerate([grid.width] + [HIDDEN] * (section["layers"] - 1))
    layers = tuple(checked(arrays[f"layer_{i}"], f"layer {i}", np.float32, width, HIDDEN) for i, width in widths)
    head = checked(arrays["head"], "head", np.float32, -1, 4, HIDDEN)
    if len(head) not in BASIS_SIZES or not 1e-5 < section["step"] < 1:
        raise ValueError("its basis or its step is out of range")
    occupancy = Occupancy.of_flags(checked(arrays["occupancy"], "occupancy", np.int32, -1))
    box = checked_box(section["scale"], section["offset"])
    return Field(Network(grid, layers, head), occupancy, box, float(section["step"]), about)
