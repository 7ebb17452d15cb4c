"""The clock that time budgets run on. It counts only the time in which the process could work.

It stands still while kernels compile, and while the process is suspended (SIGSTOP, a paused container, a laptop's
lid). No system clock leaves out all of those, so a heartbeat thread looks for gaps in which nothing ran.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

_HEARTBEAT_SECONDS = 0.05
_MIN_PAUSE_SECONDS = 0.3  # several times the longest wait that a CPU quota imposes
# A library call that holds the interpreter lock delays the heartbeat too, but it uses the processor meanwhile.
_MAX_BUSY_FRACTION = 0.25


class _WorkClock(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._lock = threading.RLock()  # a signal handler may read the clock
        self._seconds, self._wall, self._cpu = 0.0, time.perf_counter(), time.process_time()
        self._compilations = self._heartbeats = 0

    def read(self) -> float:
        with self._lock:
            wall, cpu = time.perf_counter(), time.process_time()
            gap, busy = wall - self._wall, cpu - self._cpu
            suspended = self._heartbeats and gap > _MIN_PAUSE_SECONDS and busy < _MAX_BUSY_FRACTION * gap
            if not (suspended or self._compilations):
                self._seconds += gap
            self._wall, self._cpu = wall, cpu
            return self._seconds

    def change(self, *, compilations: int = 0, heartbeats: int = 0) -> None:
        with self._lock:
            self.read()
            self._compilations += compilations
            self._heartbeats += heartbeats

    def on_start(self, _: Any) -> None:
        self.change(compilations=1)

    def on_end(self, _: Any) -> None:
        self.change(compilations=-1)


_clock = _WorkClock()
event.register("numba:compile", _clock)


def working_time() -> float:
    """The working time in seconds, from an arbitrary origin."""
    return _clock.read()


class Stopwatch:
    """Measures the working time since it was made or set."""

    def __init__(self) -> None:
        self._origin = working_time()

    def now(self) -> float:
        return working_time() - self._origin

    def set(self, seconds: float) -> None:
        self._origin = working_time() - seconds


@contextmanager
def excluding_pauses() -> Iterator[None]:
    """Within this block, `working_time` leaves out the time for which the process is suspended."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            _clock.read()

    threading.Thread(target=beat, name="bakelight-heartbeat", daemon=True).start()
    _clock.change(heartbeats=1)
    try:
        yield
    finally:
        _clock.change(heartbeats=-1)
        ended.set()


def seconds_taken(action: Callable[[], object], tries: int = 1) -> float:
    """Time an action, as the shortest working time of `tries` runs. The first run finds the caches cold."""
    seconds = []
    for _ in range(tries):
        start = working_time()
        action()
        seconds.append(working_time() - start)
    return min(seconds)
