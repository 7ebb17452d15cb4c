"""NeRF's volume rendering on tensors, with a row for each ray. `t` is a distance along it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from bakelight.compute.dense import array_of, new_tensor
from bakelight.geometry.rays import Rays
from bakelight.scene.frame import Framebuffer
from bakelight.scene.metadata import Triple

_MIN_ALPHA = 1e-10  # depth's gradient grows as 1/alpha, and for a fainter ray could overflow


def positional_encoding(vectors: Tensor, frequencies: int) -> Tensor:
    """The positional encoding: x, then sin(2ˡx) for each l below `frequencies`, then cos(2ˡx)."""
    angles = (new_tensor(2.0 ** np.arange(frequencies))[:, None] * vectors[..., None, :]).flatten(-2)
    return torch.cat([vectors, angles.sin(), angles.cos()], dim=-1)


def midpoints(edges: Tensor) -> Tensor:
    """The midpoints (rays, n) of the intervals between `edges` (rays, n + 1)."""
    return (edges[:, 1:] + edges[:, :-1]) / 2


def compositing_weights(tau: Tensor) -> Tensor:
    """Each sample's alpha times its transmittance, from the optical depths `tau` (rays, samples)."""
    return -torch.expm1(-tau) * torch.exp(-pad(tau[:, :-1].cumsum(dim=1), (1, 0)))


def expected_depth(weights: Tensor, t: Tensor) -> Tensor:
    """Σ w·t / Σ w for each ray, and 0 for a miss."""
    alpha = weights.sum(dim=1)
    depth = (weights * t).sum(dim=1) / alpha.clamp_min(1e-20)
    return torch.where(alpha > _MIN_ALPHA, depth, depth.detach())


def quantiles_of(edges: Tensor, probabilities: Tensor, quantiles: Tensor) -> Tensor:
    """Invert each ray's piecewise-constant distribution, whose `probabilities` lie between its `edges`."""
    cdf = pad(probabilities.cumsum(dim=1), (1, 0))
    upper = torch.searchsorted(cdf, quantiles.contiguous(), right=True).clamp(1, probabilities.shape[1])
    below, above = cdf.gather(1, upper - 1), cdf.gather(1, upper)
    within = ((quantiles - below) / (above - below).clamp_min(1e-12)).clamp(0, 1)
    return edges.gather(1, upper - 1).lerp(edges.gather(1, upper), within)


@torch.no_grad()
def render_in_chunks(
    trace: Callable[[Rays], tuple[Tensor, Tensor, Tensor]], rays: Rays, chunk: int, background: Triple
) -> Framebuffer:
    """Render rays in chunks. `trace` maps up to `chunk` rays to their RGBA, and their samples' weights and t."""
    target = Framebuffer.blank(len(rays.origins), background)
    for start in range(0, len(target.depth), chunk):
        part = slice(start, start + chunk)
        pixels, weights, t = trace(rays.part(part))
        target.pixels[part] = array_of(pixels.clamp(0, 1))
        target.depth[part] = array_of(expected_depth(weights, t))
    return target
