"""Rendering the virtual lattice by proposal sampling, and the checkpoint that holds it."""

from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bakelight.geometry.camera import Camera
from bakelight.geometry.contraction import warp
from bakelight.geometry.rays import Rays, camera_rays
from bakelight.merf.lattice import DENSITY
from bakelight.merf.marching import SPAN
from bakelight.merf.paper import histograms
from bakelight.merf.paper.histograms import Histogram
from bakelight.merf.paper.networks import Networks
from bakelight.merf.paper.recipe import Encoder, PaperRecipe
from bakelight.merf.placement import Placement
from bakelight.merf.scene import check_resolutions
from bakelight.scene.container import Arrays, Manifest, checked
from bakelight.scene.interface import About, Frame, Scene

CHUNK = 512  # rays at a time, which bounds the memory


class Traced(NamedTuple):
    pixels: Tensor  # RGBA
    rounds: list[Histogram]
    points: Tensor  # of the last round, in the unit cube
    t: Tensor


def density_of(raw: Tensor) -> Tensor:
    return torch.exp((raw - 1).clamp_max(60))


def step_alpha(recipe: PaperRecipe, density: Tensor, stretch: Tensor) -> Tensor:
    """The opacity of one of the baked renderer's steps."""
    return -torch.expm1(-density * stretch * (float(SPAN) / max(recipe.planes, recipe.grid)))


def trace(networks: Networks, rays: Rays, progress: float, jitter: Tensor, background: Tensor) -> Traced:
    """`jitter` has a row for each round."""
    recipe, (origins, directions) = networks.recipe, (torch.from_numpy(rows) for rows in rays)
    histogram = Histogram(torch.tensor([0.0, 1.0]).expand(len(origins), 2), torch.ones(len(origins), 1))
    rounds, bins = list[Histogram](), 1
    for count, shift in zip(recipe.intervals, jitter, strict=True):
        if rounds:
            histogram = histograms.dilated(
                Histogram(rounds[-1].edges, rounds[-1].weights.detach()), 0.0025 + 0.5 / bins
            )
        edges = histograms.resampled_edges(histogram, count, 10 * progress / (9 * progress + 1), shift)
        bins *= count
        ends = histograms.distances(edges, recipe.near, recipe.far)
        t = histograms.frustum_means(ends)
        warped = warp((origins[:, None] + t[..., None] * directions[:, None]).numpy(), rays.directions[:, None])
        points = torch.from_numpy(warped.contracted) / float(SPAN) + 0.5
        if len(rounds) < len(recipe.intervals) - 1:
            density = density_of(networks.proposal(points)[..., 0])
        else:
            raw = networks.raw_at(points)
            density = density_of(raw[..., DENSITY])
            density = density * (
                step_alpha(recipe, density, torch.from_numpy(warped.stretch)) >= recipe.least_alpha(progress)
            )
        rounds.append(Histogram(edges, histograms.weights_of((density * ends.diff()).clamp_max(80))))
    weights = rounds[-1].weights
    summed, alpha = (weights[..., None] * torch.sigmoid(raw)).sum(dim=1), weights.sum(dim=1, keepdim=True)
    colour = summed[:, :DENSITY] + (1 - alpha).relu() * background
    pixels = torch.cat([colour + networks.specular(colour, summed[:, DENSITY + 1 :], directions), alpha], dim=1)
    return Traced(pixels, rounds, points, t)


@dataclass(frozen=True, eq=False, repr=False)
class VirtualLattice(Scene):
    method: ClassVar[str] = "merf"
    kind: ClassVar[str] = "checkpoint"

    networks: Networks
    placement: Placement
    about: About

    def __repr__(self) -> str:
        return f"<VirtualLattice: planes of {self.networks.recipe.planes}² and a {self.networks.recipe.grid}³ grid>"

    @torch.no_grad()
    def trace(self, rays: Rays) -> Traced:
        """Without chance, for rays in the scene's frame."""
        jitter = torch.full((len(self.networks.recipe.intervals), len(rays.origins)), 0.5)
        return trace(self.networks, rays, 1, jitter, torch.tensor(self.about.background))

    def render(self, camera: Camera) -> Frame:
        return self.render_rays(*camera_rays(camera))

    def render_rays(self, origins: ArrayLike, directions: ArrayLike) -> Frame:
        rays = self.placement.rays(origins, directions)
        frame = Frame.blank(np.shape(directions)[:-1], self.about.background)
        pixels, depth, _ = frame.flat()
        for start in range(0, len(depth), CHUNK):
            part = slice(start, start + CHUNK)
            traced = self.trace(rays.part(part))
            pixels[part] = traced.pixels.clamp_max(1)
            depth[part] = (traced.rounds[-1].weights * traced.t).sum(dim=1) / traced.pixels[:, 3].clamp_min(1e-20)
        depth *= self.placement.radius
        return frame

    def contents(self) -> tuple[Manifest, Arrays]:
        section = self.placement.section() | {"encoding": "virtual", "recipe": asdict(self.networks.recipe)}
        return section, {name: values.numpy() for name, values in self.networks.state_dict().items()}


def read_virtual(section: Manifest, arrays: Arrays, about: About) -> VirtualLattice:
    given = section["recipe"]
    recipe = PaperRecipe(**given | {name: Encoder(**given[name]) for name in ("field", "proposal")})
    check_resolutions(recipe.planes, recipe.grid)
    sizes = (
        *recipe.intervals,
        *(size for e in (recipe.field, recipe.proposal) for size in (4 * e.levels, 64 * e.features)),
    )
    if len(recipe.intervals) < 2 or not all(2 <= size <= 256 for size in sizes):
        raise ValueError("its recipe is out of range")
    networks = Networks(recipe, np.random.default_rng(0))
    for name, values in networks.state_dict().items():
        values.numpy()[:] = checked(arrays[name], name, np.float32, *values.shape)
    return VirtualLattice(networks, Placement.from_section(section), about)
