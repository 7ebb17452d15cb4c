"""The stages of the paper's preset: train the virtual planes and grid, and bake their bytes."""

from dataclasses import replace
from functools import cache

import numpy as np

from bakelight.compute import on_device
from bakelight.compute.host.clock import seconds_taken
from bakelight.config import with_overrides
from bakelight.errors import SettingError
from bakelight.geometry.camera import Camera
from bakelight.merf.bake import VisibleCells, trimmed
from bakelight.merf.grid.scene import Merf
from bakelight.merf.grid.transform import TO_STORAGE, SceneTransform
from bakelight.merf.paper.bake import materialise, seconds_to_evaluate
from bakelight.merf.paper.config import VirtualGridConfig
from bakelight.merf.paper.field import VirtualGrid, check_config
from bakelight.merf.paper.networks import MerfNetworks
from bakelight.merf.paper.trainer import VirtualGridTrainer, chunks_per_step
from bakelight.settings import Settings
from bakelight.training.loop import train
from bakelight.training.stage import Context, Cost, Plan, Stage, Task

_GREY = (0.5, 0.5, 0.5)
_TRAINING_FRACTION = 0.8  # the rest marks the cells that training rays meet


def plan(task: Task) -> Plan:
    """The stages that train the paper's networks, or an earlier field further, and then bake them."""
    settings = task.settings
    config = task.earlier.networks.config if isinstance(task.earlier, VirtualGrid) else _config(settings)

    @cache
    def start() -> VirtualGrid:
        if isinstance(task.earlier, VirtualGrid):
            return task.earlier.with_about(task.about)
        networks = MerfNetworks(config, np.random.default_rng(settings.seed))
        about = replace(task.about, background=_GREY)
        return VirtualGrid(networks, principal_transform(task.images.training_cameras), about)

    @cache
    def trainer() -> VirtualGridTrainer:
        return VirtualGridTrainer(start(), task.images, settings.seed, task.loss)

    def seconds_per_step(_: None) -> float:
        return 1.2 * seconds_taken(lambda: trainer().step(task.progress_before)) * chunks_per_step(config)

    def train_networks(_: None, context: Context) -> VirtualGrid:
        train("train", trainer(), context, schedule_start=task.progress_before)
        trainer.cache_clear()  # frees the optimiser
        return start()

    steps, fraction = task.steps and task.steps * chunks_per_step(config), _TRAINING_FRACTION if task.will_bake else 1
    return Plan(
        [Stage("train", train_networks, Cost(steps, fraction, min_seconds=seconds_per_step))],
        [Stage("bake", bake, Cost(fixed_seconds=lambda _: 2 * seconds_to_evaluate(start())[0]))],
    )


def bake(field: VirtualGrid, context: Context) -> Merf:
    """Evaluate the networks into a scene, and drop the values that no ray can read."""
    with on_device(field.networks.device):
        trained = materialise(field, context)
    return trimmed(trained, VisibleCells(trained.occupied, trained.triplanes.present))


def principal_transform(cameras: list[Camera]) -> SceneTransform:
    """The transform that makes the cameras' principal axes x, y and z (up), and just fits them in the core."""
    positions = np.array([camera.position for camera in cameras])
    centred = positions - positions.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1].T[::-1].copy()
    axes[2] *= np.sign(np.linalg.det(axes))
    if np.mean([camera.pose[:3, 1] for camera in cameras], axis=0) @ axes[2] > 0:
        axes[1:] *= -1
    return SceneTransform(TO_STORAGE @ axes, positions.mean(axis=0), float(np.abs(centred @ axes.T).max()) or 1.0)


def _config(settings: Settings) -> VirtualGridConfig:
    resolutions = {name: side for name in ("planes", "grid") if (side := getattr(settings, name)) is not None}
    config = replace(with_overrides(VirtualGridConfig(), settings.overrides, "merf.train."), **resolutions)
    try:
        check_config(config)
    except ValueError as error:
        raise SettingError(f"the config cannot be trained: {error}.", "Change it back.") from error
    return config
