"""Camera moves that start at a scene's opening view, loop without a jump, and stay where its photos were taken."""

import math

import numpy as np
from numpy.typing import NDArray

from bakelight.export.video.bearings import Angles, Bearings
from bakelight.scene.metadata import About, View

_WIDEST_GAP = math.radians(80)  # that an orbit crosses
_ARC_USED = 0.8  # the ends of an arc are seen from one side only
_BLIND_SWAY = math.radians(6)  # where the photos tell nothing
_USUAL_LIFT, _STEEPEST = math.radians(15), math.radians(85)
_SMOOTHING = math.radians(30)
_MIN_PHOTOS = 3


def orbit(about: About, frames: int) -> list[View]:
    """Once round the target or, if the photos do not surround it, from side to side along their arc."""
    ground = _Ground(about)
    return ground.views(ground.azimuths(np.arange(frames) * math.tau / frames), np.zeros(frames))


def spiral(about: About, frames: int) -> list[View]:
    """Two turns: rising and falling round the target, or winding outwards and back in front of it."""
    ground, phase = _Ground(about), np.arange(frames) * math.tau / frames
    if ground.arc is None:
        return ground.views(2 * phase, np.sin(phase))
    opening = np.sin(phase / 2) ** 2
    return ground.views(opening * ground.azimuths(2 * phase), opening * np.cos(2 * phase + ground.start))


TOURS = {"orbit": (orbit, 6.0), "spiral": (spiral, 10.0)}  # and how many seconds each takes


class _Ground:
    """The part of the sphere round the target that the photos cover."""

    def __init__(self, about: About) -> None:
        self._view, self._own = about.view, Bearings.of(about.view, about.view.position)
        self._photos = Bearings.of_those_facing(about.view, about.cameras)
        self._known = len(self._photos.azimuths) >= _MIN_PHOTOS
        self.arc: tuple[float, float] | None = None  # its middle and half its width. None is the whole circle
        if not self._known:
            self.arc = (0, _BLIND_SWAY) if about.cameras or about.walk_through else None
        elif (gap := self._photos.widest_gap())[1] > _WIDEST_GAP:
            middle = math.remainder(gap[0] + gap[1] / 2 + math.pi, math.tau)
            half = _ARC_USED * (math.pi - gap[1] / 2)
            low, high = min(middle - half, 0), max(middle + half, 0)
            self.arc = (low + high) / 2, max((high - low) / 2, 1e-6)
        self.start = math.asin(np.clip(-self.arc[0] / self.arc[1], -1, 1)) if self.arc else 0.0  # the view's phase

    def azimuths(self, phase: Angles) -> Angles:
        return phase if self.arc is None else np.asarray(self.arc[0] + self.arc[1] * np.sin(phase + self.start))

    def views(self, azimuths: Angles, lifts: NDArray[np.float64]) -> list[View]:
        """A lift of ±1 goes about as high or as low as the photos do there."""
        _, elevation, distance = self._own
        if self._known:
            # Each photo's say at each azimuth, the first of which is the opening view's.
            says = _nearness(np.r_[0, azimuths][:, None] - self._photos.azimuths)
            says /= says.sum(axis=1, keepdims=True)
            distances, usual = says @ self._photos.distances, says @ self._photos.elevations
            room = 1.5 * np.sqrt(np.maximum(says @ self._photos.elevations**2 - usual**2, 1e-8))
            # Level where the photos allow it, and bent towards them where they do not.
            elevations = usual + room * np.tanh((elevation - usual) / room + 1.5 * np.r_[0, lifts])
            elevations = elevations[1:] - elevations[0] + elevation
            distances = distances[1:] * self._zoom(float(distance[0] / distances[0]), azimuths)
        else:
            elevations = elevation + lifts * (_BLIND_SWAY / 2 if self.arc else _USUAL_LIFT)
            distances = np.full(len(azimuths), distance[0])
        return Bearings(azimuths, elevations.clip(-_STEEPEST, _STEEPEST), distances).views(self._view)

    def _zoom(self, own: float, azimuths: Angles) -> NDArray[np.float64]:
        """The view's distance over the photos' there. What of that is only the luck of one photo's place fades out,
        and turns inwards: further out than the photos there may be walls.
        """
        scatter = float(np.std(np.log(self._photos.distances)))
        luck, near_start = np.clip(math.log(own), -2 * scatter, 2 * scatter), _nearness(azimuths)
        return np.asarray(own * np.exp((near_start - 1) * (luck + scatter / 2)))


def _nearness(turn: Angles) -> NDArray[np.float64]:
    return np.asarray(np.exp((np.cos(turn) - 1) / _SMOOTHING**2))
