"""Fitting the resolutions and the batches to the photos and the budget."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bakelight.merf.config import MerfConfig
from bakelight.merf.field.framing import Framing
from bakelight.settings import Settings

# The finest planes that an effort can fill. Finer ones learn more slowly, and take more memory.
_EFFORTS, _FINEST = (8, 60, 1200, 4000), (384, 1024, 1024, 2048)
_MIN_PLANES, _MAX_GRID = 256, 512


class Sizes(NamedTuple):
    """The resolutions and marching step of the scene to be trained, and the config with its automatic values set."""

    planes: int
    grid: int
    step: float  # in cells of the finer of the two
    config: MerfConfig  # with a value for each option that was left at 0


def field_fraction(settings: Settings, config: MerfConfig) -> float:
    """The field's part of the budget. It is less without a grid, when it hands on only where the surfaces are."""
    return config.train.time_fraction or (0.3 if settings.grid == 0 else 0.45)


def sizes_for(framing: Framing, settings: Settings, config: MerfConfig, effort: float) -> Sizes:
    """Choose whatever the settings and the config leave open. `effort` is the budget in seconds on two cores."""
    affordable = np.interp(math.log(max(effort, 1)), np.log(_EFFORTS), _FINEST)
    detail = 128 * round(max(min(1.3 * framing.pixels_across, affordable), _MIN_PLANES) / 128)
    planes = detail if settings.planes is None else settings.planes
    grid = settings.grid
    if grid is None:
        grid = min(planes // 2, _MAX_GRID) if planes else 128 * math.ceil(0.6 * detail / 128)
    train, tune = config.train, config.tune
    field_detail = train.finest_resolution or min(max(planes, 1.5 * grid), 1536)
    batch = round(np.clip(2**13 * math.sqrt(max(effort, 0)), 2**15, 2**18))
    train = replace(
        train,
        finest_resolution=round(field_detail),
        log2_table_size=train.log2_table_size or (19 if effort > 100 else 18),
        occupancy_level=train.occupancy_level or (7 if field_detail > 400 else 6),
        samples_per_batch=train.samples_per_batch or batch,
        last_steps_across=train.last_steps_across or max(field_detail / 2, 128),
    )
    tune = replace(tune, samples_per_batch=tune.samples_per_batch or min(batch, 1 << 17))
    min_step, max_step = train.marching_step_limits
    step = max(min_step, train.marching_step * max(planes, grid) / grid) if planes and grid else min_step
    return Sizes(planes, grid, min(step, max_step), replace(config, train=train, tune=tune))
