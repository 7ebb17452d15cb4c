"""The processes that train one model together. Most of the time that is this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from bakelight.errors import BakelightError

Json = TypeVar("Json")


class LostProcess(BakelightError):
    code = "lost_process"

    def __init__(self) -> None:
        super().__init__("another process of the job has ended, or cannot be reached.", "See what that one printed.")


class ProcessGroup:
    """A team of one, and what a larger one overrides. Every member must make the same calls in the same order."""

    rank, size = 0, 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def all_reduce_mean(self, array: NDArray[Any]) -> None:
        """Replace a device array by its mean over the members."""

    def all_gather(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The rows of every member's device array, in the order of the ranks."""
        return rows

    def all_reduce_max(self, *numbers: float) -> tuple[float, ...]:
        return numbers

    def any(self, flag: bool) -> bool:
        """Whether any member's flag is set, however long they take to say."""
        return flag

    def broadcast(self, value: Json) -> Json:
        """The leader's value, however long it takes to give one."""
        return value

    @contextmanager
    def copy_of(self, path: Path) -> Iterator[Path]:
        """One of the leader's files, which other machines need not be able to see."""
        yield path

    @contextmanager
    def training(self) -> Iterator[None]:
        """Within this block it is the `current_group`."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


SINGLE_PROCESS = ProcessGroup()
_current: ContextVar[ProcessGroup] = ContextVar("team")


def current_group() -> ProcessGroup:
    return _current.get(SINGLE_PROCESS)


def launched_processes() -> int:
    """How many `torchrun` started, on all machines."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def is_follower() -> bool:
    return launched_processes() > 1 and os.environ["RANK"] != "0"


def launched_group() -> ProcessGroup:
    if launched_processes() == 1:
        return SINGLE_PROCESS
    from bakelight.compute.distributed import torch_process_group

    return torch_process_group()
