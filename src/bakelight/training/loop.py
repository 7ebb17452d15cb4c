"""The one training loop, and the budget that it runs to."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from bakelight.compute import seconds_compiling
from bakelight.progress import Progress, Report


def working_time() -> float:
    """A clock in seconds that stands still while kernels compile."""
    return time.perf_counter() - seconds_compiling()


@dataclass(frozen=True)
class Budget:
    """When a stage ends: after a number of steps, which repeats exactly, or else at a `working_time`."""

    steps: int | None = None
    deadline: float = math.inf
    seconds_after: float = 0  # what the rest of the job will take, for reports

    def earlier(self, seconds: float) -> "Budget":
        """For a stage that leaves this much more time to what follows it."""
        return replace(self, deadline=self.deadline - seconds, seconds_after=self.seconds_after + seconds)

    def share(self, share: float) -> "Budget":
        """For a stage that takes this share of the steps, or of the time that is left."""
        if self.steps is not None:
            return replace(self, steps=math.ceil(share * self.steps))
        return self.earlier((1 - share) * max(self.deadline - working_time(), 0))

    def seconds_left(self) -> float | None:
        return (
            max(self.deadline - working_time(), 0) + self.seconds_after
            if self.steps is None and self.deadline < math.inf
            else None
        )


class Learner(Protocol):
    def step(self, progress: float) -> None:
        """Learn from one batch. Schedules follow `progress`, which goes from 0 to 1 over the budget."""

    def validate(self) -> float:
        """The PSNR on the validation pixels."""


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

    Returns False at once if `give_up` says so of the progress.
    """
    start, steps, checked, psnr = working_time(), 0, 0, None
    while True:
        spent = working_time() - start
        if budget.steps is None:
            progress = spent / max(budget.deadline - start, 1e-9)
        else:
            progress = steps / budget.steps if budget.steps else 1
        if progress >= 1:
            break
        if give_up(progress):
            return False
        if progress * checks >= checked + 1:
            checked, psnr = int(progress * checks), learner.validate()
            if not go_on(psnr):
                break
        left = spent * (1 - progress) / progress + budget.seconds_after if progress else None
        report(Progress(stage, progress, left, psnr))
        learner.step(progress)
        steps += 1
    report(Progress(stage, 1, budget.seconds_after, psnr))
    return True


def between(first: float, last: float, progress: float) -> float:
    """A schedule that is straight on a log scale, and level outside 0 to 1."""
    return float(first * (last / first) ** min(max(progress, 0), 1))
