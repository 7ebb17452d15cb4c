"""Tuning that also moves a tree's leaves to where they matter, and stops when validation says so."""

import math
from collections.abc import Callable

import numpy as np

from bakelight.octree.config import TreeTuneConfig
from bakelight.octree.tree.cropping import families_within_crops
from bakelight.octree.tree.octree import Octree
from bakelight.octree.tree.refinement import Filler, Leaves, merge, split
from bakelight.octree.tree.topology import levels_of
from bakelight.octree.tree.visibility import visible
from bakelight.octree.tune.gradients import DENSITY_PULL, WEIGHT
from bakelight.octree.tune.tuner import TreeTuner, copy_of, on_host
from bakelight.training.data.images import TrainingImages
from bakelight.training.loop import StepMetrics, better_validated, train
from bakelight.training.stage import Context
from bakelight.training.state import StateDict

FINEST_LEVEL = 10
_PRUNE_RAYS = 6  # times as many rays as splitting needs, before the weights tell what to prune


def tune_adaptively(
    tuner: TreeTuner, pixels: TrainingImages, fill: Filler | None, config: TreeTuneConfig, context: Context
) -> Octree:
    """The tree that validated best, once tuning had settled, or else the given one. It records that score."""
    adapter = _SplitMergeTrainer(tuner, pixels, fill, config)
    train("tune", adapter, context, validations=config.validations, on_validation=adapter.go_on)
    return on_host(better_validated(tuner.working.scored(tuner.validate()), adapter.best.scored(adapter.best_psnr)))


class _SplitMergeTrainer:
    def __init__(self, tuner: TreeTuner, pixels: TrainingImages, fill: Filler | None, config: TreeTuneConfig) -> None:
        self._tuner, self._fill, self._cameras, self._config = tuner, fill, pixels.training_cameras, config
        tree, count = tuner.working, tuner.working.topology.leaf_count
        self._side = tree.cube_side
        self._detail = tree.space.pixels_across(self._cameras)
        usual_level = int(np.bincount(levels_of(tree.topology.cells), minlength=1).argmax())
        self._max_leaves = round(
            np.clip(config.leaves_per_face_cell * 4**usual_level, 0.6 * count, config.max_growth * count)
        )
        self._rays = self._reshapings = self._worse = 0
        self._progress = 0.0
        self.best, self.best_psnr = copy_of(tree), tuner.validate()

    def state_dict(self) -> StateDict:
        return {
            "tuner": self._tuner.state_dict(),
            "best": Leaves.of(self.best, np.zeros(0, np.float32))._asdict(),
            "best_psnr": self.best_psnr,
            "rays": self._rays,
            "reshapings": self._reshapings,
            "worse": self._worse,
            "progress": self._progress,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._tuner.load_state_dict(state["tuner"])
        self.best, self.best_psnr = Leaves(**state["best"]).as_tree(self.best), state["best_psnr"]
        self._rays, self._reshapings = state["rays"], state["reshapings"]
        self._worse, self._progress = state["worse"], state["progress"]

    def metrics(self) -> StepMetrics:
        return self._tuner.metrics()

    def snapshot(self) -> Octree:
        return self._tuner.tree

    def step(self, progress: float) -> None:
        # A short budget misses a window, and so never starts what it has no time to finish.
        config = self._config
        enough = self._rays / max(self._tuner.working.topology.leaf_count, 1) / config.split_rays_per_leaf
        if self._reshapings == 0 and _within(config.split_window, progress) and enough >= 1:
            self._reshape(self._split, config.spare_leaves * self._max_leaves)
        elif self._reshapings == 1 and _within(config.prune_window, progress) and enough >= _PRUNE_RAYS:
            self._reshape(self._pruned, self._max_leaves)
        self._tuner.step(progress)
        self._rays, self._progress = self._rays + self._config.rays_per_step, progress

    def validate(self) -> float:
        return self._tuner.validate()

    def go_on(self, psnr: float) -> bool:
        if self._progress < self._config.split_window[1]:
            return True
        if psnr > self.best_psnr:
            self.best = self._tuner.working  # frees the old copy first
            self.best, self.best_psnr = copy_of(self.best), psnr
        self._worse = self._worse + 1 if psnr < self.best_psnr - self._config.tolerance_db else 0
        return self._worse < self._config.patience

    def _reshape(self, change: Callable[[Leaves], Leaves], max_leaves: float) -> None:
        self._tuner.reshape(change(self._tuner.leaves))  # frees the old leaves before merging copies them again
        self._tuner.reshape(self._merged(self._tuner.leaves, max_leaves))
        self._reshapings, self._worse = self._reshapings + 1, 0

    def _split(self, leaves: Leaves) -> Leaves:
        """Split where rays pull hardest on the density, some up and some down: an edge runs through those leaves."""
        finest = min(round(math.log2(max(self._detail, 1))) + 1, FINEST_LEVEL)
        pull = np.where(levels_of(leaves.cells) < finest, leaves.notes[:, DENSITY_PULL], 0)
        count = min(round(self._config.split_fraction * self._max_leaves), len(pull) - 1)
        return split(leaves, pull > np.partition(pull, -count - 1)[-count - 1], self._fill)

    def _pruned(self, leaves: Leaves) -> Leaves:
        tree = self._tuner.working
        rays_per_cell = min(1, max(self._detail, 2 ** (tree.topology.depth - 0.5)) / 2**tree.topology.depth)
        seen = visible(tree.volume, tree.space, self._cameras, self._config.prune_min_weight, rays_per_cell)
        return leaves.take(np.flatnonzero(seen)) if seen.any() else leaves

    def _merged(self, leaves: Leaves, most: float) -> Leaves:
        """Merge the families that carry least weight for each leaf saved. Dropping them would open holes."""
        families = families_within_crops(self._tuner.working, leaves.cells)
        candidates = np.flatnonzero(families.mergeable & (families.sizes > 1))
        weight, saved = families.sums(leaves.notes[:, WEIGHT])[candidates], families.sizes[candidates] - 1
        # A coarser family blurs more for the same weight.
        order = np.argsort(weight / saved * 0.25 ** levels_of(families.parents[candidates]), kind="stable")
        needed = np.searchsorted(np.cumsum(saved[order]), len(leaves.cells) - most)
        free = np.searchsorted(
            np.cumsum(weight[order], dtype=np.float64), self._config.negligible_weight * weight.sum()
        )
        chosen = np.zeros(len(families.parents), np.bool_)
        chosen[candidates[order[: max(needed, free)]]] = True
        return merge(leaves, families, chosen, self._side)


def _within(window: tuple[float, float], progress: float) -> bool:
    return window[0] <= progress < window[1]
