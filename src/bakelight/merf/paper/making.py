"""The published recipe as a stage."""

from dataclasses import replace

import numpy as np

from bakelight.compute.host.clock import seconds_taken
from bakelight.errors import BakelightError
from bakelight.merf.paper.baking import seconds_to_evaluate
from bakelight.merf.paper.field import VirtualLattice
from bakelight.merf.paper.networks import Networks
from bakelight.merf.paper.recipe import PaperRecipe, principal_placement
from bakelight.merf.paper.training import PaperLearner
from bakelight.progress import Report
from bakelight.scene.interface import About
from bakelight.spoken import spoken_time
from bakelight.training.loop import Budget, run
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings

RECIPE = PaperRecipe()
_GREY = (0.5, 0.5, 0.5)
_BAKING_SHARE = 0.2


def train(
    pixels: Pixels,
    about: About,
    settings: Settings,
    budget: Budget,
    report: Report,
    earlier: VirtualLattice | None = None,
) -> VirtualLattice:
    if earlier:
        field = earlier.with_about(about)
    else:
        given = {name: side for name in ("planes", "grid") if (side := getattr(settings, name)) is not None}
        networks = Networks(replace(RECIPE, **given), np.random.default_rng(settings.seed))
        field = VirtualLattice(networks, principal_placement(pixels.training_cameras), replace(about, background=_GREY))
    learner = PaperLearner(field, pixels, settings.seed)
    if budget.steps is None:
        budget = budget.leaving(lambda: _seconds_to_bake(budget, learner))
    else:
        budget = replace(budget, steps=budget.steps * learner.chunks_a_step)
    run("train", learner, budget, report)
    return field


def _seconds_to_bake(budget: Budget, learner: PaperLearner) -> float:
    a_step = seconds_taken(lambda: learner.step(budget.schedule_from)) * learner.chunks_a_step
    planes_seconds, _ = seconds_to_evaluate(learner.so_far())
    baking = max(4 * planes_seconds, _BAKING_SHARE * budget.seconds) if budget.seconds_after else 0
    if 1.2 * a_step + baking > budget.seconds:
        raise BakelightError(
            f"one step of the paper's 25,000 takes {spoken_time(a_step)} here, and the budget has room for none.\n"
            "Allow much more --time, or leave out --preset."
        )
    return baking
