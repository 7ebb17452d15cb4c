"""Tuning that also moves a tree's leaves to where they matter, and stops when validation says so."""

import math
from collections.abc import Callable

import numpy as np

from bakelight.octree.cropping import families_within_crops
from bakelight.octree.gradients import DENSITY_PULL, WEIGHT
from bakelight.octree.refining import Filler, Leaves, merge, split
from bakelight.octree.topology import levels_of
from bakelight.octree.tree import Octree
from bakelight.octree.tuning import RAYS, Tuner, copy_of, on_host
from bakelight.octree.visibility import visible
from bakelight.progress import Report
from bakelight.training.loop import Budget, run
from bakelight.training.pixels import Pixels
from bakelight.training.state import State

FINEST_LEVEL = 10

_LEAVES_A_FACE_CELL = 9.5  # the tree ends with about this many leaves for each cell of one face of its cube
_SPLIT_SHARE = 0.1  # of that number
_SPARE = 1.12  # the first reshaping leaves this many times too many, for pruning to take
_NEGLIGIBLE = 0.01  # the share of all weight that is merged even when there is room for it
_LEAST_WEIGHT = 0.02
_SPLIT_WINDOW, _PRUNE_WINDOW = (0.12, 0.35), (0.45, 0.6)  # of the budget
_RAYS_A_LEAF = 1.2  # what must have been traced before the record is good enough to split by
_PATIENCE, _TOLERANCE = 3, 0.05  # validations in a row that lie this many dB under the best end the tuning


def tune_adaptively(
    tuner: Tuner, pixels: Pixels, fill: Filler | None, growth: float, budget: Budget, report: Report
) -> Octree:
    """The tree that validated best, once tuning had settled, or else the given one. It records that score.

    It has at most `growth` times as many leaves.
    """
    adapter = _Adapter(tuner, pixels, fill, growth)
    run("tune", adapter, budget, report, checks=14, go_on=adapter.go_on)
    psnr = tuner.validate()
    tree = tuner.tree if psnr >= adapter.best_psnr else on_host(adapter.best)
    return tree.with_about(tree.about.scored(max(psnr, adapter.best_psnr)))


class _Adapter:
    KEPT = ("_tuner", "best_arrays", "best_psnr", "_most_leaves", "_rays", "_reshapings", "_worse", "_progress")

    def __init__(self, tuner: Tuner, pixels: Pixels, fill: Filler | None, growth: float) -> None:
        self._tuner, self._fill, self._cameras = tuner, fill, pixels.training_cameras
        tree, count = tuner.working, tuner.working.topology.leaf_count
        self._side = tree.cube_side
        self._detail = tree.space.pixels_across(self._cameras)
        usual_level = int(np.bincount(levels_of(tree.topology.cells), minlength=1).argmax())
        self._most_leaves = round(np.clip(_LEAVES_A_FACE_CELL * 4**usual_level, 0.6 * count, growth * count))
        self._rays = self._reshapings = self._worse = 0
        self._progress = 0.0
        self.best, self.best_psnr = copy_of(tree), tuner.validate()

    @property
    def best_arrays(self) -> State:
        return Leaves.of(self.best, np.zeros(0, np.float32))._asdict()

    @best_arrays.setter
    def best_arrays(self, arrays: State) -> None:
        self.best = Leaves(**arrays).as_tree(self.best)

    def so_far(self) -> Octree:
        return self._tuner.tree

    def step(self, progress: float) -> None:
        # A short budget misses a window, and so never starts what it has no time to finish.
        enough = self._rays / max(self._tuner.working.topology.leaf_count, 1) / _RAYS_A_LEAF
        if self._reshapings == 0 and _SPLIT_WINDOW[0] <= progress < _SPLIT_WINDOW[1] and enough >= 1:
            self._reshape(self._split, _SPARE * self._most_leaves)
        elif self._reshapings == 1 and _PRUNE_WINDOW[0] <= progress < _PRUNE_WINDOW[1] and enough >= 6:
            self._reshape(self._pruned, self._most_leaves)
        self._tuner.step(progress)
        self._rays, self._progress = self._rays + RAYS, progress

    def validate(self) -> float:
        return self._tuner.validate()

    def go_on(self, psnr: float) -> bool:
        if self._progress < _SPLIT_WINDOW[1]:
            return True
        if psnr > self.best_psnr:
            self.best = self._tuner.working  # frees the old copy first
            self.best, self.best_psnr = copy_of(self.best), psnr
        self._worse = self._worse + 1 if psnr < self.best_psnr - _TOLERANCE else 0
        return self._worse < _PATIENCE

    def _reshape(self, change: Callable[[Leaves], Leaves], most_leaves: float) -> None:
        self._tuner.reshape(change(self._tuner.leaves))  # frees the old leaves before merging copies them again
        self._tuner.reshape(self._merged(self._tuner.leaves, most_leaves))
        self._reshapings, self._worse = self._reshapings + 1, 0

    def _split(self, leaves: Leaves) -> Leaves:
        """Split where rays pull hardest on the density, some up and some down: an edge runs through those leaves."""
        finest = min(round(math.log2(max(self._detail, 1))) + 1, FINEST_LEVEL)
        pull = np.where(levels_of(leaves.cells) < finest, leaves.notes[:, DENSITY_PULL], 0)
        count = min(round(_SPLIT_SHARE * self._most_leaves), len(pull) - 1)
        return split(leaves, pull > np.partition(pull, -count - 1)[-count - 1], self._fill)

    def _pruned(self, leaves: Leaves) -> Leaves:
        tree = self._tuner.working
        rays_a_cell = min(1, max(self._detail, 2 ** (tree.topology.depth - 0.5)) / 2**tree.topology.depth)
        seen = visible(tree.volume, tree.space, self._cameras, _LEAST_WEIGHT, rays_a_cell)
        return leaves.take(np.flatnonzero(seen)) if seen.any() else leaves

    def _merged(self, leaves: Leaves, most: float) -> Leaves:
        """Merge the families that carry least weight for each leaf saved. Dropping them would open holes."""
        families = families_within_crops(self._tuner.working, leaves.cells)
        candidates = np.flatnonzero(families.mergeable & (families.sizes > 1))
        weight, saved = families.sums(leaves.notes[:, WEIGHT])[candidates], families.sizes[candidates] - 1
        # A coarser family blurs more for the same weight.
        order = np.argsort(weight / saved * 0.25 ** levels_of(families.parents[candidates]), kind="stable")
        needed = np.searchsorted(np.cumsum(saved[order]), len(leaves.cells) - most)
        free = np.searchsorted(np.cumsum(weight[order], dtype=np.float64), _NEGLIGIBLE * weight.sum())
        chosen = np.zeros(len(families.parents), np.bool_)
        chosen[candidates[order[: max(needed, free)]]] = True
        return merge(leaves, families, chosen, self._side)
