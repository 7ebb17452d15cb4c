"""The octree's stages, as the pipeline calls them."""

import math
from dataclasses import replace

from bakelight.geometry.rays import pixels_across
from bakelight.octree.adapting import tune_adaptively
from bakelight.octree.cell_sampling import filler
from bakelight.octree.extraction import extract, seconds_to_extract
from bakelight.octree.field import Field, read_field
from bakelight.octree.field_training import FieldLearner, FieldRecipe
from bakelight.octree.tree import Octree
from bakelight.octree.tuning import Tuner, TuningRecipe
from bakelight.progress import Report
from bakelight.scene.interface import About
from bakelight.training.hull import find_cube
from bakelight.training.loop import Budget, run, working_time
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings

TUNING_STEPS = 0.4
read_checkpoint = read_field

_USUAL_LEVEL, _LEAST_LEVEL = 9, 5
_BYTES_A_SECOND = 250e6  # a slow disk's, for writing the scene


def training_share(seconds: float) -> float:
    """The field keeps gaining from more time. The tree soon has all that the photos can tell it, and then overfits."""
    return max(0.45, 1 - 0.39 * (60 / seconds) ** 0.58)


def train(pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report) -> Field:
    learner = FieldLearner(pixels, find_cube(pixels), about, int(settings.basis[2:]), settings.seed, FieldRecipe())
    run("train", learner, replace(budget, deadline=budget.deadline - 0.2), report)
    return learner.field()


def bake(field: Field, settings: Settings, budget: Budget, report: Report) -> Octree:
    if settings.resolution is not None:
        return extract(field, settings.resolution.bit_length() - 1, report)
    detail = pixels_across(field.about.cameras, field.box)
    level = min(max(round(math.log2(detail)), _LEAST_LEVEL), _USUAL_LEVEL)
    while level > _LEAST_LEVEL and seconds_to_extract(field, level) > 0.6 * (budget.deadline - working_time()):
        level -= 1
    return extract(field, level, report)


def tune(
    tree: Octree, field: Field | None, pixels: Pixels, settings: Settings, budget: Budget, report: Report
) -> Octree:
    tuner = Tuner(tree, pixels, settings.seed, TuningRecipe())
    budget = replace(budget, deadline=budget.deadline - tree.coefficients.nbytes / _BYTES_A_SECOND)
    before = tuner.validate()
    tuned = tune_adaptively(tuner, pixels, field and filler(field, tree.box), budget, report)
    after = tuner.score(tuned)
    recorded = tree.about.settings | {"validation_psnr": round(max(before, after), 2)}
    return (tuned if after >= before else tree).with_about(replace(tree.about, settings=recorded))
