"""The batches that a field learns from, and what they tell about the photos in return."""

from bakelight.compute import current_group
from bakelight.scene.metadata import About
from bakelight.training.data.images import Batch, PixelRays, TrainingImages
from bakelight.training.data.sampler import ErrorSampler, PixelSample
from bakelight.training.data.validation import Validation
from bakelight.training.loop import StepMetrics
from bakelight.training.refinement.calibration import Calibration
from bakelight.training.refinement.residuals import Residuals
from bakelight.training.state import StateDict

MAX_RAYS = 1 << 15
_MIN_RAYS = 64


class Batches:
    """Single pixels, as many as take a wanted number of samples. Each member of a team draws as many, but others."""

    def __init__(
        self,
        pixels: TrainingImages,
        source: PixelRays,
        seed: int,
        validation_rays: int,
        calibration: Calibration | None = None,
        scale: float = 1,
    ) -> None:
        """`source` holds the pixels in the model's space, where a world unit has the length `scale`."""
        if calibration:
            calibration.follow(pixels, source, scale)
        self.source, self._calibration = source, calibration
        self.validation = Validation(pixels, source, validation_rays)
        self._sampler = ErrorSampler(pixels, seed, memory=0.75)
        self._samples_per_ray, self.rays_seen = 128.0, 0

    def recorded_in(self, about: About) -> About:
        """With the corrections that have been found for the photos."""
        return self._calibration.recorded_in(about) if self._calibration else about

    def state_dict(self) -> StateDict:
        parts = {"source": self.source.state_dict(), "sampler": self._sampler.state_dict()}
        parts |= {"calibration": self._calibration.state_dict()} if self._calibration else {}
        return parts | {"samples_per_ray": self._samples_per_ray, "rays_seen": self.rays_seen}

    def load_state_dict(self, state: StateDict) -> None:
        self.source.load_state_dict(state["source"])
        self._sampler.load_state_dict(state["sampler"])
        if self._calibration:
            self._calibration.load_state_dict(state["calibration"])
        self._samples_per_ray, self.rays_seen = state["samples_per_ray"], state["rays_seen"]

    def metrics(self, lr: float) -> StepMetrics:
        return StepMetrics(self._sampler.losses(), lr, self._samples_per_ray)

    def next(self, samples: float, unbias: float) -> tuple[PixelSample, Batch]:
        draw = self._sampler.draw(min(max(round(samples / self._samples_per_ray), _MIN_RAYS), MAX_RAYS), 1, unbias)
        return draw, self.source.batch(draw.corners, 1)

    def learn(self, draw: PixelSample, residuals: Residuals, samples: int, progress: float) -> None:
        """`samples` is how many the batch took."""
        self._sampler.learn(draw, residuals.errors)
        if self._calibration:
            self._calibration.observe(draw.corners, draw.loss_weight, residuals, progress)
        (a_ray,) = current_group().all_reduce_max(samples / len(draw.loss_weight))
        self._samples_per_ray += 0.5 * (max(a_ray, 1) - self._samples_per_ray)
        self.rays_seen += len(draw.loss_weight)
