"""The paper's compression, as volrend reads it: a median-cut codebook for each basis function, then DEFLATE."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import map_on_threads
from bakelight.octree.tree import FLOAT16_MAX, Octree
from bakelight.scene.container import Arrays, checked

_CODE_BITS = 16


def median_cut(points: NDArray[np.floating], bits: int = _CODE_BITS) -> tuple[NDArray[np.float32], NDArray[np.uint16]]:
    """A codebook (2^bits, 3) for the points, and each one's code. Every box is halved across its widest axis."""
    if not len(points):
        return np.zeros((1 << bits, 3), np.float32), np.zeros(0, np.uint16)
    # Repeating a few points makes all boxes the same size, so that each level is one array operation.
    total = -(-len(points) >> bits) << bits
    members = (np.arange(total) * len(points) // total).astype(np.int32)
    values = np.ascontiguousarray(points[members].T, np.float32)
    for level in range(bits):
        boxes = values.reshape(3, 1 << level, -1)
        widest = np.ptp(boxes, axis=2).argmax(axis=0)
        order = np.argpartition(boxes[widest, np.arange(1 << level)], boxes.shape[2] // 2, axis=1)
        order += np.arange(0, total, boxes.shape[2])[:, None]
        values, members = values.take(order.ravel(), axis=1), members.take(order.ravel())
    codes = np.empty(len(points), np.uint16)
    codes[members] = np.arange(total) // (total >> bits)
    return values.reshape(3, 1 << bits, -1).mean(axis=2).T, codes


def quantised_arrays(tree: Octree, slots: NDArray[np.intp]) -> Arrays:
    """What stands in place of svox's `data`. The first basis function is kept as it is, unless it is the only one."""
    count, retained = 8 * len(tree.topology.nodes), int(tree.basis_size > 1)
    cuts = map_on_threads(lambda basis: median_cut(tree.coefficients[:, :, basis]), range(retained, tree.basis_size))
    codes, density = np.zeros((len(cuts), count), np.uint16), np.zeros(count, np.float16)
    codes[:, slots], density[slots] = [code for _, code in cuts], np.minimum(tree.density, FLOAT16_MAX)
    arrays = {
        "quant_colors": np.array([book for book, _ in cuts], np.float16),
        "quant_map": codes.reshape(len(cuts), -1, 2, 2, 2),
        "sigma": density.reshape(-1, 2, 2, 2),
    }
    if retained:
        first = np.zeros((count, 3), np.float16)
        first[slots] = tree.coefficients[:, :, 0]
        arrays["data_retained"] = first.reshape(1, -1, 2, 2, 2, 3)
    return arrays


def read_quantised(file: Mapping[str, NDArray[Any]], slot_count: int, slots: NDArray[np.int64]) -> NDArray[np.float16]:
    """The coefficients (slots, 3, basis) of these slots."""
    books = checked(file["quant_colors"], "quant_colors", np.float16, -1, -1, 3)
    codes = checked(file["quant_map"], "quant_map", np.uint16, len(books), slot_count // 8, 2, 2, 2)
    retained: Iterable[NDArray[Any]] = (
        file["data_retained"].reshape(-1, slot_count, 3) if "data_retained" in file else []
    )
    looked_up = [book[code.ravel()[slots]] for book, code in zip(books, codes, strict=True)]
    return np.stack([*(values[slots] for values in retained), *looked_up], axis=-1)
