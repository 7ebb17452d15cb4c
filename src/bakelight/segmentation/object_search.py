"""Finding the object that is meant: the one that the cameras converge on, or the one that the user points at."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.capture.capture import Capture, Photo
from bakelight.capture.images import grey_of
from bakelight.errors import CaptureError, SettingError
from bakelight.events import Progress, Report
from bakelight.geometry.camera import point_looked_at
from bakelight.geometry.rays import Box, camera_rays, project_points
from bakelight.segmentation.consensus import SIDE, Mask, Solid, find_consensus, overlap
from bakelight.segmentation.segmenter import Candidate, Segmenter
from bakelight.training.data.silhouettes import border_fraction
from bakelight.training.init.stereo import find_points

_KEY_VIEWS = 10
_MIN_OVERLAP, _NEARLY = 0.6, 0.12  # of the solids that agree nearly as well as the best, the largest is meant
_MAX_BORDER = 0.3  # the fraction of a picture's border that an object may touch
ADVICE = "Point at it with --object-at PHOTO:X,Y, or box it with PHOTO:LEFT,TOP,RIGHT,BOTTOM."


class Prompt(NamedTuple):
    """Where the user pointed."""

    photo: Photo
    points: NDArray[np.float64]  # (1, 2) for a point and (2, 2) for a box, in fractions of the photo's sides


def read_prompt(text: str, capture: Capture) -> Prompt:
    """Parse --object-at. People count pixels in the picture that they see, which is upright."""
    name, _, numbers = map(str.strip, text.rpartition(":"))
    parts = numbers.split(",")
    if len(parts) not in (2, 4) or not all(re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*", part) for part in parts):
        raise SettingError(f"{text!r} is not a place in a photo.", ADVICE)
    named = [photo for photo in capture.photos if name in (photo.name, photo.path.name, photo.stem)]
    if len(named) != 1:
        raise CaptureError(
            f"{capture.root}: has {len(named)} photos called {name!r}.", f"Use a name such as {capture.photos[0].name}."
        )
    photo, (width, height) = named[0], named[0].upright_size
    points = np.array(parts, np.float64).reshape(-1, 2) / (width, height)
    if points.max() > 1:
        raise CaptureError(f"{photo.path}: is {width}×{height} pixels, so {numbers} lies outside it.", ADVICE)
    return Prompt(photo, np.sort(photo.orientation.upright.move(points, photo.orientation), axis=0))


def spread_out(photos: Sequence[Photo], centre: NDArray[np.float64], count: int) -> list[Photo]:
    """Choose up to `count` photos that have `centre` in frame, by farthest-point sampling, in their given order."""
    framing = [p for p in photos if (np.abs(project_points(p.camera, [centre])[0] / p.size - 0.5) < 0.48).all()]
    if len(framing) < max(3, len(photos) // 4):
        raise CaptureError("the cameras do not look at a common object.", ADVICE)
    sides = np.array([photo.camera.position - centre for photo in framing])
    chosen, gaps = [], np.full(len(framing), np.inf)
    for _ in range(min(count, len(framing))):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(sides - sides[chosen[-1]], axis=1))
        gaps[chosen] = -1
    return [framing[index] for index in sorted(chosen)]


def as_mask(candidate: Candidate) -> Mask:
    return np.asarray(Image.fromarray(candidate.logits).resize((SIDE, SIDE), Image.Resampling.BILINEAR)) > 0


def find_object(capture: Capture, prompt: Prompt | None, segmenter: Segmenter, report: Report) -> Solid:
    """Segment a few key views, and return the solid that they agree on.

    A point may mean a label, the can that bears it or the table under both, so each scale is tried in 3D.
    """
    photos, shown = capture.select("train"), None
    if prompt is None:
        centre = point_looked_at([photo.camera for photo in photos])
    else:
        point, box = (prompt.points[0], None) if len(prompt.points) == 1 else (None, prompt.points)
        candidates = segmenter.segment(Image.fromarray(prompt.photo.read()), point, box)
        shown = as_mask(max(candidates, key=lambda candidate: candidate.confidence))
        centre = _centre_of(capture, prompt.photo, shown)

    keys, choices = spread_out(photos, centre, _KEY_VIEWS), list[list[Mask]]()
    for photo in keys:
        report(Progress("find", len(choices) / len(keys)))
        found = segmenter.segment(Image.fromarray(photo.read()), project_points(photo.camera, [centre])[0] / photo.size)
        masks = sorted(map(as_mask, found), key=np.sum)
        choices.append([mask for mask in masks if border_fraction(mask) < _MAX_BORDER] or masks[:1])

    cameras, solutions = [photo.camera for photo in keys], []
    for scale in range(3):
        start = [view_masks[min(scale, len(view_masks) - 1)] for view_masks in choices]
        half = 1.3 * np.median([_mask_radius(photo, mask, centre) for photo, mask in zip(keys, start, strict=True)])
        solid, agreement = find_consensus(cameras, choices, start, Box.between(centre - half, centre + half))
        solutions.append((solid, agreement))
    if (best := max(agreement for _, agreement in solutions)) < _MIN_OVERLAP:
        raise CaptureError(f"{capture.root}: no one object was found in the middle of the photos.", ADVICE)
    solids = [solid for solid, agreement in solutions if agreement > best - _NEARLY]
    if prompt is None or shown is None:
        return max(solids, key=lambda solid: solid.cells.sum() / solid.box.scale.prod())
    return max(solids, key=lambda solid: overlap(solid.outline(prompt.photo.camera), shown))


def _mask_radius(photo: Photo, mask: Mask, centre: NDArray[np.float64]) -> float:
    """The greatest distance at which one of the mask's rays passes the centre."""
    origin, directions = camera_rays(photo.camera.resized(SIDE, SIDE))
    min_radius = 0.01 * np.linalg.norm(centre - origin)
    return float(np.linalg.norm(np.cross(directions[mask], centre - origin), axis=1).max(initial=min_radius))


def _centre_of(capture: Capture, photo: Photo, mask: Mask) -> NDArray[np.float64]:
    """Estimate the object's centre: just behind the nearest points that the mask covers, since it may hide others."""
    photos = capture.select("train")
    if capture.sightings:
        points = capture.sightings().points
    else:
        cloud, _ = find_points([p.camera for p in photos], lambda view, size: grey_of(photos[view].read(), size))
        points = cloud.points
    pixels = np.floor(project_points(photo.camera.resized(SIDE, SIDE), points)).astype(np.intp)
    covered = ((pixels >= 0) & (pixels < SIDE)).all(axis=1) & mask[tuple(pixels.clip(0, SIDE - 1).T[::-1])]
    if covered.sum() < 3:
        raise CaptureError(
            f"{photo.path}: nothing tells how far away that place is.", "Box a larger or more textured part."
        )
    origin, directions = camera_rays(photo.camera.resized(SIDE, SIDE))
    direction, distance = (
        directions[mask].mean(axis=0),
        np.percentile(np.linalg.norm(points[covered] - origin, axis=1), 25),
    )
    thinnest = np.sqrt(np.linalg.eigvalsh(np.cov(directions[mask].T, bias=True))[1])  # half the angular radius
    return np.asarray(origin + direction / np.linalg.norm(direction) * distance * (1 + thinnest))
