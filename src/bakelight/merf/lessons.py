"""What both stages of training do with a batch: choose pixels, trace them, and find the gradients."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import duplicate
from bakelight.geometry.compositing import background_channels
from bakelight.geometry.rays import AS_GIVEN
from bakelight.merf.marching import Course
from bakelight.merf.placement import Placement
from bakelight.merf.tracing import Tracer
from bakelight.scene.interface import Triple
from bakelight.training.adam import Adam
from bakelight.training.batches import Batches
from bakelight.training.calibration import Calibration
from bakelight.training.losses import Losses
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.validation import Validation

_VALIDATION_RAYS = 1 << 14


@dataclass(frozen=True, kw_only=True)
class LessonRecipe:
    distortion: float
    least_weight: float
    deferred_rate: float
    huber: float = 0.2  # errors beyond this count linearly. A thin thing is found by the large ones
    alpha: float = 0.25
    unbias: float = 0.5  # 1 would weigh rays as if they were drawn uniformly, and 0 as they are drawn


class Lessons:
    """The photos in the scene's frame, and the deferred MLP, which learns from them throughout."""

    KEPT = ("_optimiser", "batches")

    def __init__(
        self,
        pixels: Pixels,
        placement: Placement,
        background: Triple,
        deferred: NDArray[np.float32],
        seed: int,
        calibration: Calibration | None = None,
    ) -> None:
        self.cameras = [placement.camera(camera) for camera in pixels.cameras]
        self.deferred, self._background = duplicate(deferred), background
        self._optimiser = Adam(self.deferred)
        source = PixelRays(replace(pixels, cameras=self.cameras), AS_GIVEN, background)
        if calibration:
            calibration.follow(pixels, source, 1 / placement.radius)
        self.batches = Batches(pixels, source, seed, calibration)
        self.validation = Validation(pixels, source, _VALIDATION_RAYS)

    def give(
        self,
        tracer: Tracer,
        course: Course,
        recipe: LessonRecipe,
        samples: float,
        rate_share: float,
        progress: float = 1,
    ) -> None:
        """Trace about this many samples, and leave their gradients in the tracer."""
        draw, (rays, truth) = self.batches.next(samples, recipe.unbias)
        draw.trust[tracer.trace(course, rays, draw.jitter, keep=True)] = 0
        losses = Losses.of(
            self._background,
            alpha=recipe.alpha,
            huber=recipe.huber,
            distortion=recipe.distortion,
            least_weight=recipe.least_weight,
        )
        ceilings = self.batches.source.photos.gains[draw.corners[:, 0]]
        residuals, gradient = tracer.backward(losses, truth, ceilings, draw.trust, draw.seed + 1)
        self.batches.learn(draw, residuals, tracer.sample_count, progress)
        self._optimiser.gradient[:] = gradient / len(truth)
        self._optimiser.step(recipe.deferred_rate * rate_share)

    def score(self, tracer: Tracer, course: Course) -> float:
        background = background_channels(self._background)
        return self.validation.psnr(lambda rays: tracer.render(course, rays, background))
