"""The last layer of NeRF-SH, volume rendering and their gradients, a ray at a time.

Colour logits are linear in both the hidden features and the basis, so each ray *folds* its basis into the last
layer once. A sample then costs four dot products (red, green, blue, density) and not one for each coefficient.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Channels,
    Floats,
    Width,
    broadcast,
    element,
    exp,
    iota,
    kernel,
    kernel_function,
    length_of,
    load,
    maximum,
    minimum,
    reduce_sum,
    reduce_sums,
    store,
    where,
)
from bakelight.geometry.basis import basis_vector
from bakelight.geometry.compositing import (
    accumulated_gradient,
    final_rgba,
    is_stopped,
    on_background,
    only_alpha,
    segment_gradient,
    with_alpha,
)
from bakelight.geometry.depth import depth_gradient, per_alpha
from bakelight.geometry.ndc import into_ndc, world_distance, world_distance_slope
from bakelight.geometry.rays import Rays, store_vector, vector_at
from bakelight.training.losses import Losses, Upstream, distortion_gradient, pixel_gradient, sparsity_gradient
from bakelight.training.model.backbone import HIDDEN
from bakelight.training.model.rounds import Round
from bakelight.training.refinement.residuals import Residuals

DENSITY_SHIFT = np.float32(1.7)  # added to the log density, so that an untrained field has a low, uniform density
MAX_LOG_DENSITY = np.float32(12)
FIELD_MIN_TRANSMITTANCE = np.float32(0.005)


class NerfShSamples(NamedTuple):
    """A batch's arrays with a row for each sample. Distances and densities are measured in the field's unit cube."""

    distance: NDArray[np.float32]
    hidden: NDArray[Any]  # (n, HIDDEN), before the ReLU. The backward pass overwrites it with its gradient
    colour: NDArray[np.float32]  # (n, 4)
    density: NDArray[np.float32]
    weight: NDArray[np.float32]
    previous: NDArray[np.int32]  # the ray's sample before this one, or −1
    needs_gradient: NDArray[np.bool_]  # whether its gradient is worth adding to the hash grid


class NerfShRaySums(NamedTuple):
    """A batch's arrays with a row for each ray."""

    folded: NDArray[Any]  # (n, 4·HIDDEN). The backward pass overwrites it with its gradient
    colour: NDArray[np.float32]  # (n, 4): Σ w·c
    weighted_distance: NDArray[np.float32]
    last: NDArray[np.int32]  # its latest sample, or −1


class DepthScale(NamedTuple):
    """What converts a distance in the unit cube to one in the world."""

    unit: np.float32  # the cube's side, in the world or in NDC
    ndc: NDArray[np.float32]  # a `Space.table`
    rays: Rays  # before they were warped


@kernel(grain=4096)
def evaluate_bases(ray: int, table: Buffer, size: Width, directions: Buffer, bases: Buffer) -> None:
    basis = basis_vector(table, size, directions[ray, 0], directions[ray, 1], directions[ray, 2])
    store(bases, ray * length_of(size), basis)


@kernel(grain=4096)
def warp_rays(ray: int, ndc: Buffer, rays: Rays, warped: Rays) -> None:
    """Take rays into NDC. One that points backwards becomes a ray that misses the cube."""
    origin, direction, forwards = into_ndc(ndc, vector_at(rays.origins[ray], 0), vector_at(rays.directions[ray], 0))
    store_vector(warped.origins, 3 * ray, where(forwards, origin, 9.0))
    store_vector(warped.directions, 3 * ray, where(forwards, direction, 0.57735))


@kernel(grain=4096)
def unwarp_depths(ray: int, ndc: Buffer, rays: Rays, depth: Buffer) -> None:
    """Convert depths from NDC to the world, in place."""
    if depth[ray] > 0.0:
        store(
            depth,
            ray,
            world_distance(ndc, vector_at(rays.origins[ray], 0), vector_at(rays.directions[ray], 0), depth[ray]),
        )


@kernel_function
def _log_density(raw: Channels) -> Channels:
    return minimum(raw + DENSITY_SHIFT, MAX_LOG_DENSITY)


@kernel_function
def _four_rows(matrix: Buffer, ray: int) -> tuple[Channels, Channels, Channels, Channels]:
    start = 4 * HIDDEN * ray
    first, second = load(matrix, start, HIDDEN), load(matrix, start + HIDDEN, HIDDEN)
    return first, second, load(matrix, start + 2 * HIDDEN, HIDDEN), load(matrix, start + 3 * HIDDEN, HIDDEN)


@kernel(grain=256)
def composite_round(slot: int, round_: Round, step: float, samples: NerfShSamples, sums: NerfShRaySums) -> None:
    """Shade a ray's new samples and add them to its sums. Those behind the point where it stops are blanked."""
    ray, start = round_.rays[slot], round_.starts[slot]
    end = start + round_.counts[slot]
    red, green, blue, density = _four_rows(sums.folded, ray)
    for sample in range(start, end):
        hidden = maximum(load(samples.hidden, sample * HIDDEN, HIDDEN), 0.0)
        raw = reduce_sums(hidden * red, hidden * green, hidden * blue, hidden * density)
        # One exponential serves the three sigmoids and the density.
        exponentials = exp(where(iota(4) == 3, _log_density(raw), -raw))
        store(samples.colour, 4 * sample, with_alpha(1.0 / (1.0 + exponentials), 1.0))
        samples.density[sample] = element(exponentials, 3)
    summed, weighted_distance, last = load(sums.colour, 4 * ray, 4), sums.weighted_distance[ray], sums.last[ray]
    for sample in range(start, end):
        samples.needs_gradient[sample] = False
        if is_stopped(summed, FIELD_MIN_TRANSMITTANCE):
            store(samples.hidden, sample * HIDDEN, broadcast(0.0, HIDDEN))
            continue
        weight = (1.0 - element(summed, 3)) * (1.0 - exp(-samples.density[sample] * step))
        summed += load(samples.colour, 4 * sample, 4) * weight
        weighted_distance += weight * samples.distance[sample]
        samples.weight[sample], samples.previous[sample], last = weight, last, sample
    store(sums.colour, 4 * ray, summed)
    sums.weighted_distance[ray], sums.last[ray] = weighted_distance, last


@kernel(grain=4096)
def finish_rays(ray: int, sums: NerfShRaySums, background: Buffer, pixels: Buffer, depth: Buffer) -> None:
    """Turn each ray's sums into RGBA over the background, and a mean depth."""
    summed = load(sums.colour, 4 * ray, 4)
    store(
        pixels,
        4 * ray,
        on_background(final_rgba(summed, is_stopped(summed, FIELD_MIN_TRANSMITTANCE)), load(background, 0, 4)),
    )
    depth[ray] = sums.weighted_distance[ray] / maximum(element(summed, 3), 1e-20)


@kernel_function
def _world_per_unit(scale: DepthScale, ray: int, depth: float) -> Floats:
    """The derivative of a ray's depth in the world by its depth in the unit cube."""
    slope = broadcast(scale.unit, 1)
    if len(scale.ndc):
        origin, direction = vector_at(scale.rays.origins[ray], 0), vector_at(scale.rays.directions[ray], 0)
        slope *= world_distance_slope(scale.ndc, origin, direction, depth * scale.unit)
    return element(slope, 0)


@kernel(grain=256)
def propagate_back(
    ray: int,
    step: float,
    samples: NerfShSamples,
    sums: NerfShRaySums,
    losses: Losses,
    target: Buffer,
    loss_weight: Buffer,
    residuals: Residuals,
    extra: Upstream,
    scale: DepthScale,
) -> None:
    """Backpropagate a ray's weighted loss to its samples' hidden features and its folded layer."""
    summed, background = load(sums.colour, 4 * ray, 4), load(losses.background, 0, 4)
    stopped = is_stopped(summed, FIELD_MIN_TRANSMITTANCE)
    difference = on_background(final_rgba(summed, stopped), background) - load(target, 4 * ray, 4)
    grad_pixel, residuals.errors[ray] = pixel_gradient(losses, difference, extra, ray)
    store(residuals.differences, 4 * ray, difference)
    residuals.distances[ray] = (sums.weighted_distance[ray] + 1e-3) / (element(summed, 3) + 1e-3)
    upstream = accumulated_gradient(summed, stopped, background, grad_pixel)
    red, green, blue, density = _four_rows(sums.folded, ray)
    grad_red = grad_green = grad_blue = grad_density = broadcast(0.0, HIDDEN)
    behind, transmittance = broadcast(0.0, 4), 1.0 - element(summed, 3)
    distance_behind = spread_behind = depth = grad_depth = offset_behind = 0.0
    if len(extra.depth):
        depth = per_alpha(sums.weighted_distance[ray], element(summed, 3))
        grad_depth = per_alpha(
            extra.depth[ray] * _world_per_unit(scale, ray, depth) * loss_weight[ray], element(summed, 3)
        )
    sample = sums.last[ray]
    while sample >= 0:
        colour, weight, t = load(samples.colour, 4 * sample, 4), samples.weight[sample], samples.distance[sample]
        tau = samples.density[sample] * step
        grad_raw = segment_gradient(colour, tau, weight, transmittance, behind, upstream)
        spread = distortion_gradient(
            t, weight, step, element(summed, 3), sums.weighted_distance[ray], element(behind, 3), distance_behind
        )
        priors = losses.distortion * tau * (spread * transmittance - spread_behind) + sparsity_gradient(
            losses, samples.density[sample], step
        )
        grad_raw = (grad_raw + only_alpha(priors, grad_raw)) * loss_weight[ray]
        if len(extra.depth):
            grad_raw += only_alpha(grad_depth * depth_gradient(t - depth, tau, transmittance, offset_behind), grad_raw)
            offset_behind += weight * (t - depth)
        hidden = maximum(load(samples.hidden, sample * HIDDEN, HIDDEN), 0.0)
        r, g, b, d = element(grad_raw, 0), element(grad_raw, 1), element(grad_raw, 2), element(grad_raw, 3)
        grad_red, grad_green = grad_red + hidden * r, grad_green + hidden * g
        grad_blue, grad_density = grad_blue + hidden * b, grad_density + hidden * d
        store(samples.hidden, sample * HIDDEN, where(hidden > 0.0, red * r + green * g + blue * b + density * d, 0.0))
        samples.needs_gradient[sample] = weight > losses.min_weight
        behind, transmittance = behind + colour * weight, transmittance + weight
        distance_behind, spread_behind = distance_behind + weight * t, spread_behind + weight * spread
        sample = samples.previous[sample]
    start = 4 * HIDDEN * ray
    store(sums.folded, start, grad_red)
    store(sums.folded, start + HIDDEN, grad_green)
    store(sums.folded, start + 2 * HIDDEN, grad_blue)
    store(sums.folded, start + 3 * HIDDEN, grad_density)


@kernel(grain=8192)
def evaluate_density(sample: int, hidden: Buffer, weights: Buffer, density: Buffer) -> None:
    features = maximum(load(hidden, sample * HIDDEN, HIDDEN), 0.0)
    density[sample] = exp(_log_density(reduce_sum(features * load(weights, 0, HIDDEN))))
