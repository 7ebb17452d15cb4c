"""The batches that a field learns from, and what they tell about the photos in return."""

from bakelight.compute import current_team
from bakelight.training.calibration import Calibration
from bakelight.training.pixels import Batch, PixelRays, Pixels
from bakelight.training.residuals import Residuals
from bakelight.training.sampling import Draw, ErrorSampler

MAX_RAYS = 1 << 15
_LEAST_RAYS = 64


class Batches:
    """Single pixels, as many as take a wanted number of samples. Each member of a team draws as many, but others."""

    KEPT = ("source", "_sampler", "_calibration", "_samples_a_ray", "rays_seen")

    def __init__(self, pixels: Pixels, source: PixelRays, seed: int, calibration: Calibration | None) -> None:
        self.source, self._calibration = source, calibration
        self._sampler = ErrorSampler(pixels, seed, memory=0.75)
        self._samples_a_ray, self.rays_seen = 128.0, 0

    def next(self, samples: float, unbias: float) -> tuple[Draw, Batch]:
        draw = self._sampler.draw(min(max(round(samples / self._samples_a_ray), _LEAST_RAYS), MAX_RAYS), 1, unbias)
        return draw, self.source.batch(draw.corners, 1)

    def learn(self, draw: Draw, residuals: Residuals, samples: int, progress: float) -> None:
        """`samples` is how many the batch took."""
        self._sampler.learn(draw, residuals.errors)
        if self._calibration:
            self._calibration.observe(draw.corners, draw.trust, residuals, progress)
        (a_ray,) = current_team().greatest(samples / len(draw.trust))
        self._samples_a_ray += 0.5 * (max(a_ray, 1) - self._samples_a_ray)
        self.rays_seen += len(draw.trust)
