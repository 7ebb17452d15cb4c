"""How near the demo's exported mesh lies to the true surface: `python benchmarks/mesh.py bakelight-demo`."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

import bakelight
from bakelight.compute import kernel, store
from bakelight.demo.orrery import distance
from bakelight.geometry.rays import vector_at


@kernel(grain=4096)
def _measure(index, points, distances):
    store(distances, index, distance(vector_at(points, 3 * index)))


def true_distances(points):
    """From the orrery, in world units: negative inside it."""
    distances = np.empty(len(points), np.float32)
    _measure(len(points), np.ascontiguousarray(points, np.float32).ravel(), distances)
    return distances


def voxels_off(tree, points):
    """In cells of the tree's finest grid."""
    return np.abs(true_distances(points)) * (1 << tree.topology.depth) / tree.cube_side


def load_glb(file):
    """The mesh in the world's coordinates, without the node that stands it upright."""
    (mesh,) = trimesh.load_scene(file, process=False).geometry.values()
    return mesh


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="the folder that `bakelight demo` wrote")
    tree = bakelight.load(parser.parse_args().demo)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        bakelight.export_scene(tree, file := Path(folder, "mesh.glb"), format="mesh")
        seconds, size, mesh = time.perf_counter() - start, file.stat().st_size, load_glb(file)
    off = voxels_off(tree, mesh.vertices)
    print(f"{tree}: {len(mesh.faces):,} triangles, {size / 1e6:.1f} MB, in {seconds:.1f} s")
    print(f"{np.mean(off <= 2):.1%} of {len(off):,} vertices lie within two voxels; the median is {np.median(off):.2f}")


if __name__ == "__main__":
    main()
