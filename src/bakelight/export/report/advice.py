"""What would make a scene better. Each piece of advice rests on something measured, and says what."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bakelight.export.bearings import Bearings
from bakelight.scene.interface import About
from bakelight.spoken import spoken_list

Curve = Sequence[tuple[str, float, float]]  # stage, seconds and validation PSNR

_FEW_PHOTOS = 30
_SURROUNDING, _GAP, _HALF_WAY = 0.8, 50, 180  # the share of cameras that face the subject, and degrees
_ABOVE = 30  # degrees
_FAR_BELOW, _LEAST_VIEWS = 3.0, 4  # dB under the median, beside three robust deviations
_BLURRED = 0.45  # of the usual sharpness
_NOTABLE_GAIN, _NOTABLE_TURN = 0.05, 1.0  # in log gain, and in pixels
_STILL_RISING, _LAST_SHARE = 0.4, 0.25  # dB, within this share of training
_POOR = 20.0  # dB


class Advice(NamedTuple):
    finding: str
    evidence: str
    remedy: str


def advise(about: About, scores: Mapping[str, float], sharpness: Mapping[str, float], curve: Curve) -> list[Advice]:
    """`scores` and `sharpness` are by the names of the photos that were measured."""
    return [*_on_coverage(about), *_on_blur(sharpness), *_on_scores(scores), *_on_faults(about), *_on_training(curve)]


def _on_coverage(about: About) -> Iterator[Advice]:
    if 0 < (count := len(about.cameras)) < _FEW_PHOTOS:
        yield Advice(
            "There are few photos",
            f"The scene was made from {count}.",
            "Take 40 to 200, each sharing two thirds of its view with the last.",
        )
    photos = Bearings.of_those_facing(about.view, about.cameras)
    if about.walk_through or len(photos.azimuths) < max(_SURROUNDING * count, 3):
        return
    start, gap = map(math.degrees, photos.widest_gap())
    if gap >= _HALF_WAY:  # it was meant to be seen from one side
        return
    if gap > _GAP:
        middle = math.remainder(start + gap / 2, 360)
        yield Advice(
            "One side was not photographed",
            f"There is a gap of {gap:.0f}° round the subject, {abs(middle):.0f}° to the "
            f"{'right' if middle > 0 else 'left'} of the opening view.",
            "Add photos from that side, about 10° apart.",
        )
    if (highest := math.degrees(photos.elevations.max())) < _ABOVE:
        yield Advice(
            "Nothing was photographed from above",
            f"The highest camera looks at the subject from {highest:+.0f}°, so its top is a guess.",
            "If you can, add a circle from about 45° up.",
        )


def _on_blur(sharpness: Mapping[str, float]) -> Iterator[Advice]:
    if len(sharpness) < _LEAST_VIEWS:
        return
    limit = min(_BLURRED * float(np.median(list(sharpness.values()))), 1)
    if blurred := sorted((name for name in sharpness if sharpness[name] < limit), key=sharpness.__getitem__):
        yield Advice(
            "Some photos are blurred",
            f"Of {len(sharpness)} checked, {len(blurred)} had under half the usual fine detail: "
            f"{spoken_list(blurred)}.",
            "Remove them or take them again, with more light or a steadier hand.",
        )


def _on_scores(scores: Mapping[str, float]) -> Iterator[Advice]:
    if not scores:
        return
    values = np.array(list(scores.values()))
    usual = float(np.median(values))
    limit = usual - max(_FAR_BELOW, 3 * 1.48 * float(np.median(np.abs(values - usual))))
    low = sorted((name for name in scores if scores[name] < limit), key=scores.__getitem__)
    if low and len(scores) >= _LEAST_VIEWS:
        yield Advice(
            "Some views score far below the rest",
            f"The median is {usual:.1f} dB, against {spoken_list([f'{scores[name]:.1f} for {name}' for name in low])}.",
            "See their errors below. Add photos near them, or mask whatever moved.",
        )
    if usual < _POOR:
        yield Advice(
            "The scene matches its photos poorly",
            f"The median view scores {usual:.1f} dB, and under {_POOR:.0f} the faults are plain to see.",
            "Check the poses with `bakelight info`, keep the subject still, and allow more `--time`.",
        )


def _on_faults(about: About) -> Iterator[Advice]:
    views = about.trained_on
    gains = np.abs(np.log([view.correction.gains for view in views] or np.ones((1, 3)))).max(axis=1)
    if count := np.count_nonzero(gains > _NOTABLE_GAIN):
        yield Advice(
            "Exposure or white balance changed",
            f"Training corrected {count} of {len(views)} photos, by up to {math.expm1(gains.max()):.0%} "
            f"({views[gains.argmax()].name}).",
            "Lock both while you shoot: clipped highlights cannot be brought back.",
        )
    turns = np.array([math.hypot(*view.correction.turn) * view.camera.fx for view in views])
    if count := np.count_nonzero(turns > _NOTABLE_TURN):
        yield Advice(
            "Poses were off",
            f"Training turned {count} of {len(views)} cameras, by up to {turns.max():.1f} pixels "
            f"({views[turns.argmax()].name}).",
            "Finding them again from the photos alone, with `bakelight poses`, may give a sharper scene.",
        )


def _on_training(curve: Curve) -> Iterator[Advice]:
    points = np.array([(seconds, psnr) for stage, seconds, psnr in curve if stage == "train"]).reshape(-1, 2)
    if len(points) < 4:
        return
    seconds, best = points[:, 0], np.maximum.accumulate(points[:, 1])  # recovering from a dip is no progress
    since = seconds[-1] - _LAST_SHARE * (seconds[-1] - seconds[0])
    if (gain := best[-1] - np.interp(since, seconds, best)) > _STILL_RISING:
        yield Advice(
            "Training was still improving",
            f"It gained {gain:.1f} dB in its last quarter.",
            "Run the same command with a longer `--time`. It carries on from here.",
        )
