"""The geometry of the page's drawings, for its template to put into SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bakelight.export.camera_plot import STROKES, camera_outlines
from bakelight.export.report.measurements import Curve
from bakelight.formatting import format_duration
from bakelight.geometry.camera import Camera

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 372, 12, 200
_MAX_POINTS, _MAX_TICKS, _MAX_RANGE = 300, 5, 12  # the last in dB: the first seconds would flatten all the rest
_MAX_TIME_TICKS = 3  # their labels are long, and a phone is narrow
_DECIBEL_STEPS = 0.1, 0.2, 0.5, 1, 2, 5
_TIME_STEPS = 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 3600, 7200, 21600, 86400


class Chart(NamedTuple):
    lines: dict[str, str]  # each stage's points
    across: dict[str, float]  # the position of each label
    upwards: dict[str, float]
    frame: tuple[int, int, int, int] = _LEFT, _RIGHT, _TOP, _BOTTOM


def training_chart(curve: Curve) -> Chart | None:
    """Lay out validation PSNR against time. None with under two points."""
    if len(curve := [point for point in curve if math.isfinite(point[2])]) < 2:
        return None
    stages, seconds, scores = (np.array(column) for column in zip(*curve, strict=True))
    end, high = max(seconds.max(), 1), scores.max() + 0.2
    low = max(scores.min(), high - _MAX_RANGE) - 0.2

    def x(time: float) -> float:
        return round(float(_LEFT + (_RIGHT - _LEFT) * time / end), 1)

    def y(psnr: float) -> float:
        return round(float(_BOTTOM + (_TOP - _BOTTOM) * (psnr - low) / (high - low)), 1)

    lines = {}
    for stage in dict.fromkeys(stages.tolist()):
        indices = np.flatnonzero(stages == stage)
        shown = indices[np.linspace(0, len(indices) - 1, min(max(len(indices), 2), _MAX_POINTS)).round().astype(int)]
        lines[stage] = " ".join(f"{x(seconds[index])},{y(scores[index])}" for index in shown)
    across = {format_duration(time): x(time) for time in _ticks(0, end, _TIME_STEPS, _MAX_TIME_TICKS)}
    return Chart(lines, across, {f"{psnr:g} dB": y(psnr) for psnr in _ticks(low, high, _DECIBEL_STEPS)})


def _ticks(low: float, high: float, steps: Sequence[float], max_ticks: int = _MAX_TICKS) -> list[float]:
    step = next((step for step in steps if (high - low) / step <= max_ticks + 1), steps[-1])
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def camera_paths(groups: Mapping[str, Sequence[Camera]], up: ArrayLike) -> dict[str, dict[str, str]]:
    """For each panel, an SVG path for each group of cameras, in a square of side 1,000."""
    kinds = [kind for kind, cameras in groups.items() for _ in cameras]
    panels = {}
    for title, shapes in camera_outlines([camera for cameras in groups.values() for camera in cameras], up).items():
        paths: dict[str, list[str]] = {kind: [] for kind in kinds}
        for kind, shape in zip(kinds, (1000 * shapes).round().astype(int).tolist(), strict=True):
            paths[kind] += ["M" + " ".join(f"{shape[i][0]} {shape[i][1]}" for i in stroke) for stroke in STROKES]
        panels[title] = {kind: "".join(strokes) for kind, strokes in paths.items()}
    return panels
