"""Training the stored planes and grid directly. It is the second stage of training, and also tunes a baked scene."""

from dataclasses import replace

import numpy as np

from bakelight.compute import to_device, to_host
from bakelight.merf.config import GridTuneConfig
from bakelight.merf.grid.scene import Merf, TrainedGrid
from bakelight.merf.train.adagrad import AdaGradParams, TrainableGrid
from bakelight.merf.train.supervision import Supervision
from bakelight.merf.train.tracer import MerfTracer
from bakelight.training.loop import StepMetrics
from bakelight.training.state import StateDict

_DEFAULT_SAMPLES = 1 << 17


class GridTuner:
    """Trains a scene's planes and grid by AdaGrad, and its deferred MLP by Adam."""

    def __init__(self, scene: Merf, supervision: Supervision, config: GridTuneConfig, quantised: bool = True) -> None:
        self._supervision, self._config, self._samples = (
            supervision,
            config,
            config.samples_per_batch or _DEFAULT_SAMPLES,
        )
        self._values = TrainableGrid(scene.triplanes, max(2 * self._samples, 1 << 16), quantised)
        self._march_params = to_device(scene.march_params)
        self._scene = replace(TrainedGrid.of(scene), triplanes=self._values.triplanes)
        self._tracer, self._steps = MerfTracer(self._values, supervision.deferred), 0

    def state_dict(self) -> StateDict:
        return {"lessons": self._supervision.state_dict(), "values": self._values.state_dict(), "steps": self._steps}

    def load_state_dict(self, state: StateDict) -> None:
        self._supervision.load_state_dict(state["lessons"])
        self._values.load_state_dict(state["values"])
        self._steps = state["steps"]

    def step(self, progress: float) -> None:
        config, tracer = self._config, self._tracer
        self._lr_scale = scale = float(np.interp(progress, (0, 1), (config.first_lr_scale, config.final_lr_scale)))
        self._supervision.forward_backward(
            tracer, self._march_params, config, self._samples, scale, (1 + progress) / 2, progress
        )
        planes, grid = (AdaGradParams.of(lr, config.damping, scale) for lr in (config.plane_lr, config.grid_lr))
        self._values.apply_gradients(
            tracer.samples.values, tracer.samples.contributes[: tracer.sample_count], planes, grid
        )
        self._steps += 1
        if self._steps % config.steps_per_join == 0:
            self._values.join_blocks()

    def metrics(self) -> StepMetrics:
        return self._supervision.metrics(self._config.grid_lr[0] * self._lr_scale)

    def validate(self) -> float:
        return self._supervision.score(self._tracer, self._march_params)

    def snapshot(self) -> TrainedGrid:
        deferred = to_host(self._supervision.deferred).copy()
        about = self._supervision.batches.recorded_in(self._scene.about)
        return replace(self._scene, triplanes=self._values.as_seen(), deferred=deferred, about=about)

    def finished(self) -> TrainedGrid:
        """The final scene, with the blocks' shared values joined and its validation PSNR recorded."""
        self._values.join_blocks()
        scene = self.snapshot()
        return scene.with_about(scene.about.scored(self.validate()))
