"""Fitting the resolutions and the two stages of training to the photos and the budget."""

import math
from dataclasses import dataclass

import numpy as np

from bakelight.merf.field_training import FieldRecipe
from bakelight.merf.framing import Framing
from bakelight.merf.tuning import TuningRecipe
from bakelight.training.settings import Settings

# The finest planes that an effort can fill. Finer ones learn more slowly, and take more memory.
_EFFORTS, _FINEST = (8, 60, 1200, 4000), (384, 1024, 1024, 2048)
_LEAST_PLANES, _MOST_GRID = 256, 512


@dataclass(frozen=True)
class Plan:
    planes: int
    grid: int
    step: float  # in cells of the finer of the two
    field_share: float  # of the budget
    field: FieldRecipe
    tuning: TuningRecipe


def plan_for(framing: Framing, settings: Settings, effort: float) -> Plan:
    """`effort` is in seconds on two cores."""
    affordable = np.interp(math.log(max(effort, 1)), np.log(_EFFORTS), _FINEST)
    detail = 128 * round(max(min(1.3 * framing.pixels_across, affordable), _LEAST_PLANES) / 128)
    planes = detail if settings.planes is None else settings.planes
    grid = settings.grid
    if grid is None:
        grid = min(planes // 2, _MOST_GRID) if planes else 128 * math.ceil(0.6 * detail / 128)
    finest, field_detail = max(planes, grid), min(max(planes, 1.5 * grid), 1536)
    batch = round(np.clip(2**13 * math.sqrt(effort), 2**15, 2**18))
    field = FieldRecipe(
        finest=round(field_detail),
        row_bits=19 if effort > 100 else 18,
        occupancy_level=7 if field_detail > 400 else 6,
        samples=(min(batch, 1 << 16), batch),
        steps_across=(48, max(field_detail / 2, 128)),
    )
    tuning = TuningRecipe(samples=min(batch, 1 << 17), quantised=settings.quantisation_aware)
    step = max(1, 0.75 * finest / grid) if planes and grid else 1
    return Plan(planes, grid, min(step, 3), 0.45 if grid else 0.3, field, tuning)
