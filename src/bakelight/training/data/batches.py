"""Drawing a field's training batches, and feeding their residuals back to the sampler and the calibration."""

from bakelight.compute import current_group, duplicate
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
    """Batches of single pixels, sized to a target number of samples. Each process draws as many, but different ones."""

    def __init__(
        self,
        images: TrainingImages,
        source: PixelRays,
        seed: int,
        validation_rays: int,
        calibration: Calibration | None = None,
        scale: float = 1,
    ) -> None:
        """`source` holds the images in the model's space, where a world unit has the length `scale`."""
        if calibration:
            calibration.follow(images, source, scale)
        self.source, self._calibration = source, calibration
        self.validation = Validation(images, source, validation_rays)
        self.sampler = ErrorSampler(images, seed)
        self._samples_per_ray, self.rays_seen = 128.0, 0

    def recorded_in(self, about: About) -> About:
        """`about` with the corrections that have been found for the photos."""
        return self._calibration.recorded_in(about) if self._calibration else about

    def state_dict(self) -> StateDict:
        parts = {"source": self.source.state_dict(), "sampler": self.sampler.state_dict()}
        parts |= {"calibration": self._calibration.state_dict()} if self._calibration else {}
        return parts | {"samples_per_ray": self._samples_per_ray, "rays_seen": self.rays_seen}

    def load_state_dict(self, state: StateDict) -> None:
        self.source.load_state_dict(state["source"])
        self.sampler.load_state_dict(state["sampler"])
        if self._calibration:
            self._calibration.load_state_dict(state["calibration"])
        self._samples_per_ray, self.rays_seen = state["samples_per_ray"], state["rays_seen"]

    def metrics(self, lr: float) -> StepMetrics:
        return StepMetrics(self.sampler.losses(), lr, self._samples_per_ray)

    def next(self, samples: float, importance_correction: float) -> tuple[PixelSample, Batch]:
        """Draw as many single pixels as will take about `samples` samples."""
        rays = min(max(round(samples / self._samples_per_ray), _MIN_RAYS), MAX_RAYS)
        return self.patches(rays, importance_correction)

    def patches(
        self, count: int, importance_correction: float, side: int = 1, spacing: int = 1
    ) -> tuple[PixelSample, Batch]:
        """Draw squares of `side` rays, that are `spacing` pixels apart."""
        drawn = self.sampler.draw(count, side, importance_correction, spacing)
        return drawn, self.source.batch(drawn.corners, side, spacing)

    def update(self, drawn: PixelSample, residuals: Residuals, samples: int, progress: float) -> None:
        """Update the sampler, the calibration and the samples per ray from a batch that took `samples` samples."""
        self.sampler.update(drawn, residuals.errors)
        rays = len(residuals.errors)
        if self._calibration:  # the other pixels of a patch would tell it little more
            first = Residuals._make(duplicate(values[:: rays // len(drawn.corners)]) for values in residuals)
            self._calibration.observe(drawn.corners, drawn.loss_weight, first, progress)
        (per_ray,) = current_group().all_reduce_max(samples / rays)
        self._samples_per_ray += 0.5 * (max(per_ray, 1) - self._samples_per_ray)
        self.rays_seen += rays
