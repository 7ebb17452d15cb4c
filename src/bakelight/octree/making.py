"""The octree's stages, as the pipeline calls them."""

import math
from dataclasses import replace

from bakelight.errors import BakelightError
from bakelight.geometry.rays import Box, pixels_across
from bakelight.octree.adapting import tune_adaptively
from bakelight.octree.cell_sampling import filler
from bakelight.octree.extraction import extract, seconds_to_extract
from bakelight.octree.field import Field, read_field
from bakelight.octree.field_training import FieldLearner, FieldRecipe
from bakelight.octree.tree import Octree
from bakelight.octree.tuning import Tuner, TuningRecipe
from bakelight.progress import Progress, Report
from bakelight.scene.interface import About
from bakelight.training.calibration import Calibration
from bakelight.training.fields import train_field
from bakelight.training.hull import find_cube
from bakelight.training.loop import Budget, working_time
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings

TUNING_STEPS = 0.4
read_checkpoint = read_field

_USUAL_LEVEL, _LEAST_LEVEL = 9, 5
# A long run fills a larger hash table. A short one cannot probe a fine occupancy grid, least of all without a hull.
_SHORT_SECONDS, _LONG_SECONDS, _LONG_STEPS = 12, 200, 6000
_LEAST_TRAINING_SECONDS, _SECONDS_TO_SAVE_FIELD, _SECONDS_TO_VALIDATE = 0.5, 0.2, 0.3
_BYTES_A_SECOND = 250e6  # a slow disk's, for writing the scene


def training_share(seconds: float) -> float:
    """The field keeps gaining from more time. The tree soon has all that the photos can tell it, and then overfits."""
    return max(0.45, 1 - 0.39 * (60 / seconds) ** 0.58)


def train(pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report) -> Field:
    if not pixels.masked and pixels.on_white():
        pixels = pixels.cut_from_white()
    calibration, early = Calibration(pixels, settings.corrections), _SECONDS_TO_SAVE_FIELD

    def learner_for(photos: Pixels, part: Budget) -> FieldLearner:
        seconds, steps = part.deadline - working_time(), part.steps or 0
        recipe = FieldRecipe(
            row_bits=19 if _LONG_SECONDS < seconds < math.inf or steps > _LONG_STEPS else 18,
            occupancy_level=8 if seconds > (_SHORT_SECONDS if photos.masked else _LONG_SECONDS) else 7,
        )
        return FieldLearner(
            photos, find_cube(photos), calibration, about, int(settings.basis[2:]), settings.seed, recipe
        )

    if settings.resolution is not None and budget.seconds_after:
        untrained = learner_for(pixels, budget).field()
        early += max(seconds_to_extract(untrained, _level_of(settings.resolution)) - budget.seconds_after, 0)
    if budget.deadline - early - working_time() < _LEAST_TRAINING_SECONDS:
        raise BakelightError(
            "reading the photos and extracting the tree would leave no time to train.\n"
            "Allow more --time, or use --downscale or a lower --resolution."
        )
    return train_field(learner_for, calibration, budget.earlier(early), report).field()


def bake(field: Field, settings: Settings, budget: Budget, report: Report) -> Octree:
    if settings.resolution is None:
        low, high = field.box.to_world(field.occupancy.bounds.reshape(2, 3))
        detail = pixels_across(field.about.cameras, Box.cube_around(low, high) if (high > low).all() else field.box)
        level = min(max(round(math.log2(detail)), _LEAST_LEVEL), _USUAL_LEVEL)
        while level > _LEAST_LEVEL and seconds_to_extract(field, level) > 0.65 * (budget.deadline - working_time()):
            level -= 1
    else:
        level = _level_of(settings.resolution)
    report(Progress("extract", 0, note=f"Extracting a tree of {2**level} cells a side."))
    return extract(field, level, lambda now: report(replace(now, seconds_left=budget.seconds_left())))


def _level_of(resolution: int) -> int:
    return round(math.log2(resolution))


def tune(
    tree: Octree, field: Field | None, pixels: Pixels, settings: Settings, budget: Budget, report: Report
) -> Octree:
    tree.require_leaves()
    tuner = Tuner(tree, pixels, settings.seed, TuningRecipe())
    budget = replace(
        budget, deadline=budget.deadline - tree.coefficients.nbytes / _BYTES_A_SECOND - _SECONDS_TO_VALIDATE
    )
    before = tuner.validate()
    tuned = tune_adaptively(tuner, pixels, filler(field, tree.box) if field else None, budget, report)
    after = tuner.score(tuned)
    recorded = tree.about.settings | {"validation_psnr": round(max(before, after), 2)}
    return (tuned if after >= before else tree).with_about(replace(tree.about, settings=recorded))
