"""What both stages of training do with a batch: choose pixels, trace them, and find the gradients."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.compositing import background_channels
from bakelight.geometry.rays import AS_GIVEN
from bakelight.merf.marching import Course
from bakelight.merf.placement import Placement
from bakelight.merf.tracing import MAX_RAYS, Tracer
from bakelight.scene.interface import Triple
from bakelight.training.adam import Adam
from bakelight.training.calibration import Calibration
from bakelight.training.losses import Losses
from bakelight.training.pixels import PixelRays, Pixels
from bakelight.training.sampling import ErrorSampler
from bakelight.training.validation import Validation

_VALIDATION_RAYS = 1 << 14
_LEAST_RAYS = 64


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
        self.deferred, self._optimiser = deferred, Adam(deferred)
        self.random, self._background = np.random.default_rng(seed), background_channels(background)
        self._source = PixelRays(replace(pixels, cameras=self.cameras), AS_GIVEN, background)
        self._calibration = calibration
        if calibration:
            calibration.follow(pixels, self._source, 1 / placement.radius)
        self._sampler = ErrorSampler(pixels, self.random, memory=0.75)
        self.validation = Validation(pixels, self._source, _VALIDATION_RAYS)
        self.samples_a_ray, self.rays_seen = 128.0, 0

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
        count = min(max(round(samples / self.samples_a_ray), _LEAST_RAYS), MAX_RAYS)
        corners, odds = self._sampler.draw(count, 1)
        rays, truth = self._source.batch(corners, 1)
        unfinished = tracer.trace(course, rays, self.random.random(count, np.float32), keep=True)
        trust = odds ** np.float32(-recipe.unbias)
        trust[unfinished] = 0
        weights = recipe.alpha, recipe.huber, 0, recipe.distortion, recipe.least_weight
        losses = Losses(self._background, *map(np.float32, weights))
        ceilings = self._source.photos.gains.take(corners[:, 0], axis=0)
        residuals, gradient = tracer.backward(losses, truth, ceilings, trust, int(self.random.integers(1 << 30)))
        self._sampler.learn(residuals.errors)
        if self._calibration:
            self._calibration.observe(corners, trust, residuals, progress)
        self._optimiser.gradient[:] = gradient / count
        self._optimiser.step(recipe.deferred_rate * rate_share)
        self.samples_a_ray += 0.5 * (max(tracer.sample_count / count, 1) - self.samples_a_ray)
        self.rays_seen += count

    def score(self, tracer: Tracer, course: Course) -> float:
        return self.validation.psnr(lambda rays: tracer.render(course, rays, self._background))
