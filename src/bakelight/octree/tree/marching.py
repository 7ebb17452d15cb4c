"""The one octree marcher, which rendering, tuning and extraction all use.

Marching and shading want different vectors: one across rays, the other across a leaf's coefficients. So a tile
of rays marches together and drops its hits into a bounded queue, which is then shaded a hit at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Ints,
    Mask,
    Tile,
    Vec3,
    Width,
    allocator,
    any_of,
    broadcast,
    compress_store,
    element,
    exp,
    gather,
    iota,
    kernel_function,
    length_of,
    load,
    maximum,
    norm,
    prefetch,
    reduce_sums,
    scratch_floats,
    scratch_ints,
    sigmoid,
    store,
    to_device,
    where,
)
from bakelight.geometry.basis import basis_vector
from bakelight.geometry.compositing import MIN_TRANSMITTANCE
from bakelight.geometry.ndc import Space, into_ndc
from bakelight.geometry.rays import vector_at
from bakelight.geometry.skipping import GridRay, enter_grid, leave_cube, mirrored_cell
from bakelight.octree.tree.lookup import Lookup, find, lookup_for
from bakelight.octree.tree.topology import Topology

NUDGE = 1e-5  # each step ends this far past its cell, in the unit cube, as in the paper's evaluation
QUEUE_LENGTH = 48  # hits a lane
_QUEUE_CHANNELS = 4 * QUEUE_LENGTH


class TreeVolume(NamedTuple):
    """The part of a tree that ray marching reads: its structure and its densities."""

    lookup: Lookup
    density: NDArray[np.float32]  # per world unit
    scale: NDArray[np.float32]  # from the world to the unit cube
    min_transmittance: np.float32
    ndc: NDArray[np.float32]  # a `Space.table`


def volume_of(
    topology: Topology, density: NDArray[np.float32], space: Space, min_transmittance: float = MIN_TRANSMITTANCE
) -> TreeVolume:
    return TreeVolume(
        lookup_for(topology),
        to_device(density),
        space.box.scale.astype(np.float32),
        np.float32(min_transmittance),
        space.table,
    )


class Colours(NamedTuple):
    """The part of a tree that shading reads."""

    coefficients: NDArray[Any]  # (leaves, 3, size), float16 or float32
    basis: NDArray[np.float32]  # a `Basis.table`
    size: Width


class TreeMarchState(NamedTuple):
    """How far a tile of rays has come."""

    t: Floats
    transmittance: Floats
    weighted_t: Floats  # Σ w·t
    active: Mask


class Hits(NamedTuple):
    """The queue of leaves that a tile's rays have hit. Each ray's hits are in order, but the rays are interleaved."""

    leaf: Buffer
    lane: Buffer
    weight: Buffer
    tau: Buffer
    colour: Buffer  # four channels each, filled by `shade`
    t: Buffer  # of each hit's middle, filled only if `keeps_t`
    keeps_t: bool


@allocator
def new_hits(lane: Ints, keeps_t: bool = False) -> Hits:
    return Hits(
        scratch_ints(QUEUE_LENGTH, lane),
        scratch_ints(QUEUE_LENGTH, lane),
        scratch_floats(QUEUE_LENGTH, lane),
        scratch_floats(QUEUE_LENGTH, lane),
        scratch_floats(_QUEUE_CHANNELS, lane),
        scratch_floats(QUEUE_LENGTH, lane),
        keeps_t,
    )


@kernel_function
def enter_tree(
    volume: TreeVolume, origin: Vec3, direction: Vec3, active: Mask
) -> tuple[GridRay, Floats, TreeMarchState]:
    """The ray on the tree's grid, the world length of a unit of t, and the state that marching starts from."""
    origin += direction * 0.0  # as wide as the tile
    if len(volume.ndc):
        origin, direction, forwards = into_ndc(volume.ndc, origin, direction)
        active &= forwards
    scaled = direction * vector_at(volume.scale, 0)
    to_world = 1.0 / maximum(norm(scaled), 1e-30)
    ray = enter_grid(origin, scaled * to_world, volume.lookup.bounds, 1 << volume.lookup.depth)
    zero = broadcast(0.0, active)
    return ray, to_world, TreeMarchState(zero, zero + 1.0, zero, active & (ray.end > 0.0))


@kernel_function
def march(
    volume: TreeVolume, ray: GridRay, to_world: Floats, lane: Ints, state: TreeMarchState, hits: Hits
) -> tuple[TreeMarchState, int]:
    """March until every ray has ended or the queue is full. Returns the new state and the number of hits queued."""
    t, transmittance, weighted_t, active = state
    # Looking one cell too far lets the next lookup start while this one's density is still on its way from memory.
    count, prefetching = 0, active
    while any_of(active) and count <= (QUEUE_LENGTH - 1) * length_of(lane):
        cell = mirrored_cell(ray, t)
        leaf, shift, blocks = find(volume.lookup, cell ^ ray.mirror, ray.nibble, prefetching)
        end = maximum(leave_cube(ray, cell, shift, blocks), t) + NUDGE
        if any_of(leaf >= 0):
            hit = active & (leaf >= 0)
            tau = where(hit, gather(volume.density, leaf, leaf >= 0), 0.0) * (end - t) * to_world
            weight = transmittance - transmittance * exp(-tau)
            transmittance -= weight
            weighted_t += weight * (t + end) * 0.5
            compress_store(hits.leaf, count, leaf, hit)
            compress_store(hits.lane, count, lane, hit)
            compress_store(hits.tau, count, tau, hit)
            if hits.keeps_t:
                compress_store(hits.t, count, (t + end) * 0.5, hit)
            count = compress_store(hits.weight, count, weight, hit)
        t = where(prefetching, end, t)
        prefetching = active & (t < ray.end)
        active = prefetching & (transmittance > volume.min_transmittance)
    return TreeMarchState(t, transmittance, weighted_t, active), count


@kernel_function
def evaluate_bases(colours: Colours, direction: Vec3, tile: Tile, bases: Buffer) -> None:
    """Evaluate the basis functions in each ray's direction."""
    for lane in range(tile.size):
        x, y, z = element(direction.x, lane), element(direction.y, lane), element(direction.z, lane)
        store(bases, lane * length_of(colours.size), basis_vector(colours.basis, colours.size, x, y, z))


@kernel_function
def shade(colours: Colours, bases: Buffer, hits: Hits, count: int) -> None:
    """Give each hit its colour, sigmoid(Σ k·Y)."""
    size, n = colours.size, length_of(colours.size)
    for hit in range(count):
        for channel in range(3):
            prefetch(colours.coefficients, (hits.leaf[hit] * 3 + channel) * n)
    for hit in range(count):
        row, basis = hits.leaf[hit] * 3 * n, load(bases, hits.lane[hit] * n, size)
        red, green = load(colours.coefficients, row, size), load(colours.coefficients, row + n, size)
        blue = load(colours.coefficients, row + 2 * n, size)
        store(hits.colour, 4 * hit, reduce_sums(red * basis, green * basis, blue * basis, broadcast(0.0, size)))
    for hit in range(0, count, 4):
        store(hits.colour, 4 * hit, where((iota(16) & 3) == 3, 1.0, sigmoid(load(hits.colour, 4 * hit, 16))))


@kernel_function
def composite(hits: Hits, count: int, sums: Buffer) -> None:
    """Add w·c to each lane's four channels."""
    for hit in range(count):
        start = 4 * hits.lane[hit]
        store(sums, start, load(sums, start, 4) + load(hits.colour, 4 * hit, 4) * hits.weight[hit])
