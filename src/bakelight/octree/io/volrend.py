"""The paper's compression, as volrend reads it: a median-cut codebook for each basis function, then DEFLATE."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Tile,
    broadcast,
    gather,
    map_on_threads,
    masked_load,
    masked_store,
    tile_kernel,
    to_int,
    where,
)
from bakelight.octree.tree.octree import FLOAT16_MAX, Octree
from bakelight.scene.container import Arrays, checked

_CODE_BITS = 16
_SAMPLE = 2 << _CODE_BITS
_TEXTURE_SIDES = 8192, 16384  # the usual values of OpenGL's MAX_TEXTURE_SIZE
_MAX_SHADER_BASIS = 16


class _Cuts(NamedTuple):
    """Where each box of a median cut is halved. Box 1 holds everything, and the halves of box n are 2n and 2n + 1."""

    axes: NDArray[np.int32]
    thresholds: NDArray[np.float32]


def median_cut(points: NDArray[np.floating], bits: int = _CODE_BITS) -> tuple[NDArray[np.float32], NDArray[np.uint16]]:
    """A codebook (2^bits, 3) for the points, and each one's code. The cuts are found from a sample."""
    size, codes = 1 << bits, np.empty(len(points), np.uint16)
    if not len(points):
        return np.zeros((size, 3), np.float32), codes
    columns = np.ascontiguousarray(points.T, np.float32)
    cuts = _cuts_of(columns.take(np.arange(_SAMPLE) * len(points) // _SAMPLE, axis=1), bits)
    _find_boxes(len(points), columns, cuts, bits, codes)
    sums = np.column_stack([np.bincount(codes, column, size) for column in columns])
    return (sums / np.bincount(codes, minlength=size).clip(1)[:, None]).astype(np.float32), codes


def _cuts_of(columns: NDArray[np.float32], bits: int) -> _Cuts:
    """Every box is halved across its widest axis. All of a level are the same size, so it is one array operation."""
    cuts = _Cuts(np.zeros(1 << bits, np.int32), np.zeros(1 << bits, np.float32))
    for count in 1 << np.arange(bits):
        boxes, each = columns.reshape(3, count, -1), np.arange(count)
        half, widest = boxes.shape[2] // 2, np.ptp(boxes, axis=2).argmax(axis=0)
        order = np.argpartition(boxes[widest, each], half, axis=1) + 2 * half * each[:, None]
        columns = columns.take(order.ravel(), axis=1)
        along = columns.reshape(boxes.shape)[widest, each]
        cuts.axes[count + each], cuts.thresholds[count + each] = (
            widest,
            (along[:, :half].max(axis=1) + along[:, half]) / 2,
        )
    return cuts


@tile_kernel(grain=4096)
def _find_boxes(tile: Tile, columns: Buffer, cuts: _Cuts, bits: int, codes: Buffer) -> None:
    active, box, count = tile.active, broadcast(1, tile.lane), len(codes)
    x, y = masked_load(columns, tile.first, active), masked_load(columns, count + tile.first, active)
    z = masked_load(columns, 2 * count + tile.first, active)
    for _ in range(bits):
        axis = gather(cuts.axes, box, active)
        box = 2 * box + to_int(where(axis == 0, x, where(axis == 1, y, z)) > gather(cuts.thresholds, box, active))
    masked_store(codes, tile.first, box - len(cuts.axes), active)


def quantised_arrays(tree: Octree, slots: NDArray[np.intp]) -> Arrays:
    """The arrays that replace svox's `data`. The first basis function is not quantised, unless it is the only one."""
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


def max_nodes(basis_size: int, texture_side: int) -> int:
    """How many nodes fit the one square texture of volrend's OpenGL viewer, whose rows hold whole slots."""
    values_per_slot = 3 * basis_size + 1
    return (texture_side - texture_side % values_per_slot) ** 2 // (8 * values_per_slot)


def viewer_limits(tree: Octree) -> Iterator[str]:
    """Each reason why volrend's OpenGL and web viewers may not show this tree, with its remedy."""
    basis, nodes = tree.basis.name.upper(), len(tree.topology.nodes)
    if tree.gaussians is not None or tree.basis_size > _MAX_SHADER_BASIS:
        yield (
            f"volrend's OpenGL and web viewers draw neither SH25 nor Gaussians, so this {basis} tree needs its CUDA "
            "build. For the others, make the scene with --basis sh16 or sh9"
        )
        return
    small, large = (max_nodes(tree.basis_size, side) for side in _TEXTURE_SIDES)
    if nodes > small:
        depth = int(np.searchsorted(tree.topology.level_starts, small, side="right")) - 1  # the levels that fit
        yield (
            f"has {nodes:,} nodes. Of {basis}, volrend's OpenGL and web viewers open {small:,} where textures stop at "
            f"{_TEXTURE_SIDES[0]}, and {large:,} where they stop at {_TEXTURE_SIDES[1]}. Its CUDA build has no such "
            f"limit. To fit both, make the scene with --resolution {1 << depth}, or with a smaller --basis"
        )


def read_quantised(file: Mapping[str, NDArray[Any]], slot_count: int, slots: NDArray[np.int64]) -> NDArray[np.float16]:
    """The coefficients (slots, 3, basis) of these slots."""
    books = checked(file["quant_colors"], "quant_colors", np.float16, -1, -1, 3)
    codes = checked(file["quant_map"], "quant_map", np.uint16, len(books), slot_count // 8, 2, 2, 2)
    retained: Iterable[NDArray[Any]] = (
        file["data_retained"].reshape(-1, slot_count, 3) if "data_retained" in file else []
    )
    looked_up = [book[code.ravel()[slots]] for book, code in zip(books, codes, strict=True)]
    return np.stack([*(values[slots] for values in retained), *looked_up], axis=-1)
