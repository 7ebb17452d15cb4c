"""Small scenes for the viewer's tests, as Python scenes and as the bytes of .bake files."""

import io
import json
import zipfile

import numpy as np

from bakelight.geometry.rays import Box
from bakelight.octree.compression import entropy
from bakelight.octree.compression.codec import read_compressed
from bakelight.octree.compression.pyramid import STEPS, Pyramid
from bakelight.octree.tree.octree import Octree
from bakelight.octree.tree.topology import Topology, cells_at, children_of, cubes_of
from bakelight.scene.metadata import About, View

VIEW = View(position=(2.5, -3.0, 2.0), target=(0.0, 0.0, 0.0), up=(0.0, 0.0, 1.0), fov=40.0)


def shell(levels=(3, 4, 5), basis=4, radius=0.35):
    """A translucent sphere of random leaves at the given levels, in a box that is not a cube."""
    rng = np.random.default_rng(0)
    cells, leaves = np.ones(1, np.int64), []
    for level in range(1, max(levels) + 1):
        cells = children_of(cells)
        cubes = cubes_of(cells)
        distance = np.linalg.norm(cubes[:, :3] + cubes[:, 3:] / 2 - 0.5, axis=1)
        cells = cells[np.abs(distance - radius) < 0.87 * cubes[:, 3]]
        cells = np.sort(rng.permutation(cells)[:4000])
        stops = rng.random(len(cells)) < (1 if level == max(levels) else 0.3 * (level in levels))
        leaves.append(cells[stops])
        cells = cells[~stops]
    cells = np.concatenate(leaves)
    density = (rng.uniform(0.1, 1, len(cells)) / cubes_of(cells)[:, 3]).astype(np.float16).astype(np.float32)
    coefficients = rng.normal(size=(len(cells), 3, basis)) * np.where(np.arange(basis) == 0, 4, 0.7)
    box = Box(np.array([0.4, 0.35, 0.45]), np.array([0.5, 0.48, 0.53]))
    return Octree(Topology.of_leaves(cells), density, coefficients.astype(np.float16), box, About(VIEW))


def slab(normal, level=6):
    """An opaque sheet through the origin, with a post standing on it."""
    grid = np.argwhere(np.ones([2**level] * 3))
    points = (grid + 0.5) / 2 ** (level - 1) - 1
    post = np.linalg.norm(np.cross(points - [0.1, 0.05, 0], normal), axis=1) < 0.04
    cells = np.sort(cells_at(grid[(np.abs(points @ normal) < 0.04) | post], level))
    leaves = np.full(len(cells), 256, np.float32), np.zeros((len(cells), 3, 1), np.float16)
    return Octree(Topology.of_leaves(cells), *leaves, Box(np.full(3, 0.5), np.full(3, 0.5)), About(VIEW))


def packed(tree, groups, changing=49):
    """A file with a random stream in its first `changing` channels, and the scene that Python decodes from it."""
    rng, basis = np.random.default_rng(1), tree.basis_size
    pyramid, places = Pyramid.of(tree.topology), rng.permutation(4 * groups).astype(np.uint8)
    shape = len(pyramid.children) + 1, len(places) + 1
    residuals = rng.laplace(size=shape) * (rng.random(shape) < 0.5) * rng.choice([0, 1, 30], size=(shape[0], 1))
    residuals[:, changing:] = 0
    grades = rng.integers(len(STEPS), size=(len(tree.topology.nodes), entropy.SETS), dtype=np.int8)
    stream, frequencies = entropy.encode(
        pyramid, entropy.LeafResiduals(residuals.clip(-128, 127).astype(np.int8), grades)
    )
    arrays = {
        "nodes": tree.topology.nodes,
        "density_table": np.geomspace(1, 100, 256, dtype=np.float32),
        "tints": rng.normal(size=(groups, 3)).astype(np.float32),
        "lobes": (rng.normal(size=(groups, 4, basis)) / (30 * np.sqrt(groups * basis))).astype(np.float32),
        "mean": rng.normal(size=(3, basis)).astype(np.float32),
        "places": places,
        "shifts": rng.integers(5, size=len(places), dtype=np.uint8),
        "frequencies": frequencies,
        "stream": stream,
    }
    scene = read_compressed(tree.section("packed"), arrays, tree.about)
    return scene.to_bytes(), scene


def rewritten(data, manifest=None, entries=None, **options):
    """A .bake with keys of its manifest or whole entries replaced. An entry of None is dropped."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    contents["manifest.json"] = json.dumps(json.loads(contents["manifest.json"]) | (manifest or {}))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", **options) as archive:
        for name, content in (contents | (entries or {})).items():
            if content is not None:
                archive.writestr(name, content)
    return file.getvalue()
