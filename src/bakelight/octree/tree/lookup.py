"""The structure that finds a point's leaf in two or three reads, instead of one for each level.

A dense *top* grid covers the tree. Its empty cells hold how far a ray may skip, and the others point to a *brick*
of 4³ entries. Where the tree is finer still, an entry points on to a node of 8 entries.

An entry that is negative is the complement of a node's number. Any other is `(leaf + 1) << 4 | shift`: the leaf,
or 0 for empty space, and the log₂ of its side in the smallest cells.
"""

import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Ints,
    Mask,
    Tile,
    Vec3,
    any_of,
    clamp,
    current_device,
    device_empty,
    gather,
    kernel_function,
    masked_store,
    max_component,
    min_component,
    tile_kernel,
    to_device,
    to_float,
    to_int,
    where,
)
from bakelight.geometry.rays import gather_vectors
from bakelight.geometry.skipping import bounds_of, flat_index, skip_distances
from bakelight.octree.tree.topology import Topology

_TOP_LEVEL = 7
_BRICK_LEVELS = 2


class Lookup(NamedTuple):
    top: NDArray[np.int32]  # `skip_distances`, or `brick << 4`
    bricks: NDArray[np.int32]
    nodes: NDArray[np.int32]
    bounds: NDArray[np.float32]  # low and high corner of what is not empty
    depth: int
    top_level: int


_built: weakref.WeakKeyDictionary[Topology, dict[str, Lookup]] = weakref.WeakKeyDictionary()


def lookup_for(topology: Topology) -> Lookup:
    """A topology's lookup structure. It is built once for each device, and kept for as long as the topology lives."""
    built, device = _built.setdefault(topology, {}), current_device().name
    if device not in built:
        built[device] = to_device(_build(topology))
    return built[device]


def _build(topology: Topology) -> Lookup:
    depth = max(topology.depth, _BRICK_LEVELS)
    top_level = min(depth - _BRICK_LEVELS, _TOP_LEVEL)
    nodes = _node_entries(topology, depth)
    entries = _descend(nodes, np.array([~0], np.int32), top_level)[0]
    occupied = (entries < 0) | (entries >= 16)
    # All the top cells within one large leaf share a brick.
    roots, brick_of_cell = np.unique(entries[occupied], return_inverse=True)
    top = skip_distances(occupied)
    top[occupied] = brick_of_cell << 4
    return Lookup(top, _descend(nodes, roots, _BRICK_LEVELS), nodes, bounds_of(occupied), depth, top_level)


def _node_entries(topology: Topology, depth: int) -> NDArray[np.int32]:
    levels, nodes, leaves = [], 1, 1
    for level, (inner, leaf) in enumerate(topology.levels(), start=1):
        entries = np.full(len(inner), depth - level, np.int32)
        inner_slots, leaf_slots = np.flatnonzero(inner), np.flatnonzero(leaf)
        entries[inner_slots] = ~np.arange(nodes, nodes := nodes + len(inner_slots), dtype=np.int32)
        entries[leaf_slots] = np.arange(leaves, leaves := leaves + len(leaf_slots), dtype=np.int32) << 4 | depth - level
        levels.append(entries)
    return np.concatenate(levels).reshape(-1, 2, 2, 2)


def _descend(nodes: NDArray[np.int32], roots: NDArray[np.int32], levels: int) -> NDArray[np.int32]:
    """For each root entry, the dense grid of the entries that lie `levels` below it."""
    grids = roots.reshape(-1, 1, 1, 1)
    for _ in range(levels):
        finer = np.repeat(grids, 8).reshape(*grids.shape, 2, 2, 2)
        inner = grids < 0
        finer[inner] = nodes[~grids[inner]]
        grids = finer.transpose(0, 1, 4, 2, 5, 3, 6).reshape(len(roots), *[2 * grids.shape[1]] * 3)
    return np.ascontiguousarray(grids)


@kernel_function
def find(lookup: Lookup, cell: Vec3, nibble: Ints, active: Mask) -> tuple[Ints, Ints, Ints]:
    """The leaf at a cell (−1 for none), and the cube that it or the empty space fills, as `leave_cube` takes it."""
    top_shift = lookup.depth - lookup.top_level
    word = gather(lookup.top, flat_index(cell >> top_shift, lookup.top_level), active)
    in_brick = active & ((word & 15) == 0)
    entry = word & 0
    if any_of(in_brick):
        shift = top_shift - _BRICK_LEVELS
        entry = gather(lookup.bricks, word << 2 | flat_index(cell >> shift & 3, _BRICK_LEVELS), in_brick)
        while any_of(entry < 0):
            shift -= 1
            entry = where(
                entry < 0, gather(lookup.nodes, ~entry << 3 | flat_index(cell >> shift & 1, 1), entry < 0), entry
            )
    return (entry >> 4) - 1, where(in_brick, entry & 15, top_shift), where(in_brick, 1, word >> nibble & 15)


def leaves_at(topology: Topology, points: NDArray[np.float32]) -> NDArray[np.int32]:
    """The leaf at each point (n, 3) of the unit cube, or −1 for empty space. Arrays are on the current device."""
    leaves = device_empty((len(points),), np.int32)
    _find_leaves(len(points), lookup_for(topology), points, leaves)
    return leaves


@tile_kernel(grain=4096)
def _find_leaves(tile: Tile, lookup: Lookup, points: Buffer, leaves: Buffer) -> None:
    point = gather_vectors(points, tile.first + tile.lane, tile.active)
    inside = tile.active & (min_component(point) >= 0.0) & (max_component(point) < 1.0)
    cell = to_int(clamp(point, 0.0, 1.0) * to_float(1 << lookup.depth))
    masked_store(leaves, tile.first, find(lookup, cell, tile.lane & 0, inside)[0], tile.active)
