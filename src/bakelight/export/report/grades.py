"""The scale on which a scene is graded, by its PSNR without blank background."""

import math
from typing import NamedTuple


class Grade(NamedTuple):
    """A step of the scale. A better grade compares as greater."""

    min_psnr: float
    name: str
    likeness: str


# MERF's published means are about 23 dB outdoors and 28 indoors. Under 20, faults are plain to anyone.
POOR = Grade(-math.inf, "Poor", "has plain faults")
FAIR = Grade(20, "Fair", "is recognisable, but soft or patchy")
GOOD = Grade(24, "Good", "is close to the photos, with some detail lost")
EXCELLENT = Grade(28, "Excellent", "is very close to the photos")
GRADES = (POOR, FAIR, GOOD, EXCELLENT)


def grade_of(psnr: float) -> Grade:
    return max(grade for grade in GRADES if psnr >= grade.min_psnr)
