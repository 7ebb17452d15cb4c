"""Similarity transforms between two coordinate frames, and fitting them to cameras or to rays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakelight.geometry.camera import Camera, sample_indices, spread_of, unit

# Two reconstructions of the same photos differ by less, in radians and in spreads of the cameras.
_MAX_ROTATION, _MAX_SHIFT = 0.09, 0.15
_MAX_PAIRED = 200  # the most cameras that are compared pairwise
_RANSAC_TRIALS, _NEWTON_STEPS = 1500, 12  # enough to draw three right matches where one in six is right

Floats = NDArray[np.float64]


class Similarity(NamedTuple):
    """The map `scale · rotation @ point + translation`."""

    scale: float
    rotation: Floats
    translation: Floats

    def points(self, points: ArrayLike) -> Floats:
        return np.asarray(self.scale * np.asarray(points) @ self.rotation.T + self.translation)

    def camera(self, camera: Camera) -> Camera:
        pose = np.column_stack([self.rotation @ camera.pose[:3, :3], self.points(camera.position)])
        return replace(camera, pose=pose)


class Matches(NamedTuple):
    """Rays in one frame, each of which should pass through a point in the other. All are (n, 3)."""

    origins: Floats
    directions: Floats
    points: Floats

    @classmethod
    def joined(cls, parts: Sequence["Matches"]) -> "Matches":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def part(self, which: NDArray[np.bool_]) -> "Matches":
        return Matches._make(values[which] for values in self)

    def errors(self, similarity: Similarity) -> Floats:
        """The residuals (n, 3) from each transformed ray's direction to its point's. Small ones are in radians."""
        return unit(self.points - similarity.points(self.origins)) - self.directions @ similarity.rotation.T


def nearest_rotation(matrices: Floats) -> Floats:
    """The rotations nearest to matrices (…, 3, 3), in least squares."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return np.asarray(left @ right)


def pose_gaps(cameras: Sequence[Camera], targets: Sequence[Camera]) -> Floats:
    """Each camera's distance from its target, where 1 is the most that two reconstructions of a capture differ."""
    differences = np.array([camera.pose - target.pose for camera, target in zip(cameras, targets, strict=True)])
    angles = np.linalg.norm(differences[:, :3, :3], axis=(1, 2)) / np.sqrt(2)
    shifts = np.linalg.norm(differences[:, :3, 3], axis=1) / spread_of(targets)
    return np.asarray(np.maximum(angles / _MAX_ROTATION, shifts / _MAX_SHIFT))


def fit_to_cameras(cameras: Sequence[Camera], targets: Sequence[Camera]) -> Similarity | None:
    """The similarity that takes most of the cameras, and at least two, to their targets. None if there is none."""
    if len(cameras) < 2:
        return None
    chosen = sample_indices(len(cameras), _MAX_PAIRED)
    cameras, targets = [cameras[index] for index in chosen], [targets[index] for index in chosen]
    starts, ends = (np.array([camera.pose[:3] for camera in group]) for group in (cameras, targets))
    rotations = ends[..., :3] @ starts[..., :3].mT
    alike = np.linalg.norm(rotations[:, None] - rotations, axis=(2, 3)) / np.sqrt(2) < _MAX_ROTATION
    agreeing = alike[alike.sum(axis=1).argmax()]
    rotation = nearest_rotation(rotations[agreeing].mean(axis=0))
    rotated, target_positions = starts[agreeing, :, 3] @ rotation.T, ends[agreeing, :, 3]
    before, after = (np.linalg.norm(points[:, None] - points, axis=2) for points in (rotated, target_positions))
    apart = (before > 0) & (after > 0)
    scale = float(np.median(after[apart] / before[apart])) if apart.any() else 1.0
    similarity = Similarity(scale, rotation, np.median(target_positions - scale * rotated, axis=0))
    fitting = int((pose_gaps(list(map(similarity.camera, cameras)), targets) < 1).sum())
    return similarity if fitting > max(len(cameras) / 2, 1) else None


def fit_to_rays(start: Similarity, matches: Matches, tolerance: float) -> Similarity:
    """Refine a similarity so that the rays meet their points. Errors beyond the angle `tolerance` count little."""
    from scipy.optimize import least_squares  # slow to import, and viewing does not need it
    from scipy.spatial.transform import Rotation

    pivot = np.median(matches.points, axis=0)
    size = float(np.median(np.linalg.norm(matches.points - start.points(matches.origins), axis=1)))

    def updated(values: Floats) -> Similarity:
        rotation, zoom = Rotation.from_rotvec(values[:3]).as_matrix(), float(np.exp(values[6]))
        translation = zoom * rotation @ (start.translation - pivot) + pivot + size * values[3:6]
        return Similarity(zoom * start.scale, rotation @ start.rotation, translation)

    def residuals(values: Floats) -> Floats:
        """The last residual fixes the scale where nothing else does, as with one camera."""
        return np.append(matches.errors(updated(values)), tolerance * values[6])

    return updated(least_squares(residuals, np.zeros(7), loss="cauchy", f_scale=tolerance, max_nfev=30).x)


def resect(matches: Matches, distances: Floats, tolerance: float) -> tuple[Similarity, NDArray[np.bool_]]:
    """Find the rigid motion of one camera that brings the most rays within `tolerance` of their points.

    Returns the motion and its inliers. This is RANSAC on three points, whose depths Newton's method finds from
    the rough `distances`.
    """
    triples = np.random.default_rng(0).integers(len(distances), size=(_RANSAC_TRIALS, 3))
    directions, points, depths = matches.directions[triples], matches.points[triples], distances[triples]
    sides = np.square(points - np.roll(points, -1, 1)).sum(axis=2)
    cosines = np.sum(directions * np.roll(directions, -1, 1), axis=2)
    identity, following = np.eye(3), np.roll(np.eye(3), 1, axis=1)
    for _ in range(_NEWTON_STEPS):
        others = np.roll(depths, -1, 1)
        errors = depths**2 + others**2 - 2 * depths * others * cosines - sides
        jacobians = 2 * (
            (depths - others * cosines)[..., None] * identity + (others - depths * cosines)[..., None] * following
        )
        depths = np.clip(depths - (np.linalg.pinv(jacobians) @ errors[..., None])[..., 0], depths / 2, 2 * depths)
    seen = directions * depths[..., None]
    rotations = nearest_rotation((points - points.mean(axis=1, keepdims=True)).mT @ seen)
    positions = (points - seen @ rotations.mT).mean(axis=1)

    def motion(trial: int) -> Similarity:
        return Similarity(1, rotations[trial], positions[trial] - rotations[trial] @ matches.origins[0])

    def inliers(similarity: Similarity) -> NDArray[np.bool_]:
        return np.asarray(np.linalg.norm(matches.errors(similarity), axis=1) < tolerance)

    rough = max(map(motion, range(_RANSAC_TRIALS)), key=lambda trial: int(inliers(trial).sum()))
    found = fit_to_rays(rough, matches, tolerance / 2)
    return found, inliers(found)
