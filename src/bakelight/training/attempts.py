"""Training a field, and starting again from better poses if the given ones prove wrong."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from bakelight.errors import warn
from bakelight.progress import Progress, Report
from bakelight.training.calibration import Calibration
from bakelight.training.diagnosis import require_learning
from bakelight.training.loop import Budget, Learner, run
from bakelight.training.pixels import Pixels
from bakelight.training.validation import Validation


class _Validated(Learner, Protocol):
    @property
    def validation(self) -> Validation: ...


FieldLearner = TypeVar("FieldLearner", bound=_Validated)

CALIBRATION = "calibration"  # in the journal: as the latest learner found it
# A field that can show fine detail soon learns to look right from wrong poses. Small photos leave it no room for that.
_ALIGNING_SIDES = (100, 200, 400)  # or in the same ratios up to half the photos' own
_LEAST_SIDE = 32
_ALIGNING_SHARE, _MOST_ALIGNING_SECONDS = 0.12, 15  # for each of them
_BATCHES_TO_LEARN = 400
_LATEST_START, _LEAST_SECONDS_LEFT = 0.4, 25  # past these, starting again would cost more than it gains


def train_field(
    learner_for: Callable[[Pixels, Budget, str], FieldLearner], calibration: Calibration, budget: Budget, report: Report
) -> FieldLearner:
    """`learner_for` makes a new learner for a named attempt, which `calibration` follows."""
    journal = budget.journal

    def attempt(name: str, give_up: Callable[[float], bool]) -> FieldLearner | None:
        journal.pin(CALIBRATION, calibration)
        learner = learner_for(calibration.pixels(), budget, name)

        def go_on(psnr: float) -> bool:
            if calibration.correcting and calibration.batches > _BATCHES_TO_LEARN:
                require_learning(psnr, calibration.errors, learner.validation.blank_psnr())
            return True

        return learner if run("train", learner, budget, report, go_on=go_on, give_up=give_up) else None

    def worth_aligning(progress: float) -> bool:
        return calibration.poses_are_off and progress < _LATEST_START and budget.seconds > _LEAST_SECONDS_LEFT

    if not journal.has_passed("first attempt"):
        if first := attempt("first attempt", worth_aligning):
            if calibration.poses_are_off:
                warn("the poses do not quite fit the photos. With more --time they would be corrected")
            return first
        journal.note_passed("first attempt")
        report(Progress("align", 0, note="The poses do not quite fit the photos. Correcting them first."))
    _align(learner_for, calibration, budget, report)
    second = attempt("second attempt", lambda _: False)
    assert second
    return second


def _align(
    learner_for: Callable[[Pixels, Budget, str], Learner], calibration: Calibration, budget: Budget, report: Report
) -> None:
    calibration.start_moving()
    zoom = min(calibration.photo_side / 2 / _ALIGNING_SIDES[-1], 1)
    seconds = min(_ALIGNING_SHARE * budget.seconds, _MOST_ALIGNING_SECONDS)
    for usual in _ALIGNING_SIDES:
        if budget.journal.has_passed(name := f"aligning at {usual}"):
            continue
        if budget.steps is None:
            part = budget.earlier(budget.seconds - seconds)
        else:
            part = replace(budget, steps=max(round(_ALIGNING_SHARE * budget.steps), _BATCHES_TO_LEARN))
        budget.journal.pin(CALIBRATION, calibration)
        small = calibration.pixels().within_side(max(round(zoom * usual), _LEAST_SIDE))
        run("align", learner_for(small, part, name), part, report, checks=0)
        budget.journal.note_passed(name)
