"""How long work tells its caller where it stands."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float  # of this stage
    seconds_left: float | None = None  # of the whole job, where that is known
    psnr: float | None = None  # on validation pixels
    note: str | None = None  # something decided or found, worth a line of its own
    url: str | None = None  # of a page that has just started to follow the job


Report = Callable[[Progress], None]


def silent(_: Progress) -> None:
    """The report that says nothing."""
