"""Kernels: functions for one item or one tile of items, run over many."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bakelight.compute.compiling import kernel_function, specialise
from bakelight.compute.memory import claim
from bakelight.compute.shuffles import counting
from bakelight.compute.threads import run_together, thread_count

CPU_LANES = 16

# Set for each kernel by `specialise`.
BODY: Any = None
LANES = 1


class Tile(NamedTuple):
    """Consecutive items, one in each lane."""

    first: int  # the item in lane 0
    size: int  # how many lanes hold an item
    lane: Any  # the vector 0, 1, 2, …
    live: Any  # lane < size
    group: int


def _drive_items(cursor: Any, count: int, share: int, _groups: int, arguments: tuple[Any, ...]) -> None:
    start = claim(cursor, share)
    while start < count:
        for item in range(start, min(start + share, count)):
            BODY(item, *arguments)
        start = claim(cursor, share)


def _drive_tiles(cursor: Any, count: int, share: int, groups: int, arguments: tuple[Any, ...]) -> None:
    lane = counting(LANES)
    shares = (count + share - 1) // share
    task = claim(cursor, 1)
    while task < shares * groups:
        start = task % shares * share
        for first in range(start, min(start + share, count), LANES):
            size = min(LANES, count - first)
            BODY(Tile(first, size, lane, lane < size, task // shares), *arguments)
        task = claim(cursor, 1)


class Kernel:
    """Call as `kernel(count, *arguments)`. Arguments are numbers, C-contiguous arrays and named tuples of them."""

    everything: ClassVar[list["Kernel"]] = []

    def __init__(self, function: Callable[..., None], share: int, tiled: bool) -> None:
        self.body = kernel_function(function)
        self.name = f"{function.__module__}.{function.__name__}"
        self.share, self.tiled = share, tiled
        self._drivers: dict[int, Any] = {}
        Kernel.everything.append(self)

    @property
    def argument_types(self) -> list[Any]:
        """The types with which it has been called so far."""
        return [signature[-1] for driver in self._drivers.values() for signature in driver.signatures]

    def __call__(self, count: int, *arguments: Any, groups: int = 1, in_order: bool = False) -> None:
        """Run the kernel for `count` items.

        A tile kernel runs over them once for each of `groups`. With `in_order`, a CPU gives each group to one
        thread, so groups that `add_to` separate memory need no atomics, and repeat exactly.
        """
        if count == 0:
            return
        if CPU_LANES not in self._drivers:
            driver = _drive_tiles if self.tiled else _drive_items
            self._drivers[CPU_LANES] = specialise(driver, self.body, LANES=CPU_LANES)
        drive, cursor = self._drivers[CPU_LANES], np.zeros(1, np.int64)
        share = count if in_order else self.share
        tasks = groups * -(-count // share)
        run_together(lambda: drive(cursor, count, share, groups, arguments), min(tasks, thread_count()))


def kernel(share: int) -> Callable[[Callable[..., None]], Kernel]:
    """Declare `function(item, *arguments)`. A thread takes `share` items at a time: aim for 50 µs of work."""
    return lambda function: Kernel(function, share, tiled=False)


def tile_kernel(share: int) -> Callable[[Callable[..., None]], Kernel]:
    """Declare `function(tile, *arguments)`. `share` is as for `kernel`, and a multiple of the lane count."""
    return lambda function: Kernel(function, share, tiled=True)
