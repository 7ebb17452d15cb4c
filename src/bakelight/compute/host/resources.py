"""The cores and the memory that this process may use, which in a container are fewer than the machine has."""

import functools
import math
import os
import sys

import numba
import psutil
from threadpoolctl import ThreadpoolController

from bakelight.compute.host import cgroups
from bakelight.compute.host.torchrun import local_world_size

_cpu_quota = functools.cache(cgroups.cpu_quota)  # every launch asks


def thread_count() -> int:
    """The number of threads that this process works on.

    `NUMBA_NUM_THREADS`, or else what the CPU affinity and quota allow, is divided among `torchrun`'s local processes.
    """
    threads = numba.config.NUMBA_NUM_THREADS  # by default, the affinity
    if "NUMBA_NUM_THREADS" not in os.environ:
        threads = math.ceil(min(threads, _cpu_quota()))
    return max(int(threads) // local_world_size(), 1)


def usable_cores() -> float:
    """How many cores' worth of work those threads can do. Under a quota it may be a fraction."""
    return min(thread_count(), _cpu_quota() / local_world_size())


def usable_memory() -> int:
    """The machine's memory in bytes, or less under a cgroup or a `ulimit`. Memory in use is not subtracted."""
    limits = [psutil.virtual_memory().total, cgroups.memory_quota()]
    if sys.platform == "linux":
        soft_limits = (psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
        limits += [limit for limit in soft_limits if limit != psutil.RLIM_INFINITY]
    return int(min(limits))


def limit_library_threads() -> None:
    """Hold BLAS and OpenMP to `thread_count`. Left alone, they start a thread for each core that they can see."""
    if (threads := thread_count()) < numba.config.NUMBA_DEFAULT_NUM_THREADS:
        os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # for libraries yet to load, and child processes
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(min(library.num_threads or threads, threads))
