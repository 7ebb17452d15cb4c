"""MERF's continuous field on its own, under either contraction. It lives only in memory."""

import math

import numpy as np

from bakelight import Scene, read_capture
from bakelight.compute import to_device
from bakelight.merf.place import Place
from bakelight.pipeline.job.job import first_about
from bakelight.pipeline.photos import training_views
from bakelight.scene.frame import Framebuffer
from bakelight.settings import Settings
from bakelight.training.data.batches import MAX_RAYS
from bakelight.training.data.images import TrainingImages
from bakelight.training.loop import train
from bakelight.training.refinement.calibration import Calibration
from bakelight.training.stage import Context, Task, effort_of


class ContinuousField(Scene):
    def __init__(self, trainer, place):
        self.trainer, self.transform, self.about = trainer, place.framing.transform, place.about

    def draw_rays(self, origins, directions):
        rays = to_device(self.transform.rays(origins, directions))
        target = Framebuffer.blank(len(rays.origins), self.about.background)
        target.depth[:] = np.nan
        for start in range(0, len(target.depth), MAX_RAYS // 2):
            part = slice(start, start + MAX_RAYS // 2)
            target.pixels[part] = self.trainer.render(rays.part(part))
        return target

    def contents(self):
        raise NotImplementedError


def train_continuous(capture, spherical, **budget):
    """`budget` is a `deadline` in seconds, or `steps`."""
    steps, seconds = budget.get("steps"), budget.get("deadline", math.inf)
    context, capture = Context(**budget), read_capture(capture, holdout=8)
    images, about = TrainingImages.read(capture), first_about(capture, training_views(capture), {})
    settings = Settings(config={"merf.train.spherical_contraction": spherical})
    place = Place(Task(images, about, settings, steps, seconds, effort_of(steps, seconds)))
    trainer = place.new_trainer(images, Calibration(images, correcting=True), context, aligning=False)
    train("train", trainer, context)
    return ContinuousField(trainer, place)
