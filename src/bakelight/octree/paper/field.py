"""Rendering the MLPs by hierarchical sampling, and the checkpoint that holds them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from bakelight.compute import current_device, on_device, to_device
from bakelight.compute.dense import new_tensor, tensor_of
from bakelight.geometry.basis import Basis
from bakelight.geometry.ndc import Space
from bakelight.geometry.rays import Box, Rays, rays_in
from bakelight.octree.paper.config import DenseExtractConfig, MlpConfig
from bakelight.octree.paper.networks import Mlp, MlpNetworks
from bakelight.octree.tree.octree import checked_box, read_space, section_of
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.frame import Framebuffer
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene
from bakelight.training.paper.optimiser import StepRandom
from bakelight.training.paper.rendering import compositing_weights, midpoints, quantiles_of, render_in_chunks
from bakelight.training.paper.serialisation import load_weights, read_config, stored_config, weights_of

_CHUNK = 256  # rays
_LAST_GAP = 1e10


@dataclass(frozen=True, eq=False, repr=False)
class MlpField(Scene):
    """The paper's NeRF-SH as a scene, and as a `PointField`."""

    method: ClassVar[str] = "octree"
    kind: ClassVar[str] = "checkpoint"

    networks: MlpNetworks
    units: Box  # from the world to the recipe's units
    space: Space  # where extraction starts
    extraction: DenseExtractConfig
    about: About

    def __repr__(self) -> str:
        config = self.networks.config
        return f"<MlpField: NeRF-{self.basis.name.upper()}, {config.layers} layers of {config.width}>"

    @property
    def basis(self) -> Basis:
        with on_device(self.networks.device):
            return self.networks.basis

    def trace(self, rays: Rays, step_random: StepRandom | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The coarse RGBA, the fine RGBA, and the fine samples' weights and t, for rays in the recipe's units."""
        networks, config, count = self.networks, self.networks.config, len(rays.origins)
        origins, directions = map(tensor_of, rays)
        bases = networks.basis_at(directions)

        def composite(mlp: Mlp, t: Tensor) -> tuple[Tensor, Tensor]:
            raw, coefficients = mlp(origins[:, None] + t[..., None] * directions[:, None])
            colours = torch.sigmoid(torch.einsum("rscb,rb->rsc", coefficients, bases))
            weights = compositing_weights(raw.relu() * torch.nn.functional.pad(t.diff(), (0, 1), value=_LAST_GAP))
            alpha = weights.sum(dim=1, keepdim=True)
            colour = (weights[..., None] * colours).sum(dim=1) + (1 - alpha) * new_tensor(self.about.background)
            return torch.cat([colour, alpha], dim=1), weights

        t = new_tensor(np.linspace(config.near, config.far, config.coarse_samples)).expand(count, -1)
        quantiles = new_tensor(np.linspace(0, 1, config.fine_samples)).expand(count, -1)
        if step_random:
            edges = torch.cat([t[:, :1], midpoints(t), t[:, -1:]], dim=1)
            t, quantiles = (
                edges[:, :-1].lerp(edges[:, 1:], step_random.uniform(*t.shape)),
                step_random.uniform(*quantiles.shape),
            )
        coarse, weights = composite(networks.coarse, t)

        masses = weights.detach()[:, 1:-1] + 1e-5
        fine_t = quantiles_of(midpoints(t), masses / masses.sum(dim=1, keepdim=True), quantiles)
        t = torch.cat([t, fine_t], dim=1).sort().values
        fine, weights = composite(networks.fine, t)
        return coarse, fine, weights, t

    def draw_in_units(self, rays: Rays) -> Framebuffer:
        chunk = _CHUNK * current_device().batch_scale
        return render_in_chunks(lambda part: self.trace(part, None)[1:], rays, chunk, self.about.background)

    def draw_rays(self, origins: ArrayLike, directions: ArrayLike) -> Framebuffer:
        with on_device(self.networks.device):
            target = self.draw_in_units(to_device(rays_in(self.units, origins, directions)))
        return target.scale_depth(1 / self.units.scale[0])

    @torch.no_grad()
    def values_at(self, points: Tensor, colours: bool) -> tuple[Tensor, Tensor]:
        low, high = self.units.to_unit(self.space.to_world([[0, 0, 0], [1, 1, 1]]))
        raw, coefficients = self.networks.fine(new_tensor(low) + new_tensor(high - low) * points)
        return raw * self.units.scale[0], coefficients

    def contents(self) -> tuple[Manifest, Arrays]:
        config = stored_config(self.networks.config) | {"extraction": stored_config(self.extraction)}
        entries = {"encoding": "mlp", "units": self.units._asdict(), "recipe": config}
        return section_of(self.space) | {"basis": self.basis.name} | entries, weights_of(self.networks)


def read_mlps(section: Manifest, arrays: Arrays, about: About) -> MlpField:
    config = read_config(MlpConfig(), section["recipe"])
    extraction = read_config(DenseExtractConfig(), section["recipe"]["extraction"])
    networks = MlpNetworks(config, section["basis"], np.random.default_rng(0))
    load_weights(networks, arrays)
    return MlpField(networks, checked_box(**section["units"]), Space(read_space(section).box), extraction, about)
