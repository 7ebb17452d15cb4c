"""From which directions each leaf is seen. Its colour in any other need not be kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import Camera, unit
from bakelight.octree.tree.octree import Octree
from bakelight.octree.tree.topology import cubes_of
from bakelight.octree.tree.visibility import visible

BEARINGS = 16  # groups of cameras that see the tree from about the same side
_DIRECTIONS = 1024
_SPREAD = 0.15  # in radians, for the views between cameras
_MIN_WEIGHT, _RAYS_PER_CELL = 0.02, 0.25
_UNSEEN = 1e-3  # so that a leaf which no ray met counts as seen from everywhere


class Sight(NamedTuple):
    directions: NDArray[np.float64]  # (BEARINGS, n, 3): a sample of each bearing's rays
    usual: NDArray[np.float64]  # (n, 3): and of all the cameras' rays
    shares: NDArray[np.float16]  # (leaves, BEARINGS): adding up to 1

    @classmethod
    def of(cls, tree: Octree, cameras: Sequence[Camera]) -> "Sight":
        places, random = np.array([camera.position for camera in cameras]), np.random.default_rng(0)
        cubes = cubes_of(random.choice(tree.topology.cells, _DIRECTIONS))
        points = tree.space.to_world(cubes[:, :3] + cubes[:, 3:] / 2)
        bearings = _bearings(unit(np.median(points, axis=0) - places))
        directions = random.normal(0, _SPREAD, (BEARINGS, _DIRECTIONS, 3))
        shares = np.zeros((BEARINGS, tree.topology.leaf_count), np.float32)
        for bearing in np.unique(bearings):
            members = np.flatnonzero(bearings == bearing).tolist()
            directions[bearing] += unit(points - places[random.choice(members, _DIRECTIONS)])
            seen = visible(tree.volume, tree.space, [cameras[m] for m in members], _MIN_WEIGHT, _RAYS_PER_CELL)
            shares[bearing] = (seen + np.float32(_UNSEEN)) * len(members)
        shares /= shares.sum(axis=0)
        usual = directions[random.choice(bearings, 4 * _DIRECTIONS), np.arange(4 * _DIRECTIONS) // 4]
        return cls(unit(directions), unit(usual), np.ascontiguousarray(shares.T, np.float16))


def _bearings(axes: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each axis joins the nearest of a few, which are chosen as far apart as can be."""
    likeness = axes @ axes[:1].T
    while likeness.shape[1] < BEARINGS:
        likeness = np.column_stack([likeness, axes @ axes[likeness.max(axis=1).argmin()]])
    return np.asarray(likeness.argmax(axis=1))
