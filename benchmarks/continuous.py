"""MERF's continuous field on its own, under either contraction. It lives only in memory."""

from dataclasses import replace

import numpy as np

from bakelight import Scene, read_capture
from bakelight.compute import to_device
from bakelight.merf.planning import plan_for
from bakelight.merf.surfaces import Surfaces
from bakelight.pipeline.job import first_about
from bakelight.pipeline.photos import training_views
from bakelight.progress import silent
from bakelight.scene.interface import Target
from bakelight.training.batches import MAX_RAYS
from bakelight.training.loop import Budget
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings


class ContinuousField(Scene):
    def __init__(self, learner, surfaces):
        self.learner, self.placement, self.about = learner, surfaces.framing.placement, surfaces.about

    def draw_rays(self, origins, directions):
        rays = to_device(self.placement.rays(origins, directions))
        target = Target.blank(len(rays.origins), self.about.background)
        target.depth[:] = np.nan
        for start in range(0, len(target.depth), MAX_RAYS // 2):
            part = slice(start, start + MAX_RAYS // 2)
            target.pixels[part] = self.learner.render(rays.part(part))
        return target

    def contents(self):
        raise NotImplementedError


def train_continuous(capture, spherical, **budget):
    """`budget` is a `deadline` in seconds, or `steps`."""
    budget, capture = Budget(**budget), read_capture(capture, holdout=8)
    surfaces = Surfaces(Pixels.read(capture), first_about(capture, training_views(capture), {}), Settings())
    plan = plan_for(surfaces.framing, Settings(), budget.effort("effort"))
    plan = replace(plan, field=replace(plan.field, spherical=spherical))
    return ContinuousField(surfaces.train(plan, budget, silent), surfaces)
