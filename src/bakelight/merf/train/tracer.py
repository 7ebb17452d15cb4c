"""Tracing a batch of training rays, forwards and backwards, through the hash field or the triplane grid."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import device_empty, device_full, device_zeros, duplicate
from bakelight.geometry.rays import Rays
from bakelight.merf.grid.marching import MarchParams
from bakelight.merf.grid.triplane_grid import CHANNELS
from bakelight.merf.train import kernels
from bakelight.merf.train.kernels import (
    FOUND_ROWS,
    RAYS_PER_CHUNK,
    MarchCursors,
    MerfRaySums,
    MerfSamples,
    RayOutputs,
    RayTargets,
)
from bakelight.training.data.batches import MAX_RAYS
from bakelight.training.losses import NO_UPSTREAM, Losses, Upstream
from bakelight.training.model.rounds import Round, trace_in_rounds
from bakelight.training.refinement.residuals import Residuals

if TYPE_CHECKING:  # it imports PyTorch, which loading a scene must not
    from bakelight.training.custom_loss import BatchLoss

SCENE_BACKGROUND = -1  # as a seed, it gives every ray the scene's background


class SampleSource(Protocol):
    """What gives samples their raw values."""

    points: NDArray[np.float32]  # (3, capacity)
    min_alpha: float  # fainter samples count as empty

    def evaluate(self, start: int, count: int, values: NDArray[np.float32]) -> None:
        """Fill these rows of `values` from the same columns of `points`."""


class MerfTracer:
    """Composites rays and backpropagates their loss. Samples are taken in rounds, which drop the stopped rays."""

    def __init__(self, source: SampleSource, deferred: NDArray[np.float32]) -> None:
        self._source, self._deferred, self._capacity = source, deferred, source.points.shape[1]
        shape, queued = (self._capacity,), self._capacity + MAX_RAYS + 16
        self._found, self._found_rays = device_zeros((FOUND_ROWS * queued,)), device_zeros((queued,), np.int32)
        self.samples = MerfSamples(
            points=source.points,
            values=device_zeros((self._capacity, CHANNELS)),
            ray=device_zeros(shape, np.int32),
            growth=device_zeros(shape),
            ahead=device_zeros(shape),
            tau=device_zeros(shape),
            weight=device_zeros(shape),
            previous=device_zeros(shape, np.int32),
            contributes=device_zeros(shape, np.bool_),
        )
        self.sample_count = 0

    def trace(
        self, march_params: MarchParams, rays: Rays, phases: NDArray[np.float32], keep: bool
    ) -> NDArray[np.int32]:
        """Composite up to MAX_RAYS rays, whose first samples lie `phases` steps in.

        With `keep`, all samples are kept for `backward`, and the rays for which there was no room are returned.
        """
        count, self._rays, self._step = len(phases), rays, march_params.step
        t_start, passed, index, weighted_growth = device_zeros((4, count))
        cursors = MarchCursors(
            t_start + float(march_params.near), passed, index, phases, device_full((count,), True, np.bool_)
        )
        self._sums = MerfRaySums(device_zeros((count, CHANNELS)), weighted_growth, device_full((count,), -1, np.int32))
        min_alpha = np.float32(self._source.min_alpha)

        def find(round_: Round) -> None:
            kernels.find_samples(len(round_.rays), march_params, rays, cursors, round_, self._found_rays)

        def composite(round_: Round, start: int, found: int) -> NDArray[np.bool_]:
            active = round_.rays
            kernels.pack_samples(len(active), round_, self._found_rays, self.samples)
            self._source.evaluate(start, found, self.samples.values)
            kernels.composite_round(len(active), round_, min_alpha, self.samples, self._sums, cursors.active)
            return cursors.active[active]

        unfinished, self.sample_count = trace_in_rounds(count, self._capacity, self._found, find, composite, keep)
        return unfinished

    def render(self, march_params: MarchParams, rays: Rays, background: NDArray[np.float32]) -> NDArray[np.float32]:
        """RGBA for up to MAX_RAYS rays."""
        pixels = device_empty((len(rays.origins), 4))
        self.trace(march_params, rays, device_full((len(pixels),), 0.5), keep=False)
        self._finish(background, SCENE_BACKGROUND, RayOutputs(pixels, device_empty((0,)), device_empty((0, 4))))
        return pixels.clip(max=1)

    def backward(
        self,
        losses: Losses,
        target: NDArray[np.float32],
        ceilings: NDArray[np.float32],
        loss_weight: NDArray[np.float32],
        seed: int,
        custom: "BatchLoss | None" = None,
        extra: Upstream = NO_UPSTREAM,
    ) -> tuple[Residuals, NDArray[np.float32]]:
        """Leave each sample's gradient in `samples.values`. Returns the rays' residuals and the MLP's gradient.

        An extra loss is given either as `custom` or by its gradient, `extra`. Depths are in the scene's frame.
        """
        count = len(target)
        if custom:
            outputs = RayOutputs(device_empty((count, 4)), device_empty((count,)), duplicate(target))
            self._finish(losses.background, seed, outputs)
            losses, extra = custom.reweighted(losses), custom.gradients(*outputs)
        chunk_gradients = device_zeros((-(-count // RAYS_PER_CHUNK), *self._deferred.shape))
        targets = RayTargets(target, ceilings, loss_weight, seed, Residuals.blank(count), chunk_gradients, extra)
        kernels.propagate_back(count, self._rays, self._step, self.samples, self._sums, self._deferred, losses, targets)
        return targets.residuals, chunk_gradients.sum(0)

    def _finish(self, background: NDArray[np.float32], seed: int, outputs: RayOutputs) -> None:
        kernels.finish_rays(
            len(outputs.pixels), self._rays, self.samples, self._sums, self._deferred, background, seed, outputs
        )
