"""Training a field, and starting again from better poses if the given ones prove wrong."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from bakelight.errors import warn
from bakelight.progress import Progress, Report
from bakelight.training.calibration import Calibration
from bakelight.training.diagnosis import require_learning
from bakelight.training.loop import Budget, Learner, run, working_time
from bakelight.training.pixels import Pixels
from bakelight.training.validation import Validation


class _Validated(Learner, Protocol):
    @property
    def validation(self) -> Validation: ...


FieldLearner = TypeVar("FieldLearner", bound=_Validated)

# A field that can show fine detail soon learns to look right from wrong poses. Small photos leave it no room for that.
_ALIGNING_SIDES = (100, 200, 400)  # or in the same ratios up to half the photos' own
_LEAST_SIDE = 32
_ALIGNING_SHARE, _MOST_ALIGNING_SECONDS = 0.12, 15  # for each of them
_BATCHES_TO_LEARN = 400
_LATEST_START, _LEAST_SECONDS_LEFT = 0.4, 25  # past these, starting again would cost more than it gains


def train_field(
    learner_for: Callable[[Pixels, Budget], FieldLearner], calibration: Calibration, budget: Budget, report: Report
) -> FieldLearner:
    """`learner_for` makes a new learner, which `calibration` follows."""

    def attempt(give_up: Callable[[float], bool]) -> FieldLearner | None:
        learner = learner_for(calibration.pixels(), budget)

        def go_on(psnr: float) -> bool:
            if calibration.correcting and calibration.batches > _BATCHES_TO_LEARN:
                require_learning(psnr, calibration.errors, learner.validation.blank_psnr())
            return True

        return learner if run("train", learner, budget, report, go_on=go_on, give_up=give_up) else None

    def worth_aligning(progress: float) -> bool:
        in_time = progress < _LATEST_START and budget.deadline - working_time() > _LEAST_SECONDS_LEFT
        return calibration.poses_are_off and in_time

    if first := attempt(worth_aligning):
        if calibration.poses_are_off:
            warn("the poses do not quite fit the photos. With more --time they would be corrected")
        return first
    report(Progress("align", 0, note="The poses do not quite fit the photos. Correcting them first."))
    _align(learner_for, calibration, budget, report)
    second = attempt(lambda _: False)
    assert second
    return second


def _align(
    learner_for: Callable[[Pixels, Budget], Learner], calibration: Calibration, budget: Budget, report: Report
) -> None:
    calibration.start_moving()
    zoom = min(calibration.photo_side / 2 / _ALIGNING_SIDES[-1], 1)
    seconds = min(_ALIGNING_SHARE * (budget.deadline - working_time()), _MOST_ALIGNING_SECONDS)
    for side in (max(round(zoom * usual), _LEAST_SIDE) for usual in _ALIGNING_SIDES):
        if budget.steps is None:
            part = budget.earlier(budget.deadline - working_time() - seconds)
        else:
            part = Budget(steps=max(round(_ALIGNING_SHARE * budget.steps), _BATCHES_TO_LEARN))
        run("align", learner_for(calibration.pixels().within_side(side), part), part, report, checks=0)
