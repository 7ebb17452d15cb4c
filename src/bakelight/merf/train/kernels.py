"""Sampling, compositing and their gradients, for a batch of training rays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Floats,
    Tile,
    Vec4,
    any_of,
    counting,
    element,
    exp,
    filled,
    gather,
    kernel,
    kernel_function,
    load,
    load_where,
    maximum,
    minimum,
    norm,
    push,
    scatter,
    store,
    store_where,
    tile_kernel,
    to_int,
    where,
)
from bakelight.geometry.compositing import (
    STOP_LIGHT,
    finished,
    is_stopped,
    on_background,
    only_alpha,
    segment_gradient,
    summed_gradient,
    with_alpha,
)
from bakelight.geometry.contraction import FURTHEST, segment_from, uncontract
from bakelight.geometry.depth import depth_gradient, per_alpha
from bakelight.geometry.noise import uniform
from bakelight.geometry.rays import Rays, gather_vectors, vector_at
from bakelight.merf.grid.deferred import encode, new_encoded, pixel_of, shade, shade_back, widened
from bakelight.merf.grid.marching import Course, Walk, advance, from_unit_cube
from bakelight.merf.grid.triplane_grid import CHANNELS, DENSITY, appearance_of, density_of
from bakelight.training.losses import Losses, Upstream, pixel_gradient
from bakelight.training.model.hash_grid import load_points
from bakelight.training.model.rounds import Round
from bakelight.training.refinement.residuals import Residuals

RAYS_A_SHARE = 256  # each share of a batch sums the deferred MLP's gradient on its own
FOUND_ROWS = 5  # x, y, z, path and length
# The distortion loss is ΣΣ wᵢwⱼ·SPREAD·(1 − exp(−|sᵢ − sⱼ|/SPREAD)) + ⅓·Σ w²·step. That is mip-NeRF 360's for near
# samples, but levels off: theirs punishes a thin thing by its distance from the background, until it disappears.
SPREAD = np.float32(0.15)
_STOP_LIGHT = np.float32(STOP_LIGHT)
_MOST_TAU = np.float32(12)  # opaque already; more would only magnify rounding in the gradient
_SATURATED = np.float32(0.999)


class Cursors(NamedTuple):
    """By ray: where its walk stands between rounds."""

    t_start: NDArray[np.float32]
    passed: NDArray[np.float32]
    next_index: NDArray[np.float32]
    phase: NDArray[np.float32]
    going: NDArray[np.bool_]


class Samples(NamedTuple):
    """By sample. Those of a tile's rays are interleaved."""

    points: NDArray[np.float32]  # (3, n), in the unit cube
    values: NDArray[np.float32]  # (n, CHANNELS): raw, then activated, then the gradient of the raw ones
    ray: NDArray[np.int32]
    growth: NDArray[np.float32]  # at first the contracted path s from the ray's start, then exp(s/SPREAD)
    ahead: NDArray[np.float32]  # Σ w·growth over the ray's earlier samples
    tau: NDArray[np.float32]  # at first the step's length
    weight: NDArray[np.float32]
    previous: NDArray[np.int32]  # the ray's sample before this one, or −1
    matters: NDArray[np.bool_]  # whether its gradient is worth applying


class Sums(NamedTuple):
    """By ray."""

    channels: NDArray[np.float32]  # (n, CHANNELS)
    weighted_growth: NDArray[np.float32]
    last: NDArray[np.int32]  # its latest sample, or −1


class Lesson(NamedTuple):
    """What a batch's rays should have seen, and how far off they were."""

    truth: NDArray[np.float32]  # (n, 4), as `Batch.colours`
    ceilings: NDArray[np.float32]  # (n, 4): the truth at which a photo is clipped, so that more would match too
    trust: NDArray[np.float32]
    seed: int  # of the rays' backgrounds; if it is negative, they have the scene's
    residuals: Residuals
    by_deferred: NDArray[np.float32]  # a gradient for each share of the rays
    extra: Upstream  # with depths in the scene's frame


class Outputs(NamedTuple):
    """By ray. The last two may be empty, and are then skipped."""

    pixels: NDArray[np.float32]  # (n, 4), not clipped at 1
    depth: NDArray[np.float32]  # in the scene's frame
    targets: NDArray[np.float32]  # (n, 4): given as `Lesson.truth`, and moved onto each ray's background


@tile_kernel(share=256)
def find_samples(tile: Tile, course: Course, rays: Rays, cursors: Cursors, round_: Round, found_rays: Buffer) -> None:
    """Walk each ray on for up to its quota. The tile's samples are queued together, and counted in its first slot."""
    live, found, stride = tile.live, round_.found, len(found_rays)
    ray = load_where(round_.rays, tile.first, live)
    origin, direction = gather_vectors(rays.origins, ray, live), gather_vectors(rays.directions, ray, live)
    direction = where(live, direction, 1.0)
    segment = segment_from(origin, direction, gather(cursors.t_start, ray, live))
    phase = gather(cursors.phase, ray, live)
    walk = Walk(segment, gather(cursors.passed, ray, live), gather(cursors.next_index, ray, live), live)
    count, full = filled(0, tile.lane), live & ~live
    first = end = tile.first * (round_.quota + 1)
    while any_of(walk.live):
        walk, sample = advance(course, origin, direction, phase, walk)
        if any_of(sample.found):
            push(found, end, sample.point.x, sample.found)
            push(found, stride + end, sample.point.y, sample.found)
            push(found, 2 * stride + end, sample.point.z, sample.found)
            push(found, 3 * stride + end, sample.path, sample.found)
            push(found, 4 * stride + end, sample.length, sample.found)
            end = push(found_rays, end, ray, sample.found)
            count += to_int(sample.found)
            full = count >= round_.quota
            walk = Walk(walk.segment, walk.passed, walk.next_index, walk.live & ~full)
    scatter(cursors.t_start, ray, walk.segment.t_start, full)
    scatter(cursors.passed, ray, walk.passed, full)
    scatter(cursors.next_index, ray, walk.next_index, full)
    scatter(cursors.going, ray, 0, live & ~full)
    store_where(round_.counts, tile.first, where(tile.lane == 0, end - first, 0), live)


@tile_kernel(share=2048)
def pack_samples(tile: Tile, round_: Round, found_rays: Buffer, samples: Samples) -> None:
    source, start, count = tile.first * (round_.quota + 1), round_.starts[tile.first], round_.counts[tile.first]
    found, stride = round_.found, len(found_rays)
    for done in range(0, count, 16):
        live, at, to = counting(16) < count - done, source + done, start + done
        for axis in range(3):
            coordinate = load_where(found, axis * stride + at, live)
            store_where(samples.points, axis * samples.points.shape[1] + to, coordinate, live)
        store_where(samples.growth, to, load_where(found, 3 * stride + at, live), live)
        store_where(samples.tau, to, load_where(found, 4 * stride + at, live), live)
        store_where(samples.ray, to, load_where(found_rays, at, live), live)


@tile_kernel(share=256)
def composite_round(tile: Tile, round_: Round, least_alpha: float, samples: Samples, sums: Sums, going: Buffer) -> None:
    """Add a round's samples to their rays' sums. Those that are too faint, or behind the stop, are blanked."""
    start = round_.starts[tile.first]
    end = start + round_.counts[tile.first]
    for first in range(start, end, 16):
        index = first + counting(16)
        live = index < end
        density = density_of(gather(samples.values, index * CHANNELS + DENSITY, live))
        tau = minimum(density * load_where(samples.tau, first, live), _MOST_TAU)
        store_where(samples.tau, first, tau, live)
        store_where(samples.weight, first, 1.0 - exp(-tau), live)
        store_where(samples.growth, first, exp(load_where(samples.growth, first, live) * (1.0 / SPREAD)), live)
        store_where(samples.matters, first, 0, live)
    for sample in range(start, end):
        ray, alpha = samples.ray[sample], samples.weight[sample]
        summed = load(sums.channels, CHANNELS * ray, CHANNELS)
        if is_stopped(summed, _STOP_LIGHT) or alpha <= least_alpha:
            store(samples.values, CHANNELS * sample, filled(0.0, CHANNELS))
            samples.weight[sample] = 0.0
            continue
        appearance = appearance_of(load(samples.values, CHANNELS * sample, CHANNELS))
        weight = samples.weight[sample] = (1.0 - element(summed, 3)) * alpha
        summed += appearance * weight
        store(samples.values, CHANNELS * sample, appearance)
        store(sums.channels, CHANNELS * ray, summed)
        samples.ahead[sample] = sums.weighted_growth[ray]
        sums.weighted_growth[ray] += weight * samples.growth[sample]
        samples.previous[sample], sums.last[ray] = sums.last[ray], sample
        going[ray] &= not is_stopped(summed, _STOP_LIGHT)


@kernel_function
def _background_of(ray: int, seed: int, own: Buffer) -> Vec4:
    """A random colour, or the scene's `own` if the seed is negative."""
    return with_alpha(uniform(4 * ray + counting(4), seed), 0.0) if seed >= 0 else load(own, 0, 4)


@kernel_function
def _target_on(background: Vec4, own: Buffer, target: Vec4) -> Vec4:
    """A photo's pixel, moved from the scene's `own` background to this one if its alpha is known."""
    return on_background(target, background - load(own, 0, 4)) if element(target, 3) >= 0.0 else target


@kernel_function
def _distance_to(samples: Samples, sample: int, rays: Rays, ray: int) -> Floats:
    point = uncontract(from_unit_cube(load_points(samples.points, sample, counting(1) == 0)))
    return element(norm(point - vector_at(rays.origins[ray], 0)), 0) + 1e-6


@kernel_function
def _expected_depth(samples: Samples, sums: Sums, rays: Rays, ray: int) -> Floats:
    """Distances come from the samples' points, so that training without depth need not store them."""
    weighted, sample = 0.0, sums.last[ray]
    while sample >= 0:
        weighted += samples.weight[sample] * _distance_to(samples, sample, rays, ray)
        sample = samples.previous[sample]
    return per_alpha(weighted, sums.channels[ray, 3])


@kernel(share=1024)
def finish_rays(
    ray: int, rays: Rays, samples: Samples, sums: Sums, deferred: Buffer, own: Buffer, seed: int, outputs: Outputs
) -> None:
    """Shade a ray on the background that `propagate_back` gives it. Depth needs the samples to have been kept."""
    summed, encoded = load(sums.channels, CHANNELS * ray, CHANNELS), new_encoded(counting(1))
    encode(vector_at(rays.directions[ray], 0), encoded)
    background = _background_of(ray, seed, own)
    composited = on_background(finished(summed, is_stopped(summed, _STOP_LIGHT)), widened(background))
    store(outputs.pixels, 4 * ray, pixel_of(composited, shade(deferred, composited, encoded, 0)))
    if len(outputs.depth):
        outputs.depth[ray] = _expected_depth(samples, sums, rays, ray)
    if len(outputs.targets):
        store(outputs.targets, 4 * ray, _target_on(background, own, load(outputs.targets, 4 * ray, 4)))


@kernel(share=RAYS_A_SHARE)
def propagate_back(
    ray: int, rays: Rays, step: float, samples: Samples, sums: Sums, deferred: Buffer, losses: Losses, lesson: Lesson
) -> None:
    """From a ray's loss to the gradients of the deferred MLP and of its samples' raw values.

    Each ray has a random background, so that only an opaque scene can match a photo without a mask.
    """
    summed, encoded = load(sums.channels, CHANNELS * ray, CHANNELS), new_encoded(counting(1))
    stopped, background = is_stopped(summed, _STOP_LIGHT), _background_of(ray, lesson.seed, losses.background)
    truth = _target_on(background, losses.background, load(lesson.truth, 4 * ray, 4))
    encode(vector_at(rays.directions[ray], 0), encoded)
    composited = on_background(finished(summed, stopped), widened(background))
    shading = shade(deferred, composited, encoded, 0)
    pixel = pixel_of(composited, shading)
    ceiling = minimum(load(lesson.ceilings, 4 * ray, 4), 1.0)
    difference = where(truth > _SATURATED * ceiling, minimum(pixel, maximum(ceiling, truth)), pixel) - truth
    by_pixel, lesson.residuals.errors[ray] = pixel_gradient(losses, difference, lesson.extra, ray)
    store(lesson.residuals.differences, 4 * ray, difference)
    trust = lesson.trust[ray]
    by_pixel *= trust
    by_weights = lesson.by_deferred[ray // RAYS_A_SHARE]
    by_composited = widened(by_pixel) + shade_back(deferred, composited, encoded, shading, by_pixel, by_weights)
    upstream = summed_gradient(summed, stopped, widened(background), by_composited)
    behind, light = filled(0.0, CHANNELS), 1.0 - element(summed, 3)
    decay_behind = spread_behind = depth = by_depth = offset_behind = 0.0
    if len(lesson.extra.depth):
        depth = _expected_depth(samples, sums, rays, ray)
        by_depth = per_alpha(lesson.extra.depth[ray] * trust, element(summed, 3))
    sample = middle = sums.last[ray]
    while sample >= 0:
        middle = sample if light < 0.5 else middle
        appearance = load(samples.values, CHANNELS * sample, CHANNELS)
        weight, tau, growth = samples.weight[sample], samples.tau[sample], samples.growth[sample]
        close = samples.ahead[sample] / growth + weight + decay_behind * growth
        spread = 2.0 * SPREAD * (element(summed, 3) - close) + (2.0 / 3.0) * weight * step
        priors = losses.distortion * tau * (spread * light - spread_behind)
        by_raw = segment_gradient(appearance, tau, weight, light, behind, upstream) + only_alpha(trust * priors, summed)
        if len(lesson.extra.depth):
            offset = _distance_to(samples, sample, rays, ray) - depth
            by_raw += only_alpha(by_depth * depth_gradient(offset, tau, light, offset_behind), summed)
            offset_behind += weight * offset
        store(samples.values, CHANNELS * sample, by_raw)
        samples.matters[sample] = weight > losses.least_weight
        behind, light = behind + appearance * weight, light + weight
        decay_behind, spread_behind = decay_behind + weight / growth, spread_behind + weight * spread
        sample = samples.previous[sample]
    lesson.residuals.distances[ray] = _distance_to(samples, middle, rays, ray) if middle >= 0 else FURTHEST
