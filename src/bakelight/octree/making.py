"""The octree's stages, as the pipeline calls them."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from bakelight.errors import BakelightError
from bakelight.geometry.rays import Box
from bakelight.octree.adapting import tune_adaptively
from bakelight.octree.cell_sampling import filler
from bakelight.octree.cropping import photos_for
from bakelight.octree.extraction import extract, seconds_to_extract
from bakelight.octree.field import Field, read_field
from bakelight.octree.field_training import SETTLED, FieldLearner, FieldRecipe, untrained_field
from bakelight.octree.paper import making as paper
from bakelight.octree.paper.field import MlpField, read_mlps
from bakelight.octree.planning import alpha_weight, level_for, recipe_for
from bakelight.octree.point_field import tree_from
from bakelight.octree.tree import Octree
from bakelight.octree.tuning import Tuner, TuningRecipe
from bakelight.octree.variants import VARIANTS
from bakelight.progress import Progress, Report
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.interface import About, Scene, View, triple
from bakelight.training.attempts import train_field
from bakelight.training.calibration import Calibration
from bakelight.training.diagnosis import require_cameras
from bakelight.training.loop import Budget
from bakelight.training.pixels import Pixels
from bakelight.training.retouching import with_score_of
from bakelight.training.settings import Settings
from bakelight.training.state import State

_GROWTH = 1.4  # of the number of leaves, in tuning
_TUNING_STEPS = 0.4  # for each step of training
_LEAST_TRAINING_SECONDS, _SECONDS_TO_SAVE_FIELD, _SECONDS_TO_VALIDATE = 0.5, 0.2, 0.3
_BYTES_A_SECOND = 250e6  # a slow disk's, for writing the scene


def training_share(seconds: float) -> float:
    """The field keeps gaining from more time. The tree soon has all that the photos can tell it, and then overfits."""
    return max(0.45, 1 - 0.39 * (60 / seconds) ** 0.58)


def read_checkpoint(section: Manifest, arrays: Arrays, about: About) -> Scene:
    return (read_mlps if section.get("encoding") == "mlp" else read_field)(section, arrays, about)


def train(
    pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report, earlier: Any = None
) -> Field | MlpField:
    if settings.published:
        return paper.train(pixels, about, settings, budget, report, earlier)
    return _train(pixels, about, settings, budget, report, earlier)


def _train(
    pixels: Pixels, about: About, settings: Settings, budget: Budget, report: Report, earlier: Field | None
) -> Field:
    if not pixels.masked and pixels.on_white():
        pixels = pixels.cut_from_white()
    calibration = Calibration(pixels, settings.corrections and earlier is None and not settings.ndc)

    def start_for(photos: Pixels, recipe: FieldRecipe) -> Field:
        if earlier:
            return earlier.with_about(about)
        return untrained_field(photos, about, settings, recipe)

    def learner_for(photos: Pixels, part: Budget, name: str) -> FieldLearner:
        recipe = recipe_for(photos, settings, part, name)
        return FieldLearner(start_for(photos, recipe), photos, calibration, settings.seed, recipe, earlier is not None)

    def seconds_to_leave() -> float:
        if settings.resolution is None or not budget.seconds_after:
            return _SECONDS_TO_SAVE_FIELD
        field = start_for(pixels, FieldRecipe())
        extracting = seconds_to_extract(field, level_for(field, settings, budget))
        return _SECONDS_TO_SAVE_FIELD + max(extracting - budget.seconds_after, 0)

    budget = budget.leaving(seconds_to_leave)
    if budget.is_short_of(_LEAST_TRAINING_SECONDS):
        raise BakelightError(
            "reading the photos and extracting the tree would leave no time to train.\n"
            "Allow more --time, or use --downscale or a lower --resolution."
        )
    if earlier:
        budget = replace(budget, schedule_from=max(budget.schedule_from, SETTLED))
    return train_field(learner_for, calibration, budget, report).so_far()


def finish(field: Field | MlpField, pixels: Pixels, settings: Settings, budget: Budget, report: Report) -> Octree:
    tuning = budget if budget.steps is None else budget.share(_TUNING_STEPS)
    if isinstance(field, MlpField):
        return paper.tune(paper.bake(field, settings, report), pixels, tuning, report)
    tuner = _tuner_of(_extracted(field, settings, budget, report), pixels, settings)  # which keeps only its own copy
    return _tuned(tuner, field, pixels, settings, tuning, report)


def _extracted(field: Field, settings: Settings, budget: Budget, report: Report) -> Octree:
    if budget.journal.has_passed("extract"):
        return _without_leaves(field, budget.journal.kept("tree"))
    tree = bake(field, settings, budget, report)
    budget.journal.keep("tree", _outline_of(tree))
    budget.journal.note_passed("extract")
    return tree


def _outline_of(tree: Octree) -> State:
    """What a resumed job needs of the extracted tree. Tuning will put its own leaves in."""
    *places, fov = astuple(tree.about.view)
    return tree.box._asdict() | {"view": np.array(places), "fov": np.array(fov)}


def _without_leaves(field: Field, outline: State) -> Octree:
    position, target, up = map(triple, outline["view"])
    box, view = Box(outline["scale"], outline["offset"]), View(position, target, up, outline["fov"].item())
    leaves = np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros((0, 3, field.basis.size), np.float16)
    return tree_from(field, box, *leaves, field.about.cameras).with_about(replace(field.about, view=view))


def bake(field: Field | MlpField, settings: Settings, budget: Budget, report: Report) -> Octree:
    require_cameras(field.about)
    if settings.published or isinstance(field, MlpField):
        return paper.bake(field, settings, report)
    variant = VARIANTS[settings.size]
    level = level_for(field, settings, budget) - variant.coarser
    report(Progress("extract", 0, note=f"Extracting a tree of {2**level} cells a side."))
    return extract(field, level, variant, lambda now: report(replace(now, seconds_left=budget.seconds_left())))


def tune(tree: Octree, pixels: Pixels, settings: Settings, budget: Budget, report: Report) -> Octree:
    tree.require_leaves()
    photos = photos_for(tree, pixels)
    if settings.published:
        tuned = paper.tune(tree, photos, budget, report)
    else:
        tuned = _tuned(_tuner_of(tree, photos, settings), None, photos, settings, budget, report)
    return tuned if photos is pixels else with_score_of(tree, tuned)


def _tuner_of(tree: Octree, pixels: Pixels, settings: Settings) -> Tuner:
    return Tuner(tree, pixels, settings.seed, TuningRecipe(alpha=alpha_weight(settings)))


def _tuned(
    tuner: Tuner, field: Field | None, pixels: Pixels, settings: Settings, budget: Budget, report: Report
) -> Octree:
    writing = budget.journal.agreed("seconds to write", lambda: tuner.working.coefficients.nbytes / _BYTES_A_SECOND)
    budget = replace(budget, deadline=budget.deadline - writing - _SECONDS_TO_VALIDATE)
    growth = 1 if VARIANTS[settings.size].strict else _GROWTH
    return tune_adaptively(tuner, pixels, filler(field, tuner.working.box) if field else None, growth, budget, report)
