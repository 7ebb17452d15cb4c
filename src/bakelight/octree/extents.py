"""Where a tree's leaves lie."""

from dataclasses import replace

import numpy as np

from bakelight.octree.topology import cubes_of
from bakelight.octree.tree import Octree
from bakelight.scene.interface import Extent, Region

# Shiny things are learnt as a translucent skin over their reflections, so the mean depth lies well inside them.
_SURFACE_LIGHT = 0.85
_NDC_REACH = 2  # times the usual distance of a leaf


def extent(tree: Octree) -> Extent:
    tree.require_leaves()
    cubes = cubes_of(tree.topology.cells)
    low, high = tree.box.to_world([cubes[:, :3].min(axis=0), (cubes[:, :3] + cubes[:, 3:]).max(axis=0)])
    cell = tree.cube_side / (1 << tree.topology.depth)
    if tree.ndc is not None:  # it reaches to infinity, and its cells grow on the way
        points = tree.space.to_world(cubes[:, :3] + cubes[:, 3:] / 2)
        distances = np.linalg.norm(points - tree.ndc.centre, axis=1)
        near = points[distances <= _NDC_REACH * np.median(distances)]
        low, high, cell = near.min(axis=0), near.max(axis=0), cell * np.median(distances) / tree.ndc.focal.mean()
    return Extent(Region(low, high), cell, cell, replace(tree, stop_light=_SURFACE_LIGHT))
