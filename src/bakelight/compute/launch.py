"""Kernels: functions for one item or one tile of items, run over many."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bakelight.compute.arrays import holder_of
from bakelight.compute.backends.threads import run_together, thread_count
from bakelight.compute.compiler import kernel_function, specialise, with_body
from bakelight.compute.devices import Device
from bakelight.compute.lang.atomics import atomic_reserve
from bakelight.compute.lang.shuffles import iota

LANES = 16  # of a CPU
THREADS_PER_BLOCK = 64  # few, since a batch has few rays to spread over a GPU

BODY: Any = None  # set for each kernel by `with_body`


class Tile(NamedTuple):
    """Consecutive items, one in each lane."""

    first: int  # the item in lane 0
    size: int  # how many lanes hold an item
    lane: Any  # the vector 0, 1, 2, …
    live: Any  # lane < size
    group: int


def _drive_items(cursor: Any, count: int, share: int, _groups: int, arguments: tuple[Any, ...]) -> None:
    start = atomic_reserve(cursor, share)
    while start < count:
        for item in range(start, min(start + share, count)):
            BODY(item, *arguments)
        start = atomic_reserve(cursor, share)


def _drive_tiles(cursor: Any, count: int, share: int, groups: int, arguments: tuple[Any, ...]) -> None:
    lane = iota(LANES)
    shares = (count + share - 1) // share
    task = atomic_reserve(cursor, 1)
    while task < shares * groups:
        start = task % shares * share
        for first in range(start, min(start + share, count), LANES):
            size = min(LANES, count - first)
            BODY(Tile(first, size, lane, lane < size, task // shares), *arguments)
        task = atomic_reserve(cursor, 1)


def _item_thread(item: int, _group: int, arguments: tuple[Any, ...]) -> None:
    BODY(item, *arguments)


def _tile_thread(item: int, group: int, arguments: tuple[Any, ...]) -> None:
    lane = iota(1)
    BODY(Tile(item, 1, lane, lane < 1, group), *arguments)


def _drive_threads(count: int, groups: int, arguments: tuple[Any, ...]) -> None:
    for group in range(groups):
        for item in range(count - 1, -1, -1):
            BODY(item, group, arguments)


def grid_for(count: int, groups: int) -> tuple[int, int]:
    """A GPU's blocks along x and y."""
    return -(-count // THREADS_PER_BLOCK), groups


class Kernel:
    """Call as `kernel(count, *arguments)`. Arguments are numbers, C-contiguous arrays and named tuples of them."""

    everything: ClassVar[list["Kernel"]] = []

    def __init__(self, function: Callable[..., None], share: int, tiled: bool) -> None:
        self.body = kernel_function(function)
        self.name = f"{function.__module__}.{function.__name__}"
        self.share, self.tiled = share, tiled
        Kernel.everything.append(self)

    @functools.cached_property
    def thread(self) -> Any:
        """`thread(item, group, arguments)`: what one thread of a GPU does."""
        return kernel_function(with_body(_tile_thread if self.tiled else _item_thread, self.body))

    @functools.cached_property
    def emulation(self) -> Any:
        """`emulation(count, groups, arguments)` runs all those threads on the CPU."""
        return specialise(_drive_threads, self.thread)

    @functools.cached_property
    def _driver(self) -> Any:
        return specialise(_drive_tiles if self.tiled else _drive_items, self.body)

    @property
    def argument_types(self) -> list[Any]:
        """The types with which the CPU has run it so far."""
        return [signature[-1] for driver in (self.emulation, self._driver) for signature in driver.signatures]

    def __call__(self, count: int, *arguments: Any, groups: int = 1, in_order: bool = False) -> None:
        """Run the kernel for `count` items, on the device that holds any of its arrays.

        A tile kernel runs over them once for each of `groups`. With `in_order`, a CPU gives each group to one
        thread, so groups that `add_to` or `adjust` separate memory need no atomics, and repeat exactly.
        """
        if count == 0:
            return
        if Device.opened and (device := holder_of(arguments)):
            device.launch(self, count, groups, arguments)
            return
        drive, cursor = self._driver, np.zeros(1, np.int64)
        share = count if in_order else self.share
        tasks = groups * -(-count // share)
        run_together(lambda: drive(cursor, count, share, groups, arguments), min(tasks, thread_count()))


def kernel(share: int) -> Callable[[Callable[..., None]], Kernel]:
    """Declare `function(item, *arguments)`. A thread takes `share` items at a time: aim for 50 µs of work."""
    return lambda function: Kernel(function, share, tiled=False)


def tile_kernel(share: int) -> Callable[[Callable[..., None]], Kernel]:
    """Declare `function(tile, *arguments)`. `share` is as for `kernel`, and a multiple of the lane count."""
    return lambda function: Kernel(function, share, tiled=True)
