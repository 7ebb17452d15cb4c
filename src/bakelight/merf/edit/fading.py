"""Refitting the deferred MLP, so that what it adds to a ray fades with the ray's alpha.

In a place every ray is opaque, so the MLP never learns this. After a crop it would add as much to a ray that only
grazes the object as to one that meets it, and so draw a pale line round it, and light up every wisp.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, iota, kernel, load, store
from bakelight.geometry.rays import Rays, vector_at
from bakelight.merf.grid.deferred import encode, new_encoded, shade, shade_backward
from bakelight.merf.grid.scene import Merf
from bakelight.merf.grid.triplane_grid import CHANNELS, DENSITY
from bakelight.merf.train.tracer import composited_channels
from bakelight.scene.metadata import Triple
from bakelight.training.model.adam import Adam

_STEPS, _BATCH, _LR = 2500, 512, 0.01
_SOLID_WEIGHT = 10  # against rays that are faded, since solid ones make nearly all of a picture


class _Examples(NamedTuple):
    composited: NDArray[np.float32]  # (n, CHANNELS), on the background
    directions: NDArray[np.float32]
    target: NDArray[np.float32]  # (n, 4): what the MLP should add
    loss_weight: NDArray[np.float32]


def faded(
    scene: Merf, solid: Rays, start: NDArray[np.float32], frozen: NDArray[np.bool_], background: Triple
) -> NDArray[np.float32]:
    """Weights that add to these solid rays what the scene's do, and to fainter copies of them in proportion.

    They begin as `start`, and the `frozen` ones stay so.
    """
    channels, directions = _composited(scene, solid)
    if not len(channels):
        return start
    specular = np.empty((len(channels), 4), np.float32)
    _shade_rays(len(channels), scene.deferred, channels, directions, specular)
    weights, random = start.copy(), np.random.default_rng(0)
    optimiser, behind = Adam(weights), np.pad(np.array(background, np.float32), (0, CHANNELS - 3))
    is_solid = np.arange(_BATCH) % 2 == 0
    loss_weight = np.where(is_solid, _SOLID_WEIGHT, 1).astype(np.float32)
    for step in range(_STEPS):
        rays = random.integers(len(channels), size=_BATCH)
        alpha = np.where(is_solid, 1, random.random(_BATCH, np.float32) ** 1.5)[:, None]  # faint ones err most
        composited = channels[rays] * alpha + behind * (1 - alpha)
        examples = _Examples(composited, directions[rays], specular[rays] * alpha, loss_weight)
        _add_gradient(_BATCH, weights, examples, optimiser.gradient, in_order=True)
        optimiser.gradient[frozen] = 0
        optimiser.step(_LR * (1 - step / _STEPS))
    return weights


def _composited(scene: Merf, rays: Rays) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The colour and features of rays as if they were opaque, and their directions."""
    sums = composited_channels(scene, rays)
    met = sums[:, DENSITY] > 0.5
    return sums[met] / sums[met, DENSITY, None], rays.directions[met]


@kernel(grain=4096)
def _shade_rays(ray: int, weights: Buffer, composited: Buffer, directions: Buffer, specular: Buffer) -> None:
    encoded = new_encoded(iota(1))
    encode(vector_at(directions[ray], 0), encoded)
    store(specular, 4 * ray, shade(weights, load(composited, CHANNELS * ray, CHANNELS), encoded, 0).specular)


@kernel(grain=_BATCH)
def _add_gradient(ray: int, weights: Buffer, examples: _Examples, gradient: Buffer) -> None:
    """Add the gradient of one example's weighted squared error."""
    composited, encoded = load(examples.composited, CHANNELS * ray, CHANNELS), new_encoded(iota(1))
    encode(vector_at(examples.directions[ray], 0), encoded)
    shading = shade(weights, composited, encoded, 0)
    error = (shading.specular - load(examples.target, 4 * ray, 4)) * examples.loss_weight[ray]
    shade_backward(weights, composited, encoded, shading, error, gradient)
