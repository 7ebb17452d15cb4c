"""The one training loop, and the budget that it runs to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from bakelight.compute import current_device, current_team
from bakelight.compute.team import LostProcess
from bakelight.progress import Progress, Report
from bakelight.scene.interface import Scene
from bakelight.training.journal import Journal

_STEPS_A_SECOND = 40  # on two cores
_STALL_SECONDS = 2  # longer than any step, validation or save of a healthy run


@dataclass(frozen=True)
class Budget:
    """When a stage ends: after a number of steps, which repeats exactly, or else at a time on the journal's clock."""

    steps: int | None = None
    deadline: float = math.inf
    seconds_after: float = 0  # what the rest of the job will take, for reports
    journal: Journal = field(default_factory=Journal)
    schedule_from: float = 0  # the progress at which schedules start, for a model that has learnt already

    @property
    def seconds(self) -> float:
        """From now to the deadline."""
        return self.deadline - self.journal.now()

    def effort(self, name: str) -> float:
        """The seconds on two cores that it is worth, for choosing a model's size."""
        if self.steps is not None:
            return self.steps / _STEPS_A_SECOND
        return self.journal.agreed(name, lambda: self.seconds * current_device().speed)

    def earlier(self, seconds: float) -> "Budget":
        """For a stage that leaves this much more time to what follows it."""
        return replace(self, deadline=self.deadline - seconds, seconds_after=self.seconds_after + seconds)

    def leaving(self, estimate: Callable[[], float]) -> "Budget":
        """`earlier` by seconds that are measured, and so must be agreed on. A job does this once."""
        return self.earlier(self.journal.agreed("seconds to leave", estimate))

    def is_short_of(self, seconds: float) -> bool:
        """Whether a stage that needs this long should be refused. One that is being resumed never is."""
        return self.seconds < seconds and not self.journal.resuming

    def share(self, share: float) -> "Budget":
        """For a stage that takes this share of the steps, or of the time that is left."""
        if self.steps is not None:
            return replace(self, steps=math.ceil(share * self.steps))
        return self.earlier((1 - share) * max(self.seconds, 0))

    def seconds_left(self) -> float | None:
        """Until the whole job ends, if it has a deadline."""
        return max(self.seconds, 0) + self.seconds_after if self.steps is None and self.deadline < math.inf else None


class Learner(Protocol):
    """It also lists its `state` in `KEPT`."""

    def step(self, progress: float) -> None:
        """Learn from one batch. Schedules follow `progress`, which goes from 0 to 1 over the budget."""

    def validate(self) -> float:
        """The PSNR on the validation pixels."""

    def so_far(self) -> Scene:
        """What it has learnt, as a checkpoint or a scene. Asking changes nothing."""


class _Position:
    KEPT = ("start", "steps", "checked")

    def __init__(self, start: float) -> None:
        self.start, self.steps, self.checked = start, 0, 0

    def progress(self, budget: Budget) -> float:
        if budget.steps is not None:
            return self.steps / budget.steps if budget.steps else 1
        length = budget.deadline - self.start
        return (budget.journal.now() - self.start) / length if length > 0 else 1

    def seconds_left(self, budget: Budget) -> float | None:
        """With a budget of steps, at the pace so far."""
        if budget.steps is None or not self.steps:
            return budget.seconds_left()
        return (budget.journal.now() - self.start) * (budget.steps / self.steps - 1) + budget.seconds_after


def run(
    stage: str,
    learner: Learner,
    budget: Budget,
    report: Report,
    checks: int = 25,
    go_on: Callable[[float], bool] = lambda _: True,
    give_up: Callable[[float], bool] = lambda _: False,
) -> bool:
    """Step until the budget is spent, or until `go_on` objects to the PSNR of one of `checks` validations.

    Returns False at once if `give_up` says so of the progress. If the journal is told to stop, or the team loses a
    member, the state is saved before the exception.
    """
    journal, position, psnr = budget.journal, _Position(budget.journal.now()), None
    journal.take_up(live := [position, learner])
    journal.stepping = True
    try:
        while True:
            progress = position.progress(budget)
            progress, giving_up, stopping = current_team().greatest(progress, give_up(progress), journal.stopping)
            if stopping:
                raise KeyboardInterrupt
            if progress >= 1 or giving_up:
                break
            if journal.save_is_due:
                journal.save(live)
            if progress * checks >= position.checked + 1:
                position.checked, psnr = int(progress * checks), learner.validate()
                journal.curve.append((stage, journal.now(), psnr))
                if not go_on(psnr):
                    break
            journal.on_step(learner)
            report(Progress(stage, progress, position.seconds_left(budget), psnr))
            learner.step(budget.schedule_from + (1 - budget.schedule_from) * progress)
            position.steps += 1
    except (KeyboardInterrupt, LostProcess) as error:
        if journal.stepping or isinstance(error, LostProcess):  # a second interruption may have cut a step in two
            journal.save(live)
            journal.on_stop(learner)
        raise
    finally:
        journal.stepping = False
    if journal.stopping:
        raise KeyboardInterrupt
    if (late := -budget.seconds) > _STALL_SECONDS:  # the stages that follow must not pay for a stall in this one
        journal.forgive(late)
    if giving_up and progress < 1:
        return False
    report(Progress(stage, 1, budget.seconds_after, psnr))
    return True
