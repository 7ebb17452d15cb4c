"""The settings of the PlenOctrees code. Lengths are in its data sets' units, and schedules stretch to the budget."""

from dataclasses import dataclass, replace

import numpy as np

from bakelight.geometry.camera import point_looked_at
from bakelight.geometry.rays import Box
from bakelight.training.pixels import Pixels
from bakelight.training.schedules import between

_SYNTHETIC_DISTANCE = 4.0311  # from NeRF-synthetic's cameras to its origin


@dataclass(frozen=True)
class Extraction:
    resolution: int = 512
    least_opacity: float = 0.1  # across a cell of half the resolution, for a place to count towards the box
    least_weight: float = 0.001
    strict_weight: float = 0.01  # of the smaller variants, whose value was not published
    samples: int = 256  # a leaf


@dataclass(frozen=True)
class PaperRecipe:
    """For NeRF-synthetic."""

    frequencies: int = 10
    layers: int = 8
    width: int = 256
    skip: int = 5  # the layer whose output gets the encoding again
    coarse_samples: int = 64
    fine_samples: int = 128
    near: float = 2.0
    far: float = 6.0
    rays: int = 1024  # a step, all from one photo
    steps: int = 2_000_000
    rates: tuple[float, float] = (5e-4, 5e-6)
    sparsity: float = 1e-3
    sparsity_points: int = 10_000
    sparsity_length: float = 0.05
    sparsity_radius: float = 1.5
    half_side: float = 1.5  # of the box that extraction starts from, unless the data set gives one
    extraction: Extraction = Extraction()
    tuning_rate: float = 1e7 / (800 * 800 * 3)  # on the summed squared error
    gaussian_gain: float = 100.0  # on that rate
    epochs: int = 80
    epochs_a_check: int = 2

    def rate(self, progress: float) -> float:
        return between(*self.rates, progress)

    def for_tanks_and_temples(self) -> "PaperRecipe":
        rate = 1.5e6 / (1920 * 1080 * 3)
        return replace(self, near=0, far=4, sparsity_length=0.2, sparsity_radius=5, tuning_rate=rate, epochs=40)


def fitted_to(pixels: Pixels, recipe: PaperRecipe) -> tuple[PaperRecipe, Box, Box]:
    """The recipe, the map from the world to its units, and the box that extraction starts from.

    A data set with a box, as NSVF's have, keeps its units. Any other is scaled to NeRF-synthetic's.
    """
    positions = np.array([camera.position for camera in pixels.training_cameras])
    if pixels.bounds is not None:
        centre, half = pixels.bounds.mean(axis=0), 1.2 * np.ptp(pixels.bounds, axis=0) / 2
        recipe, reach = recipe.for_tanks_and_temples(), float(np.linalg.norm(positions - centre, axis=1).max())
        return (
            replace(recipe, far=max(recipe.far, reach + half.min())),
            Box(np.ones(3), np.zeros(3)),
            Box.between(centre - half, centre + half),
        )
    centre = point_looked_at(pixels.training_cameras)
    scale = np.full(3, _SYNTHETIC_DISTANCE / max(float(np.median(np.linalg.norm(positions - centre, axis=1))), 1e-9))
    half = recipe.half_side / scale
    return recipe, Box(scale, -centre * scale), Box.between(centre - half, centre + half)
