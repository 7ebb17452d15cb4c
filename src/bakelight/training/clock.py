"""The clock that budgets run on."""

import time
from collections.abc import Callable

from bakelight.compute import seconds_compiling


def working_time() -> float:
    """A clock in seconds that stands still while kernels compile."""
    return time.perf_counter() - seconds_compiling()


def seconds_taken(action: Callable[[], object], tries: int = 1) -> float:
    """The least of so many tries, since the first finds the caches cold."""
    seconds = []
    for _ in range(tries):
        start = working_time()
        action()
        seconds.append(working_time() - start)
    return min(seconds)
