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


def spoken_time(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return " ".join([f"{minutes} min"] * bool(minutes) + [f"{rest} s"] * bool(rest or not minutes))


def clock_time(seconds: float) -> str:
    """As a video player shows it."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def spoken_size(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.3g} kB"
