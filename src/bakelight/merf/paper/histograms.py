"""Step functions along rays, as mip-NeRF 360 samples with them.

A histogram is n + 1 sorted `edges` in s ∈ [0, 1] and n `weights` that sum to at most 1, for each ray.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from bakelight.training.paper.rendering import midpoints, quantiles_of


class Histogram(NamedTuple):
    edges: Tensor
    weights: Tensor


def distances(s: Tensor, near: float, far: float) -> Tensor:
    """Map s to distances along the ray. s is linear in distance up to 1, and in its inverse beyond."""
    first, last = (t / 2 if t < 1 else 1 - 1 / (2 * t) for t in (near, far))
    spaced = first + s.double() * (last - first)
    return torch.where(spaced < 0.5, 2 * spaced, 1 / (2 - 2 * spaced)).float()


def frustum_means(t: Tensor) -> Tensor:
    """The mean distance of each conical frustum between the edges `t` (mip-NeRF)."""
    middle, half = midpoints(t), t.diff() / 2
    return middle + 2 * middle * half**2 / (3 * middle**2 + half**2)


def dilated(histogram: Histogram, margin: float) -> Histogram:
    """Max-dilate a histogram: each bin spreads by `margin` both ways, and new bins take the greatest density."""
    old, weights = histogram
    lows, highs = old[:, :-1] - margin, old[:, 1:] + margin
    edges = torch.cat([old, lows, highs], dim=1).sort().values.clamp(0, 1)
    covers = (lows[:, None] <= edges[:, :-1, None]) & (highs[:, None] > edges[:, :-1, None])
    density = (covers * (weights / old.diff().clamp_min(1e-12))[:, None]).amax(dim=2)
    weights = density * edges.diff()
    return Histogram(edges[:, 1:-1], (weights / weights.sum(dim=1, keepdim=True).clamp_min(1e-30))[:, 1:-1])


def resampled_edges(histogram: Histogram, count: int, power: float, jitter: Tensor) -> Tensor:
    """The edges of `count` intervals round evenly spaced quantiles of the weights to this power."""
    edges, weights = histogram
    logits = torch.where(edges.diff() > 0, power * weights.clamp_min(1e-30).log(), -torch.inf)
    quantiles = (torch.arange(count, device=jitter.device) + jitter[:, None]) / count
    samples = quantiles_of(edges, logits.softmax(dim=1), quantiles)
    inner = midpoints(samples)
    first, last = 2 * samples[:, :1] - inner[:, :1], 2 * samples[:, -1:] - inner[:, -1:]
    return torch.cat([first, inner, last], dim=1).clamp(0, 1)


def interlevel_loss(final: Histogram, proposed: Histogram) -> Tensor:
    """How far the final weights exceed the proposed ones that overlap them. Only the proposal learns from it."""
    edges, totals = proposed.edges.contiguous(), pad(proposed.weights.cumsum(dim=1), (1, 0))
    last = proposed.weights.shape[1]
    first = (torch.searchsorted(edges, final.edges[:, :-1].contiguous(), right=True) - 1).clamp(0, last)
    end = torch.searchsorted(edges, final.edges[:, 1:].contiguous()).clamp(0, last)
    weights = final.weights.detach()
    excess = (weights - (totals.gather(1, end) - totals.gather(1, first))).relu()
    return (excess**2 / (weights + 1.2e-7)).mean()


def distortion_loss(histogram: Histogram) -> Tensor:
    """mip-NeRF 360's distortion loss, as a mean over the rays."""
    edges, weights = histogram
    s = midpoints(edges)
    between = (weights[:, :, None] * weights[:, None] * (s[:, :, None] - s[:, None]).abs()).sum(dim=(1, 2))
    return (between + (weights**2 * edges.diff()).sum(dim=1) / 3).mean()
