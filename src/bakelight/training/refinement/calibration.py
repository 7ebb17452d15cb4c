"""Correcting each photo's exposure, white balance and pose while a model learns from them.

A model that is still blurred, or that cannot show a reflection, makes every photo look slightly off. So nothing is
corrected until the evidence is well beyond that, and clean photos train exactly as they would without.
"""

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import current_device, current_group, to_device, to_host
from bakelight.geometry.rays import poses_in
from bakelight.scene.metadata import About, Correction, triple
from bakelight.training.data.images import PixelRays, TrainingImages
from bakelight.training.refinement.exposure import Exposures
from bakelight.training.refinement.pose_deltas import PoseDeltas
from bakelight.training.refinement.residuals import Evidence, Residuals
from bakelight.training.state import StateDict, copy_all_into, numbered

_RAYS_PER_VIEW, _MIN_RAYS = 300, 1 << 14  # an update
_WARM_UP_BATCHES = 100  # before which there is no model to compare with
_MIN_OFFSET, _MIN_PIXELS = 1e-3, 0.1  # of the typical photo, as a share of its size, for poses to count as wrong
_TIMES_OFF = 5  # updates in a row. A wrong exposure looks like an offset too, but is corrected by then
_WIDEST_REACH = 0.008  # of a photo's slope, as a share of its size
_LAST_RATE = 0.1


def _usual_side(pixels: TrainingImages) -> float:
    return float(np.median([max(camera.width, camera.height) for camera in pixels.training_cameras]))


class Calibration:
    """The corrections so far. It can follow one model after another, each of which starts from the last one's."""

    def __init__(self, pixels: TrainingImages, correcting: bool) -> None:
        self._given, self.correcting = pixels, correcting
        self._exposures, self._motions = Exposures(pixels.training_cameras), PoseDeltas(pixels.training_cameras)
        self.photo_side = _usual_side(pixels)
        self.poses_are_off = self.moving = False
        self.errors = np.zeros(pixels.training_views)  # mean squares, by view
        self._evidence, self._times_off, self._rays, self.batches = Evidence.blank(pixels.training_views), 0, 0, 0
        self._given_rotations, self._given_positions = np.zeros((0, 3, 3)), np.zeros((0, 3))  # until `follow`

    def state_dict(self) -> StateDict:
        return {
            "exposures": self._exposures.state_dict(),
            "motions": self._motions.state_dict(),
            "evidence": numbered(self._evidence),
            "errors": self.errors,
            "given_rotations": self._given_rotations,
            "given_positions": self._given_positions,
            "poses_are_off": self.poses_are_off,
            "moving": self.moving,
            "times_off": self._times_off,
            "rays": self._rays,
            "batches": self.batches,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._exposures.load_state_dict(state["exposures"])
        self._motions.load_state_dict(state["motions"])
        copy_all_into(self._evidence, state["evidence"])
        self._given_rotations, self._given_positions = state["given_rotations"], state["given_positions"]
        self.errors, self.poses_are_off, self.moving = state["errors"], state["poses_are_off"], state["moving"]
        self._times_off, self._rays, self.batches = state["times_off"], state["rays"], state["batches"]

    def recorded_in(self, about: About) -> About:
        return about.corrected(self.corrections()) if self.correcting else about

    def corrections(self) -> list[Correction]:
        parts = np.exp(self._exposures.log_gains), *np.hsplit(self._motions.values, 2)
        return [Correction(*map(triple, part)) for part in zip(*parts, strict=True)]

    def pixels(self) -> TrainingImages:
        return self._given.corrected(self.corrections())

    def start_moving(self) -> None:
        """Correct poses from now on. What exposures were found from wrong ones is void."""
        self.moving, self._exposures = True, Exposures(self._given.training_cameras)

    def follow(self, pixels: TrainingImages, source: PixelRays, scale: float) -> None:
        """Keep `source` up to date. It holds `self.pixels()` at some size, in a space where a world unit is `scale`."""
        views, self._source, self._scale = pixels.training_views, source, scale
        self._rotations, self._positions = poses_in(source.cameras[:views])
        self._given_rotations = self._rotations @ self._motions.turns.mT
        self._given_positions = self._positions - self._shifts()
        unturned = source.cameras.copy()
        poses_in(unturned)[0][:] = np.eye(3)
        self._unturned = source.photos._replace(cameras=to_device(unturned))
        self._exposures.forget()
        self._focals = np.array([camera.fx for camera in pixels.training_cameras])
        size = _usual_side(pixels)
        self._reach = 2 if self.moving else max(1, round(_WIDEST_REACH * size))
        self._min_offset, self._times_off = max(_MIN_OFFSET * size, _MIN_PIXELS), 0
        self._evidence, self._rays, self.batches = Evidence.blank(views), 0, 0

    def observe(
        self, corners: NDArray[np.int32], loss_weight: NDArray[np.float32], residuals: Residuals, progress: float
    ) -> None:
        """Take note of a batch of single pixels. Poses move less as `progress` nears 1."""
        self.batches += 1
        if not self.correcting or self.batches < _WARM_UP_BATCHES:
            return
        self._evidence.add(self._unturned, corners, loss_weight, residuals, self._reach)
        self._rays += len(corners) * current_group().size
        if self._rays >= max(_RAYS_PER_VIEW * len(self.errors), _MIN_RAYS * current_device().bulk):
            for sums in self._evidence:
                current_group().all_reduce_mean(sums)
            self._update(to_host(self._evidence), progress)
            self._evidence, self._rays = Evidence.blank(len(self.errors)), 0

    def _update(self, evidence: Evidence, progress: float) -> None:
        self.errors = evidence.errors[:, 0] / np.maximum(3 * evidence.errors[:, 1], 1e-30)
        offsets = self._focals * self._motions.propose(evidence, self._scale)
        self._times_off = self._times_off + 1 if np.median(offsets) > self._min_offset else 0
        self.poses_are_off = self._times_off >= _TIMES_OFF
        if self.moving:
            self._motions.advance(float(np.interp(progress, (0.5, 1), (1, _LAST_RATE))))
            self._rotations[:] = self._given_rotations @ self._motions.turns
            self._positions[:] = self._given_positions + self._shifts()
        if not (self.moving and self._times_off):  # a picture that is out of place seems brighter or darker too
            self._exposures.update(evidence)
            self._source.gains[: len(self.errors), :3] = np.exp(self._exposures.log_gains)
        self._source.upload()

    def _shifts(self) -> NDArray[np.float64]:
        return np.asarray(self._scale * np.einsum("nij,nj->ni", self._given_rotations, self._motions.values[:, 3:]))
