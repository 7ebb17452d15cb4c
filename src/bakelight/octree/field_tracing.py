"""Tracing a batch of rays through a NeRF-SH network, forwards and back."""

import numpy as np
import torch
from numpy.typing import NDArray

from bakelight.compute import device_empty, device_full, device_zeros, static_width
from bakelight.compute.dense import padded_rows, shared_zeros, tensor_of
from bakelight.geometry.ndc import Space
from bakelight.geometry.rays import AS_GIVEN, Rays
from bakelight.octree import field_kernels
from bakelight.octree.field_kernels import FIELD_STOP_LIGHT, Samples, Sums
from bakelight.octree.field_marching import find_samples, place_samples
from bakelight.octree.network import Activations, Network
from bakelight.training.backbone import HIDDEN
from bakelight.training.batches import MAX_RAYS
from bakelight.training.losses import Losses
from bakelight.training.occupancy import Occupancy
from bakelight.training.residuals import Residuals
from bakelight.training.rounds import Round, trace_in_rounds


class Tracer:
    """Samples are taken in rounds, and rays that have stopped are dropped between them."""

    def __init__(self, network: Network, capacity: int, space: Space | None = None) -> None:
        self.activations, self.capacity = Activations(network, capacity), capacity
        self._ndc = (space or Space(AS_GIVEN)).table
        self._bases = shared_zeros(MAX_RAYS, len(network.head))
        self._folded = shared_zeros(MAX_RAYS, 4 * HIDDEN)
        self._found = device_zeros((capacity,))
        self.samples = Samples(
            distance=device_zeros((capacity,)),
            hidden=self.activations.hidden,
            colour=device_zeros((capacity, 4)),
            density=self.activations.density,
            weight=device_zeros((capacity,)),
            previous=device_zeros((capacity,), np.int32),
            matters=device_zeros((capacity,), np.bool_),
        )
        self.sample_count = 0

    def trace(
        self, occupancy: Occupancy, rays: Rays, step: float, jitter: NDArray[np.float32], keep: bool
    ) -> NDArray[np.int32]:
        """Fill `sums` for up to MAX_RAYS rays, whose first samples lie `jitter` steps in.

        With `keep`, all samples are kept for `backward`, and the rays for which there was no room are returned.
        """
        count, self._step = len(jitter), np.float32(step)
        self._begin(rays, count)
        if len(self._ndc):
            given, rays = rays, Rays(*device_empty((2, count, 3)))
            field_kernels.warp_rays(count, self._ndc, given, rays)
        cursors = jitter * step

        def find(round_: Round) -> None:
            find_samples(len(round_.rays), occupancy, rays, self._step, cursors, round_)

        def composite(round_: Round, start: int, found: int) -> NDArray[np.bool_]:
            going = round_.rays
            place_samples(len(going), rays, round_, self.activations.points, self.samples.distance)
            self.activations.forward(start, found)
            field_kernels.composite_round(len(going), round_, self._step, self.samples, self.sums)
            filled_quota: NDArray[np.bool_] = round_.counts == round_.quota
            return filled_quota & (self.sums.colour[going, 3] < float(1 - FIELD_STOP_LIGHT))

        unfinished, self.sample_count = trace_in_rounds(count, self.capacity, self._found, find, composite, keep)
        return unfinished

    def backward(
        self,
        losses: Losses,
        truth: NDArray[np.float32],
        trust: NDArray[np.float32],
        gradients: list[NDArray[np.float32]],
    ) -> Residuals:
        """The gradients of the network's `parameters`."""
        count, residuals = len(truth), Residuals.blank(len(truth))
        field_kernels.propagate_back(count, self._step, self.samples, self.sums, losses, truth, trust, residuals)
        bases, by_folded = self._bases.tensor[: padded_rows(count)], self._folded.tensor[: padded_rows(count)]
        by_folded[count:] = 0
        network = self.activations.network
        by_head = gradients[len(network.layers) + 1]
        tensor_of(by_head).flatten(1).copy_(bases.T @ by_folded)
        by_head[1:, 3] = 0  # density does not depend on the direction
        if network.lobes is not None:
            by_head[0, :3] = 0
            pull = ((by_folded @ self.activations.head.T) * bases)[:count, 1:].float()
            axes = torch.nn.functional.normalize(tensor_of(network.lobes)[: pull.shape[1], :3])
            tensor_of(gradients[-1])[: len(axes), :3] = (
                pull.T @ tensor_of(self._directions) - pull.sum(0)[:, None] * axes
            )
        self.activations.backward(self.sample_count, self.samples.matters, gradients)
        return residuals

    def _begin(self, rays: Rays, count: int) -> None:
        self._directions = rays.directions
        size, rows = self._bases.array.shape[1], padded_rows(count)
        field_kernels.evaluate_bases(
            count, self.activations.basis_table, static_width(size), rays.directions, self._bases.array
        )
        torch.mm(self._bases.tensor[:rows], self.activations.head, out=self._folded.tensor[:rows])
        colour, distance = device_zeros((count, 4)), device_zeros((count,))
        self.sums = Sums(self._folded.array, colour, distance, device_full((count,), -1, np.int32))
