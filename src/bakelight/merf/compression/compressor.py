"""Compressing a scene: measure how much the pictures depend on each value, and spend bits accordingly."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bakelight.compression.rate_control import allowed_error, require_plausible, solve, too_small
from bakelight.compression.visible_error import VisibleError
from bakelight.events import Progress, Report
from bakelight.formatting import spoken_size
from bakelight.geometry.camera import Camera, some_of, within_pixels
from bakelight.merf.compression.codec import PackedMerf, Packer
from bakelight.merf.config import MerfLossConfig
from bakelight.merf.edit.gating import is_gated, photos_for
from bakelight.merf.grid.scene import Merf
from bakelight.merf.grid.triplane_grid import CHANNELS, DENSITY, DENSITY_RANGE, FEATURE_RANGE
from bakelight.merf.grid.viewpoints import viewpoints
from bakelight.merf.train.adagrad import LearningLattice, Rates
from bakelight.merf.train.supervision import Lessons
from bakelight.merf.train.tracer import Tracer
from bakelight.training.data.images import Pixels

_ALLOWED_LOSS = 0.25  # dB on the training views
_USUAL_PSNR = 28
_RAYS_A_CELL = 60  # of one face of the occupancy grid
_CHECKED_VIEWS, _CHECKED_PIXELS = 32, 64**2
_SAMPLES = 1 << 18
_SLOPE, _MARGIN, _MOST_ATTEMPTS = 0.5, 0.03, 8
_FIRST_PRICE = 0.25  # × allowed error / values in use
# Neighbouring samples of a ray read much the same values, so their errors add up, and more so in the coarser grid.
_COHERENCE = (1.0, 4.0)

# With so small a limit on the loss's slope, each pixel's gradient is only a sign. Against the scene's own pictures
# that sign is random, so squared gradients sum to the diagonal of the Gauss-Newton matrix.
_PROBING = MerfLossConfig(min_weight=1e-3, deferred_lr=0, huber_delta=1e-5, alpha_weight=0, importance_correction=1)
_TUNING, _TUNING_STEPS = MerfLossConfig(min_weight=1, deferred_lr=3e-4, importance_correction=1), 200


def compress(scene: Merf, most_bytes: int | None, photos: Pixels | None, report: Report) -> Merf:
    """A scene that weighs at most `most_bytes` or, with no size given, that looks almost the same."""
    require_plausible(most_bytes)
    report(Progress("compress", 0))
    cameras = photos.training_cameras if photos else viewpoints(scene)
    packer = Packer(scene, _sensitivities(scene, cameras, report))
    checked = [cameras[view] for view in some_of(len(cameras), _CHECKED_VIEWS)]
    checked = [within_pixels([camera], _CHECKED_PIXELS)[0] for camera in checked]
    before, allowed = _pictures(scene, checked), allowed_error(scene.about, _ALLOWED_LOSS, _USUAL_PSNR)
    visible = VisibleError(scene, cameras)

    def excess(packed: PackedMerf) -> float:
        if most_bytes is not None:
            return len(packed.to_bytes()) / most_bytes
        errors = visible.of(packed)
        if is_gated(scene):  # its score is that of full pictures, which the background must not dilute
            return max((errors.rgb / 255) ** 2 / allowed, errors.excess, 1e-9)
        return max(float(np.mean(np.square(_pictures(packed, checked) - before))) / allowed, errors.excess, 1e-9)

    first = _FIRST_PRICE * allowed / packer.values_in_use
    best, missed = _nearest_within(packer, excess, first, -_SLOPE if most_bytes else _SLOPE, report)
    if most_bytes is not None and missed > 1:
        raise too_small(most_bytes, f"its shape, cameras and tables alone take {spoken_size(missed * most_bytes)}")
    if photos:
        tuned = _with_mlp_tuned(best, photos_for(scene, photos))
        best = tuned if most_bytes is None or excess(tuned) <= 1 else best
    report(Progress("compress", 1))
    return best


def _with_mlp_tuned(packed: PackedMerf, photos: Pixels) -> PackedMerf:
    """The deferred MLP is not quantised, so it can make up for some of what the lattice has lost."""
    lessons = Lessons(photos, packed.placement, packed.about.background, packed.deferred, seed=0)
    tracer, course = Tracer(LearningLattice(packed.lattice, 2 * _SAMPLES), lessons.deferred), packed.volume.course
    before = lessons.score(tracer, course)
    for step in range(_TUNING_STEPS):
        lessons.give(tracer, course, _TUNING, _SAMPLES / 4, 1 - step / _TUNING_STEPS)
    return replace(packed, deferred=lessons.deferred) if lessons.score(tracer, course) > before else packed


def _nearest_within(
    packer: Packer, excess: Callable[[PackedMerf], float], price: float, slope: float, report: Report
) -> tuple[PackedMerf, float]:
    """The packing whose `excess`, which goes about as price^slope, is nearest below 1, or else the least above."""
    tried: list[tuple[PackedMerf, float]] = []

    def ratio(price: float) -> float:
        report(Progress("compress", 1 - 0.4 * 0.7 ** next(attempts)))
        packed = packer.pack(price)
        found = excess(packed)
        tried[:] = [min([*tried, (packed, found)], key=lambda pair: (pair[1] > 1, abs(pair[1] - 1)))]
        return found * math.exp(_MARGIN)

    attempts = itertools.count()
    solve(ratio, price, slope, _MARGIN, _MOST_ATTEMPTS)
    return tried[0]


def _pictures(scene: Merf, cameras: list[Camera]) -> NDArray[np.float32]:
    return np.concatenate([scene.render(camera).rgb for camera in cameras], axis=None)


def _sensitivities(
    scene: Merf, cameras: list[Camera], report: Report
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For each value of the planes and the blocks: the mean square error in the pictures, for a byte of error."""
    rays = _RAYS_A_CELL * len(scene.occupied) ** 2
    pixels = Pixels.rendered(scene, within_pixels(cameras, rays), transparent=False)
    lessons = Lessons(pixels, scene.placement, scene.about.background, scene.deferred, seed=0)
    values, still = LearningLattice(scene.lattice, 2 * _SAMPLES), Rates.of((0, 0, 0), (1, 1, 1))
    tracer = Tracer(values, lessons.deferred)
    while lessons.batches.rays_seen < rays:
        report(Progress("compress", 0.1 + 0.5 * lessons.batches.rays_seen / rays))
        lessons.give(tracer, scene.volume.course, _PROBING, _SAMPLES, 0)
        values.descend(tracer.samples.values, tracer.samples.matters[: tracer.sample_count], still, still)
    byte = np.where(np.arange(CHANNELS) == DENSITY, DENSITY_RANGE, FEATURE_RANGE) * (2 / 255)
    for squares, coherence in zip((values.plane_squares, values.block_squares), _COHERENCE, strict=True):
        squares *= np.float32(coherence * byte**2 / (3 * lessons.batches.rays_seen * _PROBING.huber_delta**2))
    return values.plane_squares, values.block_squares
