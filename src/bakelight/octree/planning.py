"""Fitting the field's size and the tree's depth to the photos and the budget."""

import math

from bakelight.geometry.ndc import Space
from bakelight.geometry.rays import Box
from bakelight.octree.extraction import seconds_to_extract
from bakelight.octree.field import Field
from bakelight.octree.field_training import FieldRecipe
from bakelight.training.loop import Budget
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings

_USUAL_LEVEL, _LEAST_LEVEL = 9, 5
_EXTRACTING_SHARE = 0.65  # the most of the time that is left
_SHORT_SECONDS, _LONG_SECONDS, _LONG_STEPS = 12, 200, 6000
_CUT_OUT_ALPHA = 2.0


def recipe_for(pixels: Pixels, settings: Settings, budget: Budget, attempt: str) -> FieldRecipe:
    """A long run fills a larger hash table. A short one cannot probe a fine occupancy grid, least of all unmasked."""
    if budget.steps is None:
        effort = budget.effort(attempt)
        long, short = effort > _LONG_SECONDS, effort <= (_SHORT_SECONDS if pixels.masked else _LONG_SECONDS)
    else:
        long, short = budget.steps > _LONG_STEPS, False
    return FieldRecipe(alpha=alpha_weight(settings), row_bits=19 if long else 18, occupancy_level=7 if short else 8)


def alpha_weight(settings: Settings) -> float:
    """Masks that we cut disagree a little at their edges, which a white fringe would otherwise settle."""
    return _CUT_OUT_ALPHA if settings.cuts_out else FieldRecipe.alpha


def level_for(field: Field, settings: Settings, budget: Budget) -> int:
    """That of the resolution that was asked for, or else as fine as the photos show and the time allows."""
    if settings.resolution is not None:
        return round(math.log2(settings.resolution))
    low, high = field.box.to_world(field.occupancy.bounds.reshape(2, 3))
    cube = Box.cube_around(low, high) if (high > low).all() else field.box
    detail = Space(cube, field.ndc).pixels_across(field.about.cameras)
    level = min(max(round(math.log2(detail)), _LEAST_LEVEL), _USUAL_LEVEL)
    while level > _LEAST_LEVEL and seconds_to_extract(field, level) > _EXTRACTING_SHARE * budget.seconds:
        level -= 1
    return level
