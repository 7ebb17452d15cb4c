"""The gradient of a tree's rendered image with respect to its leaves (PlenOctrees, B.3), and the step along it.

The first pass over a tile of rays totals their colours. The second takes each hit's part off that total, which
leaves what lies behind the hit, so a ray needs constant memory. Each hit leaves a record of four numbers, and a
second kernel applies the records leaf by leaf. No array of gradients as large as the tree is ever held.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Ints,
    Tile,
    any_of,
    atomic_add,
    atomic_reserve,
    atomic_update,
    broadcast,
    compress_store,
    current_device,
    device_empty,
    device_zeros,
    element,
    exp,
    iota,
    kernel_function,
    length_of,
    load,
    masked_load,
    prefetch,
    reduce_sum,
    scratch_floats,
    scratch_ints,
    sqrt,
    store,
    tile_kernel,
    where,
)
from bakelight.geometry.basis import basis_vector
from bakelight.geometry.compositing import (
    accumulated_gradient,
    final_rgba,
    on_background,
    only_alpha,
    segment_gradient,
    with_alpha,
)
from bakelight.geometry.depth import depth_gradient, per_alpha
from bakelight.geometry.ndc import world_distance_slope
from bakelight.geometry.rays import load_rays
from bakelight.octree.tree.marching import (
    Colours,
    TreeVolume,
    composite,
    enter_tree,
    evaluate_bases,
    march,
    new_hits,
    shade,
)
from bakelight.octree.tree.rendering import render_rays
from bakelight.scene.frame import Framebuffer
from bakelight.training.data.images import Batch
from bakelight.training.losses import NO_UPSTREAM, Losses, Upstream, pixel_gradient

if TYPE_CHECKING:  # it imports PyTorch, which tuning a tree does not otherwise need
    from bakelight.training.custom_loss import BatchLoss

_PREFETCHED = 8  # records a lane that are fetched together
# The columns of `Step.history`: decaying sums of the squared colour and density gradients, which set a leaf's step
# size, and then plain sums of its weight and its squared density gradient, which tell what to merge and to split.
COLOUR_SQUARES, WEIGHT, DENSITY_SQUARES = 0, 2, 3


class Records(NamedTuple):
    """The hits of a batch. Tiles claim their stretches in any order, but are read back in the order of the rays."""

    used: NDArray[np.int64]  # one counter. If it passes the capacity, the records are incomplete
    spans: NDArray[np.int32]  # (rays, 2): start and end of a tile's records, at its first ray
    leaf: NDArray[np.int32]
    ray: NDArray[np.int32]
    weight: NDArray[np.float32]
    gradient: NDArray[np.float32]  # (n, 4): by the three colour logits and the log density

    @classmethod
    def empty(cls, rays: int, capacity: int) -> "Records":
        leaf, ray = device_empty((2, capacity), np.int32)
        weight, gradient = device_empty((capacity,)), device_empty((capacity, 4))
        return cls(device_zeros((1,), np.int64), device_empty((rays, 2), np.int32), leaf, ray, weight, gradient)


class Step(NamedTuple):
    """The optimiser's state and settings for one update of the leaves."""

    history: NDArray[np.float32]  # (leaves, 4)
    lrs: NDArray[np.float32]  # red, green, blue and log density
    damping: NDArray[np.float32]
    band_scales: NDArray[np.float32]  # the fraction of the learning rate that each basis function gets
    squares_decay: np.float32
    max_density: np.float32
    min_weight: np.float32


def record(
    volume: TreeVolume,
    colours: Colours,
    batch: Batch,
    loss_weight: NDArray[np.float32],
    losses: Losses,
    records: Records,
    custom: "BatchLoss | None" = None,
    extra: Upstream = NO_UPSTREAM,
) -> tuple[Records, NDArray[np.float32]]:
    """Record the gradient of each ray's loss times its `loss_weight`, hit by hit.

    Returns `records`, or larger ones if they overflowed, and each ray's error. A further loss is given either as
    `custom` or by its gradient, `extra`. Depths are in world units.
    """
    errors = device_empty((len(loss_weight),))
    if custom:
        rendered = Framebuffer(
            device_empty((len(loss_weight), 4)), device_empty((len(loss_weight),)), losses.background
        )
        render_rays(len(loss_weight), volume, colours, batch.rays, rendered)
        losses, extra = custom.reweighted(losses), custom.gradients(rendered.pixels, rendered.depth, batch.colours)
    while True:
        records.used[:] = 0
        _record(len(loss_weight), volume, colours, batch, loss_weight, losses, extra, records, errors)
        if (used := int(records.used[0])) <= len(records.leaf):
            return records, errors
        records = Records.empty(len(loss_weight), int(1.5 * used))


def apply(
    records: Records, directions: NDArray[np.float32], density: NDArray[np.float32], colours: Colours, step: Step
) -> None:
    """Update the leaves' densities and coefficients in place, by the recorded gradients."""
    groups = current_device().owners
    _apply(len(directions), groups, records, directions, density, colours, step, groups=groups, in_order=True)


def add_up(
    records: Records, directions: NDArray[np.float32], colours: Colours, density: Buffer, coefficients: Buffer
) -> None:
    """Add the records to dense gradients with respect to the log density and the coefficients."""
    groups = current_device().owners
    _add_up(len(directions), groups, records, directions, colours, density, coefficients, groups=groups, in_order=True)


@kernel_function
def _owner(leaf: Ints, groups: int) -> Ints:
    """The group of threads that updates a leaf. Runs of leaves, and so patches of space, are scattered among them."""
    return (((leaf >> 10) * 40503 & 0xFFFF) * groups) >> 16


@tile_kernel(grain=256)
def _add_up(
    tile: Tile,
    groups: int,
    records: Records,
    directions: Buffer,
    colours: Colours,
    density: Buffer,
    coefficients: Buffer,
) -> None:
    for record in range(records.spans[tile.first, 0], records.spans[tile.first, 1]):
        leaf, (x, y, z) = records.leaf[record], directions[records.ray[record]]
        if _owner(leaf, groups) == tile.group:
            basis = basis_vector(colours.basis, colours.size, x, y, z)
            atomic_add(density, leaf, load(records.gradient, 4 * record + 3, 1))
            for colour in range(3):
                atomic_add(
                    coefficients,
                    (3 * leaf + colour) * length_of(colours.size),
                    basis * records.gradient[record, colour],
                )


@tile_kernel(grain=256)
def _record(
    tile: Tile,
    volume: TreeVolume,
    colours: Colours,
    batch: Batch,
    loss_weight: Buffer,
    losses: Losses,
    extra: Upstream,
    records: Records,
    errors: Buffer,
) -> None:
    hits, bases = new_hits(tile.lane, len(extra.depth) > 0), scratch_floats(colours.size, tile.lane)
    behind, upstream, transmittance = (
        scratch_floats(4, tile.lane),
        scratch_floats(4, tile.lane),
        scratch_floats(1, tile.lane),
    )
    origin, direction = load_rays(tile, batch.rays)
    ray, to_world, start = enter_tree(volume, origin, direction, tile.active)
    evaluate_bases(colours, direction, tile, bases)
    for lane in range(tile.size):
        store(behind, 4 * lane, broadcast(0.0, 4))
    state, count, hit_total = start, 0, 0
    while any_of(state.active):
        state, count = march(volume, ray, to_world, tile.lane, state, hits)
        shade(colours, bases, hits, count)
        composite(hits, count, behind)
        hit_total += count

    background = load(losses.background, 0, 4)
    for lane in range(tile.size):
        index, summed = tile.first + lane, load(behind, 4 * lane, 4)
        stopped = element(state.transmittance, lane) <= volume.min_transmittance
        difference = on_background(final_rgba(summed, stopped), background) - load(batch.colours, 4 * index, 4)
        grad_pixel, errors[index] = pixel_gradient(losses, difference, extra, index)
        store(upstream, 4 * lane, accumulated_gradient(summed, stopped, background, grad_pixel) * loss_weight[index])
        transmittance[lane] = 1.0
    depth, grad_depth = scratch_floats(1, tile.lane), scratch_floats(1, tile.lane)
    offset_behind = scratch_floats(1, tile.lane)
    if hits.keeps_t:
        mean_t = per_alpha(state.weighted_t, 1.0 - state.transmittance)
        grad_t = (
            masked_load(extra.depth, tile.first, tile.active)
            * masked_load(loss_weight, tile.first, tile.active)
            * to_world
        )
        if len(volume.ndc):
            grad_t *= world_distance_slope(volume.ndc, origin, direction, (ray.entry + mean_t) * to_world)
        store(depth, 0, mean_t)
        store(grad_depth, 0, per_alpha(grad_t, 1.0 - state.transmittance))
        store(offset_behind, 0, broadcast(0.0, tile.lane))  # Σ w·(t − depth) over a whole ray
    record = atomic_reserve(records.used, hit_total)
    end = record + hit_total if record + hit_total <= len(records.leaf) else record
    records.spans[tile.first, 0], records.spans[tile.first, 1] = record, end

    state, all_queued = start, count == hit_total
    while record < end:
        if not all_queued:
            state, count = march(volume, ray, to_world, tile.lane, state, hits)
            shade(colours, bases, hits, count)
        for hit in range(min(count, end - record)):
            lane, weight, colour = hits.lane[hit], hits.weight[hit], load(hits.colour, 4 * hit, 4)
            transmittance[lane] -= weight
            rest = load(behind, 4 * lane, 4) - colour * weight
            store(behind, 4 * lane, rest)
            gradient = segment_gradient(
                colour, hits.tau[hit], weight, transmittance[lane], rest, load(upstream, 4 * lane, 4)
            )
            if hits.keeps_t:
                offset = hits.t[hit] - depth[lane]
                offset_behind[lane] -= weight * offset
                slope = depth_gradient(offset, hits.tau[hit], transmittance[lane], offset_behind[lane])
                gradient += only_alpha(grad_depth[lane] * slope, gradient)
            store(records.gradient, 4 * (record + hit), gradient)
            records.leaf[record + hit], records.ray[record + hit] = hits.leaf[hit], tile.first + lane
            records.weight[record + hit] = weight * loss_weight[tile.first + lane]
        record += max(count, 1)


@tile_kernel(grain=256)
def _apply(
    tile: Tile, groups: int, records: Records, directions: Buffer, density: Buffer, colours: Colours, step: Step
) -> None:
    """Update each leaf that this group owns, by steps that shrink as its squared gradients add up."""
    size, n, chosen = colours.size, length_of(colours.size), scratch_ints(_PREFETCHED, tile.lane)
    count, end = 0, records.spans[tile.first, 1]
    for first in range(records.spans[tile.first, 0], end, length_of(tile.lane)):
        active = tile.lane < end - first
        owner = _owner(masked_load(records.leaf, first, active), groups)
        count = compress_store(
            chosen,
            count,
            tile.lane + first,
            active & (owner == tile.group) & (masked_load(records.weight, first, active) > step.min_weight),
        )
        if count <= (_PREFETCHED - 1) * length_of(tile.lane) and first + length_of(tile.lane) < end:
            continue
        for slot in range(count):
            leaf = records.leaf[chosen[slot]]
            prefetch(step.history, 4 * leaf)
            prefetch(density, leaf)
            for colour in range(3):
                prefetch(colours.coefficients, (3 * leaf + colour) * n)
        for slot in range(count):
            record = chosen[slot]
            leaf, ray, weight = records.leaf[record], records.ray[record], records.weight[record]
            gradient, channel = load(records.gradient, 4 * record, 4), iota(4)
            squares = gradient * gradient
            colour_squares, density_squares = reduce_sum(with_alpha(squares, 0.0)), element(squares, 3)
            increments = where(
                channel == COLOUR_SQUARES, colour_squares, where(channel == WEIGHT, weight, density_squares)
            )
            history = atomic_update(
                step.history, 4 * leaf, where(channel < 2, step.squares_decay, 1.0), increments, 0.0, 1e30
            )
            scale = sqrt(where(channel < 3, element(history, 0), element(history, 1)) + load(step.damping, 0, 4))
            change = -gradient * load(step.lrs, 0, 4) / scale
            atomic_update(density, leaf, exp(element(change, 3)), broadcast(0.0, 1), 0.0, step.max_density)
            basis = basis_vector(colours.basis, size, directions[ray, 0], directions[ray, 1], directions[ray, 2])
            basis *= load(step.band_scales, 0, size)
            for colour in range(3):
                atomic_update(
                    colours.coefficients, (3 * leaf + colour) * n, 1.0, basis * element(change, colour), -6e4, 6e4
                )
        count = 0
