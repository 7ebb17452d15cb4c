"""The surround: a smooth colour for each direction, which shows wherever a ray leaves the scene.

It is a small cube of colours, read at the point that a unit direction names, so it has no seam and no pole.
"""

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, Vec3, Vec4, clamp, element, kernel, kernel_function, load, mix, store, to_int
from bakelight.geometry.compositing import with_alpha
from bakelight.geometry.rays import vector_at

SIDE = 16
SHAPE = (SIDE, SIDE, SIDE, 4)  # red, green, blue and a spare byte
NO_SURROUND = np.zeros((0, 0, 0, 4), np.uint8)


@kernel_function
def _along_z(surround: Buffer, start: int, z: float) -> Vec4:
    return mix(load(surround, 4 * start, 4) * 1.0, load(surround, 4 * start + 4, 4) * 1.0, z)


@kernel_function
def surround_at(surround: Buffer, direction: Vec3, lane: int) -> Vec4:
    """The colour for one lane's direction, with an alpha of 0."""
    position = clamp((direction + 1.0) * (0.5 * (SIDE - 1)), 0.0, SIDE - 1.001)
    cell = to_int(position)
    start, within = element((cell.x * SIDE + cell.y) * SIDE + cell.z, lane), position - cell
    x, y, z = element(within.x, lane), element(within.y, lane), element(within.z, lane)
    front = mix(_along_z(surround, start, z), _along_z(surround, start + SIDE, z), y)
    back = mix(_along_z(surround, start + SIDE**2, z), _along_z(surround, start + SIDE**2 + SIDE, z), y)
    return with_alpha(mix(front, back, x) * (1.0 / 255.0), 0.0)


def surround_colours(surround: NDArray[np.uint8], directions: NDArray[np.float32]) -> NDArray[np.float32]:
    """RGB for unit directions (n, 3) in the scene's frame."""
    colours = np.empty((len(directions), 4), np.float32)
    _look_up(len(directions), surround, directions, colours)
    return colours[:, :3]


@kernel(grain=4096)
def _look_up(ray: int, surround: Buffer, directions: Buffer, colours: Buffer) -> None:
    store(colours, 4 * ray, surround_at(surround, vector_at(directions[ray], 0), 0))
