"""Stopping a job cleanly at Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bakelight.training.stage import StopToken


@contextmanager
def stopping_at_signals(event: threading.Event | None = None) -> Iterator[StopToken]:
    """Either signal raises `KeyboardInterrupt`. The first time, a training loop gets to finish its step."""
    token = StopToken(event)

    def interrupt(*_: Any) -> None:
        if token.deferred and not token.interrupted:
            token.interrupted = True
            return
        token.deferred = False
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = (signal.default_int_handler, signal.SIG_DFL)  # a program's own handlers stay
    before = {number: signal.signal(number, interrupt) for number in numbers if signal.getsignal(number) in usual}
    try:
        yield token
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
