"""Taking a batch's samples in rounds, between which the rays that have stopped are dropped.

This wastes few samples behind a surface, while each kernel still runs over one long flat array.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import current_device, device_empty, device_range

_MIN_QUOTA, _MAX_QUOTA = 8, 512
_MIN_ROUND = 16384  # samples; a smaller round costs more to launch than to run


class Round(NamedTuple):
    """One instalment of samples for the rays that are still active. A *slot* is an index into `rays`."""

    rays: NDArray[np.int32]
    quota: int  # the most samples per ray
    counts: NDArray[np.int32]  # by slot
    starts: NDArray[np.int32]  # by slot: where its samples go in the batch's arrays
    found: NDArray[np.float32]  # where each slot's samples wait until then

    @classmethod
    def of(cls, rays: NDArray[np.int32], quota: int, found: NDArray[np.float32]) -> "Round":
        counts, starts = device_empty((2, len(rays)), np.int32)
        return cls(rays, quota, counts, starts, found)

    def lay_out(self, start: int) -> int:
        """Set `starts`, from this offset in the batch on, and return the number of samples."""
        ends = self.counts.cumsum(0)
        self.starts[:] = ends - self.counts + start
        return int(ends[-1])


def trace_in_rounds(
    ray_count: int,
    capacity: int,
    found: NDArray[np.float32],
    find_samples: Callable[[Round], None],
    composite: Callable[[Round, int, int], NDArray[np.bool_]],
    keep: bool,
) -> tuple[NDArray[np.int32], int]:
    """Run rounds until every ray has ended or `capacity` samples are held. Without `keep`, rounds reuse the buffers.

    `find_samples` fills a round's `counts` and `found`. `composite(round, start, count)` evaluates its samples in
    that stretch of the batch's arrays, and flags the slots that stay active.
    Returns the unfinished rays and the number of samples kept.
    """
    active, start, taken = device_range(ray_count), 0, 0
    while len(active) and (quota := _round_quota(len(active), taken, capacity - start)):
        round_ = Round.of(active, quota, found)
        find_samples(round_)
        count = round_.lay_out(start)
        active = active[composite(round_, start, count)]
        start, taken = start + count * keep, taken + quota
    return active, start


def _round_quota(rays: int, taken: int, room: int) -> int:
    """The samples per ray for the next round, given the quotas `taken` so far and the `room` for all the rays."""
    return min(max(_MIN_QUOTA, taken // 2, _MIN_ROUND * current_device().batch_scale // rays), _MAX_QUOTA, room // rays)
