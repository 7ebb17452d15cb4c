"""The .npz files of svox and volrend, the PlenOctree authors' library and viewer.

Their rows are nodes in any order, with a value in every slot. `child` holds a slot's row minus the node's own, or
0 for a leaf, and a value is the red, green and blue coefficients and then the density.
"""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakelight.errors import SceneError, warn
from bakelight.files import atomic_write
from bakelight.geometry.harmonics import CONSTANT_HARMONIC
from bakelight.geometry.precision import local_origin
from bakelight.octree.bake.opening_view import frame_object
from bakelight.octree.io import headers
from bakelight.octree.io.volrend import quantised_arrays, read_quantised, viewer_limits
from bakelight.octree.tree.octree import FLOAT16_MAX, Octree, checked_box, checked_gaussians
from bakelight.octree.tree.topology import MAX_LEVEL, Cells, Topology, children_of, levels_of, slot_bits
from bakelight.scene.container import Arrays, checked
from bakelight.scene.metadata import About

_OPAQUE = 5  # the optical depth beyond which a leaf looks the same if its density is clipped


def read_svox(path: Path) -> Octree:
    """Read a tree from an svox file, or from a volrend file with quantised colours."""
    with headers.opened(path) as file:
        child = checked(file["child"], "child", np.int32, -1, 2, 2, 2).ravel()
        channels, name = int(file["data_dim"]), headers.colour_format(file)
        if name != "RGBA" and not re.fullmatch(r"S[HG]\d+", name):
            raise SceneError(
                f"{path}: holds {name} colours.", "Only spherical harmonics, spherical Gaussians and RGBA can be read."
            )
        cells, slots = _find_leaves(child)
        filled, density, coefficients = _read_values(file, len(child), channels, slots)
        if name == "RGBA":  # logits without a basis: the same as SH1, but for its constant
            coefficients = (coefficients / np.float32(CONSTANT_HARMONIC)).clip(-FLOAT16_MAX, FLOAT16_MAX)
        box = checked_box(headers.box_scale(file), headers.box_offset(file))
        return Octree(
            Topology.of_leaves(cells[filled]),
            checked(density.astype(np.float32), "the density", np.float32, -1),
            checked(np.ascontiguousarray(coefficients, np.float16), "the colours", np.float16, -1, 3, -1),
            box,
            About(frame_object(cells[filled], box)),
            gaussians=checked_gaussians(file["extra_data"], channels // 3) if name.startswith("SG") else None,
        )


def _find_leaves(child: NDArray[np.int32]) -> tuple[Cells, NDArray[np.int64]]:
    """The cell and the slot of each leaf, in the order of the cells."""
    parents, rows, visited = np.ones(1, np.int64), np.zeros(1, np.int64), 0
    cells, slots = [], []
    for _ in range(MAX_LEVEL):
        visited += 8 * len(rows)
        if visited > len(child) or ((rows < 0) | (8 * rows >= len(child))).any():
            raise ValueError("its child offsets point outside the tree or go round in a circle")
        below, slot = children_of(parents), children_of(rows)
        inner = child[slot] != 0
        cells.append(below[~inner])
        slots.append(slot[~inner])
        parents, rows = below[inner], (slot[inner] >> 3) + child[slot[inner]]
    if len(rows):
        raise ValueError(f"it is more than {MAX_LEVEL} levels deep, or its child offsets go round in a circle")
    return np.concatenate(cells), np.concatenate(slots)


def _read_values(
    file: Mapping[str, NDArray[Any]], slot_count: int, channels: int, slots: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[Any], NDArray[Any]]:
    """Which of the slots are not empty, and the density and coefficients of those."""
    if "data" not in file and "quant_map" in file:
        density = file["sigma"].reshape(slot_count)[slots]
        filled = ~(density <= 0)
        return filled, density[filled], read_quantised(file, slot_count, slots[filled])
    data = file["data"].reshape(slot_count, channels)
    filled = ~(data[slots, -1] <= 0)
    values = data[slots[filled]]
    return filled, values[:, -1], values[:, :-1].reshape(len(values), 3, channels // 3)


def _layout(tree: Octree, path: Path) -> tuple[Arrays, NDArray[np.intp]]:
    """The arrays that svox and volrend files share, and the slot of each leaf."""
    if tree.ndc is not None:
        raise SceneError("this format cannot say that a tree is in NDC.", "Keep it as a .bake file, or export a page.")
    clipped = tree.topology.cells[tree.density > FLOAT16_MAX]
    if (FLOAT16_MAX * tree.cube_side * 0.5 ** levels_of(clipped) < _OPAQUE).any():
        raise SceneError(
            "the scene is so small in its world's units that its densities exceed this format's float16.",
            "Make it from poses in smaller units, or keep it as a .bake file.",
        )
    nodes = tree.topology.nodes
    inner = np.flatnonzero(slot_bits(nodes[:, 0]))
    child = np.zeros(8 * len(nodes), np.int32)
    child[inner] = np.arange(1, len(nodes)) - (inner >> 3)
    origin = local_origin(tree.box.to_world(np.full(3, 0.5)), tree.cube_side / (1 << tree.topology.depth))
    arrays: Arrays = {
        "data_dim": np.array(3 * tree.basis_size + 1, np.int64),
        "child": child.reshape(-1, 2, 2, 2),
        "invradius3": tree.box.scale.astype(np.float32),
        "offset": tree.box.to_unit(origin).astype(np.float32),
        "data_format": np.array(tree.basis.name.upper()),
    }
    if origin.any():
        arrays["origin"] = origin
        warn(
            f"{path}: float32 cannot place a tree so far from the origin, so other programs will find it moved: "
            f"their origin is the point {tuple(origin.tolist())}. Bakelight opens it in its own place"
        )
    if tree.gaussians is not None:
        arrays["extra_data"] = tree.gaussians
    return arrays, np.flatnonzero(slot_bits(nodes[:, 1]))


def write_svox(tree: Octree, path: Path) -> None:
    """Write a tree as svox saves one."""
    arrays, slots = _layout(tree, path)
    topology, channels = tree.topology, 3 * tree.basis_size
    count = len(topology.nodes)
    data = np.zeros((8 * count, channels + 1), np.float16)
    data[slots, :-1] = tree.coefficients.reshape(-1, channels)
    data[slots, -1] = np.minimum(tree.density, FLOAT16_MAX)
    parents = np.concatenate([[0], np.flatnonzero(arrays["child"])])
    depths = np.repeat(np.arange(topology.depth), np.diff(topology.level_starts))
    arrays |= {
        "data": data.reshape(count, 2, 2, 2, -1),
        "parent_depth": np.column_stack([parents, depths]).astype(np.int32),
        "n_internal": np.array(count, np.int64),
        "n_free": np.array(0, np.int64),
        "depth_limit": np.array(max(topology.depth - 1, 10), np.int64),
        "geom_resize_fact": np.array(1.0),
    }
    _save(arrays, path, zipfile.ZIP_STORED)


def write_volrend(tree: Octree, path: Path) -> None:
    """Write a tree with the paper's compression, and warn of any limit of volrend's viewers that it exceeds."""
    arrays, slots = _layout(tree, path)
    _save(arrays | quantised_arrays(tree, slots), path, zipfile.ZIP_DEFLATED)
    for limit in viewer_limits(tree):
        warn(f"{path}: {limit}")


def _save(arrays: Arrays, path: Path, compression: int) -> None:
    """Write an .npz file. `np.savez_compressed` has a fixed level, which is slow for what it gains on codes."""
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w", compression, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
