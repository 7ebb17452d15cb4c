"""The shape of an octree.

A *cell* is named by one integer: a leading 1, then three bits (x, y, z) for each level below the root. So the
root is 1, a parent is `cell >> 3`, and sorting cells puts them level by level in Morton order. That is the order
of a tree's leaves, and of its nodes, everywhere.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.int64]

MAX_LEVEL = 14  # below this, float32 rays no longer resolve a cell
MAX_LEAVES = (1 << 27) - 2  # what an entry of the lookup structure can number
_FIRST_CELLS = 8 ** np.arange(MAX_LEVEL + 2)
_INNER, _LEAF = 0, 1

# Morton codes go to and from coordinates five levels at a time.
_CODES = np.arange(1 << 15)
_COORDINATES = np.stack([sum((_CODES >> (3 * bit + 2 - axis) & 1) << bit for bit in range(5)) for axis in range(3)], 1)
_SPREAD = np.array([sum((value >> bit & 1) << 3 * bit for bit in range(5)) for value in range(32)])


def levels_of(cells: Cells) -> NDArray[np.int64]:
    return np.searchsorted(_FIRST_CELLS, cells, side="right") - 1


def coordinates_of(cells: Cells) -> NDArray[np.int32]:
    """Each cell's integer position (n, 3) on the grid of its own level."""
    codes, table = cells - _FIRST_CELLS[levels_of(cells)], _COORDINATES.astype(np.int32)
    coordinates = table.take(codes & 0x7FFF, axis=0)
    for part in (1, 2):
        if codes.max(initial=0) >> 15 * part:
            coordinates |= table.take(codes >> 15 * part & 0x7FFF, axis=0) << 5 * part
    return coordinates


def cells_at(coordinates: NDArray[np.integer], level: int) -> Cells:
    """The cells at these integer positions (n, 3) on the grid of a level."""
    cells = np.full(len(coordinates), 8**level)
    for part in range(-(-level // 5)):
        for axis in range(3):
            cells |= _SPREAD[coordinates[:, axis] >> 5 * part & 31] << 15 * part + 2 - axis
    return cells


def children_of(cells: Cells) -> Cells:
    return (cells[:, None] << 3 | np.arange(8)).ravel()


def cubes_of(cells: Cells) -> NDArray[np.float32]:
    """Each cell's low corner and side (n, 4), in the unit cube."""
    cubes = np.ones((len(cells), 4), np.float32)
    cubes[:, :3] = coordinates_of(cells)
    cubes *= (0.5 ** np.arange(MAX_LEVEL + 1, dtype=np.float32))[levels_of(cells), None]
    return cubes


def sibling_runs(cells: Cells) -> tuple[Cells, NDArray[np.intp]]:
    """The parents of sorted cells, and where each one's children start."""
    is_first = np.ones(len(cells), np.bool_)
    np.greater(cells[1:] ^ cells[:-1], 7, out=is_first[1:])
    starts = np.flatnonzero(is_first)
    return cells[starts] >> 3, starts


def _slot_masks(cells: Cells) -> tuple[Cells, NDArray[np.uint8]]:
    parents, starts = sibling_runs(cells)
    return parents, np.bitwise_or.reduceat(np.uint8(1) << (cells.astype(np.uint8) & 7), starts)


def slot_bits(masks: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """One flag for each slot of each mask, flat."""
    return np.unpackbits(masks, bitorder="little").view(np.bool_)


@dataclass(frozen=True, eq=False)
class Topology:
    """An octree's structure, as two bytes a node: which of its slots are nodes, and which leaves. The rest are empty.

    Such masks cannot describe a cycle or point outside the tree, so checking their counts validates them.
    """

    nodes: NDArray[np.uint8]

    def __post_init__(self) -> None:
        if (self.nodes[:, _INNER] & self.nodes[:, _LEAF]).any():
            raise ValueError("a slot of the tree is both a node and a leaf")
        if self.level_starts[-1] != len(self.nodes):
            raise ValueError(f"the tree's nodes do not add up, or it is more than {MAX_LEVEL} levels deep")
        if self.leaf_count > MAX_LEAVES:
            raise ValueError(f"the tree has more than {MAX_LEAVES:,} leaves")

    @classmethod
    def of_leaves(cls, cells: Cells) -> "Topology":
        """The tree whose leaves are these sorted cells, none of which holds another."""
        bounds = np.searchsorted(cells, _FIRST_CELLS)
        levels, inner = [], cells[:0]
        for level in range(MAX_LEVEL, 0, -1):
            leaves = cells[bounds[level] : bounds[level + 1]]
            kinds = _slot_masks(inner), _slot_masks(leaves)
            both = np.sort(np.concatenate([parents for parents, _ in kinds]), kind="stable")
            inner = both[np.diff(both, prepend=0) > 0]
            levels.append(np.zeros((len(inner), 2), np.uint8))
            for kind, (parents, masks) in enumerate(kinds):
                levels[-1][np.searchsorted(inner, parents), kind] = masks
        topology = cls(np.concatenate(levels[::-1]) if len(cells) else np.zeros((1, 2), np.uint8))
        topology.__dict__["cells"] = cells
        return topology

    @functools.cached_property
    def level_starts(self) -> list[int]:
        """Where the nodes of each level start, and then their count."""
        starts = [0, 1]
        while len(starts) <= MAX_LEVEL and (
            count := int(np.bitwise_count(self.nodes[starts[-2] : starts[-1], _INNER]).sum())
        ):
            starts.append(starts[-1] + count)
        return starts if not self.nodes[starts[-2] : starts[-1], _INNER].any() else [*starts, -1]

    @property
    def depth(self) -> int:
        """The level of the smallest cells."""
        return len(self.level_starts) - 1

    @functools.cached_property
    def leaf_count(self) -> int:
        return int(np.bitwise_count(self.nodes[:, _LEAF]).sum())

    def levels(self) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        """From level 1 down, which slots of the nodes above are nodes, and which are leaves."""
        for start, end in zip(self.level_starts, self.level_starts[1:], strict=False):
            yield slot_bits(self.nodes[start:end, _INNER]), slot_bits(self.nodes[start:end, _LEAF])

    @functools.cached_property
    def cells(self) -> Cells:
        """The cells of the leaves, sorted."""
        parents, leaves = np.ones(1, np.int64), []
        for inner, leaf in self.levels():
            inner_slots, leaf_slots = np.flatnonzero(inner), np.flatnonzero(leaf)
            leaves.append(parents[leaf_slots >> 3] << 3 | leaf_slots & 7)
            parents = parents[inner_slots >> 3] << 3 | inner_slots & 7
        return np.concatenate(leaves)
