"""The stages of the published recipe: train the MLPs, extract a dense grid, and tune it by SGD."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from bakelight.compute import on_device
from bakelight.compute.dense import new_tensor
from bakelight.compute.host.clock import seconds_taken
from bakelight.config import with_overrides
from bakelight.events import Note
from bakelight.geometry.ndc import Space
from bakelight.octree.bake.point_field import PointField
from bakelight.octree.config import VARIANTS
from bakelight.octree.paper.config import DenseExtractConfig
from bakelight.octree.paper.extraction import extract_densely
from bakelight.octree.paper.field import MlpField
from bakelight.octree.paper.networks import MlpNetworks
from bakelight.octree.paper.sgd import tune_by_sgd
from bakelight.octree.paper.trainer import MlpTrainer
from bakelight.octree.paper.units import fit_units
from bakelight.octree.tree.octree import Octree
from bakelight.octree.tune.tuner import tree_from_state, tree_state
from bakelight.settings import Settings
from bakelight.training.data.images import TrainingImages
from bakelight.training.loop import train
from bakelight.training.stage import Context, Cost, Plan, Stage, Task

_PAPER_STEPS = 2_000_000
_FILLED = 0.1  # the fraction of the grid that the paper's trees keep, roughly


def plan(task: Task, time_fraction: float) -> Plan:
    """The stages of `make --preset paper` for an object."""
    settings = task.settings

    @cache
    def start() -> MlpField:
        if isinstance(task.earlier, MlpField):
            return task.earlier.with_about(task.about)
        config, units, box = fit_units(task.images, settings.overrides)
        networks = MlpNetworks(config.train, settings.basis, np.random.default_rng(settings.seed))
        return MlpField(networks, units, Space(box), config.extract, task.about)

    def train_mlps(_: None, context: Context) -> MlpField:
        context.emit(Note("train", 0, note=f"Schedules stretch to the budget. The paper's is {_PAPER_STEPS:,} steps."))
        train(
            "train",
            MlpTrainer(start(), task.images, settings.seed, task.loss),
            context,
            schedule_start=task.progress_before,
        )
        return start()

    def extract(field: MlpField, context: Context) -> Octree:
        return bake(field, settings, context)

    def tune_tree(tree: Octree, context: Context) -> Octree:
        return tune(tree, task.images, task, context)

    tuning_steps = task.steps and math.ceil(
        fit_units(task.images, settings.overrides)[0].tune.step_fraction * task.steps
    )
    extracting = Cost(fixed_seconds=lambda _: _seconds_to_extract(start(), settings))
    return Plan(
        [Stage("train", train_mlps, Cost(task.steps, time_fraction, min_seconds=lambda _: 1))],
        [
            Stage("extract", extract, extracting, tree_state, tree_from_state),
            Stage("tune", tune_tree, Cost(tuning_steps, time_fraction=1)),
        ],
    )


def bake(field: PointField, settings: Settings, context: Context) -> Octree:
    """The paper's extraction, of either kind of field."""
    with on_device(field.networks.device if isinstance(field, MlpField) else "auto"):
        config = _extraction(field, settings)
        return extract_densely(field, field.about.cameras, config, VARIANTS[settings.size], context.emit)


def tune(tree: Octree, images: TrainingImages, task: Task, context: Context) -> Octree:
    config, units, _ = fit_units(images, task.settings.overrides)
    return tune_by_sgd(tree, images, config.tune, float(units.scale[0]), context, task.loss)


def _extraction(field: PointField, settings: Settings) -> DenseExtractConfig:
    defaults = field.extraction if isinstance(field, MlpField) else DenseExtractConfig()
    config = with_overrides(defaults, settings.overrides, "octree.extract.")
    return replace(config, resolution=settings.resolution or config.resolution)


def _seconds_to_extract(field: MlpField, settings: Settings) -> float:
    points, config = new_tensor(np.zeros((1 << 15, 3))), _extraction(field, settings)
    seconds = seconds_taken(lambda: field.values_at(points, colours=True)[0][0].item(), tries=2)  # waits for a GPU
    cells = (config.resolution >> VARIANTS[settings.size].coarser) ** 3
    return seconds / len(points) * cells * (1.125 + _FILLED * config.samples)
