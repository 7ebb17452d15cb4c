"""Tracing square patches of pixels through the triplane grid, and the loss on their structure.

A patch's rays read the same few values, so marching them together is several times as fast as tracing single rays.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Tile,
    any_of,
    broadcast,
    compress_store,
    exp,
    kernel,
    kernel_function,
    length_of,
    load,
    masked_load,
    masked_store,
    minimum,
    scratch_floats,
    scratch_ints,
    store,
    tile_kernel,
    to_int,
    where,
)
from bakelight.geometry.compositing import MIN_TRANSMITTANCE, with_alpha
from bakelight.geometry.contraction import segment_from
from bakelight.geometry.rays import PATCH, Rays, load_rays
from bakelight.merf.grid.marching import MarchParams, MarchState, advance
from bakelight.merf.grid.rendering import MIN_ALPHA, optical_depths
from bakelight.merf.grid.triplane_grid import CHANNELS, TriplaneGrid, appearance_of, new_locations
from bakelight.merf.train.kernels import MAX_TAU, SPREAD, MerfRaySums, MerfSamples, RayOutputs, unclipped_target
from bakelight.training.model.hash_grid import store_points

PATCH_RAYS = PATCH**2
_MIN_TRANSMITTANCE = np.float32(MIN_TRANSMITTANCE)


class Structure(NamedTuple):
    """The loss 1 − (2σxy + floor)/(σx² + σy² + floor) on each colour of a patch: SSIM without its term for the mean."""

    weight: np.float32  # for each of its rays, and times a half, as a squared error is
    floor: np.float32


@kernel_function
def trace_patch(
    tile: Tile,
    triplanes: TriplaneGrid,
    march_params: MarchParams,
    rays: Rays,
    phases: Buffer,
    row: int,
    quota: int,
    samples: MerfSamples,
    sums: MerfRaySums,
    taken: Buffer,
) -> int:
    """Composite a tile's rays. Each step at which any of them meets something takes a row of `samples`, from `row` on.

    `taken` gets each ray's number of samples, or −1 if `quota` rows were too few. Returns the end of the rows.
    """
    lane, zero = tile.lane, broadcast(0.0, tile.lane)
    locations, chosen = new_locations(lane), scratch_ints(1, lane)
    raw_values = scratch_floats(CHANNELS, lane)
    (origin, direction), phase = load_rays(tile, rays), masked_load(phases, tile.first, tile.active)
    direction = where(tile.active, direction, 1.0)
    state = MarchState(segment_from(origin, direction, zero + march_params.near), zero, zero, tile.active)
    transmittance, ahead, last, count = zero + 1.0, zero, broadcast(-1, lane), broadcast(0, lane)
    end = row + length_of(lane) * quota
    while row < end and any_of(state.active):
        state, sample = advance(march_params, origin, direction, phase, state)
        if not any_of(sample.found):
            continue
        tau = minimum(optical_depths(lane, triplanes, sample, locations, raw_values), MAX_TAU)
        alpha = 1.0 - exp(-tau)
        seen = alpha > MIN_ALPHA
        if not any_of(seen):
            continue
        weight, growth = where(seen, transmittance * alpha, 0.0), exp(sample.path * (1.0 / SPREAD))
        store_points(samples.points, row, sample.point, tile.active)
        store(samples.growth, row, growth)
        store(samples.ahead, row, ahead)
        store(samples.tau, row, tau)
        store(samples.weight, row, weight)
        store(samples.previous, row, last)
        store(samples.contributes, row, broadcast(0, lane))
        for slot in range(compress_store(chosen, 0, lane, seen)):
            i = chosen[slot]
            appearance, at = appearance_of(load(raw_values, CHANNELS * i, CHANNELS)), CHANNELS * (tile.first + i)
            store(samples.values, CHANNELS * (row + i), appearance)
            store(sums.channels, at, load(sums.channels, at, CHANNELS) + appearance * samples.weight[row + i])
        transmittance, ahead = transmittance - weight, ahead + where(seen, weight * growth, 0.0)
        last, count, row = where(seen, row + lane, last), count + to_int(seen), row + length_of(lane)
        going = state.active & (transmittance > _MIN_TRANSMITTANCE)
        state = MarchState(state.segment, state.passed, state.next_index, going)
    masked_store(sums.last, tile.first, last, tile.active)
    masked_store(taken, tile.first, where(state.active, -1, count), tile.active)
    return row


@tile_kernel(grain=128)
def trace_patches(
    tile: Tile,
    triplanes: TriplaneGrid,
    march_params: MarchParams,
    rays: Rays,
    phases: Buffer,
    quota: int,
    samples: MerfSamples,
    sums: MerfRaySums,
    taken: Buffer,
) -> None:
    trace_patch(tile, triplanes, march_params, rays, phases, tile.first * quota, quota, samples, sums, taken)


@kernel(grain=128)
def add_structure_gradient(
    patch: int, structure: Structure, outputs: RayOutputs, ceilings: Buffer, gradient: NDArray[np.float32]
) -> None:
    """Add the gradient of a patch's loss by its pixels."""
    x = y = squares = products = broadcast(0.0, 4)
    for at in range(4 * patch * PATCH_RAYS, 4 * (patch + 1) * PATCH_RAYS, 4):
        pixel = load(outputs.pixels, at, 4)
        target = unclipped_target(pixel, load(outputs.targets, at, 4), load(ceilings, at, 4))
        store(outputs.targets, at, target)
        x, y, squares, products = (
            x + pixel,
            y + target,
            squares + pixel * pixel + target * target,
            products + pixel * target,
        )
    x, y = x * (1.0 / PATCH_RAYS), y * (1.0 / PATCH_RAYS)
    inverse = 1.0 / (squares * (1.0 / PATCH_RAYS) - x * x - y * y + structure.floor)
    similarity = (2.0 * (products * (1.0 / PATCH_RAYS) - x * y) + structure.floor) * inverse
    scale = with_alpha(inverse * structure.weight, 0.0)
    for at in range(4 * patch * PATCH_RAYS, 4 * (patch + 1) * PATCH_RAYS, 4):
        slope = (load(outputs.pixels, at, 4) - x) * similarity - (load(outputs.targets, at, 4) - y)
        store(gradient, at, load(gradient, at, 4) + slope * scale)
