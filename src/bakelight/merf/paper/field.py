"""Rendering the virtual triplane grid by proposal sampling, and the checkpoint that holds it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bakelight.compute import current_device, on_device, to_device
from bakelight.compute.dense import array_of, new_tensor, tensor_of
from bakelight.geometry.contraction import Warped, warp_points
from bakelight.geometry.rays import Rays
from bakelight.merf.grid.marching import SPAN
from bakelight.merf.grid.scene import check_resolutions
from bakelight.merf.grid.transform import SceneTransform
from bakelight.merf.grid.triplane_grid import DENSITY
from bakelight.merf.paper import histograms
from bakelight.merf.paper.config import VirtualGridConfig
from bakelight.merf.paper.histograms import Histogram
from bakelight.merf.paper.networks import MerfNetworks
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.frame import Framebuffer
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene
from bakelight.training.paper.rendering import compositing_weights, render_in_chunks
from bakelight.training.paper.serialisation import load_weights, read_config, stored_config, weights_of


def chunk_size() -> int:
    """The number of rays that are traced at a time, which bounds the memory."""
    return 512 * current_device().batch_scale


class Traced(NamedTuple):
    """A batch's pixels, each round's histogram, and the last round's samples."""

    pixels: Tensor  # RGBA
    rounds: list[Histogram]
    points: Tensor  # of the last round, in the unit cube
    t: Tensor


def density_of(raw: Tensor) -> Tensor:
    return torch.exp((raw - 1).clamp_max(60))


def warped(points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`contraction.warp` for tensors: the points contracted, the points uncontracted, and the stretch."""
    results = points.new_empty(points.shape), points.new_empty(points.shape), points.new_empty(points.shape[:-1])
    flat = [array_of(tensor).ravel() for tensor in (points, directions.expand_as(points), *results)]
    warp_points(len(flat[-1]), *flat[:2], Warped(*flat[2:]))
    return results


def step_alpha(config: VirtualGridConfig, density: Tensor, stretch: Tensor) -> Tensor:
    """The opacity of one of the baked renderer's steps."""
    return -torch.expm1(-density * stretch * (float(SPAN) / max(config.planes, config.grid)))


def trace(networks: MerfNetworks, rays: Rays, progress: float, jitter: Tensor, background: Tensor) -> Traced:
    """Render rays with rounds of proposal sampling. `jitter` is (rounds, rays)."""
    config, (origins, directions) = networks.config, (tensor_of(rows) for rows in rays)
    histogram = Histogram(new_tensor([0, 1]).expand(len(origins), 2), origins.new_ones(len(origins), 1))
    rounds, bins = list[Histogram](), 1
    for count, shift in zip(config.intervals, jitter, strict=True):
        if rounds:
            histogram = histograms.dilated(
                Histogram(rounds[-1].edges, rounds[-1].weights.detach()), 0.0025 + 0.5 / bins
            )
        edges = histograms.resampled_edges(histogram, count, 10 * progress / (9 * progress + 1), shift)
        bins *= count
        ends = histograms.distances(edges, config.near, config.far)
        t = histograms.frustum_means(ends)
        contracted, _, stretch = warped(origins[:, None] + t[..., None] * directions[:, None], directions[:, None])
        points = contracted / float(SPAN) + 0.5
        if len(rounds) < len(config.intervals) - 1:
            density = density_of(networks.proposal(points)[..., 0])
        else:
            raw = networks.raw_at(points)
            density = density_of(raw[..., DENSITY])
            density = density * (step_alpha(config, density, stretch) >= config.min_alpha_at(progress))
        rounds.append(Histogram(edges, compositing_weights((density * ends.diff()).clamp_max(80))))
    weights = rounds[-1].weights
    summed, alpha = (weights[..., None] * torch.sigmoid(raw)).sum(dim=1), weights.sum(dim=1, keepdim=True)
    colour = summed[:, :DENSITY] + (1 - alpha).relu() * background
    pixels = torch.cat([colour + networks.specular(colour, summed[:, DENSITY + 1 :], directions), alpha], dim=1)
    return Traced(pixels, rounds, points, t)


@dataclass(frozen=True, eq=False, repr=False)
class VirtualGrid(Scene):
    """The paper preset's checkpoint: networks that stand for the planes and the grid."""

    method: ClassVar[str] = "merf"
    kind: ClassVar[str] = "checkpoint"

    networks: MerfNetworks
    transform: SceneTransform
    about: About

    def __repr__(self) -> str:
        return f"<VirtualGrid: planes of {self.networks.config.planes}² and a {self.networks.config.grid}³ grid>"

    @torch.no_grad()
    def trace(self, rays: Rays) -> Traced:
        """Trace rays in the scene's frame, without jitter."""
        jitter = new_tensor(0.5).expand(len(self.networks.config.intervals), len(rays.origins))
        return trace(self.networks, rays, 1, jitter, new_tensor(self.about.background))

    def draw_rays(self, origins: ArrayLike, directions: ArrayLike) -> Framebuffer:
        def composited(rays: Rays) -> tuple[Tensor, Tensor, Tensor]:
            traced = self.trace(rays)
            return traced.pixels, traced.rounds[-1].weights, traced.t

        with on_device(self.networks.device):
            rays = to_device(self.transform.rays(origins, directions))
            target = render_in_chunks(composited, rays, chunk_size(), self.about.background)
        return target.scale_depth(self.transform.radius)

    def contents(self) -> tuple[Manifest, Arrays]:
        section = self.transform.section() | {"encoding": "virtual", "recipe": stored_config(self.networks.config)}
        return section, weights_of(self.networks)


def check_config(config: VirtualGridConfig) -> None:
    """Check the constraints that the bounds of single options cannot express."""
    check_resolutions(config.planes, config.grid)
    if not (2 <= len(config.intervals) <= 8 and config.near < config.far):
        raise ValueError("its rounds of sampling, or its near and far distances, are out of range")
    if {config.field.features, config.proposal.features} - {2, 4}:
        raise ValueError("its features are out of range")


def read_virtual(section: Manifest, arrays: Arrays, about: About) -> VirtualGrid:
    check_config(config := read_config(VirtualGridConfig(), section["recipe"]))
    networks = MerfNetworks(config, np.random.default_rng(0))
    load_weights(networks, arrays)
    return VirtualGrid(networks, SceneTransform.from_section(section), about)
