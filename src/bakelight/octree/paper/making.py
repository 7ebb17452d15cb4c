"""The published recipe as stages."""

from dataclasses import replace

import numpy as np

from bakelight.compute import on_device
from bakelight.compute.dense import new_tensor
from bakelight.compute.host.clock import seconds_taken
from bakelight.errors import BakelightError
from bakelight.geometry.ndc import Space
from bakelight.octree.paper.extraction import extract_densely
from bakelight.octree.paper.field import MlpField
from bakelight.octree.paper.networks import Networks
from bakelight.octree.paper.recipe import PaperRecipe, fitted_to
from bakelight.octree.paper.training import MlpLearner
from bakelight.octree.paper.tuning import tune_by_sgd
from bakelight.octree.point_field import PointField
from bakelight.octree.tree import Octree
from bakelight.octree.variants import VARIANTS
from bakelight.progress import Progress, Report
from bakelight.scene.interface import About
from bakelight.spoken import spoken_time
from bakelight.training.loop import Budget, run
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings

RECIPE = PaperRecipe()
_FILLED = 0.1  # the share of the grid that the paper's trees keep, roughly


def train(
    pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report, earlier: MlpField | None
) -> MlpField:
    if earlier:
        field = earlier.with_about(about)
    else:
        recipe, units, box = fitted_to(pixels, RECIPE)
        field = MlpField(
            Networks(recipe, settings.basis, np.random.default_rng(settings.seed)), units, Space(box), about
        )
    if tuning := budget.seconds_after:
        budget = budget.leaving(lambda: _seconds_to_extract(field, settings))
        if budget.is_short_of(0):
            raise BakelightError(
                f"the paper's extraction alone would take about {spoken_time(budget.seconds_after - tuning)} here.\n"
                "Allow much more --time, lower --resolution, or leave out --preset."
            )
    report(Progress("train", 0, note=f"Schedules stretch to the budget. The paper's is {RECIPE.steps:,} steps."))
    run("train", MlpLearner(field, pixels, settings.seed), budget, report)
    return field


def _seconds_to_extract(field: MlpField, settings: Settings) -> float:
    points, recipe = new_tensor(np.zeros((1 << 15, 3))), field.networks.recipe.extraction
    seconds = seconds_taken(lambda: field.values_at(points, colours=True)[0][0].item(), tries=2)  # waits for a GPU
    cells = ((settings.resolution or recipe.resolution) >> VARIANTS[settings.size].coarser) ** 3
    return seconds / len(points) * cells * (1.125 + _FILLED * recipe.samples)


def bake(field: PointField, settings: Settings, report: Report) -> Octree:
    recipe = (field.networks.recipe if isinstance(field, MlpField) else RECIPE).extraction
    recipe = replace(recipe, resolution=settings.resolution or recipe.resolution)
    with on_device(field.networks.device if isinstance(field, MlpField) else "auto"):
        return extract_densely(field, field.about.cameras, recipe, VARIANTS[settings.size], report)


def tune(tree: Octree, pixels: Pixels, budget: Budget, report: Report) -> Octree:
    recipe, units, _ = fitted_to(pixels, RECIPE)
    return tune_by_sgd(tree, pixels, recipe, float(units.scale[0]), budget, report)
