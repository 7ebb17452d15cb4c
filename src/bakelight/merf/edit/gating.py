"""Keeping the deferred MLP off the background, once cropping has laid some of that bare."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bakelight.merf.edit.fading import faded
from bakelight.merf.grid.deferred import DIRECTION, layers_of
from bakelight.merf.grid.scene import Merf
from bakelight.merf.grid.viewpoints import merf_viewpoints
from bakelight.scene.metadata import Triple
from bakelight.training.data.crop_fill import lacks_part_of, retouched
from bakelight.training.data.images import TrainingImages

_TRIED_RAYS, _MAX_RAYS = 50_000, 8192
_SOLID_ALPHA = 0.95
_FEATURES = slice(3, DIRECTION)  # among the MLP's inputs
_STRENGTH = 30  # what a shut gate takes off the output's logits
_ALLOWED_ERROR = 1e-6  # the mean square that the gate may add to solid things
_THRESHOLDS = 0.5 ** np.arange(10)


def gated(scene: Merf, background: Triple) -> NDArray[np.float32]:
    """The deferred MLP, made to add nothing to a ray that meets nothing. It would stain the background by up to 20%.

    Such a ray has no features. So the least useful unit of each layer passes on max(0, 1 − Σfeatures/threshold),
    which turns the output off, with `threshold` as high as leaves solid things alone. The other units are then
    refitted, for rays that let some of this background through.
    """
    origins, directions = rays_meeting(scene, _SOLID_ALPHA)
    weights = scene.deferred.copy()  # the trial renders with this very memory
    trial, before = replace(Merf.of(scene), deferred=weights), scene.render_rays(origins, directions).rgb
    (first, first_biases), (second, second_biases), (last, _) = layers_of(weights)

    def error() -> float:
        return float(np.square(trial.render_rays(origins, directions).rgb - before).sum()) / max(before.size, 1)

    def silence_least_useful(outgoing: NDArray[np.float32]) -> int:
        errors = []
        for row in outgoing:
            kept, row[:] = row.copy(), 0
            errors.append(error())
            row[:] = kept
        outgoing[unit := int(np.argmin(errors))] = 0
        return unit

    relay, sensor = silence_least_useful(last), silence_least_useful(second)
    first[:, sensor], first_biases[sensor], second[:, relay], second_biases[relay] = 0, 0, 0, 0
    allowed = error() + _ALLOWED_ERROR
    first_biases[sensor], second[sensor, relay], last[relay] = 1, 1, -_STRENGTH
    for threshold in _THRESHOLDS:
        first[_FEATURES, sensor] = -1 / threshold
        if error() <= allowed:
            break
    frozen = np.zeros(weights.shape, np.bool_)
    frozen_first, frozen_second, (frozen_last, _) = layers_of(frozen)
    for (inputs, biases), unit in (frozen_first, sensor), (frozen_second, relay):
        inputs[:, unit] = biases[unit] = True
    frozen_second[0][sensor] = frozen_last[relay] = True
    return (
        faded(scene, scene.transform.rays(origins, directions), weights, frozen, background)
        if len(origins)
        else weights
    )


def is_gated(scene: Merf) -> bool:
    """Whether the scene was ever cropped or given a background, even by a version that kept no record of that."""
    last, _ = layers_of(scene.deferred)[-1]
    return bool(last.max(axis=1).min() < -_STRENGTH / 2)  # tuning moves the gate a little


def photos_for(scene: Merf, images: TrainingImages) -> TrainingImages:
    """The images to tune on, without what was cut from the scene.

    A scene that is not gated is whole, though new photos may see past its edges.
    """
    cropped = scene.about.crops or (is_gated(scene) and lacks_part_of(scene, images))
    return retouched(scene, images) if cropped else images


def rays_meeting(scene: Merf, alpha: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Origins and directions of some rays from the scene's cameras that are at least this opaque."""
    cells, random = np.argwhere(scene.occupied), np.random.default_rng(0)
    within_cells = random.choice(cells, _TRIED_RAYS) + random.random((_TRIED_RAYS, 3))
    aims = scene.transform.from_unit_cube(within_cells / len(scene.occupied))
    origins = random.choice([camera.position for camera in merf_viewpoints(scene)], _TRIED_RAYS)
    directions = aims - origins
    met = np.flatnonzero(scene.render_rays(origins, directions).alpha > alpha)[:_MAX_RAYS]
    return origins[met], directions[met]
