"""How good a scene is, in a word, with the reason and what to do next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bakelight.export.report.advice import Advice
from bakelight.export.report.grades import EXCELLENT, FAIR, GOOD, POOR, Grade, grade_of
from bakelight.export.report.measurements import Measurements

# The best grade when more than this fraction of the pictures have no pose, since no score covers what they showed.
_UNPLACED_CAPS = ((0.4, POOR), (0.1, FAIR), (0.02, GOOD))


class Verdict(NamedTuple):
    grade: Grade | None  # None if no photo could be scored
    headline: str
    reason: str
    next_step: str

    @property
    def line(self) -> str:
        return f"{self.headline}. {self.reason} {self.next_step}"


def judge(measured: Measurements, advice: Sequence[Advice]) -> Verdict:
    """Grade a scene and choose the next step. `advice` has the most important piece first."""
    if (psnr := measured.subject_psnr) is None or math.isnan(psnr):
        return Verdict(None, "Not graded", "No photo could be scored.", "Look round the scene yourself.")
    by_score = grade_of(psnr)
    grades = [
        by_score,
        next((cap for fraction, cap in _UNPLACED_CAPS if measured.unplaced_fraction > fraction), EXCELLENT),
    ]
    if measured.tested:
        reasons = [f"Seen from new viewpoints, it {by_score.likeness}."]
    else:
        grades.append(FAIR if measured.has_few_photos else GOOD)
        few = f"with only {len(measured.about.trained_on)} photos " * measured.has_few_photos
        reasons = [
            f"From where the photos were taken, it {by_score.likeness}.",
            f"Other viewpoints were not tested, and {few}may look much worse.",
        ]
    if measured.unplaced_fraction and (placement := measured.placement):
        lost = f"{placement.total - placement.placed} of {placement.total} {placement.unit}"
        reasons.append(f"{lost} could not be placed, so parts may be missing.")
    grade = min(grades)
    if grade < GOOD and advice:
        next_step = advice[0].remedy
    else:
        next_step = "It is ready to share." if measured.tested else "Look round it before you share it."
    return Verdict(grade, grade.name + " (untested)" * (not measured.tested), " ".join(reasons), next_step)
