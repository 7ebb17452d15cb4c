"""The events through which long work tells its caller what it is doing.

Every event is a `Progress`, so a callback that only draws a bar need not tell them apart.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Progress:
    """How far a stage has come."""

    event: ClassVar[str] = "progress"

    stage: str
    fraction: float  # of this stage
    seconds_left: float | None = None  # of the whole job, where that is known
    psnr: float | None = None  # the latest on validation pixels
    note: str | None = None  # a sentence for the user
    url: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {"event": self.event} | {name: value for name, value in asdict(self).items() if value is not None}


class Note(Progress):
    """Something was decided or found, and `note` says what."""

    event = "note"


class PreviewStarted(Note):
    """A page at `url` now follows the job."""

    event = "preview_started"


class StageStarted(Progress):
    """A stage of `make`, `train`, `bake` or `tune` begins. One that is resumed midway has begun already."""

    event = "stage_started"


@dataclass(frozen=True, kw_only=True)
class StageFinished(Progress):
    event = "stage_finished"

    seconds: float  # of working time, in all runs of the job


@dataclass(frozen=True, kw_only=True)
class FileWritten(Note):
    event = "file_written"

    path: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Metrics(Progress):
    """Measurements of the latest training step. There is one for each percent of a stage."""

    event = "metrics"

    step: int  # within the stage
    seconds: float  # on the job's clock
    losses: dict[str, float]
    lr: float
    samples_per_ray: float | None
    validation_psnr: float | None  # None unless it was measured at this step


Report = Callable[[Progress], None]


def silent(_: Progress) -> None:
    """The report that says nothing."""
