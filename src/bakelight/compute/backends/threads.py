"""The one pool of threads on which all CPU work runs."""

import contextvars
import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from bakelight.compute.host.resources import limit_library_threads
from bakelight.compute.host.resources import thread_count as thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# PyTorch's threads would otherwise spin between its calls, on the cores that our kernels need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
limit_library_threads()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="bakelight")


def run_on_threads(work: Callable[[], None], threads: int) -> None:
    """Run `work`, which takes its tasks from a shared counter, here and on up to `threads - 1` others."""
    futures = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()


def map_on_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map a function over items in parallel. It helps with calls that release the GIL, such as decoding images."""
    context = contextvars.copy_context()  # which holds the current device
    return list(_pool(os.getpid()).map(lambda item: context.copy().run(function, item), items))
