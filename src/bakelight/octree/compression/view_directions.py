"""The directions from which each leaf is seen. Its colour in any other direction need not be kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import Camera, unit
from bakelight.octree.tree.octree import Octree
from bakelight.octree.tree.topology import cubes_of
from bakelight.octree.tree.visibility import visible

CLUSTERS = 16  # groups of cameras that see the tree from about the same side
_DIRECTIONS = 1024
_SPREAD = 0.15  # in radians, for the views between cameras
_MIN_WEIGHT, _RAYS_PER_CELL = 0.02, 0.25
_UNSEEN = 1e-3  # so that a leaf which no ray met counts as seen from everywhere


class ViewDirections(NamedTuple):
    """Sampled ray directions for each cluster of cameras, and how much of each leaf's viewing each cluster does."""

    directions: NDArray[np.float64]  # (CLUSTERS, n, 3): a sample of each cluster's rays
    all_views: NDArray[np.float64]  # (n, 3): a sample of all the cameras' rays
    fractions: NDArray[np.float16]  # (leaves, CLUSTERS): adding up to 1

    @classmethod
    def of(cls, tree: Octree, cameras: Sequence[Camera]) -> "ViewDirections":
        positions, random = np.array([camera.position for camera in cameras]), np.random.default_rng(0)
        cubes = cubes_of(random.choice(tree.topology.cells, _DIRECTIONS))
        points = tree.space.to_world(cubes[:, :3] + cubes[:, 3:] / 2)
        clusters = _cluster_axes(unit(np.median(points, axis=0) - positions))
        directions = random.normal(0, _SPREAD, (CLUSTERS, _DIRECTIONS, 3))
        fractions = np.zeros((CLUSTERS, tree.topology.leaf_count), np.float32)
        for cluster in np.unique(clusters):
            members = np.flatnonzero(clusters == cluster).tolist()
            directions[cluster] += unit(points - positions[random.choice(members, _DIRECTIONS)])
            seen = visible(tree.volume, tree.space, [cameras[m] for m in members], _MIN_WEIGHT, _RAYS_PER_CELL)
            fractions[cluster] = (seen + np.float32(_UNSEEN)) * len(members)
        fractions /= fractions.sum(axis=0)
        all_views = directions[random.choice(clusters, 4 * _DIRECTIONS), np.arange(4 * _DIRECTIONS) // 4]
        return cls(unit(directions), unit(all_views), np.ascontiguousarray(fractions.T, np.float16))


def _cluster_axes(axes: NDArray[np.float64]) -> NDArray[np.intp]:
    """Assign each unit axis to the nearest of CLUSTERS centres, which are chosen by farthest-point sampling."""
    cosines = axes @ axes[:1].T
    while cosines.shape[1] < CLUSTERS:
        cosines = np.column_stack([cosines, axes @ axes[cosines.max(axis=1).argmin()]])
    return np.asarray(cosines.argmax(axis=1))
