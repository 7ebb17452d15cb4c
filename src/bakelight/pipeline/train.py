"""`train`: the first part of `make`, as far as the trained field."""

import threading
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bakelight.capture.reader import CaptureLike
from bakelight.events import Report, silent
from bakelight.pipeline import methods
from bakelight.pipeline.job.job import Job
from bakelight.pipeline.job.workspace import open_workspace
from bakelight.pipeline.paths import CHECKPOINT_FILE
from bakelight.pipeline.poses import posed_capture
from bakelight.public import public
from bakelight.scene.scene import Scene
from bakelight.settings import Settings

if TYPE_CHECKING:
    from bakelight.training.custom_loss import CustomLoss, LossFunction


@public
def train(
    capture: CaptureLike,
    output: str | PathLike[str],
    *,
    force: bool = False,
    weights: str | PathLike[str] | None = None,
    loss: "LossFunction | CustomLoss | None" = None,
    report: Report = silent,
    stop: threading.Event | None = None,
    **settings: Any,
) -> Scene:
    """Train a field for the whole budget, write it to `field.ckpt` in the folder `output`, and return it.

    It takes the options of `make`, and resumes as that does.
    """
    chosen = methods.resolved(Settings.of(settings))
    with open_workspace(Path(output), (CHECKPOINT_FILE,), chosen.device, force, report, stop) as workspace:
        posed, chosen = posed_capture(capture, chosen, weights, workspace)
        with Job(posed, chosen, workspace, custom_loss(loss)) as job:
            return job.load(CHECKPOINT_FILE) if job.has_made(CHECKPOINT_FILE) else job.train(job.plan())


def custom_loss(function: "LossFunction | CustomLoss | None") -> "CustomLoss | None":
    if function is None:
        return None
    from bakelight.training.custom_loss import CustomLoss  # which loads PyTorch, as a finished job need not

    return function if isinstance(function, CustomLoss) else CustomLoss(function)
