"""For `torchrun`: prints how far what a team learns from its batches is from what one process learns from them all."""

import json
import sys

import numpy as np

import bakelight
from bakelight.compute.backends.device import tree_map
from bakelight.compute.process_group import launched_group
from bakelight.merf.train.adagrad import AdaGradParams, TrainableGrid
from bakelight.octree.config import NerfShConfig
from bakelight.octree.field.trainer import NerfShTrainer, untrained_field
from bakelight.settings import Settings
from bakelight.training.data.images import TrainingImages
from bakelight.training.refinement.calibration import Calibration

group, pixels, place = (
    launched_group(),
    TrainingImages.read(bakelight.read_capture(sys.argv[1])),
    bakelight.load(sys.argv[2]),
)
config = NerfShConfig(log2_table_size=18, occupancy_level=8)
start = untrained_field(pixels, place.about, Settings(basis="sh9"), config)
trainer = NerfShTrainer(start, pixels, Calibration(pixels, False), 0, config)


def joined(value):
    return tree_map(lambda item: group.all_gather(item) if isinstance(item, np.ndarray) else item, value)


def gradients(lesson, averaged):
    trainer.find_gradients(*lesson)
    found = [optimiser.gradient.copy() for optimiser in trainer.optimisers]
    for optimiser, gradient in zip(trainer.optimisers, found, strict=True):
        optimiser.gradient[:] = 0
        if averaged:
            group.all_reduce_mean(gradient)
    return found


def errors(found, expected):
    return [float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(found, expected, strict=True)]


def descended(points, grad_values):
    values, rates = TrainableGrid(place.triplanes, 4096), AdaGradParams.of([1] * 3, [0.1] * 3)
    values.points[:, : len(points)] = points.T
    values.apply_gradients(grad_values, np.ones(len(points), bool), rates, rates)
    return np.concatenate(values.triplanes[:2], axis=None)


with group.training():
    for _ in range(30):
        trainer.step(0)
    own = trainer.batches.next(1 << 14, 0.5)
    random, count = np.random.default_rng(group.rank), 700 + 300 * group.rank
    samples = random.random((count, 3), np.float32), random.standard_normal((count, 8), np.float32)
    triplanes = descended(*samples)
both = joined(own)
# The members' occupancy grids differ by their own samples, so the comparison uses the leader's.
trainer._pruner.load_state_dict(
    trainer._pruner.state_dict() | {"flags": group.all_gather(trainer._pruner._flags[None])[0]}
)
expected = gradients(both, averaged=False)
results = {
    "batches differ": bool((both[0].corners[: len(own[0].corners)] != both[0].corners[len(own[0].corners) :]).any()),
    "field": errors(gradients(own, averaged=True), expected),
    "field, one process alone": errors(gradients(own, averaged=False), expected),
    "lattice": int((triplanes != descended(*joined(samples))).sum()),
}
if group.is_main:
    print(json.dumps(results))
