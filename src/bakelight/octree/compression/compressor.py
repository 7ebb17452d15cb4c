"""Compressing a tree: merge the leaves that can be spared, then quantise part by part, tuning what is still free."""

import math
from dataclasses import replace

import numpy as np

from bakelight.compression.rate_control import allowed_error, require_plausible, shrink_to_size, solve
from bakelight.compression.visible_error import VisibleError
from bakelight.events import Progress, Report
from bakelight.geometry.basis import Basis
from bakelight.octree.compression.codec import Codec, Parts
from bakelight.octree.compression.reference_views import reference_images, tree_viewpoints
from bakelight.octree.config import LeafConfig
from bakelight.octree.tree.cropping import families_within_crops, photos_for
from bakelight.octree.tree.octree import Octree
from bakelight.octree.tree.refinement import Families, Leaves, merge
from bakelight.octree.tree.topology import levels_of
from bakelight.octree.tune.gradients import COLOUR_SQUARES, DENSITY_SQUARES, WEIGHT
from bakelight.octree.tune.tuner import TreeTuner
from bakelight.training.data.images import TrainingImages

_MAX_PSNR_LOSS = 0.5  # dB on the validation pixels
_DEFAULT_PSNR = 33  # for a scene that does not know its own
_MERGE_FRACTION = 0.3  # of the allowed error, before tuning
_BITS_PER_LEAF = 16  # where a size is given, fewer leaves serve better than fewer bits than this
_UNTUNED_EXCESS = 1.1  # how much more error one-shot quantisation has than what tuning leaves
_INITIAL_RD_LAMBDA = 35  # × allowed error / leaves
_PREVIEW_LEAVES, _PREVIEW_RD_LAMBDA = 150_000, 1.5e-3  # rd_lambda is this over the number of leaves

# Tuning for trial merges, after merging, once the lobes are quantised, and once the densities are too.
_TRIAL = LeafConfig(squares_decay=1, importance_correction=0.7)
_ALL = LeafConfig(colour_lr=0.3, density_lr=0.3, importance_correction=1)
_BASE_AND_DENSITY = LeafConfig(colour_lr=1.5, density_lr=0.3, band_lr_scale=0, importance_correction=0.7)
_BASE = LeafConfig(colour_lr=1, density_lr=0, band_lr_scale=0, importance_correction=0.7)


def compress(tree: Octree, max_bytes: int | None, photos: TrainingImages | None, report: Report) -> Octree:
    """Compress a tree to at most `max_bytes` or, with no size given, as far as it looks almost the same."""
    require_plausible(max_bytes)
    tree.require_leaves()
    report(Progress("compress", 0))
    job = _TreeCompressor(_in_harmonics(tree), photos, max_bytes, report)
    job.merge()
    return job.quantise()


def preview(tree: Octree) -> Octree:
    """A rough version of a few hundred kilobytes, to show while the real one loads."""
    tree.require_leaves()
    leaves = Leaves.of(tree, np.zeros((tree.topology.leaf_count, 0), np.float32))
    while len(leaves.cells) > _PREVIEW_LEAVES:
        families = Families.of(leaves.cells)
        levels = levels_of(families.parents)
        leaves = merge(leaves, families, levels == levels.max(), tree.cube_side)
    rough = _in_harmonics(leaves.as_tree(tree))
    codec = Codec(rough, np.full(len(leaves.cells), 1 / len(leaves.cells), np.float32), tree_viewpoints(tree))
    parts = codec.parts_at(_PREVIEW_RD_LAMBDA / len(leaves.cells))
    return replace(codec.tree_of(parts), encoded=codec.stored(parts))


def _in_harmonics(tree: Octree) -> Octree:
    """Convert spherical Gaussians to harmonics, since the codec builds its lobes as sums of harmonics."""
    return tree if tree.gaussians is None else tree.in_basis(Basis(25))


class _TreeCompressor:
    """One compression of a tree: call `merge`, then `quantise`."""

    def __init__(self, tree: Octree, photos: TrainingImages | None, max_bytes: int | None, report: Report) -> None:
        images = photos_for(tree, photos) if photos else reference_images(tree)
        self._tree, self._cameras, self._max_bytes, self._report = tree, images.training_cameras, max_bytes, report
        self._tuner = TreeTuner(tree, images, 0, _ALL)
        self._original_error = 10 ** (-self._tuner.validate() / 10)
        self._allowed = allowed_error(tree.about, _MAX_PSNR_LOSS, _DEFAULT_PSNR)
        self._visible_error = VisibleError(tree, self._cameras)

    def merge(self) -> None:
        """Merge sibling leaves, within the error budget or until few enough are left for the size."""
        max_leaves = math.inf if self._max_bytes is None else 8 * self._max_bytes / _BITS_PER_LEAF
        leaves = Leaves.of(self._tree, np.zeros_like(self._tuner.history))
        while True:
            count, leaves = len(leaves.cells), self._merge_round(leaves, max_leaves)
            if len(leaves.cells) <= max_leaves or len(leaves.cells) == count:
                break
        self._tuner.reshape(leaves)
        self._tune(_ALL, 5, 0.35, 0.5)

    def _merge_round(self, leaves: Leaves, max_leaves: float) -> Leaves:
        """Merge every family on trial, measure the error that each adds, and keep only the cheap merges."""
        tuner, families = self._tuner, families_within_crops(self._tree, leaves.cells)
        tuner.reshape(merge(leaves, families, families.mergeable, self._tree.cube_side))
        self._tune(_TRIAL, 1.5, 0.15, 0.2)
        self._tune(_TRIAL, 3, 0.2, 0.3)
        trial, candidates = tuner.leaves, np.flatnonzero(families.mergeable & (families.sizes > 1))
        rows, saved = np.searchsorted(trial.cells, families.parents[candidates]), families.sizes[candidates] - 1
        stats = trial.stats[rows]
        damage = np.sqrt(stats[:, DENSITY_SQUARES] + 4 * stats[:, COLOUR_SQUARES] + np.float32(1e-6) * stats[:, WEIGHT])
        order = np.argsort(damage**2 / saved, kind="stable")
        errors = np.cumsum(damage[order], dtype=np.float64) / (damage.sum() + 1e-30) * self._added_error(tuner.tree)

        def with_first(count: np.integer | int) -> Leaves:
            chosen = np.zeros(len(families.parents), np.bool_)
            chosen[candidates[order[:count]]] = True
            kept = np.sort(rows[order[:count]])
            return leaves.replacing(chosen.repeat(families.sizes), trial.take(kept))

        def measured(error: float) -> float:
            merged = with_first(np.searchsorted(errors, error)).as_tree(self._tree)
            return max(self._added_error(merged) / allowed, self._visible_error.of(merged).excess / _MERGE_FRACTION)

        allowed = _MERGE_FRACTION * self._allowed
        if self._max_bytes is None:
            return with_first(np.searchsorted(errors, solve(measured, allowed, 1.2, tolerance=0.35, attempts=4)))
        # The costliest merges wait for the next round, where they compete with those of a level further up.
        needed = int(np.searchsorted(np.cumsum(saved[order]), len(leaves.cells) - max_leaves)) + 1
        return with_first(max(int(np.searchsorted(errors, allowed / 10)), min(needed, math.ceil(0.7 * len(order)))))

    def quantise(self) -> Octree:
        """Quantise the lobes, the densities and the base colours in turn, tuning what is still free after each."""
        tuner, tree, max_bytes = self._tuner, self._tuner.tree, self._max_bytes
        weights = tuner.history[:, WEIGHT] + np.float32(0.1)  # a leaf that no ray happened to meet still counts
        codec = Codec(tree, weights / weights.sum(), self._cameras)
        visible = VisibleError(tree, self._cameras)  # from the tuned tree, since what tuning gained is no error

        def with_stream(parts: Parts) -> Octree:
            return replace(tree, encoded=codec.stored(parts))

        def excess(rd_lambda: float) -> float:
            parts = codec.parts_at(rd_lambda)
            if max_bytes is None:
                rounded = codec.tree_of(parts)
                return max(self._added_error(rounded) / (_UNTUNED_EXCESS * self._allowed), visible.of(rounded).excess)
            return len(with_stream(parts).to_bytes()) / max_bytes

        self._report(Progress("compress", 0.55))
        first, slope = _INITIAL_RD_LAMBDA * self._allowed / len(weights), 0.6 if max_bytes is None else -0.4
        rd_lambda = solve(excess, first, slope, tolerance=0.1, attempts=4)
        parts = codec.parts_at(rd_lambda)

        rounded = codec.tree_of(parts)
        tuner.reshape(tuner.leaves._replace(density=tree.density.copy(), coefficients=rounded.coefficients))
        self._tune(_BASE_AND_DENSITY, 3, 0.7, 0.85)
        parts = parts._replace(density=codec.density_at(tuner.tree, rd_lambda))
        tuner.tree.density[:] = codec.densities_of(parts.density)
        self._tune(_BASE, 1.5, 0.85, 0.95)
        parts = parts._replace(base=codec.base_at(tuner.tree, rd_lambda))

        def encode_again(rd_lambda: float, retry: int) -> Octree:
            nonlocal parts  # coarser base colours come first, since they keep what tuning has gained
            parts = (
                parts._replace(base=codec.base_at(tuner.tree, rd_lambda)) if retry < 2 else codec.parts_at(rd_lambda)
            )
            return with_stream(parts)

        result = shrink_to_size(with_stream(parts), rd_lambda, max_bytes, encode_again)
        self._report(Progress("compress", 1))
        return replace(codec.tree_of(parts), encoded=result.encoded)

    def _added_error(self, tree: Octree) -> float:
        return float(max(10 ** (-self._tuner.score(tree) / 10) - self._original_error, 1e-9))

    def _tune(self, config: LeafConfig, rays_per_leaf: float, start: float, end: float) -> None:
        tuner = self._tuner
        tuner.restart(config)
        steps = max(math.ceil(rays_per_leaf * len(tuner.history) / config.rays_per_step), 8)
        for step in range(steps):
            self._report(Progress("compress", start + (end - start) * step / steps))
            tuner.step(step / steps)
