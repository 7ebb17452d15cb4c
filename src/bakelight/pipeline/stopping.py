"""Stopping a job cleanly at Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bakelight.training.journal import Journal


@contextmanager
def stopping_cleanly() -> Iterator[list[Journal]]:
    """Either raises `KeyboardInterrupt`. A journal that is put in the list gets to finish its step, the first time."""
    journals: list[Journal] = []

    def stop(*_: Any) -> None:
        for journal in journals:
            if journal.stepping and not journal.stopping:
                journal.stopping = True
                return
            journal.stepping = False
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = (signal.default_int_handler, signal.SIG_DFL)  # a program's own handlers stay
    before = {number: signal.signal(number, stop) for number in numbers if signal.getsignal(number) in usual}
    try:
        yield journals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
