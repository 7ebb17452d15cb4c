"""What both stages of training do with a batch: choose pixels, trace them, and find the gradients."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import duplicate
from bakelight.geometry.compositing import background_channels
from bakelight.geometry.rays import IDENTITY_BOX
from bakelight.merf.config import MerfLossConfig
from bakelight.merf.grid.marching import MarchParams
from bakelight.merf.grid.transform import SceneTransform
from bakelight.merf.train.tracer import MerfTracer
from bakelight.scene.metadata import Triple
from bakelight.training.data.batches import Batches
from bakelight.training.data.images import PixelRays, TrainingImages
from bakelight.training.loop import StepMetrics
from bakelight.training.losses import Losses
from bakelight.training.model.adam import Adam
from bakelight.training.refinement.calibration import Calibration
from bakelight.training.state import StateDict

if TYPE_CHECKING:
    from bakelight.training.custom_loss import CustomLoss  # which loads PyTorch, as compressing must not


class Supervision:
    """The training images in the scene's frame, and the deferred MLP, which is trained throughout both stages."""

    def __init__(
        self,
        images: TrainingImages,
        transform: SceneTransform,
        background: Triple,
        deferred: NDArray[np.float32],
        seed: int,
        validation_rays: int = MerfLossConfig.validation_rays,
        calibration: Calibration | None = None,
        loss: "CustomLoss | None" = None,
    ) -> None:
        self.cameras = [transform.camera(camera) for camera in images.cameras]
        self.deferred, self._background = duplicate(deferred), background
        self._optimiser, self._loss, self._radius = Adam(self.deferred), loss, transform.radius
        source = PixelRays(replace(images, cameras=self.cameras), IDENTITY_BOX, background)
        self.batches = Batches(images, source, seed, validation_rays, calibration, 1 / transform.radius)
        self.validation = self.batches.validation

    def state_dict(self) -> StateDict:
        return {"deferred": self._optimiser.state_dict(), "batches": self.batches.state_dict()}

    def load_state_dict(self, state: StateDict) -> None:
        self._optimiser.load_state_dict(state["deferred"])
        self.batches.load_state_dict(state["batches"])

    def forward_backward(
        self,
        tracer: MerfTracer,
        march_params: MarchParams,
        config: MerfLossConfig,
        samples: float,
        lr_scale: float,
        progress: float = 1,
        stage_progress: float = 1,
    ) -> None:
        """Trace about `samples` samples, leave their gradients in the tracer, and step the deferred MLP.

        `progress` runs over both stages, and `stage_progress` over this one.
        """
        # One sampler serves both stages, each with its own config.
        self.batches.sampler.memory, self.batches.sampler.floor = config.error_memory, config.error_floor
        drawn, (rays, target) = self.batches.next(samples, config.importance_correction)
        drawn.loss_weight[tracer.trace(march_params, rays, drawn.jitter, keep=True)] = 0
        losses = Losses.configured(self._background, config, distortion=config.distortion_weight)
        ceilings = self.batches.source.photos.gains[drawn.corners[:, 0]]
        source = self.batches.source
        custom = (
            self._loss.for_batch(source, drawn.corners, stage_progress, depth_unit=self._radius) if self._loss else None
        )
        residuals, gradient = tracer.backward(losses, target, ceilings, drawn.loss_weight, drawn.seed + 1, custom)
        self.batches.update(drawn, residuals, tracer.sample_count, progress)
        self._optimiser.gradient[:] = gradient / len(target)
        self._optimiser.step(config.deferred_lr * lr_scale)

    def metrics(self, lr: float) -> StepMetrics:
        return self.batches.metrics(lr).with_custom(self._loss)

    def score(self, tracer: MerfTracer, march_params: MarchParams) -> float:
        """The PSNR on the validation pixels."""
        background = background_channels(self._background)
        return self.validation.psnr(lambda rays: tracer.render(march_params, rays, background))
