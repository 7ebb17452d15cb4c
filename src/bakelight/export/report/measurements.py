"""What was measured of a scene, on which the report's verdict and advice rest."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from bakelight.capture.records import Placed
from bakelight.scene.metadata import About

Curve = Sequence[tuple[str, float, float]]  # stage, seconds and validation PSNR

FEW_PHOTOS = 30
# Validation pixels come from the training photos, so a scene can match them and be wrong from everywhere else.
# In short runs, test views of sound captures score within 2 dB of them, and those of a dozen photos 3.5 dB under.
_MAX_TEST_GAP = 3.0


@dataclass(frozen=True)
class Measurements:
    about: About
    scores: Mapping[str, float]  # each scored photo's PSNR, by its name
    tested: bool  # whether those are test views, and not photos that it was trained on
    background_gain: float = 0  # the dB that blank background adds to their mean
    sharpness: Mapping[str, float] = field(default_factory=dict)
    curve: Curve = ()
    growing_stage: str = "train"  # the stage whose end tells whether a longer budget would help
    placement: Placed | None = None

    @property
    def psnr(self) -> float | None:
        return statistics.fmean(self.scores.values()) if self.scores else None

    @property
    def subject_psnr(self) -> float | None:
        """The PSNR without blank background, which would make any small object score well."""
        return None if self.psnr is None else self.psnr - self.background_gain

    @property
    def validation_psnr(self) -> float | None:
        last = next((psnr for _, _, psnr in reversed(self.curve) if math.isfinite(psnr)), None)
        psnr: float | None = self.about.settings.get("validation_psnr", last)
        return psnr

    @property
    def overfits(self) -> bool:
        """Whether it matches the photos that it was trained on far better than the others."""
        test, validation = self.psnr, self.validation_psnr
        return self.tested and test is not None and validation is not None and validation - test > _MAX_TEST_GAP

    @property
    def has_few_photos(self) -> bool:
        return 0 < len(self.about.trained_on) < FEW_PHOTOS

    @property
    def unplaced_fraction(self) -> float:
        return 1 - self.placement.placed / self.placement.total if self.placement else 0


def public_name(name: str) -> str:
    """A photo's name, without its folders if they lead out of the capture and so could tell whose machine it is."""
    path = PureWindowsPath(name)  # which knows drives, and both kinds of slash
    return path.name if path.anchor or ".." in path.parts else name
